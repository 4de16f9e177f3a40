"""Matrix products and attention."""

import functools

import jax
import numpy as np
import torch
from harness.clblast import tuned_clblast
from harness.frameworks import eager_out, jitted, numpy_out, onednn
from harness.model import ALL_CORES, Case, Figure, Suite
from harness.native import openblas, plain_loop
from harness.problem import Shape
from jax import numpy as jnp
from torch.nn import functional as F

from suites.common import ENGINE_KERNELS, PYTORCH, for_types

GELU_LINEAR = """
kernel gelu_linear(x: T[M, K], weight: T[N, K], bias: T[N]) -> (y: T[M, N]) {
    y[i, j] = gelu(sum(k: x[i, k] * weight[j, k]) + bias[j])
}
"""

EFFORT = 3
Q8_BLOCK_BYTES = 34


def weights(shape: Shape) -> torch.Tensor:
    """Scaled as a network's are, so that activations see their usual range."""
    return torch.randn(shape) / shape[-1] ** 0.5


def fused_linear(x, weight, bias, activation="none"):
    algorithm = "none" if activation == "gelu" else ""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], algorithm)


def matmul(m: int, k: int, n: int, dtype: str = "f32", **details) -> Case:
    gemm = {"f32": "cblas_sgemm", "f64": "cblas_dgemm"}[dtype]
    layout = "CblasRowMajor, CblasNoTrans, CblasNoTrans"
    peers = [
        *PYTORCH,
        eager_out(torch.mm),
        jitted(jnp.matmul),
        numpy_out(np.matmul),
        openblas(f"{gemm}({layout}, M, N, K, 1, a, K, b, N, 0, y, N);"),
        for_types(["f32"], onednn(lambda a, b: fused_linear(a, b.T, None))),
    ]
    return Case(
        "matmul", {"M": m, "K": k, "N": n}, torch.mm, peers, dtype, effort=EFFORT, **details
    )


def linear(m: int, k: int, n: int, **details) -> Case:
    def in_jax(x, weight, bias):
        return (jnp.dot(x, weight.T, preferred_element_type=jnp.float32) + bias).astype(x.dtype)

    has_bf16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    peers = [
        *PYTORCH,
        eager_out(lambda x, weight, bias, out: torch.addmm(bias, x, weight.T, out=out)),
        jitted(in_jax),
        for_types(["f32", "bf16"] if has_bf16 else ["f32"], onednn(fused_linear)),
    ]
    if m == 1:
        peers += [eager_out(lambda x, w, bias, out: torch.addmv(bias, w, x[0], out=out[0]))]
    sizes = {"M": m, "K": k, "N": n}
    return Case("linear", sizes, F.linear, peers, data={"weight": weights}, **details)


def gelu_linear(m: int, k: int, n: int, **details) -> Case:
    def with_out(x, weight, bias, out):
        torch.ops.aten.gelu_(torch.addmm(bias, x, weight.T, out=out))

    def after_openblas(x, weight, bias, out):
        torch.ops.aten.gelu_(torch.from_numpy(np.add(np.matmul(x, weight.T, out=out), bias, out)))

    peers = [
        *PYTORCH,
        eager_out(with_out),
        jitted(lambda x, weight, bias: jax.nn.gelu(x @ weight.T + bias, approximate=False)),
        numpy_out(after_openblas),
        onednn(functools.partial(fused_linear, activation="gelu")),
    ]
    return Case(
        "gelu_linear",
        {"M": m, "K": k, "N": n},
        lambda x, weight, bias: F.gelu(F.linear(x, weight, bias)),
        peers,
        source=GELU_LINEAR,
        effort=EFFORT,
        data={"weight": weights},
        **details,
    )


def attention(heads: int, length: int, depth: int, causal: bool = False, **details) -> Case:
    def formula(q, k, v, scale):
        # Only with four dimensions does PyTorch take its fused kernel.
        batch = (q[None], k[None], v[None])
        return F.scaled_dot_product_attention(*batch, is_causal=causal, scale=scale)[0]

    def in_jax(q, k, v, scale):
        scores = jnp.einsum("hsd,hld->hsl", q * scale, k)
        if causal:
            scores = jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf)
        return jax.nn.softmax(scores) @ v

    return Case(
        "causal_attention" if causal else "attention",
        {"H": heads, "S": length, "L": length},
        formula,
        [*PYTORCH, jitted(in_jax)],
        bindings={"D": depth},
        effort=EFFORT,
        scalars={"scale": depth**-0.5},
        **details,
    )


@functools.cache
def q8_blocks(shape: Shape) -> torch.Tensor:
    """The scales and the integers are views of these bytes, as in a model's file."""
    blocks = torch.randint(-127, 128, (*shape, Q8_BLOCK_BYTES), dtype=torch.int8)
    blocks.view(torch.float16)[..., 0] = torch.rand(shape) / 127
    return blocks


def q8_scales(shape: Shape) -> torch.Tensor:
    return q8_blocks(shape).view(torch.float16)[..., 0]


def q8_integers(shape: Shape) -> torch.Tensor:
    return q8_blocks(shape[:-1])[..., 2:]


def q8_0_matvec(rows: int, columns: int, **details) -> Case:
    def formula(wd, wq, xd, xq):
        return (wd.float() * xd.float() * (wq.int() * xq.int()).sum(2, dtype=torch.int32)).sum(1)

    loop = """
        const _Float16 *w_scale = (const void *)wd, *x_scale = (const void *)xd;
        for (int64_t r = 0; r < R; r++) {
            float total = 0;
            for (int64_t b = 0; b < NB; b++) {
                int32_t dot = 0;
                for (int k = 0; k < 32; k++) dot += wq[34 * (r * NB + b) + k] * xq[34 * b + k];
                total += (float)w_scale[17 * (r * NB + b)] * (float)x_scale[17 * b] * dot;
            }
            y[r] = total;
        }"""
    return Case(
        "q8_0_matvec",
        {"R": rows, "NB": columns // 32},
        formula,
        [*PYTORCH, plain_loop(loop)],
        dtype=None,
        source=ENGINE_KERNELS,
        data={"wd": q8_scales, "wq": q8_integers, "xd": q8_scales, "xq": q8_integers},
        **details,
    )


MATMUL = matmul(1024, 1024, 1024, least_ratio=0.95)
MATMUL_ON_TWO = matmul(1024, 1024, 1024, threads=2, least_ratio=0.95)
MATMUL_ON_OPENCL = Case(
    "matmul",
    MATMUL.sizes,
    torch.mm,
    [tuned_clblast],
    target="opencl",
    least_ratio=1.2,
    threads=ALL_CORES,
    effort=EFFORT,
)

CASES = [
    MATMUL,
    gelu_linear(128, 768, 3072),
    linear(1, 4096, 4096, dtype="bf16", least_ratio=2),
    attention(8, 1024, 64, least_ratio=1.2),
    q8_0_matvec(4096, 4096, least_share=0.7),
    *([MATMUL_ON_TWO] if ALL_CORES > 1 else []),
]

SUITE = Suite(
    [*CASES, MATMUL_ON_OPENCL],
    [
        Figure(
            "Speed of matmul on two threads over one",
            lambda rows: rows[0].time / rows[1].time,
            [MATMUL, MATMUL_ON_TWO],
            least=1.7,
        )
    ],
)
