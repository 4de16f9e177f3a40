"""Resizing images. Positions are worked out in the type and the order that PyTorch uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Index, Point, Size, extent, quotient, replaced
from kiln_torch.values import Value, cast, is_integral, widened
from kiln_torch.writer import Writer

RANKS = ("1d", "2d", "3d")
# By the number of taps: the weight of one at the distance {0}. The cubic is Keys's, with a = -0.75.
FILTERS = {
    2: "1 - {0}",
    4: "where({0} <= 1, (1.25 * {0} - 2.25) * {0} * {0} + 1,"
    " ((3.75 - 0.75 * {0}) * {0} - 6) * {0} + 3)",
}
POWERS_OF_TWO = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Axis:
    dim: int
    old: Size
    new: Size
    scale: float | None  # as the caller gave it, before the new size was rounded down

    @property
    def last(self) -> Index:
        return extent(self.old - 1)

    def step(self, dtype: torch.dtype, align_corners: bool = False) -> str:
        """How far apart the new pixels are among the old."""
        old, new = self.old, self.new
        if align_corners:
            old, new = old - 1, torch.sym_max(new - 1, 1)
        elif self.scale:
            return cast(repr(1 / self.scale), dtype)
        return f"({cast(str(extent(old)), dtype)} / {cast(str(extent(new)), dtype)})"


def axes_of(writer: Writer, x: Value, scales: Sequence[Any]) -> list[Axis]:
    """An overload takes either one list of scales, or an argument for each."""
    given = list(scales[0] if scales and isinstance(scales[0], Sequence) else scales)
    if any(isinstance(scale, torch.SymFloat) for scale in given):
        raise UnsupportedError("a scale that is not constant")
    given += [None] * x.rank
    return [Axis(d, x.shape[d], writer.result.shape[d], given[d - 2]) for d in range(2, x.rank)]


def nearest_to(axis: Axis, place: Index, is_centred: bool) -> Index:
    factor = next((n for n in POWERS_OF_TWO if extent(axis.old * n) == extent(axis.new)), None)
    if factor and axis.scale in (None, factor):
        return quotient(place, factor)
    position = f"(f32({place}) + 0.5)" if is_centred else f"f32({place})"
    return f"clamp(i64({position} * {axis.step(torch.float32)}), 0, {axis.last})"


@rule(" ".join(f"upsample_nearest{rank} _upsample_nearest_exact{rank}" for rank in RANKS))
def nearest(writer: Writer, x: Value, _size: Any, *scales: Any) -> Value:
    axes, is_centred = axes_of(writer, x, scales), "exact" in writer.op
    for axis in axes if len(axes) > 1 and not is_centred else ():
        for factor in 1, 2:
            if extent(axis.old * factor) == extent(axis.new) and axis.scale not in (None, factor):
                raise UnsupportedError(f"the scale {axis.scale}, which PyTorch at times rounds")
    return writer.define_result(
        lambda at: x.at([*at[:2], *(nearest_to(axis, at[axis.dim], is_centred) for axis in axes)])
    )


def filtered(writer: Writer, x: Value, axis: Axis, taps: int, align_corners: bool) -> Value:
    dtype = widened(x.dtype)

    def centre_of(point: Point) -> str:
        place, step = cast(str(point[0]), dtype), axis.step(dtype, align_corners)
        text = f"{step} * {place}" if align_corners else f"{step} * ({place} + 0.5) - 0.5"
        return f"maximum({text}, 0)" if taps == 2 else text

    centre = writer.define([axis.new], dtype, centre_of, "centre")
    below = writer.define(
        [axis.new],
        torch.int64,
        lambda at: f"minimum(i64(floor({centre.at(at)})), {axis.last})",
        "below",
    )
    offset = "{}" if taps == 2 else "({} - 1)"

    def distance_of(point: Point) -> str:
        fraction = f"minimum({centre.at(point[:1])} - {below.at(point[:1])}, 1)"
        return f"abs({fraction} - {offset.format(point[1])})"

    distance = writer.define([axis.new, taps], dtype, distance_of, "distance")
    weight = writer.define(
        distance.shape, dtype, lambda at: FILTERS[taps].format(distance.at(at)), "weight"
    )

    def formula(point: Point) -> str:
        place = point[axis.dim]
        tap = f"clamp({below.at([place])} + {offset.format('u')}, 0, {axis.last})"
        term = f"{weight.at([place, 'u'])} * {x.at(replaced(point, axis.dim, tap))}"
        return f"sum(u < {taps}: {term})"

    shape = [axis.new if dim == axis.dim else size for dim, size in enumerate(x.shape)]
    return writer.define(shape, x.dtype, formula, "resized")


@rule("upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d")
def smooth(writer: Writer, x: Value, _size: Any, align_corners: bool, *scales: Any) -> Value:
    if is_integral(x.dtype):
        raise UnsupportedError("an image of integers")
    taps = 4 if "cubic" in writer.op else 2
    for axis in reversed(axes_of(writer, x, scales)):
        if taps == 4 or extent(axis.old) != extent(axis.new):
            x = filtered(writer, x, axis, taps, align_corners)
    return x
