"""Tensors as maps from subscripts to kiln text, and their types and literals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.sizes import (
    Index,
    Point,
    Size,
    extent,
    extents,
    modulo,
    plus,
    quotient,
    real,
    times,
)

Formula: TypeAlias = Callable[[Point], str]

TYPES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8e4m3",
    torch.float8_e5m2: "f8e5m2",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.bool: "bool",
    torch.complex64: "c64",
    torch.complex128: "c128",
}


@dataclass(frozen=True)
class Value:
    """A tensor. A view is only another formula over the same loads, so it costs no copy."""

    shape: Sequence[Size]
    dtype: torch.dtype
    formula: Formula
    unshaped: "Value | None" = None  # what this is a reshape of
    is_channels_last: bool = False  # dimension 1 is the innermost in memory

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_empty(self) -> bool:
        return 0 in extents(self.shape)

    def at(self, point: Point) -> str:
        """The element at a point of any shape that this one broadcasts to."""
        if self.is_empty:
            return constant(0, self.dtype)
        own = zip(point[len(point) - self.rank :], extents(self.shape), strict=True)
        return self.formula([0 if size == 1 else index for index, size in own])

    def viewed(self, shape: Sequence[Size], source: Callable[[Point], Point]) -> "Value":
        return Value(shape, self.dtype, lambda point: self.at(source(point)))

    def reshaped(self, shape: Sequence[Size]) -> "Value":
        base = self.unshaped or self

        def formula(point: Point) -> str:
            return base.at(same_place(point, shape, base.shape))

        keeps_channels = extents(shape[:2]) == extents(base.shape[:2])
        return Value(shape, self.dtype, formula, base, base.is_channels_last and keeps_channels)

    def flattened(self) -> "Value":
        return self.reshaped([math.prod(self.shape)])


def same_place(point: Point, shape: Sequence[Size], other: Sequence[Size]) -> Point:
    """The point of `other` at the same row-major position.

    Runs of dimensions with equal products are mapped apart, so only a merge needs a division.
    """
    ends = {extent(math.prod(other[: dim + 1])): dim + 1 for dim in range(len(other))}
    found: list[Index] = []
    position: Index = 0
    for dim, index in enumerate(point):
        position = plus(times(position, extent(shape[dim])), index)
        end = len(other) if dim == len(point) - 1 else ends.get(extent(math.prod(shape[: dim + 1])))
        if end is not None:
            found += unflattened(position, other[len(found) : end])
            position = 0
    return found + [0] * (len(other) - len(found))


def unflattened(position: Index, shape: Sequence[Size]) -> list[Index]:
    point: list[Index] = []
    for dim, size in enumerate(extents(shape)):
        index = quotient(position, extent(math.prod(shape[dim + 1 :])))
        is_outermost = extent(math.prod(shape[:dim])) == 1
        point.append(0 if size == 1 else index if is_outermost else modulo(index, size))
    return point


def type_name(dtype: torch.dtype) -> str:
    if dtype not in TYPES:
        raise UnsupportedError(f"the type {dtype}")
    return TYPES[dtype]


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def is_integral(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def limits(dtype: torch.dtype) -> tuple[Any, Any]:
    """The lowest and highest finite values of a type other than bool."""
    info = torch.iinfo(dtype) if is_integral(dtype) else torch.finfo(dtype)
    return info.min, info.max


def cast(text: str, dtype: torch.dtype) -> str:
    return f"{type_name(dtype)}({text})"


def literal(number: Any, dtype: torch.dtype) -> str:
    """A number as an operand beside one of this type. An integer that does not fit wraps."""
    if isinstance(number, torch.SymInt):
        return cast(str(extent(number)), widened(dtype))
    if isinstance(number, torch.SymFloat):
        return cast(real(number), widened(dtype))
    if isinstance(number, complex):
        return cast(f"complex(f64({number.real}), f64({number.imag}))", dtype)
    if not isinstance(number, int | float):
        raise UnsupportedError(f"the run-time number {number}")
    if dtype == torch.bool:
        return "true" if number else "false"
    if not is_integral(dtype):
        return repr(float(number))
    if not math.isfinite(number):
        raise UnsupportedError(f"{number} as an integer")
    lowest, highest = limits(dtype)
    return str((int(number) - lowest) % (highest - lowest + 1) + lowest)


def constant(number: Any, dtype: torch.dtype) -> str:
    return cast(literal(number, dtype), dtype)


def operand(value: Any, point: Point, dtype: torch.dtype) -> str:
    """A tensor's element or a number, in the type that an op computes in."""
    if not isinstance(value, Value):
        return literal(value, dtype)
    text = value.at(point)
    return text if widened(value.dtype) == widened(dtype) else cast(text, widened(dtype))
