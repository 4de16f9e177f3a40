"""Every function of the catalogue means what it does in PyTorch and SciPy.

This checks meanings, types and special values; tests/accuracy/ holds the functions to their bounds.
Where kiln departs from PyTorch on purpose, docs/numbers.md says so and a test here pins both sides.
"""

import ctypes
import itertools
import json
import math
import subprocess
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from scipy import special
from torch.nn import functional

inf, nan = math.inf, math.nan
TYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "i32": torch.int32,
    "u8": torch.uint8,
    "bool": torch.bool,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
FLOATS, INTEGERS, COMPLEX = ("f32", "f64"), ("i32", "u8"), ("c64", "c128")
REALS = FLOATS + INTEGERS

# Relative and absolute, for f32 and f64.
EXACT = {4: (0, 0), 8: (0, 0)}
CLOSE = {4: (1e-6, 0), 8: (2e-15, 0)}
ACTIVATION = {4: (1e-6, 5e-6), 8: (2e-15, 2e-14)}
SPECIAL = {4: (2e-5, 1e-37), 8: (1e-11, 1e-300)}
CROSSING = {4: (2e-5, 2e-5), 8: (1e-11, 1e-11)}
RECURRENCE = {4: (1e-4, 1e-4), 8: (1e-12, 1e-12)}
ROUGH_PEER = {4: (2e-5, 2e-5), 8: (1e-6, 1e-6)}  # where the peer's own f64 result is rough

EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 2.5, 3.0, -3.0, 25.0, inf, -inf, nan]


@dataclass
class Case:
    name: str
    peer: object
    tolerance: dict = field(default_factory=lambda: EXACT)
    types: tuple = FLOATS
    operands: str = "x"  # x: of the type; n: an order; m: a mask
    bindings: str = ""  # of every scalar
    scipy: object = None
    skipped: object = None  # the inputs on which PyTorch differs on purpose
    scipy_skipped: object = None
    scipy_tolerance: dict = None


def same_name(names, home=torch, **settings):
    return [Case(name, getattr(home, name), **settings) for name in names.split()]


def at_minus_infinity(x):
    return x == -inf


def at_infinity(x, *_):
    return x.isinf()


def by_zero(_, b):
    return (b == 0) & (not b.is_floating_point())


def divide(mode):
    return lambda a, b: torch.div(a, b, rounding_mode=mode)


def parts(x):
    return torch.copysign(torch.where(x.isinf(), 0, x.frac()), x), x.trunc()


def exact_cases():
    ordered, anything = (*REALS, "bool"), (*REALS, "bool", "c64")
    return [
        *same_name("add eq ne logical_and logical_or logical_xor", types=anything, operands="xx"),
        *same_name("mul maximum minimum lt le gt ge", types=ordered, operands="xx"),
        *same_name("sub", types=(*REALS, "c64"), operands="xx"),
        *same_name("div", types=FLOATS, operands="xx"),
        *same_name("copysign nextafter complex", operands="xx"),
        *same_name("fmod remainder floor_divide", types=REALS, operands="xx", skipped=by_zero),
        *same_name("neg abs sign square floor ceil trunc round relu signbit", types=REALS),
        *same_name("reciprocal frexp angle"),
        *same_name("isnan isinf isfinite logical_not", types=(*FLOATS, "i32", "c64")),
        *same_name("bitwise_not", types=(*INTEGERS, "bool")),
        *same_name("bitwise_and bitwise_or bitwise_xor", types=(*INTEGERS, "bool"), operands="xx"),
        *same_name("real imag conj", types=COMPLEX),
        Case(
            "hardtanh",
            lambda x: functional.hardtanh(x, -2, 3),
            bindings="min_val = -2, max_val = 3",
        ),
        Case("truncdiv", divide("trunc"), types=REALS, operands="xx", skipped=by_zero),
        Case("left_shift", torch.bitwise_left_shift, types=INTEGERS, operands="xx"),
        Case("right_shift", torch.bitwise_right_shift, types=INTEGERS, operands="xx"),
        Case("pow", torch.pow, types=INTEGERS, operands="xx"),
        Case("ldexp", torch.ldexp, operands="xn", scipy=np.ldexp),
        Case("modf", parts, scipy=np.modf),
        Case("where", torch.where, types=anything, operands="mxx"),
        Case("masked_fill", lambda x, m: x.masked_fill(m, 7), EXACT, REALS, "xm", "value = 7"),
        Case("clamp", lambda x: x.clamp(1, 4), types=REALS, bindings="min = 1, max = 4"),
        Case(
            "nan_to_num",
            lambda x: x.nan_to_num(1, 9, -8),
            bindings="nan = 1, posinf = 9, neginf = -8",
        ),
        Case("leaky_relu", functional.leaky_relu, bindings="negative_slope = 0.01"),
    ]


