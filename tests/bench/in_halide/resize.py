"""Bilinear resizing of interleaved pixels, on flat rows of bytes.

The rows of a band are stored interleaved, so that one dense load gives a pixel of each, and the
pass along the rows needs no gather.
"""

from dataclasses import dataclass

import halide as hl

from in_halide.bands import Bands, i, j, lane, row
from in_halide.peer import FLOAT_LANES, Pipeline

CHANNELS = 3
PADDED = 4  # a pixel is computed with one channel too many, which the next pixel overwrites


@dataclass(frozen=True)
class ResizeBands(Bands):
    pixels: int = 1  # unrolled in the pass along the rows


def source_of(position: hl.Var, old: hl.Expr, new: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
    """The first of the two pixels that a new one lies between, and the weight of the second."""
    half = hl.f32(0.5)
    exact = hl.clamp((position + half) * (hl.f32(old) / new) - half, 0, hl.f32(old - 1))
    first = hl.clamp(hl.i32(exact), 0, old - 2)
    return first, exact - first


def between(a: hl.Expr, b: hl.Expr, weight: hl.Expr) -> hl.Expr:
    return a + weight * (b - a)


def with_new_height(x: hl.ImageParam, height: hl.Param, bands: ResizeBands) -> hl.Func:
    """Also adds the half that makes the final truncation round."""
    tall = hl.Func("tall")
    above, weight = source_of(i, x.height(), height)
    inside = hl.min(hl.likely(j), x.width() - 1)
    upper, lower = hl.f32(x[inside, above]), hl.f32(x[inside, above + 1])
    tall[j, i] = between(upper, lower, weight) + hl.f32(0.5)
    tall.split(j, j, lane, bands.lanes).reorder(lane, i, j).vectorize(lane).unroll(i)
    return tall


def with_new_width(tall: hl.Func, old: hl.Expr, new: hl.Param, bands: ResizeBands) -> hl.Func:
    start, weight, wide = map(hl.Func, ["start", "weight", "wide"])
    left, share = source_of(j, old, new)
    start[j], weight[j] = CHANNELS * left, share
    domain = hl.RDom([(0, PADDED), (0, new)])
    channel, pixel = domain.x, domain.y
    at = hl.unsafe_promise_clamped(start[pixel], 0, CHANNELS * (old - 2)) + channel
    value = between(tall[at, i], tall[at + CHANNELS, i], weight[pixel])
    wide[j, i] = hl.undef(hl.UInt(8))
    wide[CHANNELS * pixel + channel, i] = hl.u8(hl.i32(value))

    for table in (start, weight):
        table.compute_root().vectorize(j, FLOAT_LANES)
    update = wide.update().allow_race_conditions().reorder(i, channel, pixel)
    update.vectorize(i).vectorize(channel).unroll(pixel, bands.pixels)
    return wide


def resize(x: hl.ImageParam, height: hl.Param, width: hl.Param, bands: ResizeBands) -> hl.Func:
    tall = with_new_height(x, height, bands)
    wide = with_new_width(tall, x.width() // CHANNELS, width, bands)
    y = hl.Func("y")
    y[j, i] = wide[j, i]

    y.tile(j, i, lane, row, 4 * FLOAT_LANES, bands.rows).vectorize(lane).unroll(row)
    for stage in (tall, wide):
        stage.compute_at(y, i).hoist_storage_root()
        stage.reorder_storage(i, j).bound_storage(i, bands.rows)
    return y


SCHEDULES = [ResizeBands(4), ResizeBands(4, vectors=2, pixels=4), ResizeBands(2)]

PIPELINES = {"resize": Pipeline(resize, SCHEDULES, sizes=["OH", "OW"], flat_rows=True)}
