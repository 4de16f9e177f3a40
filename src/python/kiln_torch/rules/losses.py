"""Losses whose decompositions would raise other errors than the ops themselves."""

import torch

from kiln_torch.rules.reductions import reduced, shaped_like
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Point, extent
from kiln_torch.values import Value, constant, operand
from kiln_torch.writer import Writer

NO_REDUCTION, MEAN = 0, 1


@rule("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    writer: Writer, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> list[Value]:
    """The second result is the total weight of the targets that count."""
    is_batch, zero = x.rank > 1, constant(0, x.dtype)
    if not is_batch:
        x, target = x.reshaped([1, *x.shape]), target.reshaped([1])

    def label(point: Point) -> str:
        return operand(target, point, torch.int64)

    def share(point: Point) -> str:
        given = weight.flattened().at([label(point)]) if weight else constant(1, x.dtype)
        return f"where({label(point)} != {ignored}, {given}, {zero})"

    def loss(point: Point) -> str:
        picked = x.at([point[0], label(point), *point[1:]])
        picked += f" * {weight.flattened().at([label(point)])}" if weight else ""
        return f"where({label(point)} != {ignored}, -{picked}, {zero})"

    def is_valid(point: Point) -> str:
        given = label(point)
        return f"{given} == {ignored} or {given} >= 0 and {given} < {extent(x.shape[1])}"

    writer.check_each(target.shape, is_valid, "a target is out of range")
    losses = writer.define(target.shape, x.dtype, loss, "loss")
    if reduction == NO_REDUCTION and is_batch:
        return [losses, Value([], x.dtype, lambda _: zero)]
    dims = range(target.rank)
    total = reduced(writer, "total_weight", "sum({})", losses, dims, share)
    template = f"sum({{}}) / {total.at([0] * total.rank)}" if reduction == MEAN else "sum({})"
    result = reduced(writer, "loss", template, losses, dims, losses.at)
    return [shaped_like(result, writer.result[0]), shaped_like(total, writer.result[1])]
