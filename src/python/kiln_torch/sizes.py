"""Sizes and subscripts as kiln text, with constants folded."""

import operator
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from kiln_torch.errors import UnsupportedError

Size: TypeAlias = int | torch.SymInt
Index: TypeAlias = int | str
Point: TypeAlias = Sequence[Index]

SYMBOL = re.compile(r"\bs\d+\b")

# The functions in PyTorch's symbolic sizes, by their names in kiln, and those in Python.
RENAMED = {"Max": "maximum", "Min": "minimum", "Mod": "remainder", "PythonMod": "remainder"}
FUNCTIONS = {"maximum": max, "minimum": min, "remainder": operator.mod}
REAL_FUNCTIONS = {
    **RENAMED,
    "ToFloat": "f64",
    "IntTrueDiv": "div",
    "FloatTrueDiv": "div",
    "FloatPow": "pow",
    "OpaqueUnaryFn_sqrt": "sqrt",
}


def extent(size: Size) -> Index:
    """An int if the size is known. Unlike int(size), this never makes PyTorch specialise it."""
    text = str(size)
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.search(r"\bu\d+\b", text):
        raise UnsupportedError("a size that depends on the data")
    words = set(re.findall(r"[A-Za-z_]\w*", SYMBOL.sub("", text)))
    if not words <= RENAMED.keys() or "/" in text.replace("//", ""):
        raise UnsupportedError(f"the size {text}")
    text = re.sub(r"(\w+)\*\*(\d+)", lambda power: "*".join([power[1]] * int(power[2])), text)
    text = re.sub(r"\w+", lambda word: RENAMED.get(word[0], word[0]), text)
    return re.sub(r"(\*+|//)", r" \1 ", text)


def hint(number: Any) -> Any:
    """The value that a number had when it was traced, or 2 if that depends on the data."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    return 2 if number.node.hint is None else number.node.hint


def real(number: torch.SymFloat) -> str:
    """A formula of sizes, such as `1 / sqrt(n)`."""
    text = SYMBOL.sub(r"ToFloat(\g<0>)", re.sub(r"ToFloat(?=\()", "", str(number)))
    word = re.compile(r"\b(?!s\d)[A-Za-z_]\w*")
    if not set(word.findall(text)) <= REAL_FUNCTIONS.keys():
        raise UnsupportedError(f"the run-time number {number}")
    return word.sub(lambda name: REAL_FUNCTIONS[name[0]], text)


def extents(shape: Sequence[Size]) -> list[Index]:
    return [extent(size) for size in shape]


def grouped(index: Index) -> str:
    return f"({index})" if " " in str(index) else str(index)


def plus(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if isinstance(b, int) and b < 0:
        return f"{a} - {-b}"
    return a if b == 0 else b if a == 0 else f"{a} + {b}"


def minus(a: Index, b: Index) -> Index:
    return plus(a, -b) if isinstance(b, int) else f"{a} - {grouped(b)}"


def times(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if 0 in (a, b):
        return 0
    return a if b == 1 else b if a == 1 else f"{grouped(a)} * {grouped(b)}"


def quotient(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return a if b == 1 else f"{grouped(a)} // {grouped(b)}"


def modulo(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    return f"{grouped(a)} % {grouped(b)}"


def replaced(point: Point, dim: int, index: Index) -> list[Index]:
    """The point with one subscript changed. A point of rank 0 has none to change."""
    changed = list(point)
    if changed:
        changed[dim] = index
    return changed


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))
