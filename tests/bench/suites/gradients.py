"""The vjp of activations and normalisations.

PyTorch's backward pass is timed alone, on what its forward pass saved. kiln's vjp takes only the
inputs, so its time includes whatever of the forward pass it needs, and so does JAX's.
"""

import jax
import torch
import torch._functorch.config
from harness.frameworks import EAGER, Function, jitted, returning
from harness.model import Case, Suite
from harness.problem import Contender, Peer, Problem
from torch.nn import functional as F

from suites.common import mean_figure
from suites.rows import EPS, rms_in_jax

M, N = 512, 1024


def backward_pass(forward: Function, *arguments) -> Function:
    """Runs `forward` on all but the last argument, which is the gradient of its result."""
    *inputs, y_grad = arguments
    inputs = [x.detach().requires_grad_() if torch.is_tensor(x) else x for x in inputs]
    leaves = [x for x in inputs if torch.is_tensor(x)]
    with torch.enable_grad():
        y = forward(*inputs)
    return lambda: torch.autograd.grad(y, leaves, y_grad, retain_graph=True)


def autograd(forward: Function) -> Peer:
    def contenders(problem: Problem) -> list[Contender]:
        arguments = problem.inputs(problem.arguments())
        compiled = torch.compile(lambda *inputs: forward(*inputs), fullgraph=True, dynamic=False)
        return [
            returning(EAGER, backward_pass(forward, *arguments)),
            returning("torch.compile", backward_pass(compiled, *arguments)),
        ]

    return contenders


def jax_vjp(forward: Function, scalars: int) -> Peer:
    def pull(*arguments):
        *inputs, y_grad = arguments
        cut = len(inputs) - scalars
        return jax.vjp(lambda *tensors: forward(*tensors, *inputs[cut:]), *inputs[:cut])[1](y_grad)

    return jitted(pull)


def gradient(kernel: str, in_torch: Function, in_jax: Function, sizes=None, **scalars) -> Case:
    return Case(
        f"vjp({kernel})",
        sizes or {"M": M, "N": N},
        lambda *arguments: backward_pass(in_torch, *arguments)(),
        [autograd(in_torch), jax_vjp(in_jax, len(scalars))],
        scalars=scalars,
        least_ratio=0.9,
    )


# A compiled backward pass that is run again must not overwrite what was saved for it.
torch._functorch.config.donated_buffer = False

CASES = [
    gradient("gelu", F.gelu, lambda x: jax.nn.gelu(x, approximate=False), {"N": M * N}),
    gradient(
        "silu_and_mul",
        lambda x: F.silu(x[:, :N]) * x[:, N:],
        lambda x: jax.nn.silu(x[:, :N]) * x[:, N:],
    ),
    gradient("softmax", lambda x: torch.softmax(x, 1), jax.nn.softmax),
    gradient(
        "rms_norm", lambda x, weight, eps: F.rms_norm(x, (N,), weight, eps), rms_in_jax, eps=EPS
    ),
    gradient(
        "layer_norm",
        lambda x, weight, bias, eps: F.layer_norm(x, (N,), weight, bias, eps),
        lambda x, weight, bias, eps: jax.nn.standardize(x, epsilon=eps) * weight + bias,
        eps=EPS,
    ),
]

SUITE = Suite(CASES, [mean_figure("the gradients", CASES, 1.2)])
