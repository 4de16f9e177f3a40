"""Gathers and scatters."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.checks import check_count, check_fill, check_index
from kiln_torch.rules.pointwise import converted, typed, wrapped
from kiln_torch.rules.registry import rule
from kiln_torch.rules.scans import places_in
from kiln_torch.sizes import Index, Point, Size, extent, extents, replaced
from kiln_torch.values import Value, constant, is_integral
from kiln_torch.writer import Writer

MASKS = (torch.bool, torch.uint8)
# How a scatter updates its target. The language has a statement for the first two, and the others
# go in order.
AT_ONCE = {"set": "{} = {}", "sum": "{} += {}"}
IN_ORDER = {
    "prod": "{0} = {0} * {1}",
    "amax": "{0} = maximum({0}, {1})",
    "amin": "{0} = minimum({0}, {1})",
}
SYNONYMS = {"add": "sum", "mean": "sum", "multiply": "prod"}
OF_BOOLS = {"sum": "amax", "prod": "amin"}
IDENTITIES = {"sum": 0, "prod": 1}


def from_start(writer: Writer, index: Value, size: Size) -> Value:
    """PyTorch counts a negative index from the end, where kiln takes it as out of range."""
    if index.dtype in MASKS:
        raise UnsupportedError("a mask that makes a size depend on the data")
    if not writer.op.startswith("_unsafe"):  # PyTorch's word for indices that it knows to be good
        check_index(writer, index, size, from_end=True)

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


@rule("take")
def take(writer: Writer, x: Value, index: Value) -> Value:
    return index_by(writer, x.flattened(), [index])


def finished(copy: Value, x: Value) -> Value:
    """The updated copy of x, as an op's result."""
    return Value(x.shape, x.dtype, lambda at: wrapped(copy.at(at or [0]), x.dtype))


def masked_put(writer: Writer, x: Value, dim: int, mask: Value, values: Value, adds: bool) -> Value:
    """x[..., mask] = values, where the mask starts at `dim`."""
    end = dim + mask.rank
    sizes = extents(values.shape)[: max(values.rank - (x.rank - end), 0)]
    places = places_in(writer, mask) if sizes and sizes[-1] != 1 else None
    if places:
        check_count(writer, mask, "==", values.shape[len(sizes) - 1])

    def formula(point: Point) -> str:
        place = places.at(point[dim:end]) if places else 0
        padding = [0] * values.rank  # for leading dimensions of size 1
        new = typed(values, [*padding, *point[:dim], place, *point[end:]], x.dtype)
        new = wrapped(f"{x.at(point)} + {new}", x.dtype) if adds else new
        return f"where({mask.at(point[dim:end])}, {new}, {x.at(point)})"

    return writer.define_result(formula)


@rule("masked_scatter")
def masked_scatter(writer: Writer, x: Value, mask: Value, source: Value) -> Value:
    mask = mask.viewed(writer.result.shape, lambda point: point)
    check_count(writer, mask, "<=", math.prod(source.shape))
    places = places_in(writer, mask)
    return writer.define_result(
        lambda at: f"where({mask.at(at)}, {source.flattened().at([places.at(at)])}, {x.at(at)})"
    )


@rule("masked_fill.Tensor")
def masked_fill(writer: Writer, x: Value, mask: Value, value: Value) -> Value:
    check_fill(writer, value, x.dtype)
    return writer.define_result(
        lambda at: f"where({mask.at(at)}, {converted(value, at, x.dtype)}, {x.at(at)})"
    )


@rule("index_put _unsafe_index_put")
def index_put(
    writer: Writer, x: Value, indices: Sequence[Any], values: Value, accumulate: bool = False
) -> Value:
    (dim, first), *others = [pair for pair in enumerate(indices) if pair[1] is not None]
    if first.dtype == torch.bool and not others:
        return masked_put(writer, x, dim, first, values, accumulate)
    shape, target = selection(writer, x, indices)
    if x.is_empty or 0 in extents(shape):
        return x
    values = values.reshaped(values.shape[max(values.rank - len(shape), 0) :])
    copy = writer.copy(x)

    def update(point: Point) -> str:
        place, value = target(point), typed(values, point, x.dtype)
        if accumulate and x.dtype == torch.bool:  # only a true changes anything
            place = replaced(place, dim, f"where({value}, {place[dim]}, -1)")
            return f"{copy.formula(place)} = true"
        return AT_ONCE["sum" if accumulate else "set"].format(copy.formula(place), value)

    writer.at_once(copy, shape, update)
    return finished(copy, x)


