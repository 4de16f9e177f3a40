"""The convolutions that templates/winograd.kiln does faster: their filters, and its call."""

import math
from collections.abc import Sequence

import torch
from torch.fx import Node

from kiln_torch.rules.windows import for_each
from kiln_torch.sizes import Point, hint, listed
from kiln_torch.translate import example_of
from kiln_torch.values import Value
from kiln_torch.writer import Writer, declaration, name_of, point_over

SPREAD_TAPS = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]]
FEWEST_TILES = 32  # with fewer, reading the larger filters takes what the products save
FEWEST_CHANNELS = 32  # by harmonic mean; with fewer, the transforms do
MOST_SCRATCH_BYTES = 64 << 20


def suits_winograd(convolution: Node, filters: torch.Tensor) -> bool:
    """Judged at the example's sizes. A narrow type would round the transformed filters."""
    stride, _, dilation, is_transposed, _, groups = convolution.args[3:]
    is_plain = not is_transposed and {groups, *stride, *dilation} == {1}
    is_wide = filters.dtype in (torch.float32, torch.float64)
    if not (is_plain and is_wide and filters.shape[2:] == (3, 3) and filters.isfinite().all()):
        return False
    batch, features, *sides = map(hint, example_of(convolution).shape)
    channels, tiles = filters.shape[1], batch * math.prod((side + 1) // 2 for side in sides)
    return bool(
        tiles >= FEWEST_TILES
        and 2 * channels * features >= FEWEST_CHANNELS * (channels + features) > 0
        and 16 * tiles * features * filters.itemsize <= MOST_SCRATCH_BYTES
    )


def transformed(filters: torch.Tensor) -> torch.Tensor:
    """From PyTorch's [F, C, 3, 3] to [4, 4, C, F]."""
    spread = torch.tensor(SPREAD_TAPS, dtype=torch.float64)
    return torch.einsum("au,bv,fcuv->abcf", spread, spread, filters.double()).to(filters.dtype)


def whole_tensor(writer: Writer, value: Value, wanted: str) -> str:
    """The name of an input that holds just this value, or else of a copy."""
    point = point_over(value.shape)
    for name, declared in writer.inputs.items():
        if (
            declared == declaration(name, value, None)
            and value.at(point) == f"{name}[{listed(point)}]"
        ):
            return name
    return name_of(writer.copy(value, wanted))


def winograd(
    writer: Writer, x: Value, weight: Value, bias: Value | None, padding: Sequence[int]
) -> Value:
    batch, channels, *sides = x.shape
    image = x.viewed([batch, *sides, channels], lambda at: [at[0], at[3], at[1], at[2]])
    arguments = [whole_tensor(writer, image, "image"), whole_tensor(writer, weight, "filters")]
    batch, features, *sides = writer.result.shape
    (sums,) = writer.call(
        f"winograd({listed([*arguments, *for_each(padding, 2)])})",
        [batch, *sides, features],
        {"sums": x.dtype},
    )

    def formula(point: Point) -> str:
        total = sums.at([point[0], *point[2:], point[1]])
        return f"{total} + {bias.at([point[1]])}" if bias else total

    writer.op, writer.is_channels_last = "convolution", True
    return writer.define_result(formula)
