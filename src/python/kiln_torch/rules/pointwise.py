"""Elementwise functions, casts and constants."""

import platform
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.checks import check_divisor
from kiln_torch.rules.registry import rule
from kiln_torch.sizes import Point, extent, listed, plus, times
from kiln_torch.values import Value, cast, constant, is_integral, limits, literal, operand, widened
from kiln_torch.writer import Writer

# Functions of the catalogue that take ATen's arguments, by ATen's names.
CALLS = """
    erf exp exp2 expm1 sinh cosh tanh sigmoid log log2 log10 log1p rsqrt asinh acosh atanh hypot
    sin cos tan asin acos atan atan2 silu mish softplus hardsigmoid hardswish lerp sign reciprocal
    sqrt maximum minimum floor ceil trunc round.default i0 erfc erfinv
    lgamma digamma xlogy igamma igammac copysign relu leaky_relu
    bitwise_and bitwise_or bitwise_xor bitwise_not
    special_bessel_j0 special_bessel_j1 special_spherical_bessel_j0 special_i1 special_i0e
    special_i1e special_modified_bessel_i0 special_modified_bessel_i1 special_ndtri special_zeta
    special_xlog1py
"""
# These compute in their operands' types, not the result's.
INSPECTIONS = """
    isnan isinf signbit abs angle complex logical_and logical_or logical_xor logical_not
"""
POLYNOMIALS = [
    *(f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
    *("hermite_polynomial_h", "hermite_polynomial_he"),
    *("laguerre_polynomial_l", "legendre_polynomial_p"),
]
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
FORMULAS = {
    "mul": "{} * {}",
    "neg": "-{}",
    "bitwise_left_shift": "{} << {}",
    "__lshift__": "{} << {}",
    "bitwise_right_shift": "{} >> {}",
    "__rshift__": "{} >> {}",
    "_conj_physical": "conj({})",
    "fmax": "where({0} > {1} or {1} != {1}, {0}, {1})",
    "fmin": "where({0} < {1} or {1} != {1}, {0}, {1})",
}
# PyTorch computes these powers by other functions, which differ from pow at -0 and -infinity.
POWERS = {
    2: "{0} * {0}",
    3: "{0} * {0} * {0}",
    0.5: "sqrt({0})",
    -0.5: "rsqrt({0})",
}
# PyTorch casts a float to an integer with the processor's instruction. For a value that does not
# fit, x86's gives the lowest integer, and the others saturate as kiln does.
CASTS_SATURATE = platform.machine() not in ("x86_64", "i686")


def wrapped(text: str, dtype: torch.dtype) -> str:
    """PyTorch narrows an integer after every op, and kiln only where it is told to."""
    return cast(text, dtype) if is_integral(dtype) and dtype.itemsize < 4 else text


def apply(writer: Writer, template: str, *operands: Any) -> Value:
    dtype = writer.result.dtype
    convert = operand if any(isinstance(value, Value) for value in operands) else typed

    def formula(point: Point) -> str:
        return wrapped(template.format(*(convert(x, point, dtype) for x in operands)), dtype)

    return writer.define_result(formula)


def typed(value: Any, point: Point, dtype: torch.dtype) -> str:
    """Like `operand`, where there may be no other operand for a literal to take its type from."""
    return operand(value, point, dtype) if isinstance(value, Value) else constant(value, dtype)


def rounded(value: Any, dtype: torch.dtype) -> Any:
    """A number or a tensor of rank 0, for the ops that first round it to a narrow float."""
    if widened(dtype) == dtype or (
        isinstance(value, Value) and (value.rank or value.dtype == dtype)
    ):
        return value
    return Value([], dtype, lambda at: cast(operand(value, at, dtype), dtype))


@rule(CALLS)
def call(writer: Writer, *operands: Any) -> Value:
    name = writer.op.removeprefix("special_")
    return apply(writer, f"{name}({listed(['{}'] * len(operands))})", *operands)


@rule(INSPECTIONS)
def inspection(writer: Writer, *operands: Value) -> Value:
    def formula(point: Point) -> str:
        text = f"{writer.op}({listed([value.at(point) for value in operands])})"
        is_same = writer.result.dtype == operands[0].dtype
        return wrapped(text, writer.result.dtype) if is_same else text

    return writer.define_result(formula)


@rule(" ".join(FORMULAS))
def by_formula(writer: Writer, *operands: Any) -> Value:
    return apply(writer, FORMULAS[writer.op], *operands)


@rule(" ".join(f"special_{name}" for name in POLYNOMIALS))
def polynomial(writer: Writer, x: Any, n: Any) -> Value:
    name, dtype = writer.op.removeprefix("special_"), writer.result.dtype
    return writer.define_result(
        lambda at: f"{name}({typed(x, at, dtype)}, {operand(n, at, torch.int32)})"
    )


@rule("polygamma")
def polygamma(writer: Writer, n: int, x: Value) -> Value:
    return apply(writer, f"polygamma({n}, {{}})", x)


def stand_in(value: Any) -> Any:
    """Something that PyTorch promotes as it does the value."""
    if isinstance(value, Value):
        return torch.empty([1] * min(value.rank, 1), dtype=value.dtype, device="meta")
    return {torch.SymInt: 0, torch.SymFloat: 0.0}.get(type(value), value)


@rule(" ".join(COMPARISONS))
def compare(writer: Writer, a: Value, b: Any) -> Value:
    dtype = torch.result_type(stand_in(a), stand_in(b))

    def side(value: Any, point: Point) -> str:
        # A narrow float meets the other side as rounded to its own type.
        text = operand(value, point, dtype)
        return text if widened(dtype) == dtype else cast(text, dtype)

    return writer.define_result(lambda at: f"{side(a, at)} {COMPARISONS[writer.op]} {side(b, at)}")


@rule("add sub")
def add(writer: Writer, a: Any, b: Any, alpha: Any = 1) -> Value:
    sign, dtype = "+" if writer.op == "add" else "-", writer.result.dtype
    a, b = rounded(a, dtype), rounded(b, dtype)
    if str(alpha) == "1":
        return apply(writer, f"{{}} {sign} {{}}", a, b)
    return apply(writer, f"{{}} {sign} {{}} * {{}}", a, rounded(alpha, dtype), b)


@rule("div")
def divide(writer: Writer, a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    # kiln's truncdiv cuts the exact quotient of floats, and PyTorch the rounded one.
    dtype = writer.result.dtype
    cut = "truncdiv({}, {})" if is_integral(dtype) else f"trunc({cast('{} / {}', dtype)})"
    templates = {None: "{} / {}", "floor": "{} // {}", "trunc": cut}
    check_divisor(writer, b)
    return apply(writer, templates[rounding_mode], rounded(a, dtype), b)


@rule("floor_divide")
def floor_divide(writer: Writer, a: Any, b: Any) -> Value:
    return divide(writer, a, b, "floor")


@rule("fmod remainder")
def remainder(writer: Writer, a: Any, b: Any) -> Value:
    dtype = writer.result.dtype
    check_divisor(writer, b)
    return apply(writer, f"{writer.op}({{}}, {{}})", rounded(a, dtype), rounded(b, dtype))


@rule("pow")
def power(writer: Writer, base: Any, exponent: Any) -> Value:
    if isinstance(exponent, int | float) and exponent in POWERS:
        return apply(writer, POWERS[exponent], base)
    if writer.result.is_complex():
        raise UnsupportedError("this power of a complex number")
    dtype = writer.result.dtype
    if is_integral(dtype) and isinstance(exponent, int | torch.SymInt) and exponent < 0:
        raise UnsupportedError("a negative power of an integer, which PyTorch refuses")
    return apply(writer, "pow({}, {})", rounded(base, dtype), rounded(exponent, dtype))


@rule("polar")
def polar(writer: Writer, size: Value, angle: Value) -> Value:
    template = "complex({0} * cos({1}), {0} * sin({1}))"
    return writer.define_result(lambda at: template.format(size.at(at), angle.at(at)))


@rule("gelu")
def gelu(writer: Writer, x: Value, approximate: str = "none") -> Value:
    return apply(writer, "gelu_tanh({})" if approximate == "tanh" else "gelu({})", x)


@rule("elu")
def elu(writer: Writer, x: Value, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Value:
    if scale == input_scale == 1:
        return apply(writer, "elu({}, {})", x, alpha)
    template = "{2} * where({0} > 0, {0}, {1} * expm1({0} * {3}))"
    return apply(writer, template, x, alpha, scale, input_scale)


def saturated(bound: Any, dtype: torch.dtype) -> Any:
    """A number beyond an integer type's range clamps nothing, so it must not wrap."""
    if (
        not is_integral(dtype)
        or dtype == torch.bool
        or not isinstance(bound, int | float | torch.SymInt)
    ):
        return bound
    lowest, highest = limits(dtype)
    if isinstance(bound, torch.SymInt) and dtype.itemsize == 8:
        return bound
    return torch.sym_min(torch.sym_max(bound, lowest), highest)


@rule("hardtanh")
def hardtanh(writer: Writer, x: Value, min_val: Any = -1, max_val: Any = 1) -> Value:
    return apply(
        writer, "hardtanh({}, {}, {})", x, *(saturated(b, x.dtype) for b in (min_val, max_val))
    )


@rule("clamp")
def clamp(writer: Writer, x: Value, min: Any = None, max: Any = None) -> Value:
    template = "{0}" if min is None else "maximum({0}, {1})"
    template = template if max is None else f"minimum({template}, {{2}})"
    bounds = [0 if bound is None else saturated(bound, writer.result.dtype) for bound in (min, max)]
    return apply(writer, template, x, *bounds)


@rule("nextafter")
def nextafter(writer: Writer, a: Value, b: Value) -> Value:
    stored = cast("{}", writer.result.dtype)
    return apply(writer, f"nextafter({stored}, {stored})", a, b)


@rule("round.decimals")
def round_to(writer: Writer, x: Value, decimals: int) -> Value:
    template = "round({0} * {1}) / {1}" if decimals >= 0 else "round({0} / {1}) * {1}"
    return apply(writer, template, x, 10.0 ** abs(decimals))


@rule("ldexp")
def ldexp(writer: Writer, a: Value, b: Value) -> Value:
    if not is_integral(b.dtype):
        return apply(writer, "{} * exp2({})", a, b)
    # The cast saturates, as an exponent should.
    return apply(writer, "ldexp({}, i32({}))", a, b)


@rule("frexp")
def frexp(writer: Writer, x: Value) -> tuple[Value, ...]:
    return writer.define_parts(
        x.shape, {"mantissa": x.dtype, "exponent": torch.int32}, lambda at: f"frexp({x.at(at)})"
    )


@rule("where.self")
def where(writer: Writer, condition: Value, a: Value, b: Value) -> Value:
    dtype = writer.result.dtype
    return writer.define_result(
        lambda at: f"where({condition.at(at)}, {operand(a, at, dtype)}, {operand(b, at, dtype)})"
    )


def truncated(text: str, source: torch.dtype, dtype: torch.dtype) -> str:
    """A float as an integer. PyTorch goes by way of i32 or i64, and so wraps to narrower types."""
    if dtype == torch.uint64:
        return f"where({text} < 0, u64(i64({text})), u64({text}))"
    # An f32 beyond the range of i32 has a low byte of 0, so u8 needs i64 only from f64.
    is_long = dtype in (torch.int64, torch.uint32) or (dtype, source) == (
        torch.uint8,
        torch.float64,
    )
    through = torch.int64 if is_long else torch.int32
    whole, lowest = cast(text, through), limits(through)[0]
    if not CASTS_SATURATE:
        whole = f"where({text} < {float(-lowest)!r}, {whole}, {constant(lowest, through)})"
    return whole if through == dtype else cast(whole, dtype)


def converted(x: Value, point: Point, dtype: torch.dtype) -> str:
    text = x.at(point)
    if x.dtype == dtype:
        return text
    if is_integral(dtype) and widened(x.dtype) != x.dtype:
        text = cast(text, x.dtype)  # or else rounding could change the integer
    if dtype == torch.bool:
        return f"{text} != 0"
    if x.dtype.is_complex and not dtype.is_complex:
        text = f"real({text})"
    if not is_integral(x.dtype) and is_integral(dtype):
        return truncated(text, x.dtype.to_real(), dtype)
    return cast(text, dtype)


@rule("_to_copy clone lift_fresh_copy prims.convert_element_type.default")
def convert(writer: Writer, x: Value, *_dtype: Any, **_layout: Any) -> Value:
    return writer.define_result(lambda at: converted(x, at, writer.result.dtype))


@rule("copy")
def copy(writer: Writer, _old: Value, new: Value, non_blocking: bool = False) -> Value:
    return convert(writer, new)


def filled(writer: Writer, number: Any) -> Value:
    text = constant(number, writer.result.dtype)
    return Value(writer.result.shape, writer.result.dtype, lambda _: text)


@rule("full full_like fill.Scalar")
def full(writer: Writer, _shape: Any, number: Any, **_layout: Any) -> Value:
    return filled(writer, number)


@rule("scalar_tensor")
def scalar_tensor(writer: Writer, number: Any, **_layout: Any) -> Value:
    return filled(writer, number)


@rule("empty empty_strided empty_permuted")
def empty(writer: Writer, *_shape: Any, **_layout: Any) -> Value:
    return filled(writer, 0)


@rule("arange")
def arange(writer: Writer, *limits: Any, **_layout: Any) -> Value:
    start = limits[0] if len(limits) > 1 else 0
    step = limits[2] if len(limits) > 2 else 1
    if is_integral(writer.result.dtype):  # PyTorch converts these first
        start, step = (int(x) if isinstance(x, float) else x for x in (start, step))

    def formula(point: Point) -> str:
        if all(type(number) in (int, torch.SymInt) for number in (start, step)):
            text = str(plus(times(point[0], extent(step)), extent(start)))
        else:
            first, stride = literal(start, torch.float64), literal(step, torch.float64)
            text = f"{first} + {stride} * f64({point[0]})"
        return cast(text, writer.result.dtype)

    return writer.define_result(formula)
