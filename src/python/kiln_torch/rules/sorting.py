"""Sorting, by the catalogue's kernels. Equal values keep their order, and NaN is the largest."""

import math

import torch

from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Point, Size, extent
from kiln_torch.values import Value, cast
from kiln_torch.writer import Writer, name_of


def in_order(writer: Writer, x: Value, dim: int, descending: bool) -> list[Value]:
    """As many values and positions as the op's results have."""
    shape = writer.result[0].shape
    if not x.rank or Value(shape, x.dtype, x.formula).is_empty:
        return [Value(shape, x.dtype, x.at), Value(shape, torch.int64, lambda _: "i64(0)")]
    dim %= x.rank
    others = [*x.shape[:dim], *x.shape[dim + 1 :]]
    key = torch.uint8 if x.dtype == torch.bool else x.dtype
    lines = Value(
        [*others, x.shape[dim]], key, lambda at: cast(x.at([*at[:dim], at[-1], *at[dim:-1]]), key)
    )
    rows = writer.copy(lines.reshaped([math.prod(others), x.shape[dim]]), "rows")
    count = shape[dim] if descending else x.shape[dim]
    call = "topk({}, K = {})" if descending else "sort({})"
    values, ids = writer.call(
        call.format(name_of(rows), extent(count)),
        [rows.shape[0], count],
        {"ordered": key, "order": torch.int64},
    )

    def element(result: Value, point: Point) -> str:
        return result.reshaped([*others, count]).at([*point[:dim], *point[dim + 1 :], point[dim]])

    template = "({} != 0)" if x.dtype == torch.bool else "{}"
    return [
        Value(shape, x.dtype, lambda at: template.format(element(values, at))),
        Value(shape, torch.int64, lambda at: element(ids, at)),
    ]


@rule("sort.default sort.stable")
def sort(
    writer: Writer, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Value]:
    return in_order(writer, x, dim, descending)


@rule("topk")
def topk(
    writer: Writer, x: Value, _count: Size, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    return in_order(writer, x, dim, largest)
