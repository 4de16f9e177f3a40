"""Reductions, normalisations and indexing."""

import jax
import numpy as np
import torch
from harness.frameworks import EAGER, allocating, eager_out, jitted, numpy_out
from harness.model import Case, Figure, Suite
from harness.native import plain_loop
from harness.tools import kiln
from jax import numpy as jnp
from torch.nn import functional as F

from suites.common import ENGINE_KERNELS, PYTORCH, heap_figure, mean_figure, numpy_unless_narrow

EPS = 1e-5

COLUMN_SUM = """
kernel column_sum(x: T[M, N]) -> (y: T[N]) {
    y[j] = sum(i: x[i, j])
}
"""


def softmax(rows: int, n: int, **details) -> Case:
    def in_numpy(x, out):
        np.exp(np.subtract(x, x.max(1, keepdims=True), out=out), out=out)
        out *= 1 / out.sum(1, keepdims=True)

    peers = [
        *PYTORCH,
        eager_out(lambda x, out: torch.softmax(x, 1, out=out)),
        jitted(jax.nn.softmax),
        numpy_unless_narrow(in_numpy),
    ]
    return Case("softmax", {"M": rows, "N": n}, lambda x: torch.softmax(x, 1), peers, **details)


def rms_in_jax(x, weight, eps):
    wide = x.astype(jnp.promote_types(x.dtype, "f4"))
    return (wide * jax.lax.rsqrt((wide * wide).mean(1, keepdims=True) + eps) * weight).astype(
        x.dtype
    )


def rms_in_numpy(x, weight, eps, out):
    np.multiply(x, (np.vecdot(x, x) / x.shape[1] + eps)[:, None] ** -0.5, out=out)
    out *= weight


def rms_norm(rows: int, n: int, **details) -> Case:
    return Case(
        "rms_norm",
        {"M": rows, "N": n},
        lambda x, weight, eps: F.rms_norm(x, (n,), weight, eps),
        [*PYTORCH, jitted(rms_in_jax), numpy_unless_narrow(rms_in_numpy)],
        scalars={"eps": EPS},
        **details,
    )


def layer_norm(rows: int, n: int, **details) -> Case:
    def in_jax(x, weight, bias, eps):
        return jax.nn.standardize(x, epsilon=eps) * weight + bias

    def in_numpy(x, weight, bias, eps, out):
        rms_in_numpy(np.subtract(x, x.mean(1, keepdims=True), out=out), weight, eps, out)
        out += bias

    return Case(
        "layer_norm",
        {"M": rows, "N": n},
        lambda x, weight, bias, eps: F.layer_norm(x, (n,), weight, bias, eps),
        [*PYTORCH, jitted(in_jax), numpy_unless_narrow(in_numpy)],
        scalars={"eps": EPS},
        **details,
    )


def total(kernel: str, axis: int, rows: int, n: int, **details) -> Case:
    peers = [
        *PYTORCH,
        eager_out(lambda x, out: torch.sum(x, axis, out=out)),
        jitted(lambda x: x.sum(axis)),
        numpy_out(lambda x, out: x.sum(axis, out=out)),
        *details.pop("peers", ()),
    ]
    return Case(kernel, {"M": rows, "N": n}, lambda x: x.sum(axis), peers, **details)


def reduce_sum(rows: int, n: int, **details) -> Case:
    return total("reduce_sum", 1, rows, n, **details)


def column_sum(rows: int, n: int, **details) -> Case:
    loop = """
        for (int64_t j = 0; j < N; j++) y[j] = 0;
        for (int64_t i = 0; i < M; i++) for (int64_t j = 0; j < N; j++) y[j] += x[i * N + j];"""
    return total("column_sum", 0, rows, n, source=COLUMN_SUM, peers=[plain_loop(loop)], **details)


def reduce_argmax(rows: int, n: int, **details) -> Case:
    peers = [
        *PYTORCH,
        allocating(EAGER, lambda x: x.max(1).indices),
        jitted(lambda x: jax.lax.argmax(x, 1, jnp.int32)),
        numpy_out(lambda x, out: x.argmax(1, out=out)),
    ]
    return Case("reduce_argmax", {"M": rows, "N": n}, lambda x: x.argmax(1), peers, **details)


