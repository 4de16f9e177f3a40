"""The conditions on data without which PyTorch raises an error."""

import re
from typing import Any

import torch

from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Index, Size, extent, extents, minus
from kiln_torch.values import Value, is_integral, limits, literal, operand
from kiln_torch.writer import Writer, over_all


@rule("_assert_async")
def assertion(writer: Writer, condition: Value, message: str = "") -> None:
    writer.is_trusted = False
    holds = condition.at([0] * condition.rank)
    fault = re.sub(r"[^\w .,:<=>()-]", " ", message, flags=re.ASCII).strip()
    writer.check(f"({holds}) != 0", fault or "an assertion failed")


def check_index(writer: Writer, index: Value, size: Size, from_end: bool = False) -> None:
    """With `from_end`, a negative index counts from the end."""
    lowest: Index = minus(0, extent(size)) if from_end else 0
    writer.check_each(
        index.shape,
        lambda at: f"{index.at(at)} >= {lowest} and {index.at(at)} < {extent(size)}",
        "an index is out of range",
    )


def check_divisor(writer: Writer, divisor: Any) -> None:
    dtype = writer.result.dtype
    if not is_integral(dtype) or 0 in extents(writer.result.shape):
        return
    if isinstance(divisor, int) and literal(divisor, dtype) != "0":
        return
    shape = divisor.shape if isinstance(divisor, Value) else []
    writer.check_each(shape, lambda at: f"{operand(divisor, at, dtype)} != 0", "division by zero")


def check_count(writer: Writer, mask: Value, relation: str, count: Size) -> None:
    """Compares the number of true elements with the number of values for them."""
    selected = over_all("sum", mask.shape, lambda at: f"i64({mask.at(at)})")
    writer.check(f"{selected} {relation} {extent(count)}", "the values do not match the mask")


def check_fill(writer: Writer, value: Any, dtype: torch.dtype) -> None:
    """PyTorch reads a fill value out of its tensor, and refuses one that overflows."""
    if not isinstance(value, Value) or torch.bool in (dtype, value.dtype) or value.dtype.is_complex:
        return
    (lowest, highest), (least, most) = limits(dtype), limits(value.dtype)
    if lowest == 0 and is_integral(value.dtype):
        lowest = -highest  # these wrap
    if lowest <= least and most <= highest:
        return
    number = f"f64({value.at([])})"
    condition = f"{number} >= {float(lowest)!r} and {number} <= {float(highest)!r}"
    if not is_integral(dtype):
        condition += f" or not isfinite({number})"
    writer.check(condition, "a fill value overflows")
