"""The data of a case, and the check that every contender passes before it is timed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from harness.model import Case
from harness.signature import Parameter, evaluate

Shape = tuple[int, ...]
Fill = Callable[[Shape], torch.Tensor]

DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "c64": torch.complex64,
    "i64": torch.int64,
    "i32": torch.int32,
    "i8": torch.int8,
    "u16": torch.uint16,
    "u8": torch.uint8,
    "bool": torch.bool,
}

# These tell a right formula from a wrong one. The tests hold kiln to its bounds.
TOLERANCES = {"f64": 1e-10, "f32": 2e-4, "c64": 2e-4, "f16": 5e-3, "bf16": 4e-2}
MOST_COMPARED = 1 << 20
LEAST_COLD_BYTES = 256 << 20


@dataclass(frozen=True)
class Contender:
    """Several may share a name, and then the fastest stands for it."""

    name: str
    repeat: Callable[[int], object]  # makes that many calls, and waits for them
    results: Callable[[], Sequence[torch.Tensor]] | None  # of the last call; a yardstick has none
    own_time: Callable[[int], float] | None = None  # nanoseconds a call, by the peer's own clock


def uniform(low: float, high: float) -> Fill:
    return lambda shape: torch.empty(shape).uniform_(low, high)


def integers(low: int, high: int) -> Fill:
    return lambda shape: torch.randint(low, high, shape)


def as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def default_fill(dtype: torch.dtype) -> Fill:
    if dtype.is_floating_point:
        return torch.randn
    return integers(0, 2) if dtype == torch.bool else integers(-100, 100)


def widened(value: Any) -> Any:
    is_float = torch.is_tensor(value) and value.is_floating_point()
    return value.to(torch.float64, copy=True) if is_float else value


def sample(tensor: torch.Tensor) -> torch.Tensor:
    """All of a small tensor; of a large one, elements an odd step apart."""
    flat = tensor.reshape(-1)[:: tensor.numel() // MOST_COMPARED | 1]
    return (torch.view_as_real(flat) if flat.is_complex() else flat).to(torch.float64, copy=True)


def typical_magnitude(values: torch.Tensor) -> float:
    magnitudes = values[values.isfinite() & (values != 0)].abs()
    return magnitudes.median().item() if len(magnitudes) else 0


def cold_bytes() -> int:
    """So many that a byte has left every cache before its turn comes again."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    caches = [1024 * int(size.read_text().strip().removesuffix("K")) for size in sizes]
    return max(LEAST_COLD_BYTES, 4 * max(caches, default=0))


def empty(case: Case, parameter: Parameter) -> torch.Tensor:
    sizes = {**case.sizes, **case.scalars, **case.bindings}
    shape = evaluate(parameter.shape, sizes)
    dtype = DTYPES[parameter.type]
    if parameter.strides:
        return torch.empty_strided(shape, evaluate(parameter.strides, sizes), dtype=dtype)
    return torch.empty(shape, dtype=dtype)


def invent(case: Case, parameter: Parameter) -> Any:
    if not parameter.is_tensor:
        return {**case.sizes, **case.scalars}[parameter.source_name]
    tensor = empty(case, parameter)
    fill = case.data.get(parameter.source_name, default_fill(tensor.dtype))
    values = fill(tensor.shape)
    # A fill that has the layout already may be a view of a packed format.
    is_laid_out = (values.dtype, values.stride()) == (tensor.dtype, tensor.stride())
    return values if is_laid_out else tensor.copy_(values)


class Problem:
    def __init__(self, case: Case, parameters: Sequence[Parameter]) -> None:
        torch.manual_seed(0)
        self.case = case
        self.parameters = parameters
        self._memory: dict[str, Any] | None = None
        self.written = [parameter for parameter in parameters if parameter.is_written]
        self._shared = {p.name: invent(case, p) for p in parameters if p.role != "out"}
        exact = case.formula(*map(widened, self.inputs(self.arguments())))
        self._expected = [sample(tensor) for tensor in as_tuple(exact)]
        self._typical = [typical_magnitude(values) for values in self._expected]

    def arguments(self) -> dict[str, Any]:
        """For one contender, in the signature's order. All share the tensors that are only read."""
        return self.memory("host", lambda: {p.name: self._argument(p) for p in self.parameters})

    def memory(self, kind: str, make: Callable[[], Any]) -> Any:
        """New for each contender, unless they are being made on the same memory."""
        if self._memory is None:
            return make()
        if kind not in self._memory:
            self._memory[kind] = make()
        return self._memory[kind]

    def on_the_same_memory(self, make: Callable[[], list[Contender]]) -> list[Contender]:
        self._memory = {}
        contenders = make()
        self._memory = None
        return contenders

    def inputs(self, arguments: dict[str, Any]) -> list[Any]:
        return [arguments[p.name] for p in self.parameters if p.is_read]

    def results(self, arguments: dict[str, Any]) -> list[Any]:
        return [arguments[p.name] for p in self.written]

    def check(self, contender: Contender) -> None:
        contender.repeat(1)
        if not contender.results:
            return
        results = zip(self.written, contender.results(), self._expected, self._typical, strict=True)
        for parameter, result, expected, typical in results:
            tolerance = TOLERANCES.get(parameter.type, 0)
            # Where terms cancel, the error is relative to a typical result.
            allowed = tolerance * typical + self.case.slack
            actual = sample(result)
            wrong = ~torch.isclose(actual, expected, tolerance, allowed, equal_nan=True)
            if wrong.any():
                raise ValueError(
                    f"{contender.name} is wrong in {wrong.sum()} elements of {parameter.name}: "
                    f"{actual[wrong][0]:g} should be {expected[wrong][0]:g}"
                )

    def error(self, contender: Contender) -> float:
        actual = torch.cat([sample(result) for result in contender.results()])
        expected = torch.cat(self._expected)
        return ((actual - expected).norm() / expected.norm()).item()

    def copies_of(self, weights: torch.Tensor) -> int:
        """How many a contender's calls must take in rotation."""
        return cold_bytes() // weights.nbytes + 1 if self.case.is_cold else 1

    def _argument(self, parameter: Parameter) -> Any:
        if parameter.role == "out":
            poison = torch.nan if parameter.type in TOLERANCES else 77
            return empty(self.case, parameter).fill_(poison)
        value = self._shared[parameter.name]
        return empty(self.case, parameter).copy_(value) if parameter.role == "inout" else value


Peer = Callable[[Problem], Iterable[Contender]]
