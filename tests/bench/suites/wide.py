"""The other suites' cases and more: other types, sizes from L1 to memory, primes and all cores."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
import torch
from harness.frameworks import eager_out, jitted, numpy_out
from harness.model import ALL_CORES, Case, Figure, Row, Suite, lowest_ratio, tuning_gain
from harness.native import plain_loop
from harness.opencl import obvious_kernel
from harness.problem import integers
from harness.vector_math import vector_libraries

from suites import pointwise, products, rows, users
from suites.common import PYTORCH, mean_figure

LEAST_RATIO = 0.95


def add(elements: int, dtype: str) -> Case:
    peers = [
        *PYTORCH,
        eager_out(torch.add),
        jitted(jax.numpy.add),
        numpy_out(np.add),
        plain_loop("for (int64_t i = 0; i < N; i++) y[i] = a[i] + b[i];"),
    ]
    return Case("add", {"N": elements}, torch.add, peers, dtype)


def tanh(elements: int) -> Case:
    peers = [
        *PYTORCH,
        eager_out(torch.tanh),
        jitted(jax.numpy.tanh),
        numpy_out(np.tanh),
        vector_libraries("tanh"),
    ]
    return Case("tanh", {"N": elements}, torch.tanh, peers)


def gather_rows(vocabulary: int, count: int, n: int) -> Case:
    peers = [
        *PYTORCH,
        eager_out(lambda x, index, out: torch.index_select(x, 0, index, out=out)),
        jitted(lambda x, index: x.at[index].get(mode="promise_in_bounds")),
        numpy_out(lambda x, index, out: x.take(index, 0, out, "clip")),
    ]
    sizes = {"V": vocabulary, "M": count, "N": n}
    data = {"index": integers(0, vocabulary)}
    return Case("gather_rows", sizes, lambda x, index: x[index], peers, "f16", data=data)


def on_opencl(case: Case, grid: str, body: str) -> Case:
    peers = [obvious_kernel(grid, body)]
    return replace(case, peers=peers, target="opencl", threads=ALL_CORES, least_ratio=None)


def call_overhead(measured: Sequence[Row]) -> float:
    """The time of no elements, by a line through the times of two sizes."""
    sizes = [row.case.sizes["N"] for row in measured]
    return statistics.linear_regression(sizes, [row.time for row in measured]).intercept


PAST_THE_CACHES = [
    pointwise.activation("silu", 1 << 24),
    add(1 << 24, "i32"),
    rows.rms_norm(16384, 1024),
    rows.reduce_sum(32768, 1024),
    rows.heat_step(3001, 3001, dtype="f64"),
]

OF_THE_CATALOGUE = [
    tanh(2048),
    pointwise.activation("exp", 100003, dtype="f64"),
    pointwise.activation("silu", 1000003, dtype="f16"),
    add(30011, "i8"),
    rows.softmax(509, 1021, dtype="bf16"),
    gather_rows(32000, 2048, 768),
    products.matmul(509, 521, 523),
    products.matmul(512, 512, 512, dtype="f64"),
    products.linear(128, 1024, 1024, dtype="bf16"),
    products.attention(12, 509, 64, causal=True),
]

OF_USERS = [
    users.adamw(1000003),
    users.quant_rows(512, 4096),
    users.q8_0_dequant(32768),
    users.max_pool2d(64, 112),
    users.concat(1021, 384, 129),
    users.histogram(1000003, 256),
    users.fir(65521, 31),
    users.conv2d(64, 56),
    users.to_planes(480, 640),
    users.gravity(1021),
    users.nearest(4099, 64, 16),
    users.standardise(4099, 127),
    users.unit_length(509, 509),
    users.dequantised_linear(16, 1024, 4096),
]

ON_ALL_CORES = [
    pointwise.activation("gelu", 1 << 21, threads=ALL_CORES),
    rows.layer_norm(2048, 768, threads=ALL_CORES),
    products.gelu_linear(256, 768, 3072, threads=ALL_CORES),
]

ON_OPENCL = [
    on_opencl(
        pointwise.activation("gelu", 1 << 20),
        "[N]",
        "y[j] = 0.5f * x[j] * (1 + erf(x[j] * M_SQRT1_2_F));",
    ),
    on_opencl(
        pointwise.silu_and_mul(256, 4096),
        "[N, M]",
        """const float gate = x[2 * N * i + j];
        y[N * i + j] = gate / (1 + exp(-gate)) * x[2 * N * i + N + j];""",
    ),
    on_opencl(
        rows.reduce_sum(2048, 1024),
        "[M]",
        "float sum = 0; for (long k = 0; k < N; k++) sum += x[N * j + k]; y[j] = sum;",
    ),
    on_opencl(rows.transpose(1024, 1024), "[M, N]", "y[M * i + j] = x[N * j + i];"),
    on_opencl(
        rows.heat_step(1024, 1024),
        "[W, H]",
        """const long k = ld * i + j;
        y[k] = i == 0 || i == H - 1 || j == 0 || j == W - 1 ? u[k] :
            u[k] + alpha * (u[k - ld] + u[k + ld] + u[k - 1] + u[k + 1] - 4 * u[k]);""",
    ),
    on_opencl(
        products.matmul(256, 256, 256),
        "[N, M]",
        """float sum = 0;
        for (long k = 0; k < K; k++) sum += a[K * i + k] * b[N * k + j];
        y[N * i + j] = sum;""",
    ),
]

SHORT_CALLS = [replace(pointwise.activation("gelu", n), peers=[]) for n in (64, 1024)]

CASES = [
    *pointwise.CASES,
    *rows.CASES,
    *products.CASES,
    *(replace(case, least_ratio=LEAST_RATIO, least_share=0.9) for case in PAST_THE_CACHES),
    *(
        replace(case, least_ratio=LEAST_RATIO)
        for case in OF_THE_CATALOGUE + OF_USERS + ON_ALL_CORES
    ),
]

SUITE = Suite(
    CASES + ON_OPENCL + SHORT_CALLS,
    [
        mean_figure(f"the {len(CASES)} cases in C", CASES, least=1.6),
        Figure(
            "Their lowest ratio",
            lowest_ratio,
            CASES,
            least=LEAST_RATIO,
        ),
        Figure(
            "Geometric mean of their untuned over their tuned times",
            tuning_gain,
            CASES,
            most=1.15,
            needs_tuning=True,
        ),
        Figure(
            f"Share of the multiply-add peak: {products.MATMUL.name}",
            lambda measured: measured[0].share,
            [products.MATMUL],
            least=0.85,
        ),
        Figure("Nanoseconds of a call beyond its arithmetic", call_overhead, SHORT_CALLS, most=30),
        mean_figure("OpenCL to the obvious kernels", ON_OPENCL, least=1.5),
    ],
)
