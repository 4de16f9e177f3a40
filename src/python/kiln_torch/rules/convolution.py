"""Convolution, as a product whose rows are the pixels. Its input and result have channels last."""

from collections.abc import Sequence
from typing import Any

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.pointwise import wrapped
from kiln_torch.rules.reductions import narrowed
from kiln_torch.rules.registry import rule
from kiln_torch.rules.transposed_convolution import transposed_convolution
from kiln_torch.rules.windows import for_each, over, padded, sliding
from kiln_torch.sizes import Index, Point, Size, extent, modulo, plus, quotient, times
from kiln_torch.values import Value
from kiln_torch.writer import Writer


@rule("convolution", is_product=True)
def convolution(
    writer: Writer,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    transposed: bool,
    _output_padding: Any,
    groups: Size,
) -> Value:
    if x.is_empty:
        raise UnsupportedError("an empty input")
    shape, (count,) = writer.result.shape, for_each(groups, 1)
    if transposed:
        return transposed_convolution(writer, x, weight, bias, count, stride, padding, dilation)
    writer.is_channels_last = True
    windows = sliding(x, shape, weight.shape[2:], stride, padding, dilation)
    image = padded(writer, x, windows, 0)
    depth, width = extent(weight.shape[1]), extent(shape[1] // count)  # of one group

    def total(item: Index, places: Point, group: Index, feature: Index) -> str:
        pairs = list(zip(windows, places, strict=True))
        loops = [loop for window, place in pairs for loop in window.loops(place)]
        channel: Index = 0 if depth == 1 else "r"
        pixel = [window.at(place) for window, place in pairs]
        left = image.at([item, plus(times(group, depth), channel), *pixel])
        right = weight.at([feature, channel, *(window.tap for window in windows)])
        loops += [f"{channel} < {depth}"] if channel else []
        return narrowed(over("sum", loops, f"{left} * {right}"), x.dtype)

    def biased(text: str, feature: Index) -> str:
        return wrapped(f"{text} + {bias.at([feature])}", x.dtype) if bias else text

    if count == 1 or width == 1:
        return writer.define_result(
            lambda at: biased(total(at[0], at[2:], 0 if count == 1 else at[1], at[1]), at[1])
        )
    # Each group is a product of its own, and so needs an index of its own.
    writer.is_channels_last = False
    parts = writer.define(
        [shape[0], *shape[2:], count, shape[1] // count],
        x.dtype,
        lambda at: total(at[0], at[1:-2], at[-2], plus(times(at[-2], width), at[-1])),
        "grouped",
    )
    writer.is_channels_last = True
    return writer.define_result(
        lambda at: biased(
            parts.at([at[0], *at[2:], quotient(at[1], width), modulo(at[1], width)]), at[1]
        )
    )
