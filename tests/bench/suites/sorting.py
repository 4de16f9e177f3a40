"""The catalogue's `sort` and `topk` against NumPy and PyTorch, for the suite `language`."""

import functools
import math

import torch
from harness.frameworks import Function, allocating, eager, eager_out, to_numpy, without_avx512
from harness.model import Case
from harness.problem import Peer, Shape

from suites import orderings

LEAST_RATIO = 0.7


def distinct(shape: Shape) -> torch.Tensor:
    """Normal, but with no ties, so that sorts that are not stable give the same positions."""
    values = torch.randn(2 * math.prod(shape)).unique()
    return values[torch.randperm(len(values))[: math.prod(shape)]].reshape(shape)


def ordering(
    kernel: str, sizes: dict[str, int], formula: Function, forms: list[Function], stable: Function
) -> Case:
    peers: list[Peer] = [allocating("NumPy", form, to_numpy) for form in forms]
    peers += [without_avx512("NumPy", form) for form in forms]
    peers += [allocating("NumPy stable", stable, to_numpy), eager, eager_out(formula)]
    details = {"data": {"x": distinct}, "against": ["NumPy"], "least_ratio": LEAST_RATIO}
    return Case(kernel, sizes, formula, peers, has_limit=False, **details)


def sort(rows: int, length: int) -> Case:
    forms = [orderings.argsort_and_gather, orderings.argsort_and_sort, orderings.sort_packed]
    return ordering("sort", {"M": rows, "N": length}, torch.sort, forms, orderings.stable_argsort)


def topk(length: int, count: int) -> Case:
    *forms, stable = (
        functools.partial(form, count=count)
        for form in (
            orderings.top_by_argpartition,
            orderings.top_by_threshold,
            orderings.top_by_stable_argsort,
        )
    )
    formula = functools.partial(torch.topk, k=count)
    return ordering("topk", {"M": 1, "N": length, "K": count}, formula, forms, stable)


CASES = [topk(128_256, 40), sort(64, 1024), sort(1, 1 << 20)]
