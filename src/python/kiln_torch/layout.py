"""Strides. Those that tracing records are a prediction, which an op's real result may not meet."""

import math
from collections.abc import Sequence

import torch

from kiln_torch.sizes import Size, hint


def may_overlap(example: torch.Tensor) -> bool:
    """Whether two elements might have one address."""
    shape, span = [hint(size) for size in example.shape], 1
    for stride, size in sorted(zip(map(hint, example.stride()), shape, strict=True)):
        if size > 1 and stride < span:
            return 0 not in shape
        span += (size - 1) * stride
    return False


def output_strides(example: torch.Tensor) -> Sequence[Size]:
    """The recorded strides, unless they leave some element no place of its own."""
    if not may_overlap(example):
        return example.stride()
    return [math.prod(example.shape[dim + 1 :]) for dim in range(example.dim())]


def has_strides(tensor: torch.Tensor, strides: Sequence[int]) -> bool:
    triples = zip(tensor.shape, tensor.stride(), strides, strict=True)
    return all(size == 1 or given == wanted for size, given, wanted in triples)


def with_strides(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    """The tensor, or a copy, with strides that do not overlap."""
    if has_strides(tensor, strides):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
