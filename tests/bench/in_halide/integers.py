"""Stencils and a colour conversion on narrow integers, in the narrowest types that are exact."""

import halide as hl

from in_halide.bands import Bands, c, i, j
from in_halide.peer import Pipeline


def third_of_sum(*terms: hl.Expr) -> hl.Expr:
    """The sum may pass 16 bits, but what three times a low guess leaves of it does not."""
    guess = sum(term >> 2 for term in terms)
    return guess + (sum(terms) - 3 * guess) // 3


def blur(x: hl.ImageParam, bands: Bands) -> hl.Func:
    across, y = hl.Func("across"), hl.Func("y")
    across[j, i] = third_of_sum(*(x[j + v, i] for v in range(3)))
    y[j, i] = third_of_sum(*(across[j, i + u] for u in range(3)))
    bands.walk(y)
    bands.each_step(y, across)
    return y


def sobel(x: hl.ImageParam, bands: Bands) -> hl.Func:
    smooth, slope, y = map(hl.Func, ["smooth", "slope", "y"])
    left, centre, right = (hl.i16(x[j + v, i]) for v in range(3))
    smooth[j, i], slope[j, i] = left + 2 * centre + right, right - left
    gx = slope[j, i] + 2 * slope[j, i + 1] + slope[j, i + 2]
    gy = smooth[j, i + 2] - smooth[j, i]
    y[j, i] = hl.u8_sat(hl.i16(hl.abs(gx) + hl.abs(gy)))
    bands.walk(y)
    for stage in (smooth, slope):
        bands.each_step(y, stage)
    return y


def mid(first: hl.Expr, second: hl.Expr, third: hl.Expr) -> hl.Expr:
    return hl.max(hl.min(first, second), hl.min(hl.max(first, second), third))


def median(x: hl.ImageParam, bands: Bands) -> hl.Func:
    """Sorts the window's rows, not its columns, because the rows of a band share those."""
    low, middle, high, y = map(hl.Func, ["low", "middle", "high", "y"])
    line = [x[j + v, i] for v in range(3)]
    low[j, i], middle[j, i], high[j, i] = hl.min(*line), mid(*line), hl.max(*line)
    lows, middles, highs = ([f[j, i + u] for u in range(3)] for f in (low, middle, high))
    y[j, i] = mid(hl.max(*lows), mid(*middles), hl.min(*highs))
    bands.walk(y)
    for stage in (low, middle, high):
        bands.each_step(y, stage)
    return y


def luma_of(*colours: hl.Expr) -> hl.Expr:
    """Each weight is cut into two parts of 7 bits, so that both sums fit in 16."""
    terms = list(zip(colours, (4899, 9617, 1868), strict=True))
    high = sum(hl.u16(colour) * (weight >> 7) for colour, weight in terms)
    low = sum(hl.u16(colour) * (weight & 127) for colour, weight in terms)
    return hl.i16((high + (low >> 7) + 64) >> 7)


def chroma(colour: hl.Expr, luma: hl.Expr, weight: int) -> hl.Expr:
    """Doubling the difference makes the shift 15, for which processors have an instruction."""
    scaled = hl.rounding_mul_shift_right(2 * (hl.i16(colour) - luma), hl.i16(weight), 15)
    return hl.u8_sat(scaled + 128)


def rgb_to_yuv(x: hl.ImageParam, bands: Bands) -> hl.Func:
    y = hl.Func("y")
    red, green, blue = (x[channel, j, i] for channel in range(3))
    luma = luma_of(red, green, blue)
    y[c, j, i] = hl.mux(c, [hl.u8(luma), chroma(blue, luma, 8061), chroma(red, luma, 14369)])
    for image in (x, y.output_buffer()):
        image.dim(0).set_extent(3).dim(1).set_stride(3)
    bands.walk(y, c)
    return y


PIPELINES = {
    "blur": Pipeline(blur, [Bands(4, vectors=2), Bands(8, vectors=2), Bands(16, vectors=2)]),
    "sobel": Pipeline(sobel, [Bands(4, vectors=2), Bands(8, vectors=2), Bands(4, vectors=4)]),
    "median_reduced": Pipeline(median, [Bands(rows, vectors=4) for rows in (2, 4, 8)]),
    "rgb_to_yuv": Pipeline(rgb_to_yuv, [Bands(1, vectors=2), Bands(1, vectors=4)]),
}