def elementary_cases():
    unary = "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan"
    unary += " sinh cosh tanh asinh acosh atanh"
    limited = {"tolerance": ACTIVATION, "skipped": at_minus_infinity}
    return [
        *same_name(unary, tolerance=CLOSE),
        *same_name("pow atan2 hypot", tolerance=CLOSE, operands="xx"),
        Case("erf", torch.erf, CLOSE, scipy=special.erf),
        Case("sigmoid", torch.sigmoid, CLOSE, scipy=special.expit),
        Case("fma", lambda a, b, c: a * b + c, ACTIVATION, operands="xxx"),
        *same_name("silu mish hardswish", functional, **limited),
        *same_name("selu hardsigmoid", functional, tolerance=ACTIVATION),
        Case("gelu", functional.gelu, ACTIVATION, skipped=at_infinity),
        Case("gelu_tanh", lambda x: functional.gelu(x, approximate="tanh"), **limited),
        Case("elu", lambda x: functional.elu(x, 0.25), ACTIVATION, bindings="alpha = 0.25"),
        Case(
            "softplus",
            lambda x: functional.softplus(x, 2, 5),
            ACTIVATION,
            bindings="beta = 2, threshold = 5",
        ),
        Case(
            "lerp",
            lambda a, b: torch.lerp(a, b, 0.5),
            ACTIVATION,
            operands="xx",
            bindings="weight = 0.5",
            skipped=lambda a, b: a.isinf() | b.isinf(),
        ),
        *same_name("mul div", tolerance=CLOSE, types=COMPLEX, operands="xx"),
        *same_name("abs angle square reciprocal exp log sqrt", tolerance=CLOSE, types=COMPLEX),
    ]


def special_case(name, twin, tolerance=CROSSING, **settings):
    return Case(name, getattr(torch.special, name), tolerance, scipy=twin, **settings)


def special_cases():
    def at_pole(x):
        return (x <= 0) & (x == x.floor())

    def has_nan(a, b):
        return a.isnan() | b.isnan()

    def nan_or_limit(x, q):
        return has_nan(x, q) | (x == inf) | (q == inf)

    def spherical(x):
        return special.spherical_jn(0, np.abs(x))

    rough = {"tolerance": ROUGH_PEER, "scipy_tolerance": CROSSING}
    infinite = {"skipped": at_infinity, "scipy_skipped": at_infinity}
    incomplete = {"tolerance": ROUGH_PEER, "scipy_tolerance": SPECIAL, "skipped": has_nan}
    return [
        special_case("erfc", special.erfc, SPECIAL),
        special_case("erfinv", special.erfinv, SPECIAL),
        special_case("ndtri", special.ndtri, SPECIAL),
        Case("lgamma", torch.lgamma, CROSSING, scipy=special.gammaln, scipy_skipped=at_infinity),
        special_case("digamma", special.digamma, ROUGH_PEER),
        Case(
            "polygamma",
            lambda n, x: torch.stack(
                [torch.polygamma(int(k), v) for k, v in zip(n, x, strict=True)]
            ),
            operands="nx",
            scipy=special.polygamma,
            skipped=lambda n, x: (at_pole(x) & (n == 1)) | (x == inf),
            **rough,
        ),
        special_case(
            "zeta", special.zeta, operands="xx", skipped=nan_or_limit, scipy_skipped=nan_or_limit
        ),
        special_case("gammainc", special.gammainc, operands="xx", **incomplete),
        special_case("gammaincc", special.gammaincc, operands="xx", **incomplete),
        special_case("xlogy", special.xlogy, CLOSE, operands="xx"),
        special_case("xlog1py", special.xlog1py, CLOSE, operands="xx"),
        special_case("bessel_j0", special.j0, **rough, **infinite),
        special_case("bessel_j1", special.j1, **rough, **infinite),
        special_case("spherical_bessel_j0", spherical),
        special_case("i0", special.i0, SPECIAL, **infinite),
        special_case("i1", special.i1, SPECIAL, **infinite),
        special_case("i0e", special.i0e, SPECIAL),
        special_case("i1e", special.i1e, SPECIAL),
    ]