def length(x: Value, dim: int) -> Size:
    """A tensor of rank 0 is indexed as a vector of one."""
    return x.shape[dim] if x.rank else 1


@rule("embedding")
def embedding(writer: Writer, table: Value, ids: Value, *_for_gradients: Any) -> Value:
    check_index(writer, ids, table.shape[0])
    return writer.define_result(lambda at: table.at([ids.at(at[:-1]), at[-1]]))


@rule("index_select")
def index_select(writer: Writer, x: Value, dim: int, index: Value) -> Value:
    check_index(writer, index, length(x, dim))

    def formula(point: Point) -> str:
        position: Index = point[dim] if point else 0
        return x.at(replaced(point, dim, index.at([position])))

    return writer.define_result(formula)


@rule("gather")
def gather(writer: Writer, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    check_index(writer, index, length(x, dim))
    return writer.define_result(lambda at: x.at(replaced(at or [0], dim, index.at(at))))


def scatter_into(
    writer: Writer, copy: Value, dim: int, index: Value, source: Any, reduce: str
) -> None:
    def update(point: Point) -> str:
        target = copy.formula(replaced(point, dim, index.at(point)))
        return (AT_ONCE | IN_ORDER)[reduce].format(target, typed(source, point, copy.dtype))

    # The index may be a vector of one where the tensor has no dimensions, or the reverse.
    shape = list(index.shape) or [1]
    if reduce in AT_ONCE:
        writer.at_once(copy, shape, update)
    else:
        writer.in_order(copy, shape, dim, update)


def mean_of(writer: Writer, total: Value, dim: int, index: Value, include_self: bool) -> Value:
    start = constant(include_self, torch.int64)
    count = writer.copy(Value(total.shape, torch.int64, lambda _: start), "count")
    scatter_into(writer, count, dim, index, 1, "sum")
    sign = "//" if is_integral(total.dtype) else "/"
    return writer.define_result(
        lambda at: f"{total.at(at)} {sign} maximum({count.at(at or [0])}, 1)"
    )


def scattered(
    writer: Writer,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str = "set",
    include_self: bool = True,
) -> Value:
    if x.is_empty or index.is_empty:
        return x
    copy, way = writer.copy(x), SYNONYMS.get(reduce, reduce)
    way = OF_BOOLS.get(way, way) if x.dtype == torch.bool else way
    if not include_self:
        # Any one of a target's terms will do to start its extreme.
        scatter_into(writer, copy, dim, index, IDENTITIES.get(way, source), "set")
    scatter_into(writer, copy, dim, index, source, way)
    result = finished(copy, x)
    return mean_of(writer, result, dim, index, include_self) if reduce == "mean" else result


@rule("scatter scatter_reduce")
def scatter(
    writer: Writer,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str = "set",
    **options: bool,
) -> Value:
    check_index(writer, index, length(x, dim))
    return scattered(writer, x, dim, index, source, reduce, **options)


@rule("scatter_add")
def scatter_add(writer: Writer, x: Value, dim: int, index: Value, source: Value) -> Value:
    return scatter(writer, x, dim, index, source, "sum")


def spread(index: Value, shape: Sequence[Size], dim: int) -> Value:
    """A vector of indices along `dim`, repeated along the other dimensions."""
    return index.viewed(shape, lambda at: [at[dim] if at else 0])


@rule("index_reduce index_copy")
def index_reduce(
    writer: Writer,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str = "set",
    **options: bool,
) -> Value:
    check_index(writer, index, length(x, dim))
    return scattered(writer, x, dim, spread(index, source.shape, dim), source, reduce, **options)


@rule("index_add")
def index_add(
    writer: Writer, x: Value, dim: int, index: Value, source: Value, alpha: Any = 1
) -> Value:
    def scaled(point: Point) -> str:
        return wrapped(f"{constant(alpha, x.dtype)} * {source.at(point)}", x.dtype)

    terms = source if str(alpha) == "1" else Value(source.shape, x.dtype, scaled)
    return index_reduce(writer, x, dim, index, terms, "sum")


@rule("index_fill")
def index_fill(writer: Writer, x: Value, dim: int, index: Value, value: Any) -> Value:
    check_fill(writer, value, x.dtype)
    if isinstance(value, Value):
        text = converted(value, [], x.dtype)
        value = Value([], x.dtype, lambda _: text)
    shape = list(x.shape) or [1]
    shape[dim] = length(index, 0)
    positions = from_start(writer, index, length(x, dim))
    return scattered(writer, x, dim, spread(positions, shape, dim), value)
