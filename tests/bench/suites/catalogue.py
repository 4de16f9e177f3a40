"""Every function that takes floats, untuned and all in one file, against PyTorch eager."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
import torch
from harness.costs import cost_of
from harness.frameworks import EAGER, Function, allocating, eager, eager_out, returning
from harness.model import Case, Figure, Row, Suite
from harness.problem import Contender, Fill, Problem, as_tuple, integers, uniform
from harness.tools import kiln
from harness.vector_math import LIBMVEC, SLEEF, vector_libraries
from torch.nn import functional as F

from suites.common import for_types, mean_figure

ELEMENTS = 262144
ORDER = 5  # of polynomials and polygamma. PyTorch is given it as a scalar, which it is quicker with
COPY = "copy of as many bytes"

# PyTorch's real and conj of a real tensor compute nothing, and its generator is another.
LEFT_OUT = {"real", "conj", "random_bits", "rand", "randn", "randint64"}

aten = torch.ops.aten


def modf(x, out=(None, None)):
    whole = torch.trunc(x, out=out[1])
    return torch.sub(x, whole, out=out[0]), whole


# Those that are not in torch or torch.special under kiln's name, with its parameters and `out`.
SPELLINGS: dict[str, Function] = {
    "fma": lambda a, b, c, **out: torch.addcmul(c, a, b, **out),
    "truncdiv": lambda a, b, **out: torch.div(a, b, rounding_mode="trunc", **out),
    "modf": modf,
    "polygamma": lambda n, x, **out: torch.polygamma(ORDER, x, **out),
}

# Those whose forms without and with `out` are different functions.
PAIRS: dict[str, tuple[Function, Function]] = {
    "isnan": (torch.isnan, lambda x, out: torch.ne(x, x, out=out)),
    "isinf": (torch.isinf, lambda x, out: torch.eq(x.abs(), math.inf, out=out)),
    "isfinite": (torch.isfinite, lambda x, out: torch.lt(x.abs(), math.inf, out=out)),
    "relu": (F.relu, lambda x, out: torch.clamp_min(x, 0, out=out)),
    "gelu": (F.gelu, aten.gelu.out),
    "gelu_tanh": (
        lambda x: F.gelu(x, approximate="tanh"),
        lambda x, out: aten.gelu.out(x, approximate="tanh", out=out),
    ),
    "silu": (F.silu, aten.silu.out),
    "mish": (F.mish, aten.mish.out),
    "selu": (F.selu, lambda x, out: aten.elu.out(x, 1.6732632, 1.0507010, out=out)),
    "elu": (F.elu, aten.elu.out),
    "softplus": (F.softplus, aten.softplus.out),
    "hardsigmoid": (F.hardsigmoid, aten.hardsigmoid.out),
    "hardswish": (F.hardswish, aten.hardswish.out),
    "hardtanh": (F.hardtanh, aten.hardtanh.out),
    "leaky_relu": (F.leaky_relu, aten.leaky_relu.out),
    "masked_fill": (torch.masked_fill, aten.masked_fill.Scalar_out),
}

SCALARS = {
    "elu": {"alpha": 1.0},
    "softplus": {"beta": 1.0, "threshold": 20.0},
    "lerp": {"weight": 0.25},
    "masked_fill": {"value": 0.0},
    "clamp": {"min": -1.0, "max": 1.0},
    "nan_to_num": {"nan": 0.0, "posinf": 1e30, "neginf": -1e30},
    "hardtanh": {"min_val": -1.0, "max_val": 1.0},
    "leaky_relu": {"negative_slope": 0.01},
}

# What an op cannot be generated without, by a part of its signature.
OTHER_BINDINGS = {"U[N]": "U = i32", "q: T[H, S, D]": "D = 64"}

POSITIVE = uniform(0.1, 10)
WITHIN_ONE = uniform(-0.99, 0.99)
ABOVE_ONE = uniform(1.1, 10)
FRACTION = uniform(0.01, 0.99)

# Operands that a standard normal would take outside the domain, or to only a corner of it.
DOMAINS: dict[str, dict[str, Fill]] = {
    name: data
    for names, data in [
        ("log log2 log10 log1p sqrt rsqrt lgamma digamma polygamma", {"x": POSITIVE}),
        ("bessel_j0 bessel_j1 spherical_bessel_j0 i0 i1 i0e i1e", {"x": uniform(-12, 12)}),
        ("sin cos tan", {"x": uniform(-10, 10)}),
        ("asin acos atanh erfinv", {"x": WITHIN_ONE}),
        ("acosh", {"x": ABOVE_ONE}),
        ("ndtri", {"x": FRACTION}),
        ("pow", {"a": POSITIVE}),
        ("xlogy xlog1py fmod remainder", {"b": POSITIVE}),
        ("floor_divide truncdiv", {"a": integers(-100, 100), "b": integers(1, 10)}),
        ("ldexp", {"b": integers(-10, 10)}),
        ("zeta", {"x": ABOVE_ONE, "q": POSITIVE}),
        ("gammainc gammaincc", {"a": POSITIVE, "x": POSITIVE}),
    ]
    for name in names.split()
}


def pytorch_forms(name: str) -> tuple[Function, Function]:
    if name in PAIRS:
        return PAIRS[name]
    function = SPELLINGS.get(name) or getattr(torch, name, None) or getattr(torch.special, name)
    if "_polynomial_" in name:
        return (lambda x, n: function(x, ORDER), lambda x, n, out: function(x, ORDER, out=out))
    return function, function


def through_f32(formula: Function) -> Function:
    def widen(value):
        return value.float() if getattr(value, "dtype", None) == torch.bfloat16 else value

    def narrow(result):
        return result.bfloat16() if result.dtype == torch.float32 else result

    return lambda *inputs: [narrow(result) for result in as_tuple(formula(*map(widen, inputs)))]


def function_case(op: dict, dtype: str) -> Case:
    name = op["name"]
    formula, with_out = pytorch_forms(name)

    def in_pytorch(problem: Problem) -> Sequence[Contender]:
        try:
            formula(*problem.inputs(problem.arguments()))
        except RuntimeError:  # PyTorch lacks many functions for bf16
            return list(allocating(EAGER, through_f32(formula))(problem))
        return [*eager(problem), *eager_out(with_out)(problem)]

    peers = [in_pytorch]
    if op["group"] == "Elementary":
        peers.append(for_types(["f32"], vector_libraries(name)))
    data = {"x": FRACTION} if "_polynomial_" in name else DOMAINS.get(name, {})
    return Case(
        name,
        {"N": ELEMENTS},
        formula,
        peers,
        dtype,
        scalars=SCALARS.get(name, {}),
        data={"n": integers(ORDER, ORDER + 1), **data},
        tuned=False,
        has_limit=False,
        against=[EAGER],
    )


def copy(problem: Problem) -> list[Contender]:
    """The faster of PyTorch's and the C library's, which NumPy calls."""
    tensors = [value for value in problem.arguments().values() if torch.is_tensor(value)]
    source = torch.ones(sum(tensor.numel() for tensor in tensors) // 2)
    target = torch.zeros_like(source)
    forms = [lambda: target.copy_(source), lambda: np.copyto(target.numpy(), source.numpy())]
    return [Contender(COPY, returning(COPY, form).repeat, None) for form in forms]


def big_add(sizes: dict[str, int], **shapes: str) -> Case:
    peers = [eager, eager_out(torch.add), copy]
    return Case("add", sizes, torch.add, peers, bindings=shapes, tuned=False, against=[EAGER])


def share_of_copy(case: Case) -> Figure:
    name = f"Share of the copy bandwidth: {case.name}"
    return Figure(name, lambda rows: rows[0].times[COPY] / rows[0].time, [case], least=0.9)


def ratio_to_vector_libraries(rows: Sequence[Row]) -> float:
    """Over the functions that either of them has."""
    best = [min(row.times.get(name, math.inf) for name in (LIBMVEC, SLEEF)) for row in rows]
    ratios = [time / row.time for time, row in zip(best, rows, strict=True)]
    return statistics.geometric_mean(filter(math.isfinite, ratios))


def some_export(op: dict) -> str:
    """In f32, or else in the first type that the op takes."""
    types = ["f32"] if "f32" in op["types"] else op["types"][:1]
    bindings = [f"T = {name}" for name in types]
    bindings += [binding for sign, binding in OTHER_BINDINGS.items() if sign in op["signature"]]
    clause = f" with {', '.join(bindings)}" if bindings else ""
    return f"export all_{op['name']} = {op['name']}{clause}"


def seconds_to_generate_all() -> float:
    source = "\n".join(map(some_export, OPS))
    return cost_of("gen", "-e", source, "--name", "all", "-t", "c,cuda,opencl", "-o", ".").seconds


OPS = [op for op in kiln("ops") if not op["alias_of"]]
FUNCTIONS = [op for op in OPS if op["kind"] == "function" and op["name"] not in LEFT_OUT]
ELEMENTARY_NAMES = {op["name"] for op in FUNCTIONS if op["group"] == "Elementary"}

CASES = [
    function_case(op, dtype)
    for dtype in ("f32", "bf16")
    for op in FUNCTIONS
    if dtype in op["types"]
]
ELEMENTARY = [case for case in CASES if case.kernel in ELEMENTARY_NAMES and case.dtype == "f32"]
BIG_ADDS = [
    big_add({"B": 64, "C": 256, "H": 56, "W": 56}, a="[B, C, H, W]", b="[C, 1, 1]"),
    big_add({"N": 1 << 24}),
]

SUITE = Suite(
    CASES + BIG_ADDS,
    [
        mean_figure("the functions", CASES, least=2),
        Figure(
            "Geometric mean ratio of elementary f32 functions to the faster of libmvec and SLEEF",
            ratio_to_vector_libraries,
            ELEMENTARY,
            least=1,
        ),
        *map(share_of_copy, BIG_ADDS),
        Figure(
            "Seconds to generate the catalogue for three targets",
            lambda _: seconds_to_generate_all(),
            most=5,
        ),
    ],
    one_file=True,
)