def polynomial_cases():
    def second_kind(n, x):
        return np.where(n < 0, 0, special.eval_chebyu(n, x))

    twins = {
        "chebyshev_polynomial_t": special.eval_chebyt,
        "chebyshev_polynomial_u": second_kind,
        "chebyshev_polynomial_v": lambda n, x: second_kind(n, x) - second_kind(n - 1, x),
        "chebyshev_polynomial_w": lambda n, x: second_kind(n, x) + second_kind(n - 1, x),
    }
    for name, twin in list(twins.items()):
        twins["shifted_" + name] = lambda n, x, twin=twin: twin(n, 2 * x - 1)
    twins["hermite_polynomial_h"] = special.eval_hermite
    twins["hermite_polynomial_he"] = special.eval_hermitenorm
    twins["laguerre_polynomial_l"] = special.eval_laguerre
    twins["legendre_polynomial_p"] = special.eval_legendre
    return [
        special_case(
            name,
            lambda x, n, twin=twin: twin(n.astype(np.int64), x),
            RECURRENCE,
            operands="xn",
            skipped=at_infinity,
            scipy_skipped=lambda x, _: ~x.isfinite(),
        )
        for name, twin in twins.items()
    ]


CASES = exact_cases() + elementary_cases() + special_cases() + polynomial_cases()
EXPORTS = [(case, dtype) for case in CASES for dtype in case.types]


def each_export(wanted=lambda _: True):
    chosen = [k for k, (case, _) in enumerate(EXPORTS) if wanted(case)]
    return pytest.mark.parametrize(
        "number", chosen, ids=[f"{EXPORTS[k][0].name}-{EXPORTS[k][1]}" for k in chosen]
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Every export, in one generated file with all its sections."""
    folder = tmp_path_factory.mktemp("functions")
    with open(folder / "all.kiln", "w") as source:
        for number, (case, dtype) in enumerate(EXPORTS):
            more = case.bindings and ", " + case.bindings
            print(f"export f{number} = {case.name} with T = {dtype}{more}", file=source)
    isas = "avx2,neon,portable"  # a fourth section would only add to the time spent compiling
    command = ["kiln", "gen", "all.kiln", "--isa", isas, "--config", "tiles=1", "-o", "."]
    subprocess.run(command, cwd=folder, check=True)
    command = ["cc", "-O1", "-shared", "-fPIC", "all.c", "-o", "all.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "all.so"))


def column(kind, dtype, rng):
    """An operand's edge values, and its seeded ones."""
    count = 301
    if kind == "m" or (kind == "x" and dtype == torch.bool):
        return [False, True], torch.tensor(rng.random(count) < 0.5)
    if kind == "n":
        return [0, 1, 2, 3, 7], torch.tensor(rng.integers(0, 13, count), dtype=torch.int32)
    if dtype.is_complex:
        values = rng.normal(0, 3, count) + 1j * rng.normal(0, 3, count)
        return [1, -1, 2j, -2j, complex(-4, -0.0), 3 + 4j], torch.tensor(values).to(dtype)
    if dtype.is_floating_point:
        values = rng.uniform(-1, 1, count) * rng.choice([0.01, 1, 1, 4, 12], count)
        return EDGES, torch.tensor(values).to(dtype)
    info = torch.iinfo(dtype)
    edges = [0, 1, 2, 7, 31, 32, info.max, *([-1, -7, info.min + 1] if info.min else [])]
    return edges, torch.tensor(rng.integers(info.min, info.max, count)).to(dtype)


def inputs_of(case, dtype):
    rng = np.random.default_rng(5)
    edges, seeded = zip(*(column(kind, dtype, rng) for kind in case.operands), strict=True)
    crossed = zip(*itertools.product(*edges), strict=True)
    return [
        torch.cat([torch.tensor(first, dtype=rest.dtype), rest])
        for first, rest in zip(crossed, seeded, strict=True)
    ]


def without(skipped, inputs):
    return inputs if skipped is None else [x[~skipped(*inputs)] for x in inputs]


def widened(inputs):
    return [x.to(torch.promote_types(x.dtype, torch.float64)) if inexact(x) else x for x in inputs]


def inexact(x):
    return x.is_floating_point() or x.is_complex()


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def run(library, number, inputs):
    """The outputs have the types that PyTorch gives, so any other shows as wrong values."""
    case, _ = EXPORTS[number]
    firsts = [torch.ones(1, dtype=x.dtype) for x in inputs]
    outputs = [torch.zeros(len(inputs[0]), dtype=y.dtype) for y in as_tuple(case.peer(*firsts))]
    pointers = [ctypes.c_void_p(x.data_ptr()) for x in inputs + outputs]
    assert library[f"f{number}"](*pointers, ctypes.c_int64(len(inputs[0]))) == 0
    return outputs


def compare(inputs, outputs, expected, tolerance):
    for y, wanted in zip(outputs, as_tuple(expected), strict=True):
        wanted = torch.as_tensor(wanted).resolve_conj().to(y.dtype)
        rtol, atol = tolerance[y.real.element_size()] if inexact(y) else (0, 0)
        wrong = ~torch.isclose(y, wanted, rtol, atol, equal_nan=True)
        rows = zip(*(x[wrong].tolist() for x in [*inputs, y, wanted]), strict=True)
        assert not wrong.any(), f"(inputs, kiln, peer): {list(rows)[:12]}"


@each_export()
def test_agrees_with_pytorch(library, number):
    case, dtype = EXPORTS[number]
    inputs = without(case.skipped, inputs_of(case, TYPES[dtype]))
    expected = case.peer(*(inputs if case.tolerance is EXACT else widened(inputs)))
    compare(inputs, run(library, number, inputs), expected, case.tolerance)


@each_export(lambda case: case.scipy)
def test_agrees_with_scipy(library, number):
    case, dtype = EXPORTS[number]
    inputs = without(case.scipy_skipped, inputs_of(case, TYPES[dtype]))
    with np.errstate(all="ignore"):
        expected = case.scipy(*(x.numpy() for x in widened(inputs)))
    compare(inputs, run(library, number, inputs), expected, case.scipy_tolerance or case.tolerance)


def export_number(name, dtype):
    return next(k for k, (case, t) in enumerate(EXPORTS) if (case.name, t) == (name, dtype))


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 2e-5), ("f64", 1e-11)])
def test_incomplete_gamma_of_large_shapes(library, name, dtype, tolerance):
    rng = np.random.default_rng(6)
    a = 10 ** rng.uniform(3, 5, 999)
    x = a + np.sqrt(a) * rng.uniform(-12, 12, 999)
    inputs = [torch.tensor(values).to(TYPES[dtype]) for values in (a, x)]
    expected = getattr(special, name)(*(v.numpy() for v in widened(inputs)))
    (y,) = run(library, export_number(name, dtype), inputs)
    np.testing.assert_allclose(y, expected, tolerance, 1e-37)


