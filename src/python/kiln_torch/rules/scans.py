"""Running sums, products and extremes."""

from typing import Any

import torch

from kiln_torch.rules.pointwise import wrapped
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Point, plus, replaced
from kiln_torch.values import Value, is_integral, operand
from kiln_torch.writer import Writer

# The test keeps two equal infinities from giving NaN.
LOG_ADD_EXP = "maximum({0}, {1}) + log1p(exp(where({0} == {1}, 0, -abs({0} - {1}))))"


def scanned(writer: Writer, scan: str, x: Value, dim: int) -> Value:
    def formula(point: Point) -> str:
        has_steps = point and point[dim] != 0
        return f"{scan}({point[dim]}: {x.at(point)})" if has_steps else x.at(point)

    return writer.define(x.shape, x.dtype, formula, scan)


def in_64_bits(x: Value, dtype: torch.dtype) -> Value:
    """The terms of a result of this type, as wide as PyTorch keeps its total."""
    wide = torch.int64 if is_integral(dtype) else torch.float64
    return Value(x.shape, wide, lambda at: operand(x, at, wide))


def running(writer: Writer, scan: str, x: Value, dim: int, dtype: torch.dtype) -> Value:
    total = scanned(writer, scan, in_64_bits(x, dtype), dim)
    return Value(x.shape, dtype, lambda at: wrapped(operand(total, at, dtype), dtype))


def places_in(writer: Writer, mask: Value) -> Value:
    """For each true element, how many come before it."""
    counts = running(writer, "cumsum", mask.flattened(), 0, torch.int64).reshaped(mask.shape)
    return writer.define(mask.shape, torch.int64, lambda at: f"{counts.at(at)} - 1", "place")


@rule("cumsum cumprod")
def running_total(writer: Writer, x: Value, dim: int, dtype: Any = None) -> Value:
    return running(writer, writer.op, x, dim, writer.result.dtype)


@rule("cummax cummin")
def running_extreme(writer: Writer, x: Value, dim: int) -> list[Value]:
    """Its position is that of the latest NaN, or else of the latest element to equal it."""
    extreme = scanned(writer, writer.op, x, dim)

    def record(point: Point) -> str:
        element, place = x.at(point), point[dim] if point else 0
        return f"where({element} == {extreme.at(point)} or {element} != {element}, i64({place}), 0)"

    return [extreme, scanned(writer, "cummax", Value(x.shape, torch.int64, record), dim)]


@rule("logcumsumexp")
def running_log_total(writer: Writer, x: Value, dim: int) -> Value:
    if x.is_empty or not x.rank:
        return x
    total = writer.copy(in_64_bits(x, x.dtype), "running")
    steps = list(total.shape)
    steps[dim] -= 1

    def step(point: Point) -> str:
        following = total.formula(replaced(point, dim, plus(point[dim], 1)))
        return f"{following} = {LOG_ADD_EXP.format(following, total.formula(point))}"

    writer.in_order(total, steps, dim, step)
    return Value(x.shape, x.dtype, lambda at: operand(total, at, x.dtype))
