"""Windows that slide over the last dimensions of a tensor, as convolution and pooling have."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch.fx.experimental.symbolic_shapes import statically_known_true

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.views import chosen
from kiln_torch.sizes import Index, Point, Size, extent, listed, minus, plus, times
from kiln_torch.values import Value, constant
from kiln_torch.writer import Writer

TAPS = "uvw"  # the index within a window, for each dimension


@dataclass(frozen=True)
class Window:
    """Along one dimension. It has `size` taps, and takes `places` positions in `length`."""

    name: str
    length: Size
    places: Size
    size: Size
    stride: int
    padding: int
    dilation: int

    @property
    def tap(self) -> Index:
        return 0 if extent(self.size) == 1 else self.name

    @property
    def span(self) -> Size:
        """How much of the padded input is read."""
        return (self.places - 1) * self.stride + (self.size - 1) * self.dilation + 1

    @property
    def may_pass_end(self) -> bool:
        return not statically_known_true(self.span <= self.length + self.padding)

    def loops(self, _place: Index) -> list[str]:
        return [f"{self.tap} < {extent(self.size)}"] if self.tap else []

    def at(self, place: Index) -> Index:
        """The tap's position in the padded input."""
        return plus(times(place, self.stride), times(self.tap, self.dilation))


def for_each(given: Size | Sequence[Size], count: int) -> list[int]:
    """One number may stand for every dimension's."""
    numbers = list(given) if isinstance(given, Sequence) else [given]
    known = [number for number in map(extent, numbers) if isinstance(number, int)]
    if len(known) < len(numbers):
        raise UnsupportedError("a window whose size, stride or padding is not constant")
    return known * count if len(known) == 1 else known


def sliding(
    x: Value, shape: Sequence[Size], sizes: Sequence[Size], *steps: Size | Sequence[Size]
) -> list[Window]:
    """For a result of this shape. `steps` are the strides, the paddings and the dilations."""
    count = len(sizes)
    numbers = [for_each(given, count) for given in steps]
    rows = zip(TAPS[:count], x.shape[-count:], shape[-count:], sizes, *numbers, strict=True)
    return [Window(*row) for row in rows]


def padded(writer: Writer, x: Value, windows: Sequence[Window], fill: float) -> Value:
    """All that the windows read, so that they need test no subscript."""
    first = x.rank - len(windows)

    def formula(point: Point) -> str:
        source, conditions = list(point), []
        for dim, window in enumerate(windows, first):
            source[dim] = minus(point[dim], window.padding)
            if window.padding:
                conditions.append(f"{point[dim]} >= {window.padding}")
            if window.may_pass_end:
                conditions.append(f"{point[dim]} < {extent(window.length + window.padding)}")
        return chosen(conditions, x.at(source), constant(fill, x.dtype))

    is_inside = not any(window.padding or window.may_pass_end for window in windows)
    if is_inside and x.is_channels_last == writer.is_channels_last:
        return x
    shape = [*x.shape[:first], *(window.span for window in windows)]
    return writer.define(shape, x.dtype, formula, "image" if is_inside else "padded")


def over(reduction: str, loops: Sequence[str], term: str) -> str:
    return f"{reduction}({listed(loops)}: {term})" if loops else term
