"""The way down from PyTorch's ops to those that have a rule."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from kiln_torch.rules import find_rule
from kiln_torch.scalars import refused_number
from kiln_torch.values import widened

aten = torch.ops.aten

# The lowest index and the end of the range, from an op's other arguments.
INDEX_RANGES: dict[Any, Callable[..., tuple[int, int]]] = {
    aten.max_unpool2d.default: lambda _, size: (0, math.prod(size)),
    aten.max_unpool3d.default: lambda _, size, *_window: (0, math.prod(size)),
    aten.multilabel_margin_loss_forward.default: lambda x, _: (-1, x.shape[-1] if x.dim() else 1),
}


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: torch.Tensor | None = None,
    scale: float | None = None,
) -> Any:
    """PyTorch's own decomposition is for inference. It lacks the second result, the log of each
    row's total, from which the backward op works."""
    if dropout_p:
        return NotImplemented
    q, k, v = (x.to(widened(x.dtype)) for x in (query, key, value))
    if q.shape[1] != k.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(size, device=q.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None], -math.inf)
    if attn_mask is not None:
        scores = scores + attn_mask
    # A row that is wholly masked gives 0.
    peak = scores.amax(-1, keepdim=True)
    peak = peak.masked_fill(peak == -math.inf, 0)
    power = (scores - peak).exp()
    total = power.sum(-1, keepdim=True).clamp(min=1)
    # Later views were traced with the op's own layouts.
    result = aten.copy(torch.empty_like(query), (power * total.reciprocal()) @ v)
    return result, (peak + total.log()).squeeze(-1).mT.contiguous().mT


def unless_refused(op: Any, decompose: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves an op whole if it raises an error for a number, which its parts might accept."""

    def careful(*arguments: Any, **keywords: Any) -> Any:
        is_refused = refused_number(op, arguments, keywords)
        return NotImplemented if is_refused else decompose(*arguments, **keywords)

    return careful


def with_index_check(op: Any, decompose: Callable[..., Any]) -> Callable[..., Any]:
    """For an op whose second argument holds indices that its decomposition does not check."""

    def checked(x: torch.Tensor, index: torch.Tensor, *others: Any) -> Any:
        lowest, end = INDEX_RANGES[op](x, *others)
        is_valid = ((index >= lowest) & (index < end)).all()
        aten._assert_async.msg(is_valid, f"{op}: an index is out of range")
        return decompose(x, index, *others)

    return checked if op in INDEX_RANGES else decompose


def with_message(condition: torch.Tensor) -> None:
    """PyTorch takes an assertion that has no message for dead code."""
    aten._assert_async.msg(condition, "an assertion failed")


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = torch.export.default_decompositions()
    needed = {
        op: unless_refused(op, with_index_check(op, function))
        for op, function in table.items()
        if not find_rule(op)
    }
    return needed | {
        aten._scaled_dot_product_flash_attention_for_cpu.default: attention,
        aten._assert_async.default: with_message,
    }
