"""Rules for the layers that a model keeps whole. Each function is also its nodes' target."""

from typing import Any

from kiln_torch.model.winograd import winograd
from kiln_torch.rules.reductions import reduced
from kiln_torch.sizes import Point, extent, quotient, replaced
from kiln_torch.values import Value, limits, literal, widened
from kiln_torch.writer import Writer


def linear(writer: Writer, x: Value, weight: Value, bias: Value | None) -> Value:
    """Over any number of leading dimensions, so that what follows can fuse with it."""

    def formula(point: Point) -> str:
        left, right = x.at([*point[:-1], "r"]), weight.at(["r", point[-1]])
        total = f"sum(r < {extent(x.shape[-1])}: {left} * {right})"
        return f"{total} + {bias.at(point)}" if bias else total

    return writer.define_result(formula)


def attention(
    writer: Writer,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Value:
    dtype, depth, length = widened(query.dtype), query.shape[-1], key.shape[-2]
    factor = literal(depth**-0.5 if scale is None else scale, dtype)

    def shared(x: Value, point: Point) -> str:
        """A run of the queries' heads may share one of x."""
        if not enable_gqa:
            return x.at(point)
        run = extent(query.shape[-3] // x.shape[-3])
        return x.at(replaced(point, -3, quotient(point[-3], run)))

    def score(point: Point) -> str:
        *heads, row, column = point
        left, right = query.at([*heads, row, "r"]), shared(key, [*heads, column, "r"])
        text = f"sum(r < {extent(depth)}: {left} * {right}) * {factor}"
        if attn_mask and attn_mask.dtype.is_floating_point:
            text = f"{text} + {attn_mask.at(point)}"
        elif attn_mask:
            text = f"where({attn_mask.at(point)}, {text}, -inf)"
        return f"where({column} <= {row}, {text}, -inf)" if is_causal else text

    def mixed(point: Point) -> str:
        *heads, row, column = point
        left, right = power.at([*heads, row, "r"]), shared(value, [*heads, "r", column])
        return f"sum(r < {extent(length)}: {left} * {right}) * {share.at(point)}"

    scores = writer.define([*writer.result.shape[:-1], length], dtype, score, "score")
    last = [scores.rank - 1]
    # The two bounds make a row that is wholly masked give 0.
    peak = reduced(
        writer, "peak", f"maximum(max({{}}), {limits(dtype)[0]!r})", scores, last, scores.at
    )
    power = writer.define(
        scores.shape, dtype, lambda at: f"exp({scores.at(at)} - {peak.at(at)})", "power"
    )
    share = reduced(writer, "share", "1 / maximum(sum({}), 1)", scores, last, power.at)
    return writer.define_result(mixed)


LAYERS = (linear, attention, winograd)
