"""Kernels that compute the same thing should take the same time, untuned.

The peers are kiln's own code for the other kernels of a group in kernels/spellings.kiln.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from harness.frameworks import Function, numpy_formula
from harness.model import Case, Figure, Suite, lowest_ratio
from harness.other_kernels import in_turn
from harness.problem import Peer, Shape, integers, uniform
from harness.scratch import scratch_bytes
from harness.worker import in_worker
from scipy.special import gammaln, softmax

from suites import images
from suites.common import IMAGE, SPELLINGS

RESPELT = "kiln respelt"
IN_PARTS = "kiln in parts"
CATALOGUE = "kiln catalogue"

LEAST_RATIO = 0.9
DEPTH = 64
SHORT, LONG = 512, 2048  # the lengths at which attention's scratch is counted

Sizes = Mapping[str, int]


def untuned(
    kernel: str, sizes: Sizes, formula: Function, peers: Sequence[Peer], **details: Any
) -> Case:
    details = {"dtype": None, "source": SPELLINGS, "tuned": False, "has_limit": False, **details}
    return Case(kernel, sizes, numpy_formula(formula), peers, **details)


def group(kernels: Sequence[str], sizes: Sizes, formula: Function, **details: Any) -> list[Case]:
    """Each is raced against the others, so the lowest ratio is the slowest's to the fastest."""

    def against_others(kernel: str) -> Case:
        peers = [in_turn(RESPELT, other) for other in kernels if other != kernel]
        return untuned(kernel, sizes, formula, peers, least_ratio=LEAST_RATIO, **details)

    return [against_others(kernel) for kernel in kernels]


def fused(
    kernel: str, parts: Sequence[str], sizes: Sizes, formula: Function, **details: Any
) -> Case:
    return untuned(kernel, sizes, formula, [in_turn(IN_PARTS, *parts)], **details)


def head(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    h = x / np.sqrt((x * x).mean(1, keepdims=True)) @ w
    return np.exp(h - h.max(1, keepdims=True))


def strided_convolution(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    taps = images.shifts(np.pad(x, [(0, 0), (1, 1)]), 3, 1)[..., ::2]
    return np.tensordot(taps, w, [(0, 1), (2, 1)])


def cosines(shape: Shape) -> torch.Tensor:
    bins, frame = shape
    return torch.from_numpy(np.cos(2 * np.pi / frame * np.outer(range(bins), range(frame))))


def plain_attention(heads: int, length: int) -> Case:
    return untuned(
        "plain_attention",
        {"H": heads, "S": length, "L": length},
        lambda q, k, v, scale: softmax(scale * q @ k.swapaxes(1, 2), axis=2) @ v,
        [in_turn(CATALOGUE, "attention", dtype="f32")],
        bindings={"D": DEPTH},
        scalars={"scale": DEPTH**-0.5},
        least_ratio=0.8,
    )


def count_attention_scratch(length: int) -> int:
    return scratch_bytes(plain_attention(1, length))


@functools.cache
def attention_scratch(length: int) -> int:
    return in_worker(1, count_attention_scratch, length)


def scratch_figure(length: int) -> Figure:
    name = f"MiB of scratch for a head of plain_attention at length {length}"
    return Figure(name, lambda _: attention_scratch(length) / 2**20)


POSITIVE = {"x": uniform(0.5, 20)}
PRODUCTS = {"M": 384, "K": 384, "N": 384, "A": 1, "B": 1, "C": 1}

RESPELLINGS = [
    *group(
        ["scaled_last", "scaled_inside", "scaled_after"],
        {"M": 128, "K": 1024, "N": 1024},
        lambda x, w, s: x @ (w * s),
    ),
    *group(
        ["median_reduced", "median_written"], IMAGE, images.median, data={"x": integers(0, 256)}
    ),
    *group(["taps_inside", "taps_outside"], {"C": 384, "L": 1000, "O": 384}, strided_convolution),
    *group(
        ["cosines_inline", "cosines_given"],
        {"F": 3000},
        lambda x, *_: np.fft.rfft(x).real,
        data={"c": cosines},
    ),
    untuned(
        "two_products",
        PRODUCTS,
        lambda p, q, a, b: (p @ q, a @ b),
        [in_turn(IN_PARTS, "small_product", "product")],
        least_ratio=LEAST_RATIO,
    ),
    untuned(
        "product",
        PRODUCTS,
        np.matmul,
        [in_turn(RESPELT, "two_products")],
        least_ratio=LEAST_RATIO,
    ),
]

FUSED = [
    fused("separable", ["first_half", "second_half"], IMAGE, lambda x, t: images.filtered(x, t, t)),
    fused(
        "window",
        ["window_terms", "window_sums"],
        {"N": 262144},
        lambda x: np.convolve(gammaln(x), np.ones(64), "valid"),
        data=POSITIVE,
    ),
    fused(
        "unrelated",
        ["unrelated_map", "unrelated_sums"],
        {"N": 524288, "M": 2048, "K": 1024},
        lambda x, a: (gammaln(x), a.sum(1)),
        data=POSITIVE,
    ),
    fused(
        "head",
        ["head_norm", "head_product", "head_exp"],
        {"M": 256, "N": 768, "P": 1000},
        head,
        data={"w": uniform(-0.05, 0.05)},
    ),
]

SUITE = Suite(
    [*RESPELLINGS, *FUSED, plain_attention(8, 1024)],
    [
        Figure("Lowest ratio to another spelling", lowest_ratio, RESPELLINGS, least=LEAST_RATIO),
        Figure("Lowest ratio of a fused kernel to its parts", lowest_ratio, FUSED, least=1),
        scratch_figure(SHORT),
        scratch_figure(LONG),
        Figure(
            f"Scratch of plain_attention at length {LONG} over that at {SHORT}",
            lambda _: attention_scratch(LONG) / max(attention_scratch(SHORT), 1),
            most=1.1 * LONG / SHORT,
        ),
    ],
)
