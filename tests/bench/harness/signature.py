"""Reads an entry point's parameters from a generated header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

DESCRIPTION = re.compile(
    r"^.\* (?P<name>\w+) +(?P<role>in|out|inout) +(?P<type>\w+)"
    r"(?P<shape>\[.*?\])?(?: with strides (?P<strides>\[.*?\]))?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Parameter:
    name: str
    declaration: str  # in C
    role: str = "size"  # or in, out, inout
    type: str = "i64"
    shape: str | None = None  # a list of formulas, for a tensor
    strides: str | None = None

    @property
    def source_name(self) -> str:
        """A name that C reserves has gained an underscore."""
        return self.name.removesuffix("_")

    @property
    def is_tensor(self) -> bool:
        return self.shape is not None

    @property
    def is_read(self) -> bool:
        return self.role in ("in", "inout")

    @property
    def is_written(self) -> bool:
        return self.role in ("out", "inout")


def as_bytes(header: str, parameter: Parameter) -> Parameter:
    """A tensor of structs gains a dimension, for the bytes of one."""
    struct = re.search(rf"struct {parameter.type} has (\d+) bytes", header)
    if not struct:
        return parameter
    return replace(parameter, type="u8", shape=f"{parameter.shape} + [{struct[1]}]")


def read_parameters(header: str, symbol: str) -> list[Parameter]:
    before, _, after = header.partition(f"\nint {symbol}(")
    comment = before[before.rindex("/*") :]
    described = {match["name"]: match.groupdict() for match in DESCRIPTION.finditer(comment)}
    parameters = []
    for declaration in after[: after.index(")")].split(","):
        name = re.findall(r"\w+", declaration)[-1]
        fields = described.get(name, {"name": name})
        parameters.append(as_bytes(header, Parameter(declaration=declaration.strip(), **fields)))
    return parameters


def evaluate(formulas: str, sizes: Mapping[str, float]) -> tuple[int, ...]:
    """kiln's operators are Python's."""
    return tuple(eval(formulas, {"__builtins__": {}}, dict(sizes)))
