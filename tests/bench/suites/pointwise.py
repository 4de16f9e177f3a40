"""Activations in the second and third caches, and what generating and tuning one costs."""

import functools

import jax
import numpy as np
import torch
from harness.costs import cost_of
from harness.frameworks import eager_out, jitted, numpy_out
from harness.model import Case, Figure, Suite
from torch.nn import functional as F

from suites.common import PYTORCH, heap_figure, mean_figure

ELEMENTS = 262144

# PyTorch's form, its form with `out`, and JAX's.
FORMS = {
    "exp": (torch.exp, torch.exp, jax.numpy.exp),
    "silu": (F.silu, torch.ops.aten.silu.out, jax.nn.silu),
    "gelu": (F.gelu, torch.ops.aten.gelu.out, functools.partial(jax.nn.gelu, approximate=False)),
}


def activation(name: str, elements: int = ELEMENTS, **details) -> Case:
    formula, with_out, in_jax = FORMS[name]
    peers = [*PYTORCH, eager_out(with_out), jitted(in_jax)]
    if name == "exp":
        peers.append(numpy_out(np.exp))
    return Case(name, {"N": elements}, formula, peers, **details)


def silu_and_mul(rows: int, n: int, **details) -> Case:
    peers = [
        *PYTORCH,
        eager_out(lambda x, out: torch.ops.aten.silu.out(x[:, :n], out=out).mul_(x[:, n:])),
        jitted(lambda x: jax.nn.silu(x[:, :n]) * x[:, n:]),
    ]
    sizes = {"M": rows, "N": n}
    return Case("silu_and_mul", sizes, lambda x: F.silu(x[:, :n]) * x[:, n:], peers, **details)


CASES = [*map(activation, FORMS), silu_and_mul(128, 4096, dtype="bf16")]

generating = functools.cache(lambda: cost_of("gen", "gelu", "-o", ".", repeats=9))

SUITE = Suite(
    CASES,
    [
        mean_figure("the four", CASES, least=1.4),
        heap_figure(CASES),
        Figure("Milliseconds to generate gelu", lambda _: 1e3 * generating().seconds, most=50),
        Figure("Megabytes to generate gelu", lambda _: generating().megabytes, most=32),
        Figure(
            "Seconds to tune gelu by default",
            lambda _: cost_of("tune", "gelu", "--size", f"N={ELEMENTS}").seconds,
            most=15,
            needs_tuning=True,
        ),
    ],
)
