"""Reductions, softmax, the norms and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.pointwise import wrapped
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Point, extent, listed
from kiln_torch.values import Formula, Value, cast, is_integral, literal, operand, widened
from kiln_torch.writer import INDICES, Writer

Dims: TypeAlias = int | Sequence[int] | None

REDUCERS = {"amax": "max", "amin": "min"}


def axes(x: Value, dims: Dims) -> list[int]:
    """No dimensions stands for all."""
    given = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(dim % x.rank for dim in given) if x.rank else []


def reduced(
    writer: Writer, name: str, template: str, x: Value, dims: Sequence[int], term: Formula
) -> Value:
    """A temporary that broadcasts against x. The template's `{}` is a reduction's inside."""
    loops = listed([f"{INDICES[dim]} < {extent(x.shape[dim])}" for dim in dims]) or "r < 1"

    def formula(point: Point) -> str:
        inner = [INDICES[dim] if dim in dims else index for dim, index in enumerate(point)]
        return template.format(f"{loops}: {term(inner)}")

    shape = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    return writer.define(shape, x.dtype, formula, name)


def shaped_like(value: Value, example: torch.Tensor) -> Value:
    return replace(value, dtype=example.dtype).reshaped(example.shape)


def narrowed(template: str, dtype: torch.dtype) -> str:
    """kiln sums every integer type in 64 bits."""
    return cast(template, dtype) if is_integral(dtype) and dtype.itemsize < 8 else template


@rule("sum prod mean amax amin max.default min.default")
def fold(
    writer: Writer, x: Value, dim: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    dtype = writer.result.dtype
    template = narrowed(f"{REDUCERS.get(writer.op, writer.op)}({{}})", dtype)
    total = reduced(writer, writer.op, template, x, axes(x, dim), lambda at: operand(x, at, dtype))
    return shaped_like(total, writer.result)


@rule("argmax argmin any all")
def search(writer: Writer, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    dims = [] if dim == [] else axes(x, dim)
    template = f"{writer.op}({{}})"
    if writer.result.dtype == torch.uint8:
        template = wrapped(template, torch.uint8)
    return shaped_like(reduced(writer, writer.op, template, x, dims, x.at), writer.result)


@rule("_is_all_true")
def is_all_true(writer: Writer, x: Value) -> Value:
    return shaped_like(reduced(writer, "all", "all({})", x, axes(x, None), x.at), writer.result)


@rule("max.dim min.dim")
def extreme(writer: Writer, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    names = zip((writer.op, f"arg{writer.op}"), writer.result, strict=True)
    return [
        shaped_like(reduced(writer, name, f"{name}({{}})", x, axes(x, dim), x.at), example)
        for name, example in names
    ]


def moments(writer: Writer, x: Value, dims: Sequence[int]) -> tuple[Value, Formula]:
    """The mean, and the squared distance from it."""
    mean = reduced(writer, "mean", "mean({})", x, dims, x.at)
    return mean, lambda at: f"square({x.at(at)} - {mean.at(at)})"


@rule("var.correction var_mean.correction")
def variance(
    writer: Writer, x: Value, dim: Dims = None, correction: Any = None, keepdim: bool = False
) -> Value | list[Value]:
    dims = axes(x, dim)
    mean, deviation = moments(writer, x, dims)
    count = cast(str(extent(math.prod(x.shape[dim] for dim in dims))), widened(x.dtype))
    lost = literal(1 if correction is None else correction, x.dtype)
    template = f"sum({{}}) / maximum({count} - {lost}, 0)"
    spread = reduced(writer, "variance", template, x, dims, deviation)
    if writer.op == "var":
        return shaped_like(spread, writer.result)
    return [shaped_like(spread, writer.result[0]), shaped_like(mean, writer.result[1])]


@rule("_softmax _log_softmax")
def softmax(writer: Writer, x: Value, dim: int, _half_to_float: bool) -> Value:
    dims = axes(x, dim)
    peak = reduced(writer, "peak", "max({})", x, dims, x.at)
    power = writer.define(x.shape, x.dtype, lambda at: f"exp({x.at(at)} - {peak.at(at)})", "power")
    if writer.op == "_softmax":
        scale = reduced(writer, "scale", "1 / sum({})", x, dims, power.at)
        return writer.define_result(lambda at: f"{power.at(at)} * {scale.at(at)}")
    shift = reduced(writer, "shift", "log(sum({}))", x, dims, power.at)
    return writer.define_result(lambda at: f"{x.at(at)} - {peak.at(at)} - {shift.at(at)}")


def standardised(
    writer: Writer, x: Value, dims: Sequence[int], eps: float
) -> tuple[Value, Value, Value]:
    """x with mean 0 and variance 1, then the mean and the scale that gave it."""
    mean, deviation = moments(writer, x, dims)
    scale = reduced(writer, "scale", f"rsqrt(mean({{}}) + {eps!r})", x, dims, deviation)
    unit = Value(x.shape, x.dtype, lambda at: f"({x.at(at)} - {mean.at(at)}) * {scale.at(at)}")
    return unit, mean, scale


def affine(writer: Writer, unit: Value, weight: Value | None, bias: Value | None) -> Value:
    def formula(point: Point) -> str:
        terms = [f" {sign} {x.at(point)}" for sign, x in (("*", weight), ("+", bias)) if x]
        return unit.at(point) + "".join(terms)

    return writer.define(unit.shape, unit.dtype, formula, "normalised")


def by_channel(x: Value, channels: Value | None) -> Value | None:
    return channels and channels.viewed(x.shape, lambda point: [point[1]])


@rule("native_layer_norm")
def layer_norm(
    writer: Writer, x: Value, shape: Sequence[int], weight: Any, bias: Any, eps: float
) -> list[Value]:
    unit, mean, scale = standardised(writer, x, range(x.rank - len(shape), x.rank), eps)
    results = zip((affine(writer, unit, weight, bias), mean, scale), writer.result, strict=True)
    return [shaped_like(value, example) for value, example in results]


@rule("native_group_norm")
def group_norm(
    writer: Writer,
    x: Value,
    weight: Any,
    bias: Any,
    batch: int,
    channels: int,
    _area: int,
    groups: int,
    eps: float,
) -> list[Value]:
    grouped = x.reshaped([batch, groups, channels // groups, *x.shape[2:]])
    unit, mean, scale = standardised(writer, grouped, range(2, grouped.rank), eps)
    y = affine(writer, unit.reshaped(x.shape), by_channel(x, weight), by_channel(x, bias))
    results = zip((y, mean, scale), writer.result, strict=True)
    return [shaped_like(value, example) for value, example in results]


@rule("_native_batch_norm_legit_no_training")
def batch_norm(
    writer: Writer,
    x: Value,
    weight: Any,
    bias: Any,
    mean: Value,
    spread: Value,
    _momentum: float,
    eps: float,
) -> list[Value]:
    """The other two results are statistics for training, and are empty."""
    scale = writer.define(
        spread.shape, spread.dtype, lambda at: f"rsqrt({spread.at(at)} + {eps!r})", "scale"
    )
    unit = Value(
        x.shape, x.dtype, lambda at: f"({x.at(at)} - {mean.at(at[1:2])}) * {scale.at(at[1:2])}"
    )
    y = affine(writer, unit, by_channel(x, weight), by_channel(x, bias))
    results = zip((y, mean, scale), writer.result, strict=True)
    return [shaped_like(value, example) for value, example in results]


@rule("_native_batch_norm_legit.no_stats")
def batch_norm_training(
    writer: Writer, x: Value, weight: Any, bias: Any, training: bool, _momentum: float, eps: float
) -> list[Value]:
    if not training:
        raise UnsupportedError("this form of it outside training")
    unit, mean, scale = standardised(writer, x, [0, *range(2, x.rank)], eps)
    y = affine(writer, unit, by_channel(x, weight), by_channel(x, bias))
    results = zip((y, mean, scale), writer.result, strict=False)
    return [shaped_like(value, example) for value, example in results]


@rule("_native_batch_norm_legit_functional")
def batch_norm_tracking(
    writer: Writer,
    x: Value,
    weight: Any,
    bias: Any,
    old_mean: Value,
    old_spread: Value,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Value]:
    """The last two results are the new running statistics."""
    y, mean, scale = batch_norm_training(writer, x, weight, bias, training, momentum, eps)
    centre, count = mean.viewed(x.shape, lambda at: at[1:2]), math.prod([x.shape[0], *x.shape[2:]])
    spread = reduced(
        writer,
        "variance",
        f"sum({{}}) / {literal(count - 1, x.dtype)}",
        x,
        [0, *range(2, x.rank)],
        lambda at: f"square({x.at(at)} - {centre.at(at)})",
    )

    def moved(old: Value, new: Value) -> Value:
        def formula(point: Point) -> str:
            return f"lerp({old.at(point)}, {new.at(point)}, {literal(momentum, x.dtype)})"

        return writer.define(old.shape, old.dtype, formula, "running")

    return [y, mean, scale, moved(old_mean, mean), moved(old_spread, spread.flattened())]


def product_at(a: Value, b: Value, point: Point) -> str:
    *batch, row, column = point
    left, right = a.at([*batch, row, "r"]), b.at([*batch, "r", column])
    return narrowed(f"sum(r < {extent(a.shape[-1])}: {left} * {right})", a.dtype)


@rule("mm.default bmm.default", is_product=True)
def product(writer: Writer, a: Value, b: Value) -> Value:
    return writer.define_result(lambda point: product_at(a, b, point))


@rule("addmm.default", is_product=True)
def added_product(
    writer: Writer, bias: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1
) -> Value:
    def formula(point: Point) -> str:
        terms = [(alpha, product_at(a, b, point))]
        if beta != 0:  # or else the bias is ignored, even where it is NaN
            terms.append((beta, bias.at(point)))
        scaled = [text if by == 1 else f"{literal(by, a.dtype)} * {text}" for by, text in terms]
        return wrapped(" + ".join(scaled), a.dtype)

    return writer.define_result(formula)
