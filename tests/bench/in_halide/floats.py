"""Stencils on floats."""

from collections.abc import Iterable
from dataclasses import dataclass

import halide as hl

from in_halide.bands import Bands, c, i, j
from in_halide.peer import Pipeline


def total(terms: Iterable[hl.Expr]) -> hl.Expr:
    first, *others = terms
    return sum(others, first)


def unsharp(x: hl.ImageParam, taps: hl.ImageParam, bands: Bands) -> hl.Func:
    gray, down, ratio, y = map(hl.Func, ["gray", "down", "ratio", "y"])
    weights = map(hl.f32, [0.299, 0.587, 0.114])
    gray[j, i] = total(weight * x[j, i, plane] for plane, weight in enumerate(weights))
    down[j, i] = total(taps[u] * gray[j, i + u] for u in range(7))
    blurred = total(taps[v] * down[j + v, i] for v in range(7))
    ratio[j, i] = (2 * gray[j + 3, i + 3] - blurred) / gray[j + 3, i + 3]
    y[j, i, c] = ratio[j, i] * x[j + 3, i + 3, c]

    bands.walk(y, c)
    bands.slide(y, 7, gray)
    bands.each_band(y, down)
    bands.each_step(y, ratio)
    return y


@dataclass(frozen=True)
class HarrisBands(Bands):
    stores_columns: bool = False  # the products summed down each window, instead of the gradients


def gradients(g: hl.ImageParam) -> tuple[hl.Func, hl.Func]:
    ix, iy = hl.Func("ix"), hl.Func("iy")
    across = [g[j + 2, i + u] - g[j, i + u] for u in range(3)]
    down = [g[j + v, i + 2] - g[j + v, i] for v in range(3)]
    ix[j, i] = (across[0] + 2 * across[1] + across[2]) * hl.f32(1 / 12)
    iy[j, i] = (down[0] + 2 * down[1] + down[2]) * hl.f32(1 / 12)
    return ix, iy


def column_of_products(a: hl.Func, b: hl.Func) -> hl.Func:
    column = hl.Func("column")
    column[j, i] = total(a[j, i + u] * b[j, i + u] for u in range(3))
    return column


def row_of_products(a: hl.Func, b: hl.Func) -> hl.Func:
    line = hl.Func("line")
    line[j, i] = total(a[j + v, i] * b[j + v, i] for v in range(3))
    return line


def harris(g: hl.ImageParam, bands: HarrisBands) -> hl.Func:
    ix, iy = gradients(g)
    pairs = [(ix, ix), (iy, iy), (ix, iy)]
    if bands.stores_columns:
        partial = [column_of_products(*pair) for pair in pairs]
        sxx, syy, sxy = (total(column[j + v, i] for v in range(3)) for column in partial)
    else:
        partial = [row_of_products(*pair) for pair in pairs]
        sxx, syy, sxy = (total(line[j, i + u] for u in range(3)) for line in partial)
    y = hl.Func("y")
    y[j, i] = sxx * syy - sxy * sxy - hl.f32(0.04) * (sxx + syy) * (sxx + syy)

    bands.walk(y)
    if bands.stores_columns:
        bands.each_band(y, *partial)
    else:
        bands.slide(y, 3, ix, iy)
        for line in partial:
            bands.each_step(y, line)
    return y


PIPELINES = {
    "unsharp": Pipeline(unsharp, [Bands(2), Bands(3), Bands(4)]),
    "harris": Pipeline(
        harris, [HarrisBands(4), HarrisBands(6), HarrisBands(4, stores_columns=True)]
    ),
}
