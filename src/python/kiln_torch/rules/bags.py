"""`embedding_bag`: the sum, the mean or the greatest of each run of a table's rows."""

import math
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.checks import check_index
from kiln_torch.rules.registry import rule
from kiln_torch.rules.views import chosen
from kiln_torch.sizes import Point, extent, plus
from kiln_torch.values import Value, constant
from kiln_torch.writer import Writer

SUM, MEAN, MAX = range(3)


def bounds_of(writer: Writer, offsets: Value, ids: Value) -> Value:
    """Where each bag starts, and then where the last ends. Bad offsets cannot lengthen a loop."""
    given, length = extent(offsets.shape[0]), extent(ids.shape[0])

    def offset(point: Point) -> str:
        return f"where({point[0]} < {given}, i64({offsets.at(point)}), {length})"

    def is_in_order(point: Point) -> str:
        return f"{offsets.at(point)} <= {offset([plus(point[0], 1)])}"

    writer.check(f"{offsets.at([0])} == 0", "the first offset is not 0")
    writer.check_each(offsets.shape, is_in_order, "the offsets are out of order")
    shape = [writer.result[0].shape[0] + 1]
    return writer.define(
        shape, torch.int64, lambda at: f"clamp({offset(at)}, 0, {length})", "bound"
    )


def for_gradients(_point: Point) -> str:
    raise UnsupportedError("the results that only the backward op reads")


@rule("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    writer: Writer,
    table: Value,
    ids: Value,
    offsets: Value,
    _scale_grad_by_freq: Any = False,
    mode: int = SUM,
    _sparse: Any = False,
    weights: Value | None = None,
    _include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Value]:
    check_index(writer, ids, table.shape[0])
    result, *others = writer.result
    bounds, row = bounds_of(writer, offsets, ids), ids.at(["r"])
    is_counted = [f"{row} != {padding_idx}"] if padding_idx >= 0 else []

    def over_bag(reduction: str, point: Point, term: str, nothing: str) -> str:
        start, end = bounds.at(point[:1]), bounds.at([plus(point[0], 1)])
        return f"{reduction}({start} <= r < {end}: {chosen(is_counted, term, nothing)})"

    count = writer.define(
        [result.shape[0], 1], torch.int64, lambda at: over_bag("sum", at, "1", "0"), "count"
    )

    def formula(point: Point) -> str:
        term, zero = table.at([row, point[1]]), constant(0, table.dtype)
        if mode == MAX:
            peak = over_bag("max", point, term, constant(-math.inf, table.dtype))
            return f"where({count.at(point)} > 0, {peak}, {zero})"
        total = over_bag("sum", point, f"{term} * {weights.at(['r'])}" if weights else term, zero)
        return f"{total} / maximum({count.at(point)}, 1)" if mode == MEAN else total

    bags = writer.define(result.shape, result.dtype, formula, "bag")
    return [bags, *(Value(x.shape, x.dtype, for_gradients) for x in others)]
