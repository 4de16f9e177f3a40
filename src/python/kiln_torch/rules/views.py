"""Ops that only rearrange elements. Each becomes a map of subscripts."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import (
    Index,
    Point,
    Size,
    extent,
    extents,
    minus,
    modulo,
    plus,
    quotient,
    replaced,
    times,
)
from kiln_torch.values import Value, cast, constant, operand, type_name, widened
from kiln_torch.writer import Writer

# A choice among the parts of a `cat` fuses with what reads it, but costs a load from every part.
MOST_CHOICES = 2


def from_start(position: Size, size: Size) -> Size:
    """PyTorch counts a negative position from the end."""
    return position + size if position < 0 else position


def slice_start(start: Size | None, size: Size) -> Size:
    """A start past the end needs no care, since the slice is then empty."""
    if start is None:
        return 0
    return torch.sym_max(start + size, 0) if start < 0 else start


@rule("view.default _unsafe_view squeeze unsqueeze alias detach", is_view=True)
def reshape(writer: Writer, x: Value, *_shape: Any) -> Value:
    return x.reshaped(writer.result.shape)


@rule("as_strided", is_view=True)
def restrided(writer: Writer, x: Value, _shape: Any, _strides: Any, offset: Any = None) -> Value:
    """Only where it changes nothing, as when pooling gives dimensions of size 1 new strides."""

    def layout(example: torch.Tensor) -> list[tuple[Index, Index]]:
        pairs = zip(extents(example.shape), extents(example.stride()), strict=True)
        return [(size, stride) for size, stride in pairs if size != 1]

    if offset is not None or layout(writer.operands[0]) != layout(writer.result):
        raise UnsupportedError("strides that rearrange the elements")
    return x.reshaped(writer.result.shape)


@rule("view.dtype", is_view=True)
def reinterpret(writer: Writer, x: Value, dtype: torch.dtype) -> Value:
    if dtype.itemsize != x.dtype.itemsize or torch.bool in (dtype, x.dtype):
        raise UnsupportedError(f"viewing {x.dtype} as {dtype}")
    name = type_name(dtype)
    return Value(x.shape, dtype, lambda at: f"bitcast({name}, {cast(x.at(at), x.dtype)})")


@rule("view_as_real", is_view=True)
def view_as_real(writer: Writer, z: Value) -> Value:
    def part(point: Point) -> str:
        number = z.at(point[:-1])
        return f"where({point[-1]} == 0, real({number}), imag({number}))"

    return Value(writer.result.shape, writer.result.dtype, part)


@rule("view_as_complex", is_view=True)
def view_as_complex(writer: Writer, x: Value) -> Value:
    def number(point: Point) -> str:
        return f"complex({x.at([*point, 0])}, {x.at([*point, 1])})"

    return Value(writer.result.shape, writer.result.dtype, number)


@rule("_conj _neg_view", is_view=True)
def with_sign_flag(writer: Writer, x: Value) -> Value:
    template = "conj({})" if writer.op == "_conj" else "neg({})"
    return Value(x.shape, x.dtype, lambda at: template.format(x.at(at)))


@rule("expand", is_view=True)
def expand(writer: Writer, x: Value, _shape: Any, implicit: bool = False) -> Value:
    return x.viewed(writer.result.shape, lambda point: point)


@rule("permute", is_view=True)
def permute(writer: Writer, x: Value, dims: Sequence[int]) -> Value:
    order = [dim % x.rank for dim in dims]
    return x.viewed(writer.result.shape, lambda at: [at[order.index(d)] for d in range(x.rank)])


def sliced(x: Value, shape: Sequence[Size], dim: int, start: Size, step: Size = 1) -> Value:
    first, stride = extent(start), extent(step)
    part = x.viewed(shape, lambda at: replaced(at, dim, plus(times(at[dim], stride), first)))
    return replace(part, is_channels_last=x.is_channels_last)


@rule("slice", is_view=True)
def slice_of(
    writer: Writer, x: Value, dim: int = 0, start: Any = None, _end: Any = None, step: Size = 1
) -> Value:
    return sliced(x, writer.result.shape, dim, slice_start(start, x.shape[dim]), step)


@rule("split_with_sizes", is_view=True)
def split(writer: Writer, x: Value, sizes: Sequence[Size], dim: int = 0) -> list[Value]:
    starts = zip(writer.result, itertools.accumulate(sizes, initial=0), strict=False)
    return [sliced(x, part.shape, dim, start) for part, start in starts]


@rule("select", is_view=True)
def select(writer: Writer, x: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    position = extent(from_start(index, x.shape[dim]))
    return x.viewed(writer.result.shape, lambda at: [*at[:dim], position, *at[dim:]])


@rule("diagonal", is_view=True)
def diagonal(writer: Writer, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    def source(point: Point) -> Point:
        shifts = {dim1 % x.rank: max(-offset, 0), dim2 % x.rank: max(offset, 0)}
        others = iter(point)
        return [plus(point[-1], shifts[d]) if d in shifts else next(others) for d in range(x.rank)]

    return x.viewed(writer.result.shape, source)


@rule("unfold", is_view=True)
def unfold(writer: Writer, x: Value, dim: int, _size: int, step: int) -> Value:
    def source(point: Point) -> Point:
        window = point[:-1]
        return replaced(window, dim, plus(times(window[dim], step), point[-1])) if window else []

    return x.viewed(writer.result.shape, source)


@rule("flip")
def flip(writer: Writer, x: Value, dims: Sequence[int]) -> Value:
    def source(point: Point) -> Point:
        for dim in dims if x.rank else ():
            point = replaced(point, dim, minus(extent(x.shape[dim] - 1), point[dim]))
        return point

    return x.viewed(x.shape, source)


@rule("repeat")
def repeat(writer: Writer, x: Value, _counts: Any) -> Value:
    def source(point: Point) -> Point:
        own = zip(point[len(point) - x.rank :], x.shape, strict=True)
        return [modulo(index, extent(size)) for index, size in own]

    return x.viewed(writer.result.shape, source)


def part_by_part(writer: Writer, parts: Sequence[Value], starts: Sequence[Size], dim: int) -> Value:
    dtype = writer.result.dtype
    whole = writer.define_result(lambda _: constant(0, widened(dtype)))

    def update(part: Value, start: Size, point: Point) -> str:
        target = whole.at(replaced(point, dim, plus(point[dim], extent(start))))
        return f"{target} = {operand(part, point, dtype)}"

    for part, start in zip(parts, starts, strict=False):
        writer.at_once(whole, part.shape, partial(update, part, start))
    return whole


@rule("cat")
def concatenate(writer: Writer, tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = [part for part in tensors if not part.is_empty]
    starts = list(itertools.accumulate((part.shape[dim] for part in parts), initial=0))

    if len(parts) > MOST_CHOICES:
        return part_by_part(writer, parts, starts, dim)

    def choice(point: Point, first: int, last: int) -> str:
        if last - first == 1:
            own = replaced(point, dim, minus(point[dim], extent(starts[first])))
            return operand(parts[first], own, writer.result.dtype)
        middle = (first + last) // 2
        before, after = choice(point, first, middle), choice(point, middle, last)
        return f"where({point[dim]} < {extent(starts[middle])}, {before}, {after})"

    return writer.define_result(lambda point: choice(point, 0, len(parts)))


def chosen(conditions: Sequence[str], inside: str, outside: str) -> str:
    return f"where({' and '.join(conditions)}, {inside}, {outside})" if conditions else inside


@rule("constant_pad_nd")
def pad(writer: Writer, x: Value, widths: Sequence[Size], value: Any = 0) -> Value:
    def formula(point: Point) -> str:
        source, conditions = list(point), []
        for place in range(len(widths) // 2):
            dim, before, after = -1 - place, widths[2 * place], widths[2 * place + 1]
            source[dim] = minus(point[dim], extent(before))
            if extent(before) != 0:
                conditions.append(f"{point[dim]} >= {extent(before)}")
            if extent(after) != 0:
                conditions.append(f"{point[dim]} < {extent(before + x.shape[dim])}")
        return chosen(conditions, x.at(source), constant(value, x.dtype))

    return writer.define_result(formula)


@rule("slice_scatter")
def slice_scatter(
    writer: Writer,
    x: Value,
    part: Value,
    dim: int = 0,
    start: Any = None,
    _end: Any = None,
    step: int = 1,
) -> Value:
    first = slice_start(start, x.shape[dim])

    def formula(point: Point) -> str:
        offset: Index = minus(point[dim], extent(first))
        conditions = [f"{offset} >= 0", f"{offset} < {extent(part.shape[dim] * step)}"]
        if step != 1:
            conditions.append(f"{modulo(offset, step)} == 0")
        inside = operand(part, replaced(point, dim, quotient(offset, step)), x.dtype)
        return chosen(conditions, inside, x.at(point))

    return writer.define_result(formula)


@rule("select_scatter")
def select_scatter(writer: Writer, x: Value, part: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    position = extent(from_start(index, x.shape[dim]))

    def formula(point: Point) -> str:
        inside = operand(part, [*point[:dim], *point[dim + 1 :]], x.dtype)
        return chosen([f"{point[dim]} == {position}"], inside, x.at(point))

    return writer.define_result(formula)


@rule("diagonal_scatter")
def diagonal_scatter(
    writer: Writer, x: Value, part: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    def formula(point: Point) -> str:
        row, column = point[dim1], point[dim2]
        others = [at for dim, at in enumerate(point) if dim not in (dim1 % x.rank, dim2 % x.rank)]
        inside = operand(part, [*others, row if offset >= 0 else column], x.dtype)
        return chosen([f"{column} == {plus(row, offset)}"], inside, x.at(point))

    return writer.define_result(formula)
