"""The catalogue's `sort` and `topk` against NumPy and PyTorch, for the suite `language`."""

import functools
import math

import numpy as np
import torch
from harness.frameworks import Function, allocating, eager, eager_out, to_numpy
from harness.model import Case
from harness.problem import Peer, Shape

LEAST_RATIO = 0.7

Sorted = tuple[np.ndarray, np.ndarray]  # the values, and where they came from


def distinct(shape: Shape) -> torch.Tensor:
    """Normal, but with no ties, so that sorts that are not stable give the same positions."""
    values = torch.randn(2 * math.prod(shape)).unique()
    return values[torch.randperm(len(values))[: math.prod(shape)]].reshape(shape)


def gathered(x: np.ndarray, ids: np.ndarray) -> Sorted:
    return x.take(ids + np.arange(0, x.size, x.shape[1])[:, None] if len(x) > 1 else ids), ids


def argsort_and_gather(x: np.ndarray) -> Sorted:
    return gathered(x, x.argsort())


def argsort_and_sort(x: np.ndarray) -> Sorted:
    return np.sort(x), x.argsort()


def stable_argsort(x: np.ndarray) -> Sorted:
    return gathered(x, x.argsort(kind="stable"))


def sort_packed(x: np.ndarray) -> Sorted:
    """Sorts 64-bit words of a key and a position, which is faster than finding an order."""

    def flip_negatives(bits: np.ndarray) -> np.ndarray:
        return bits ^ (bits >> 31 & 0x7FFFFFFF)

    words = flip_negatives(x.view(np.int32)).astype(np.int64)
    words <<= 32
    words |= np.arange(x.shape[1])
    words.sort()
    values = flip_negatives((words >> 32).astype(np.int32)).view(np.float32)
    words &= 0xFFFFFFFF
    return values, words


def largest_of(row: np.ndarray, ids: np.ndarray, count: int) -> Sorted:
    ids = ids[(-row[ids]).argsort()[:count]]
    return row[ids], ids


def top_by_argpartition(x: np.ndarray, count: int) -> Sorted:
    (row,) = x
    return largest_of(row, row.argpartition(-count)[-count:], count)


def top_by_threshold(x: np.ndarray, count: int) -> Sorted:
    (row,) = x
    return largest_of(row, np.flatnonzero(row >= np.partition(row, -count)[-count]), count)


def top_by_stable_argsort(x: np.ndarray, count: int) -> Sorted:
    return gathered(x, (-x).argsort(kind="stable")[:, :count])


def ordering(
    kernel: str, sizes: dict[str, int], formula: Function, forms: list[Function], stable: Function
) -> Case:
    peers: list[Peer] = [allocating("NumPy", form, to_numpy) for form in forms]
    peers += [allocating("NumPy stable", stable, to_numpy), eager, eager_out(formula)]
    details = {"data": {"x": distinct}, "against": ["NumPy"], "least_ratio": LEAST_RATIO}
    return Case(kernel, sizes, formula, peers, has_limit=False, **details)


def sort(rows: int, length: int) -> Case:
    forms = [argsort_and_gather, argsort_and_sort, sort_packed]
    return ordering("sort", {"M": rows, "N": length}, torch.sort, forms, stable_argsort)


def topk(length: int, count: int) -> Case:
    *forms, stable = (
        functools.partial(form, count=count)
        for form in (top_by_argpartition, top_by_threshold, top_by_stable_argsort)
    )
    formula = functools.partial(torch.topk, k=count)
    return ordering("topk", {"M": 1, "N": length, "K": count}, formula, forms, stable)


CASES = [topk(128_256, 40), sort(64, 1024), sort(1, 1 << 20)]
