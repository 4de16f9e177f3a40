"""The greatest or the mean of each window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch

from kiln_torch.rules.registry import rule
from kiln_torch.rules.windows import TAPS, Window, for_each, over, padded, sliding
from kiln_torch.sizes import Index, Point, Size, extent, minus, plus, quotient, times
from kiln_torch.values import Formula, Value, is_integral, limits
from kiln_torch.writer import Writer


@dataclass(frozen=True)
class Share:
    """An adaptive window: all of `length` that one of `places` equal parts touches."""

    name: str
    length: Size
    places: Size
    padding = 0

    def bounds(self, place: Index) -> tuple[Index, Index]:
        length, places = extent(self.length), extent(self.places)
        end = plus(times(plus(place, 1), length), minus(places, 1))
        return quotient(times(place, length), places), quotient(end, places)

    def loops(self, place: Index) -> list[str]:
        start, end = self.bounds(place)
        return [f"{start} <= {self.name} < {end}"]

    def at(self, _place: Index) -> Index:
        return self.name


@dataclass(frozen=True)
class Pool:
    """Windows over a padded image. A point is one of the result."""

    image: Value
    windows: Sequence[Window | Share]

    def placed(self, point: Point) -> list[tuple[Window | Share, Index]]:
        return list(zip(self.windows, point[-len(self.windows) :], strict=True))

    def element(self, point: Point) -> str:
        pixel = [window.at(place) for window, place in self.placed(point)]
        return self.image.at([*point[: -len(pixel)], *pixel])

    def fold(self, reduction: str, point: Point, term: Formula) -> str:
        loops = [loop for window, place in self.placed(point) for loop in window.loops(place)]
        return over(reduction, loops, term(point))


def dimensions(writer: Writer) -> int:
    return 3 if "3d" in writer.op else 2


def adaptive(x: Value, shape: Sequence[Size], count: int) -> Pool:
    def window(name: str, length: Size, places: Size) -> Window | Share:
        whole, parts = extent(length), extent(places)
        if isinstance(whole, int) and isinstance(parts, int) and parts and whole % parts == 0:
            return Window(name, whole, parts, whole // parts, whole // parts, 0, 1)
        return Share(name, length, places)

    return Pool(x, list(map(window, TAPS, x.shape[-count:], shape[-count:])))


def greatest(writer: Writer, pool: Pool) -> list[Value]:
    """With its position in the input's plane: that of the last NaN, or else of the first peak."""
    shape, dtype = writer.result[0].shape, writer.result[0].dtype
    peak = writer.define(shape, dtype, lambda at: pool.fold("max", at, pool.element), "peak")

    def position(point: Point) -> str:
        flat: Index = 0
        tests = [f"{pool.element(point)} == {peak.at(point)}"]
        for window, place in pool.placed(point):
            flat = plus(times(flat, extent(window.length)), minus(window.at(place), window.padding))
            # Padding ties with a window of -inf. That at the end never comes first.
            tests += [f"{window.at(place)} >= {window.padding}"] if window.padding else []
        none = limits(torch.int64)[1]
        first = pool.fold("min", point, lambda _: f"where({' and '.join(tests)}, {flat}, {none})")
        if is_integral(dtype):
            return f"i64({first})"
        last = pool.fold("max", point, lambda at: f"where(isnan({pool.element(at)}), {flat}, -1)")
        return f"i64(where(isnan({peak.at(point)}), {last}, {first}))"

    return [peak, writer.define(shape, torch.int64, position, "position")]


@rule("max_pool2d_with_indices max_pool3d_with_indices")
def max_pool(
    writer: Writer,
    x: Value,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Value]:
    sizes = for_each(size, dimensions(writer))
    windows = sliding(x, writer.result[0].shape, sizes, stride or size, padding, dilation)
    lowest = limits(x.dtype)[0] if is_integral(x.dtype) else -math.inf
    return greatest(writer, Pool(padded(writer, x, windows, lowest), windows))


@rule("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(writer: Writer, x: Value, _size: Any) -> list[Value]:
    return greatest(writer, adaptive(x, writer.result[0].shape, dimensions(writer)))


def counted(window: Window | Share, place: Index, with_padding: bool) -> Index:
    """How many elements a mean divides by. What `ceil_mode` adds past the padding never counts."""
    if isinstance(window, Share):
        start, end = window.bounds(place)
        return minus(end, start)
    size, lowest = extent(window.size), 0 if with_padding else window.padding
    highest = window.length + 2 * window.padding - lowest
    if not lowest and (not window.may_pass_end or extent(window.span) == extent(highest)):
        return size
    start = times(place, window.stride)
    return f"minimum({plus(start, size)}, {extent(highest)}) - maximum({start}, {lowest})"


def mean(writer: Writer, pool: Pool, with_padding: bool, divisor: int | None) -> Value:
    template = "truncdiv({}, {})" if is_integral(writer.result.dtype) else "{} / ({})"

    def formula(point: Point) -> str:
        counts = [counted(window, place, with_padding) for window, place in pool.placed(point)]
        total = pool.fold("sum", point, pool.element)
        return template.format(total, divisor or reduce(times, counts))

    return writer.define_result(formula)


@rule("avg_pool2d avg_pool3d")
def average_pool(
    writer: Writer,
    x: Value,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    sizes = for_each(size, dimensions(writer))
    windows = sliding(x, writer.result.shape, sizes, stride or size, padding, 1)
    pool = Pool(padded(writer, x, windows, 0), windows)
    return mean(writer, pool, count_include_pad, divisor_override)


@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_average_pool(writer: Writer, x: Value, _size: Any) -> Value:
    return mean(writer, adaptive(x, writer.result.shape, dimensions(writer)), True, None)