def transpose(rows: int, n: int, **details) -> Case:
    peers = [
        *PYTORCH,
        eager_out(lambda x, out: out.copy_(x.T)),
        jitted(jnp.transpose),
        numpy_out(lambda x, out: np.copyto(out, x.T)),
        plain_loop("""
            for (int64_t j = 0; j < N; j++)
                for (int64_t i = 0; i < M; i++) y[j * M + i] = x[i * N + j];"""),
    ]
    return Case("transpose", {"M": rows, "N": n}, lambda x: x.T.contiguous(), peers, **details)


def add_rms_norm(rows: int, n: int, **details) -> Case:
    def formula(x, residual, weight, eps):
        residual += x
        return x.copy_(F.rms_norm(residual, (n,), weight, eps)), residual

    def without_copy(x, residual, weight, eps):
        return F.rms_norm(residual.add_(x), (n,), weight, eps), residual

    def in_jax(x, residual, weight, eps):
        return rms_in_jax(residual + x, weight, eps), residual + x

    return Case(
        "add_rms_norm",
        {"M": rows, "N": n, "ldx": n},
        formula,
        [*PYTORCH, allocating(EAGER, without_copy), jitted(in_jax)],
        source=ENGINE_KERNELS,
        scalars={"eps": EPS},
        **details,
    )


def heated_interior(u, alpha):
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return u[1:-1, 1:-1] + alpha * (around - 4 * u[1:-1, 1:-1])


def heat_step(height: int, width: int, **details) -> Case:
    def formula(u, alpha):
        y = u.clone()
        y[1:-1, 1:-1] = heated_interior(u, alpha)
        return y

    def with_out(u, alpha, out):
        out[:: height - 1], out[:, :: width - 1] = u[:: height - 1], u[:, :: width - 1]
        out[1:-1, 1:-1] = heated_interior(u, alpha)

    loop = """
        for (int64_t j = 0; j < W; j++) y[j] = u[j], y[(H - 1) * ld + j] = u[(H - 1) * ld + j];
        for (int64_t i = ld; i < (H - 1) * ld; i += ld) {
            y[i] = u[i], y[i + W - 1] = u[i + W - 1];
            for (int64_t k = i + 1; k < i + W - 1; k++)
                y[k] = u[k] + alpha * (u[k - ld] + u[k + ld] + u[k - 1] + u[k + 1] - 4 * u[k]);
        }"""
    peers = [
        *PYTORCH,
        eager_out(with_out),
        jitted(lambda u, alpha: u.at[1:-1, 1:-1].set(heated_interior(u, alpha))),
        numpy_out(with_out),
        plain_loop(loop),
    ]
    sizes = {"H": height, "W": width, "ld": width}
    details |= {"source": ENGINE_KERNELS, "scalars": {"alpha": 0.125}}
    return Case("heat_step", sizes, formula, peers, **details)


def cost_of_ten_times_the_rows() -> float:
    few, many = kiln("bench", "rms_norm", "--size", "M=16000,N=1024", "--size", "M=160000,N=1024")
    return many["median_ns"] / few["median_ns"]


CORE = [case(512, 1024) for case in (softmax, rms_norm, layer_norm, reduce_sum, reduce_argmax)]
ODD_ROWS = [softmax(26000, 20), reduce_sum(26000, 20), softmax(8, 100000), layer_norm(8, 100000)]
OTHERS = [case(512, 1024) for case in (column_sum, transpose, add_rms_norm, heat_step)]
CASES = CORE + ODD_ROWS + OTHERS

SUITE = Suite(
    CASES,
    [
        mean_figure("the first five", CORE, least=1.3),
        heap_figure(CORE + ODD_ROWS),
        Figure(
            "Time for 160,000 rows of rms_norm over that for 16,000",
            lambda _: cost_of_ten_times_the_rows(),
            most=10,
        ),
    ],
)
