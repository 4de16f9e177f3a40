"""Fits the polynomials of the special functions, with mpmath:

    python tools/special_coefficients.py > templates/library/special_coefficients.kiln

Each has the lowest degree that reaches its tolerance, which leaves most of the function's bound
for rounding. Sollya, which fits the elementary functions, knows few of these.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from mpmath import mp

Real = Any  # mpmath's numbers have no type hints
Curve = Callable[[Real], Real]

GRID_POINTS = 160


@dataclass(frozen=True)
class Format:
    name: str
    bits: int
    digits: int  # that identify a value
    row: int  # values on a line
    tolerance: float
    depth: int  # e^-depth rounds to 0


FORMATS = [Format("f32", 24, 9, 6, 2**-21, 104), Format("f64", 53, 17, 4, 2**-43, 746)]


@dataclass(frozen=True)
class Fit:
    name: str
    variable: str
    meaning: str
    curve: Curve
    low: Real
    high: Real
    first: Real | None = None  # the exact value at 0, if it must be kept
    unit: Real | None = None  # errors are counted in this, or else are relative


@dataclass(frozen=True)
class Point:
    at: Real
    value: Real
    unit: Real


# ---- The exchange algorithm of Remez, on a grid ----


def grid(fit: Fit) -> list[Point]:
    """Denser at the ends, which it leaves out: several curves are 0 / 0 there."""
    points = []
    for k in range(GRID_POINTS):
        at = fit.low + (fit.high - fit.low) * mp.sinpi(mp.mpf(k + 0.5) / (2 * GRID_POINTS)) ** 2
        value = fit.curve(at)
        points.append(Point(at, value, fit.unit or abs(value)))
    return points


def errors(polynomial: list[Real], points: list[Point]) -> list[Real]:
    return [(mp.polyval(polynomial, p.at) - p.value) / p.unit for p in points]


def levelled(points: list[Point]) -> tuple[list[Real], Real]:
    """The polynomial whose errors at the points alternate and are of one size, and that size."""
    powers = range(len(points) - 2, -1, -1)
    rows = [[p.at**j for j in powers] + [(-1) ** k * p.unit] for k, p in enumerate(points)]
    *polynomial, level = mp.lu_solve(rows, [p.value for p in points])
    return polynomial, abs(level)


def peaks(misses: list[Real], wanted: int) -> list[int]:
    """Where the error is largest in each run of one sign."""
    places = [0]
    for k, miss in enumerate(misses):
        if (miss > 0) != (misses[places[-1]] > 0):
            places.append(k)
        elif abs(miss) > abs(misses[places[-1]]):
            places[-1] = k
    while len(places) > wanted:
        places.pop(0 if abs(misses[places[0]]) < abs(misses[places[-1]]) else -1)
    return places


def within(points: list[Point], degree: int, tolerance: float) -> list[Real] | None:
    """A polynomial of this degree that is close enough, if there is one."""
    places = [k * (len(points) - 1) // (degree + 1) for k in range(degree + 2)]
    while True:
        polynomial, level = levelled([points[k] for k in places])
        if level > tolerance:
            return None
        misses = errors(polynomial, points)
        if max(map(abs, misses)) < 1.01 * level:
            return polynomial
        places = peaks(misses, degree + 2)


def shortest(points: list[Point], first: Real | None, tolerance: float) -> list[Real]:
    if first is None:
        return next(p for degree in count(1) if (p := within(points, degree, tolerance)))
    slopes = [Point(p.at, (p.value - first) / p.at, p.unit / abs(p.at)) for p in points]
    return [*shortest(slopes, None, tolerance), first]


# ---- The curves ----


def scaled_erfc(u: Real) -> Real:
    a = 3 * u / (1 - u)
    return mp.erfc(a) * mp.exp(a * a) / (1 - u)


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w)) / x


def stirling_rest(z: Real) -> Real:
    a = 1 / mp.sqrt(z)
    return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


def pole_ratio(z: Real) -> Real:
    angle = mp.pi * mp.sqrt(z)
    return angle * mp.cot(angle) / (1 - 4 * z)


def temme_term(k: int) -> Curve:
    """c_k(eta) of the uniform expansion, in closed form."""
    numerators = [[1], [-1, -1, -mp.one / 12], [3, 5, mp.mpf(25) / 12, mp.one / 12, mp.one / 288]]

    def term(eta: Real) -> Real:
        mu = -1 - mp.lambertw(-mp.exp(-1 - eta**2 / 2), -1 if eta > 0 else 0).real
        return mp.polyval([*numerators[k], 0], 1 / mu) - numerators[k][0] / eta ** (2 * k + 1)

    return term


def hankel(order: int, t: Real) -> Real:
    """J + i Y at 1 / t, with its decay and its steady turning taken out."""
    a = 1 / t
    turning = a - (2 * order + 1) * mp.pi / 4
    return mp.hankel1(order, a) * mp.expj(-turning) * mp.sqrt(a)


def error_fits(form: Format) -> Iterator[Fit]:
    reach = mp.sqrt(form.depth)
    meaning = "e^(a^2) erfc(a) / (1 - u), for u = a / (a + 3), until erfc is 0."
    yield Fit("_scaled_erfc_series", "u", meaning, scaled_erfc, 0, reach / (reach + 3), first=1)
    meaning = "erfinv(x) / x, for w = -log(1 - x^2) up to 7."
    yield Fit("_erfinv_series", "w", meaning, erfinv_ratio, 0, 7)
    yield Fit(
        "_erfinv_tail_series",
        "d",
        "The same over sqrt(w), for d = w^(-1/4) - 0.4 and any larger w.",
        lambda d: erfinv_ratio((d + 0.4) ** -4) * (d + 0.4) ** 2,
        mp.root(form.depth, -4) - 0.4,
        mp.root(7, -4) - 0.4,
    )


def gamma_fits(form: Format) -> Iterator[Fit]:
    meaning = "lgamma(2 + d) / (d (d + 1)), for |d| <= 1."
    yield Fit("_lgamma_series", "d", meaning, lambda d: mp.loggamma(2 + d) / (d * d + d), -1, 1)
    meaning = "a times what Stirling's formula leaves of lgamma(a), for z = 1 / a^2 and a >= 2."
    yield Fit("_stirling_series", "z", meaning, stirling_rest, 0, 0.25, unit=2)
    yield Fit(
        "_digamma_series",
        "t",
        "digamma(a + 1) - log(a + 2), for t = 1 / (a + 2) and a >= 0.",
        lambda t: mp.digamma(1 / t - 1) + mp.log(t),
        0,
        0.5,
        first=0,
        unit=1,
    )
    meaning = "pi r cot(pi r) / (1 - 4 z), for z = r^2 and |r| <= 1/2."
    yield Fit("_pole_series", "z", meaning, pole_ratio, 0, 0.25, first=1, unit=0.5)
    yield Fit(
        "_atanh_rest_series",
        "z",
        "(2 atanh(s) - 2 s) / s^3, for z = s^2 and |s| <= 1/4.",
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        0,
        mp.one / 16,
        unit=0.1,
    )
    reach = mp.sqrt(mp.mpf(2 * form.depth) / 1000)
    for k in range(3):
        meaning = f"The coefficient of a^-{k} in Temme's expansion, as far as a > 1000 needs it."
        yield Fit(f"_temme{k}_series", "eta", meaning, temme_term(k), -reach, reach, unit=1000**k)


def bessel_fits(order: int) -> Iterator[Fit]:
    divided = " / a" if order else ""
    first = mp.one / 2**order
    yield Fit(
        f"_j{order}_series",
        "z",
        f"J{order}(a){divided}, for z = a^2 and a <= 5.",
        lambda z: mp.besselj(order, mp.sqrt(z)) / mp.sqrt(z) ** order,
        0,
        25,
        first=first,
        unit=mp.one / 5**order,
    )
    yield Fit(
        f"_j{order}_modulus_series",
        "z",
        f"sqrt(a) times the height of J{order}'s wave, for z = 1 / a^2 and a >= 5.",
        lambda z: abs(hankel(order, mp.sqrt(z))),
        0,
        mp.one / 25,
    )
    yield Fit(
        f"_j{order}_phase_series",
        "z",
        "a times how far that wave is ahead of its limit.",
        lambda z: mp.arg(hankel(order, mp.sqrt(z))) / mp.sqrt(z),
        0,
        mp.one / 25,
        unit=5,
    )
    yield Fit(
        f"_i{order}_series",
        "z",
        f"I{order}(a){divided}, for z = a^2 and a <= 10.",
        lambda z: mp.besseli(order, mp.sqrt(z)) / mp.sqrt(z) ** order,
        0,
        100,
        first=first,
    )
    yield Fit(
        f"_i{order}_far_series",
        "t",
        f"sqrt(a) e^-a I{order}(a), for t = 1 / a and a >= 10.",
        lambda t: mp.besseli(order, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t),
        0,
        mp.one / 10,
    )


def all_fits(form: Format) -> list[Fit]:
    return [*error_fits(form), *gamma_fits(form), *bessel_fits(0), *bessel_fits(1)]


# ---- Printing ----


def rounded(value: Real, form: Format) -> Real:
    return mp.fadd(value, 0, prec=form.bits)


def literal(value: Real, form: Format) -> str:
    return f"{float(rounded(value, form)):.{form.digits}g}"


def print_fit(fit: Fit, form: Format) -> None:
    points = grid(fit)
    polynomial = [rounded(c, form) for c in shortest(points, fit.first, form.tolerance)]
    worst = mp.log(max(map(abs, errors(polynomial, points))), 2)
    values = [literal(c, form) for c in polynomial]
    rows = (", ".join(values[k : k + form.row]) for k in range(0, len(values), form.row))
    table = f"{fit.name}_{form.name}".upper()
    print(f"fn {fit.name}({fit.variable}: {form.name}) =  # error 2^{float(worst):.1f}")
    print(f"    _horner({fit.variable}, {table})")
    print(f"const {table} = [\n    " + ",\n    ".join(rows) + "]")


def main() -> None:
    mp.dps = 60
    print("# Polynomials. Written by tools/special_coefficients.py: edit and run that.")
    for overloads in zip(*map(all_fits, FORMATS), strict=True):
        print(f"\n# {overloads[0].meaning}")
        for fit, form in zip(overloads, FORMATS, strict=True):
            print_fit(fit, form)
    print("\n# What the type leaves over of ln 2.")
    for form in FORMATS:
        rest = literal(mp.ln2 - rounded(mp.ln2, form), form)
        print(f"fn _ln2_rest(x: {form.name}) = {form.name}({rest})")


if __name__ == "__main__":
    main()
