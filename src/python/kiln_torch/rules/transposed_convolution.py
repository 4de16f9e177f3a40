"""Transposed convolution, with no zeros between the input's pixels to multiply by.

One product gives what each pixel of the input adds through each tap. Each pixel of the result then
sums those of the contributions that land on it.
"""

from collections.abc import Sequence

from kiln_torch.rules.pointwise import wrapped
from kiln_torch.rules.reductions import narrowed
from kiln_torch.rules.views import chosen
from kiln_torch.rules.windows import Window, over, sliding
from kiln_torch.sizes import Index, Point, Size, extent, minus, modulo, plus, quotient, times
from kiln_torch.values import Value, constant
from kiln_torch.writer import Writer


class Landing:
    """The contributions to one position of the result, along one dimension.

    The window is that of the forward convolution, so its places are the input's pixels.
    """

    def __init__(self, window: Window, position: Index) -> None:
        size, stride = int(window.size), window.stride
        shifted = plus(position, window.padding)
        # Without dilation, only every stride-th tap can land on a position.
        is_strided = window.dilation == 1 and stride > 1
        count = -(-size // stride) if is_strided else size
        step: Index = window.name if count > 1 else 0
        self.loops = [f"{step} < {count}"] if step else []
        if is_strided:
            self.tap = plus(modulo(shifted, stride), times(step, stride))
            self.pixel = minus(quotient(shifted, stride), step)
            self.conditions = [f"{self.tap} < {size}"] if size % stride else []
        else:
            start = minus(shifted, times(step, window.dilation))
            self.tap, self.pixel = step, quotient(start, stride)
            self.conditions = [f"{modulo(start, stride)} == 0"] if stride > 1 else []
        if step:
            self.conditions.append(f"{self.pixel} >= 0")
        if step or extent(window.length + window.padding - window.places * stride) != 0:
            self.conditions.append(f"{self.pixel} < {extent(window.places)}")


def contributions(writer: Writer, x: Value, weight: Value, groups: int) -> Value:
    """Its dimensions are the item, the pixel's, the tap's and the feature."""
    depth, width, count = extent(x.shape[1] // groups), extent(weight.shape[1]), x.rank - 2

    def formula(point: Point) -> str:
        item, *places, feature = point
        group = 0 if groups == 1 else quotient(feature, width)
        own = feature if groups == 1 else modulo(feature, width)
        channel = plus(times(group, depth), 0 if depth == 1 else "r")
        left = x.at([item, channel, *places[:count]])
        right = weight.at([channel, own, *places[count:]])
        loops = [] if depth == 1 else [f"r < {depth}"]
        return narrowed(over("sum", loops, f"{left} * {right}"), x.dtype)

    shape = [x.shape[0], *x.shape[2:], *weight.shape[2:], writer.result.shape[1]]
    writer.is_channels_last = False  # The features are last as it is.
    return writer.define(shape, x.dtype, formula, "contribution")


def transposed_convolution(
    writer: Writer, x: Value, weight: Value, bias: Value | None, groups: int, *steps: Sequence[Size]
) -> Value:
    """`steps` are the strides, the paddings and the dilations."""
    parts = contributions(writer, x, weight, groups)
    windows = sliding(writer.result, x.shape, weight.shape[2:], *steps)

    def formula(point: Point) -> str:
        item, feature, *positions = point
        landings = list(map(Landing, windows, positions))
        part = parts.at([item, *(a.pixel for a in landings), *(a.tap for a in landings), feature])
        term = chosen([c for a in landings for c in a.conditions], part, constant(0, x.dtype))
        total = narrowed(over("sum", [loop for a in landings for loop in a.loops], term), x.dtype)
        return wrapped(f"{total} + {bias.at([feature])}", x.dtype) if bias else total

    writer.is_channels_last = True
    return writer.define_result(formula)
