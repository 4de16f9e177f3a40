"""Running sums and products."""

from typing import Any

import torch

from kiln_torch.rules.pointwise import wrapped
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Point, plus, replaced
from kiln_torch.values import Value, is_integral, operand
from kiln_torch.writer import Writer


def running(writer: Writer, x: Value, dim: int, sign: str, dtype: torch.dtype) -> Value:
    """The terms are taken one by one, so the total is kept in 64 bits, as PyTorch's is."""
    if x.is_empty:
        return x
    wide = torch.int64 if is_integral(dtype) else torch.float64
    total = writer.copy(Value(x.shape, wide, lambda at: operand(x, at, wide)), "running")
    steps = list(total.shape)
    steps[dim] -= 1

    def step(point: Point) -> str:
        following = total.formula(replaced(point, dim, plus(point[dim], 1)))
        return f"{following} = {following} {sign} {total.formula(point)}"

    writer.in_order(total, steps, dim, step)
    return Value(x.shape, dtype, lambda at: wrapped(operand(total, at or [0], dtype), dtype))


def places_in(writer: Writer, mask: Value) -> Value:
    """For each true element, how many come before it."""
    counts = running(writer, mask.flattened(), 0, "+", torch.int64).reshaped(mask.shape)
    return writer.define(mask.shape, torch.int64, lambda at: f"{counts.at(at)} - 1", "place")


@rule("cumsum cumprod")
def scan(writer: Writer, x: Value, dim: int, dtype: Any = None) -> Value:
    return running(writer, x, dim, "+" if writer.op == "cumsum" else "*", writer.result.dtype)
