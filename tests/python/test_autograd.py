"""jvp and vjp against PyTorch's autograd, at kinks and ties too."""

import json
import math
import subprocess

import pytest
import torch
from torch import special
from torch.nn import functional as F

KINKS = [-25, -3, -1, -0.5, 0, 0.1, 0.5, 1, 3, 25]
POSITIVE = [0.25, 1, 2.5, 7]
UNIT = [0.01, 0.25, 0.5, 0.9]
FIRSTS = [0, 0, 0, 1.5, 1.5, 2, 2, -2, -2, 7]
SECONDS = [0, 2, -1, 1.5, 0, 2, -3, -2, 3, 2.5]
ROWS = [[1, 3, 3, -2, -2], [0, 2, -1, 4, 0.5], [0, 2, 0, 1, 2]]
WEIGHTS = [0.5, -1, 2, 1.5, 0]
COMPLEXES = [1 + 2j, -0.5 + 1j, 2 + 0j, -3j]


def from_torch(names, *operands):
    """Each of these has the same name and defaults in one of PyTorch's modules."""
    for name in names.split():
        module = next(m for m in (F, torch, special) if hasattr(m, name))
        yield name, getattr(module, name), operands


def with_constant(source, function, operand):
    return [(f"fn f(x) = {source}", function, [operand])]


CASES = [
    *from_torch("abs sign neg square floor round relu hardtanh leaky_relu nan_to_num", KINKS),
    *from_torch("gelu silu mish elu selu softplus hardsigmoid hardswish sigmoid tanh", KINKS),
    *from_torch("exp exp2 expm1 sinh cosh asinh sin cos tan atan erf erfc i0 i1 i0e i1e", KINKS),
    *from_torch("sqrt rsqrt reciprocal log log2 log10 log1p", [0, *POSITIVE]),
    *from_torch("lgamma digamma", POSITIVE),
    *from_torch("asin acos atanh erfinv ndtri", UNIT),
    *from_torch("acosh", [1.5, 4]),
    *from_torch("maximum minimum copysign mul div pow hypot atan2 xlogy xlog1py", FIRSTS, SECONDS),
    *from_torch("fmod remainder", [5.5, -5.5, 4, 1], [2, 2, -2, -3]),
    *from_torch("exp log sqrt square reciprocal angle", COMPLEXES),
    *from_torch("abs", [0j, *COMPLEXES]),
    *from_torch("mul div", COMPLEXES, COMPLEXES[::-1]),
    *with_constant("gelu_tanh(x)", lambda x: F.gelu(x, approximate="tanh"), KINKS),
    *with_constant("clamp(x, -1, 0.5)", lambda x: x.clamp(-1, 0.5), KINKS),
    *with_constant("sqrt(relu(x))", lambda x: x.relu().sqrt(), KINKS),
    *with_constant("polygamma(2, x)", lambda x: torch.polygamma(2, x), POSITIVE),
    *with_constant("zeta(3, x)", lambda x: special.zeta(3, x), POSITIVE),
    *with_constant("gammainc(2.5, x)", lambda x: torch.igamma(x.new_tensor(2.5), x), POSITIVE),
    (
        "fn f(x, a, b) = clamp(x, a, b)",
        torch.clamp,
        [[0, 2, 4] * 2 + [0, 4], [1] * 3 + [3] * 3 + [2] * 2, [3] * 3 + [1] * 3 + [2] * 2],
    ),
    ("reduce_max", lambda x: x.amax(1), [ROWS]),
    ("reduce_min", lambda x: x.amin(1), [ROWS]),
    ("reduce_prod", lambda x: x.prod(1), [ROWS]),
    ("reduce_logsumexp", lambda x: x.logsumexp(1), [ROWS]),
    ("softmax", lambda x: x.softmax(1), [[*ROWS, [-math.inf, 1, 2, -math.inf, 2]]]),
    ("log_softmax", lambda x: x.log_softmax(1), [ROWS]),
    ("rms_norm", lambda x, w: F.rms_norm(x, (5,), w, 1e-6), [ROWS, WEIGHTS]),
    ("layer_norm", lambda x, w, b: F.layer_norm(x, (5,), w, b), [ROWS, WEIGHTS, WEIGHTS]),
    ("linear", F.linear, [ROWS, ROWS, [1, 2, 3]]),
]


def literal(tensor):
    return str(tensor.tolist()).translate(str.maketrans("", "", "() "))


def run(what, flag, tensors, **named):
    dtype = "c128" if tensors[0].is_complex() else "f64"
    command = ["kiln", "run", *(["-e"] if " " in what else []), what, flag, "--dtype", dtype]
    command += ["-t", "interp", "--json", *map(literal, tensors)]
    command += [f"{name}={literal(tensor)}" for name, tensor in named.items()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [to_tensor(result) for result in json.loads(done.stdout).values()]


def to_tensor(result):
    def numbers(data):
        return [numbers(item) for item in data] if isinstance(data, list) else float(data)

    tensor = torch.tensor(numbers(result["data"]), dtype=torch.float64)
    if result["dtype"] == "c128":
        tensor = torch.view_as_complex(tensor)
    return tensor.reshape(result["shape"])


def tensors_of(operands):
    torch.manual_seed(0)
    is_complex = isinstance(operands[0][0], complex)
    return [torch.tensor(x, dtype=torch.cdouble if is_complex else torch.double) for x in operands]


def assert_agree(found, expected):
    """Where PyTorch's formula gives NaN, it follows no convention."""
    has_value = ~expected.isnan()
    assert has_value.any()
    torch.testing.assert_close(found[has_value], expected[has_value], rtol=1e-7, atol=1e-9)


every_case = pytest.mark.parametrize("what, function, operands", CASES, ids=[c[0] for c in CASES])


@every_case
def test_vjp(what, function, operands):
    inputs = tensors_of(operands)
    y, pull = torch.func.vjp(function, *inputs)
    y_grad = torch.randn_like(y)
    gradients = run(what, "--vjp", inputs, y_grad=y_grad)
    for found, expected in zip(gradients, pull(y_grad), strict=True):
        assert_agree(found, expected)


@pytest.mark.parametrize("name", ["maximum", "relu", "abs", "reduce_max", "reduce_prod", "softmax"])
def test_jvp(name):
    _, function, operands = next(case for case in CASES if case[0] == name)
    inputs = tensors_of(operands)
    tangents = [torch.randn_like(x) for x in inputs]
    _, expected = torch.func.jvp(function, tuple(inputs), tuple(tangents))
    paired = [tensor for pair in zip(inputs, tangents, strict=True) for tensor in pair]
    assert_agree(run(name, "--jvp", paired)[1], expected)
