"""The kernels and sizes that are timed on a GPU, each with PyTorch's form of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

try:
    from torch.nn import functional as F
except ImportError:
    F = None

LEAST_CUBLAS_SHARE = 0.6


@dataclass(frozen=True)
class Case:
    kernel: str
    dtype: str
    sizes: Mapping[str, int]
    inputs: Sequence[str]  # each tensor's dimensions, a letter for each
    formula: Callable[..., Any] | None
    bound: str = ""  # the sizes that are fixed when generating
    least_ratio: float = 0  # over PyTorch eager
    fills_memory: bool = False  # far larger than the caches, and bound by their misses
    source: str = ""  # of a kernel that is not in the catalogue

    @property
    def title(self) -> str:
        return " ".join(
            filter(None, [self.kernel, self.dtype, "x".join(map(str, self.sizes.values()))])
        )


def pointwise(kernel: str, dtype: str, formula: Callable[..., Any], operands: int = 1) -> Case:
    return Case(kernel, dtype, {"N": 1 << 25}, ["N"] * operands, formula, fills_memory=True)


def rows(kernel: str, dtype: str, inputs: Sequence[str], formula, m=8192, n=4096, **more) -> Case:
    fills_memory = m * n >= 1 << 25
    return Case(kernel, dtype, {"M": m, "N": n}, inputs, formula, fills_memory=fills_memory, **more)


def matmul(dtype: str, m=4096, k=4096, n=4096, least: float = 0) -> Case:
    sizes = {"M": m, "K": k, "N": n}
    return Case("matmul", dtype, sizes, ["MK", "KN"], lambda a, b: a @ b, least_ratio=least)


def linear(dtype: str, m=4096, k=4096, n=4096) -> Case:
    sizes = {"M": m, "K": k, "N": n}
    return Case("linear", dtype, sizes, ["MK", "NK", "N"], lambda x, w, b: F.linear(x, w, b))


def quantised(m: int) -> Case:
    return Case("linear_q4_0", "", {"M": m, "NB": 128, "N": 11008}, [], None)


def attention(kernel: str, s: int, keys: int, d: int) -> Case:
    def formula(q, k, v):
        is_causal = kernel == "causal_attention"
        return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=is_causal)

    sizes = {"H": 32, "S": s, "L": keys, "D": d}
    return Case(kernel, "f16", sizes, ["HSD", "HLD", "HLD"], formula, bound="D")


COLUMNS = "kernel column_sums(x: T[M, N]) -> (y: T[N]) { y[j] = sum(i: x[i, j]) }"
CASES = [
    matmul("f16", least=LEAST_CUBLAS_SHARE),
    matmul("f32"),
    matmul("f16", m=1),
    matmul("f16", 128, 65536, 128),
    linear("bf16"),
    linear("f16", 1024, 768, 50257),
    quantised(1),
    quantised(512),
    attention("attention", 4096, 4096, 64),
    attention("causal_attention", 4096, 4096, 128),
    attention("attention", 1, 8192, 128),
    pointwise("add", "f32", lambda a, b: a + b, operands=2),
    pointwise("gelu", "f32", lambda x: F.gelu(x)),
    pointwise("gelu", "f16", lambda x: F.gelu(x)),
    pointwise("silu", "f16", lambda x: F.silu(x)),
    pointwise("tanh", "bf16", lambda x: x.tanh()),
    rows("softmax", "f32", ["MN"], lambda x: x.softmax(1)),
    rows("softmax", "f16", ["MN"], lambda x: x.softmax(1)),
    rows("softmax", "f32", ["MN"], lambda x: x.softmax(1), 1, 128256),
    rows("rms_norm", "bf16", ["MN", "N"], lambda x, w: F.rms_norm(x, w.shape, w)),
    rows("layer_norm", "bf16", ["MN", "N", "N"], lambda x, w, b: F.layer_norm(x, w.shape, w, b)),
    rows("reduce_sum", "f32", ["MN"], lambda x: x.sum(1)),
    rows("reduce_sum", "f32", ["MN"], lambda x: x.sum(1), 1, 1 << 26),
    rows("column_sums", "f32", ["MN"], lambda x: x.sum(0), 1 << 20, 64, source=COLUMNS),
    rows("transpose", "f16", ["MN"], lambda x: x.T.contiguous()),
]
