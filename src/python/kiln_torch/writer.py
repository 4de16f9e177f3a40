"""Collects a kernel's parameters and statements, and prints them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.sizes import SYMBOL, Index, Point, Size, extent, extents, listed, replaced
from kiln_torch.values import Formula, Value, type_name

INDICES = "ijklmnpq"
KEYWORDS = "and or not if else for grid view local tune require assert inout inf nan true false"
WIDTH = 100


@dataclass(frozen=True)
class Source:
    """A kernel. Its C function takes `scalars`, the inputs, the outputs and then `sizes`.

    With `has_checks`, a last output is a bool that says whether the data passed them.
    """

    text: str
    scalars: Sequence[str]  # both by PyTorch's names for the symbols
    sizes: Sequence[str]
    has_checks: bool


def point_over(shape: Sequence[Size]) -> list[Index]:
    if len(shape) > len(INDICES):
        raise UnsupportedError(f"more than {len(INDICES)} dimensions")
    return [0 if size == 1 else INDICES[dim] for dim, size in enumerate(extents(shape))]


def ranges(point: Point, shape: Sequence[Size]) -> list[str]:
    pairs = zip(point, extents(shape), strict=True)
    return [f"{index} < {size}" if index != 0 else "0" for index, size in pairs]


def over_all(reduction: str, shape: Sequence[Size], term: Formula) -> str:
    point = point_over(shape)
    loops = listed([loop for loop in ranges(point, shape) if loop != "0"])
    return f"{reduction}({loops}: {term(point)})" if loops else term(point)


def is_dense(shape: Sequence[Size], strides: Sequence[Size]) -> bool:
    return 0 in extents(shape) or all(
        size == 1 or extent(strides[dim]) == extent(math.prod(shape[dim + 1 :]))
        for dim, size in enumerate(extents(shape))
    )


def declaration(name: str, example: torch.Tensor, strides: Sequence[Size] | None) -> str:
    text = f"{name}: {type_name(example.dtype)}[{listed(extents(example.shape))}]"
    if strides is None or is_dense(example.shape, strides):
        return text
    return f"{text} strides [{listed(extents(strides))}]"


def stored(name: str, shape: Sequence[Size], dtype: torch.dtype) -> Value:
    return Value(shape, dtype, lambda point: f"{name}[{listed(point)}]")


def name_of(temporary: Value) -> str:
    return temporary.formula([0] * temporary.rank).partition("[")[0]


def symbols(text: str) -> list[str]:
    return list(dict.fromkeys(SYMBOL.findall(text)))


class Writer:
    """`op` and `result` are the name and an example of the result of the op being translated.

    Checks of the data are `assert` statements if `asserts` is set, and else feed one more output.
    """

    def __init__(self, asserts: bool = False) -> None:
        self.op = ""
        self.result: Any = None
        self.operands: Any = ()  # examples of the op's arguments
        self.is_trusted = False  # the op's data needs no checks
        self.is_channels_last = False  # its temporaries have dimension 1 innermost
        self.asserts = asserts
        self.checks: dict[str, str] = {}  # from each condition to the name of its statement
        self.names = {*INDICES, "r", "once", *KEYWORDS.split()}
        self.requirements: list[str] = []
        self.inputs: dict[str, str] = {}
        self.outputs: list[str] = []
        self.written: set[str] = set()
        self.statements: list[tuple[set[str], str]] = []
        self.formulas: dict[str, str] = {}  # of temporaries, by the text of their general element

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")
        if not re.match(r"[a-z]", stem) or SYMBOL.fullmatch(stem):
            stem = f"t_{stem}"
        name, count = stem, 1
        while name in self.names:
            count += 1
            name = f"{stem}_{count}"
        self.names.add(name)
        return name

    def add_input(self, name: str, example: torch.Tensor, strides: Sequence[Size] | None) -> Value:
        if example.is_conj() or example.is_neg():
            raise UnsupportedError("an input that is a conjugated or negated view")
        self.inputs[name] = declaration(name, example, strides)
        return stored(name, example.shape, example.dtype)

    def add_output(
        self, name: str, value: Value, example: torch.Tensor, strides: Sequence[Size] | None
    ) -> None:
        self.outputs.append(declaration(name, example, strides))
        self.store(name, value)

    def add_permuted_output(
        self, name: str, value: Value, example: torch.Tensor, order: Sequence[int]
    ) -> None:
        """With the value's dimensions in `order`. It replaces a temporary with no other reader."""
        self.outputs.append(declaration(name, example, None))
        self.written.add(name)
        point = point_over(value.shape)
        element, subscripts = value.at(point), ranges(point, value.shape)
        mention = re.compile(rf"\b{re.escape(element.partition('[')[0])}\b(?!\()")
        if sum(bool(mention.search(text)) for _, text in self.statements) == 1:
            element = self.formulas.get(element, element)
        self.add(name, f"{name}[{listed([subscripts[dim] for dim in order])}] = {element}")

    def update_input(self, name: str, value: Value) -> None:
        self.inputs[name] = f"inout {self.inputs[name]}"
        self.store(name, value)

    def store(self, name: str, value: Value) -> None:
        point = point_over(value.shape)
        self.written.add(name)
        self.add(name, f"{name}[{listed(ranges(point, value.shape))}] = {value.at(point)}")

    def add(self, name: str, text: str) -> None:
        self.statements.append(({name}, text))

    def define(
        self, shape: Sequence[Size], dtype: torch.dtype, formula: Formula, wanted: str = ""
    ) -> Value:
        return self.define_parts(shape, {wanted or self.op: dtype}, formula)[0]

    def define_parts(
        self, shape: Sequence[Size], parts: Mapping[str, torch.dtype], formula: Formula
    ) -> tuple[Value, ...]:
        """A temporary for each result of the formula, without the dimensions of size 1."""
        names, point = [self.fresh(wanted) for wanted in parts], point_over(shape)
        kept = [dim for dim, index in enumerate(point) if index != 0]
        is_channels_last = self.is_channels_last and len(shape) > 2
        kept.sort(key=lambda dim: is_channels_last and dim == 1)

        def element(name: str, subscripts: Point) -> str:
            return f"{name}[{listed([subscripts[dim] for dim in kept])}]" if kept else name

        if 0 not in extents(shape):
            targets = listed([element(name, ranges(point, shape)) for name in names])
            targets = f"({targets})" if len(names) > 1 else targets
            text = formula(point)
            self.statements.append((set(names), f"{targets} = {text}"))
            if len(names) == 1:
                self.formulas[element(names[0], point)] = text
        return tuple(
            Value(shape, dtype, partial(element, name), is_channels_last=is_channels_last)
            for name, dtype in zip(names, parts.values(), strict=True)
        )

    def define_result(self, formula: Formula) -> Value:
        return self.define(self.result.shape, self.result.dtype, formula)

    def call(
        self, text: str, shape: Sequence[Size], parts: Mapping[str, torch.dtype]
    ) -> list[Value]:
        """The results of a call of another kernel, which all have one shape."""
        names = [self.fresh(wanted) for wanted in parts]
        targets = f"({listed(names)})" if len(names) > 1 else names[0]
        self.statements.append((set(names), f"{targets} = {text}"))
        return [
            stored(name, shape, dtype) for name, dtype in zip(names, parts.values(), strict=True)
        ]

    def copy(self, value: Value, wanted: str = "") -> Value:
        """A temporary to update in place. It has every dimension, and one for a value of none."""
        name, room = self.fresh(wanted or self.op), list(value.shape) or [1]
        whole = list(INDICES[: len(point_over(room))])
        self.add(name, f"{name}[{listed(ranges(whole, room))}] = {value.at(whole)}")
        return stored(name, room, value.dtype)

    def at_once(self, copy: Value, shape: Sequence[Size], update: Formula) -> None:
        """Updates a copy for every point of `shape`."""
        point = point_over(shape)
        loops = listed([loop for loop in ranges(point, shape) if loop != "0"])
        self.add(name_of(copy), f"{update(point)} for {loops}" if loops else update(point))

    def in_order(self, copy: Value, shape: Sequence[Size], dim: int, update: Formula) -> None:
        """Likewise, where each step along `dim` must see those before it."""
        point = replaced(point_over(shape), dim, "r")
        others = [
            f"{i} < {n}" for i, n in zip(point, extents(shape), strict=True) if i not in (0, "r")
        ]
        lines = [
            f"grid {listed(others) or 'once < 1'} {{",
            f"    for r < {extent(shape[dim])} {{ {update(point)} }}",
            "}",
        ]
        self.add(name_of(copy), "\n    ".join(lines))

    def check(self, condition: str, fault: str) -> None:
        """PyTorch raises an error unless the condition holds."""
        if self.is_trusted or condition in self.checks:
            return
        name = self.checks[condition] = self.fresh("holds")
        if self.asserts:
            self.written.add(name)
            self.add(name, f'assert {condition}, "{self.op}: {fault}"')
        else:
            self.add(name, f"{name} = {condition}")

    def check_each(self, shape: Sequence[Size], condition: Formula, fault: str) -> None:
        if 0 not in extents(shape):
            self.check(over_all("all", shape, condition), fault)

    def add_verdict(self) -> None:
        """The output that says whether every check held."""
        if self.checks:
            name, verdict = self.fresh("valid"), " and ".join(self.checks.values())
            self.outputs.append(f"{name}: bool[]")
            self.store(name, Value([], torch.bool, lambda _: verdict))

    def live_statements(self) -> list[str]:
        """kiln takes an unused temporary for a slip."""
        needed, live = set(self.written), []
        for names, text in reversed(self.statements):
            if names & needed:
                needed.update(re.findall(r"\b\w+\b(?!\()", text))
                live.append(text)
        return live[::-1]

    def symbols(self) -> list[str]:
        return symbols(listed([*self.inputs.values(), *self.outputs, *self.live_statements()]))

    def source(self, name: str) -> Source:
        statements = [*(f"require {text}" for text in self.requirements), *self.live_statements()]
        body = "".join(f"    {statement}\n" for statement in statements)
        if re.search(rf"\b{name}\(", body):  # or the kernel would hide the function
            name += "_kernel"
        sizes = symbols(listed([*self.inputs.values(), *self.outputs]))
        scalars = [symbol for symbol in self.symbols() if symbol not in sizes]
        inputs = [*(f"{symbol}: i64" for symbol in scalars), *self.inputs.values()]
        results = f" -> ({listed(self.outputs)})" if self.outputs else ""
        heading = f"kernel {name}({listed(inputs)}){results} {{"
        if len(heading) > WIDTH:
            lines = ",".join(f"\n    {parameter}" for parameter in inputs)
            heading = f"kernel {name}({lines}\n){results} {{"
        # PyTorch's names depend on where a size came from, and would spoil the cache.
        names = {symbol: f"N{place}" for place, symbol in enumerate(sizes + scalars)}
        text = SYMBOL.sub(lambda symbol: names[symbol[0]], f"{heading}\n{body}}}\n")
        return Source(text, scalars, sizes, bool(self.checks) and not self.asserts)
