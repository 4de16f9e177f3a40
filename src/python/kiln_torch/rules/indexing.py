"""Gathers and scatters."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.pointwise import typed
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Index, Point, Size, extent, extents, replaced
from kiln_torch.values import Value
from kiln_torch.writer import Writer


def from_start(writer: Writer, index: Value, size: Size) -> Value:
    """PyTorch counts a negative index from the end, where kiln takes it as out of range."""
    if index.dtype not in (torch.int32, torch.int64):
        raise UnsupportedError("indexing by a mask")

    def formula(point: Point) -> str:
        given = index.at(point)
        return f"where({given} < 0, {given} + {extent(size)}, {given})"

    return writer.define(index.shape, index.dtype, formula, "position")


def broadcast(shapes: Sequence[Sequence[Size]]) -> list[Size]:
    common: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(extents(shape), -len(shape)):
            if size != 1:
                common[dim] = shape[dim]
    return common


def selection(
    writer: Writer, x: Value, indices: Sequence[Value | None]
) -> tuple[list[Size], Callable[[Point], Point]]:
    """The shape of x[indices], and the map from its points to those of x."""
    given = {
        dim: from_start(writer, index, x.shape[dim])
        for dim, index in enumerate(indices)
        if index is not None
    }
    common = broadcast([index.shape for index in given.values()])
    # Adjacent indices leave their dimensions in place; otherwise those come first.
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    last = first + len(common)
    whole = [size for dim, size in enumerate(x.shape) if dim not in given]

    def source(point: Point) -> Point:
        others = iter([*point[:first], *point[last:]])
        shared = point[first:last]
        return [given[d].at(shared) if d in given else next(others) for d in range(x.rank)]

    return [*whole[:first], *common, *whole[first:]], source


@rule("index.Tensor _unsafe_index")
def index_by(writer: Writer, x: Value, indices: Sequence[Value | None]) -> Value:
    _, source = selection(writer, x, indices)
    return writer.define_result(lambda point: x.at(source(point)))


@rule("index_put _unsafe_index_put")
def index_put(
    writer: Writer, x: Value, indices: Sequence[Any], values: Value, accumulate: bool = False
) -> Value:
    mask = indices[0]
    if len(indices) == 1 and mask.dtype == torch.bool and values.rank == 0 and not accumulate:
        return writer.define_result(
            lambda at: (
                f"where({mask.at(at[: mask.rank])}, {typed(values, [], x.dtype)}, {x.at(at)})"
            )
        )
    shape, target = selection(writer, x, indices)
    values = values.reshaped(values.shape[max(values.rank - len(shape), 0) :])
    return writer.scatter(x, shape, target, lambda at: typed(values, at, x.dtype), accumulate)


@rule("embedding")
def embedding(writer: Writer, table: Value, ids: Value, *_for_gradients: Any) -> Value:
    return writer.define_result(lambda at: table.at([ids.at(at[:-1]), at[-1]]))


@rule("index_select")
def index_select(writer: Writer, x: Value, dim: int, index: Value) -> Value:
    def formula(point: Point) -> str:
        position: Index = point[dim] if point else 0
        return x.at(replaced(point, dim, index.at([position])))

    return writer.define_result(formula)


@rule("gather")
def gather(writer: Writer, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    return writer.define_result(lambda at: x.at(replaced(at or [0], dim, index.at(at))))


@rule("scatter.src scatter.value scatter_add")
def scatter(writer: Writer, x: Value, dim: int, index: Value, source: Any) -> Value:
    return writer.scatter(
        x,
        index.shape,
        lambda at: replaced(at or [0], dim, index.at(at)),
        lambda at: typed(source, at or [0], x.dtype),
        adds=writer.op == "scatter_add",
    )
