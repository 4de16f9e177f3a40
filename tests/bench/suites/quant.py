"""Products on packed weights: block formats against ggml, bytes, bf16 and f32."""

import functools
import statistics
from collections.abc import Sequence

import numpy as np
import torch
from harness.block_formats import FORMATS, block_sizes, dequantize, random_blocks
from harness.frameworks import returning
from harness.ggml import mul_mat
from harness.model import ALL_CORES, Case, Figure, Row, Suite
from harness.problem import Contender, Problem, Shape
from harness.yardsticks import multiplying, reading
from torch.nn import functional as F

from suites import int8
from suites.common import mean_figure
from suites.products import fused_linear, weights

DEPTH = 4096
WIDTHS = (4096, 11008)
ROWS = (1, 8, 128)

# Results are about 1 in size, and rounding x moves them by under 0.01 on average.
ROUNDING_SLACK = 0.08


@functools.lru_cache(1)
def blocks(name: str, shape: Shape) -> torch.Tensor:
    rng = np.random.default_rng(0)
    return torch.from_numpy(random_blocks(rng, name, *shape[:-1], size=DEPTH**-0.5))


@functools.lru_cache(1)
def exact_weights(name: str, shape: Shape) -> torch.Tensor:
    return torch.from_numpy(dequantize(blocks(name, shape).numpy(), name)).flatten(1).double()


def block_linear(name: str, m: int, n: int, threads: int) -> Case:
    return Case(
        f"linear_{name.lower()}",
        {"M": m, "NB": DEPTH // block_sizes(name)[0], "N": n},
        lambda x, w: x @ exact_weights(name, w.shape).T,
        [mul_mat(name)],
        data={"w": functools.partial(blocks, name)},
        packed="w",
        is_cold=m == 1,
        slack=ROUNDING_SLACK,
        shows_error=True,
        threads=threads,
        yardstick=reading("w") if m == 1 else multiplying(m * DEPTH * n, "i8"),
        least_ratio=0.95,
        least_share=0.85 if m == 1 else None,
    )


def prepacked_onednn(problem: Problem) -> list[Contender]:
    x, weight, bias = problem.inputs(problem.arguments())
    if x.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return []
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
    forms = [functools.partial(fused_linear, x, form, bias) for form in (packed, weight)]
    return [returning("oneDNN", form) for form in forms]


def float_linear(dtype: str, m: int, k: int, n: int, threads: int) -> Case:
    return Case(
        "linear",
        {"M": m, "K": k, "N": n},
        F.linear,
        [prepacked_onednn],
        dtype,
        data={"weight": weights},
        packed="weight",
        threads=threads,
        effort=2,
        yardstick=multiplying(m * k * n, dtype),
        least_ratio=1 if dtype == "bf16" else None,
        least_share=0.9 if dtype == "f32" else None,
    )


def error_ratios(rows: Sequence[Row]) -> list[float]:
    return [row.error / row.errors[row.rival] for row in rows]


def part(threads: int) -> Suite:
    place = "on one core" if threads == 1 else f"on {threads} cores"
    in_blocks = [
        block_linear(name, m, n, threads) for name in FORMATS for n in WIDTHS for m in ROWS
    ]
    in_bytes = int8.cases(threads)
    in_floats = [
        float_linear("bf16", 128, 1024, 1024, threads),
        float_linear("bf16", 128, 4096, 4096, threads),
        float_linear("f32", 128, 1024, 1024, threads),
        float_linear("f32", 1024, 1024, 1024, threads),
    ]
    figures = [
        mean_figure(f"the block formats {place}", in_blocks, least=1.25),
        Figure(
            f"Error over ggml's {place}, by geometric mean",
            lambda rows: statistics.geometric_mean(error_ratios(rows)),
            in_blocks,
            most=1,
        ),
        Figure(
            f"Error over ggml's {place}, at worst",
            lambda rows: max(error_ratios(rows)),
            in_blocks,
            most=1,
        ),
        mean_figure(f"the products of bytes {place}", in_bytes, least=1),
    ]
    return Suite(in_blocks + in_bytes + in_floats, figures)


PARTS = [part(threads) for threads in sorted({1, ALL_CORES})]
SUITE = Suite(
    [case for suite in PARTS for case in suite.cases],
    [figure for suite in PARTS for figure in suite.figures],
)