@pytest.mark.parametrize(
    ("name", "operands", "ours", "theirs"),
    [
        *((name, [-inf], 0, nan) for name in ["gelu", "gelu_tanh", "silu", "mish", "hardswish"]),
        ("truncdiv", [1, 0.1], 9, 10),
        ("lerp", [-3e38, 3e38], 0, -inf),
        ("lerp", [1, inf], inf, nan),
        ("bessel_j0", [inf], 0, nan),
        ("bessel_j1", [inf], 0, nan),
        ("i0", [-inf], inf, nan),
        ("i1", [-inf], -inf, nan),
        ("zeta", [2, inf], 0, nan),
        ("zeta", [1, nan], nan, inf),
        ("gammainc", [nan, 0], nan, 0),
        ("hermite_polynomial_h", [1e30, 5], inf, nan),
        ("legendre_polynomial_p", [-inf, 3], -inf, nan),
    ],
)
def test_differs_from_pytorch_on_purpose(library, name, operands, ours, theirs):
    number = export_number(name, "f32")
    case, _ = EXPORTS[number]
    inputs = [
        torch.tensor([value], dtype=torch.int32 if kind == "n" else torch.float32)
        for value, kind in zip(operands, case.operands, strict=True)
    ]
    np.testing.assert_equal(run(library, number, inputs)[0].item() + 0, float(ours))
    np.testing.assert_equal(case.peer(*inputs).item(), theirs)


def test_every_function_has_a_case():
    entries = json.loads(subprocess.check_output(["kiln", "ops", "--json"]))
    functions = {
        entry["name"]
        for entry in entries
        if entry["kind"] == "function" and not entry["alias_of"] and entry["group"] != "Random"
    }
    assert functions == {case.name for case in CASES}
