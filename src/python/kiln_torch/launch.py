"""The Python function that allocates a kernel's outputs and calls it."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.layout import has_strides, may_overlap, output_strides, with_strides
from kiln_torch.sizes import FUNCTIONS, Size, extents, listed
from kiln_torch.writer import Source, symbols

NO_MEMORY = 2
MOST_ARGUMENTS = 1024  # that ctypes passes


def fail(status: int) -> None:
    if status == NO_MEMORY:
        raise MemoryError("a kiln kernel could not allocate its scratch memory")
    raise RuntimeError(f"a kiln kernel refused its arguments (status {status})")


def as_tuple(sizes: Sequence[Size]) -> str:
    return "(" + "".join(f"{size}, " for size in extents(sizes)) + ")"


@dataclass(frozen=True)
class Launch:
    """A kernel, with examples of its tensors."""

    source: Source
    inputs: Sequence[torch.Tensor]
    outputs: Sequence[torch.Tensor]
    unchecked: Sequence[int]  # the places of the inputs whose strides are only a prediction

    @property
    def symbols(self) -> list[str]:
        tensors = [*self.inputs, *self.outputs]
        layouts = [as_tuple([*tensor.shape, *tensor.stride()]) for tensor in tensors]
        return symbols(listed([*self.source.scalars, *self.source.sizes, *layouts]))

    @property
    def needs_fallback(self) -> bool:
        """Data may fail a check, and no copy can give a tensor strides that overlap."""
        return self.source.has_checks or any(may_overlap(self.inputs[x]) for x in self.unchecked)


def stride_test(x: str, example: torch.Tensor, give_up: str) -> str:
    strides = as_tuple(example.stride())
    if may_overlap(example):
        return f"if {x}.stride() != {strides} and not has_strides({x}, {strides}): {give_up}"
    return f"if {x}.stride() != {strides}: {x} = with_strides({x}, {strides})"


def launcher_text(launch: Launch) -> str:
    """Straight-line code, since a loop over arguments would cost more than a small kernel does."""
    source = launch.source
    xs = [f"x{place}" for place in range(len(launch.inputs))]
    ys = [f"y{place}" for place in range(len(launch.outputs))]
    strides = [as_tuple(output_strides(example)) for example in launch.outputs]
    others = ["*others"] if launch.needs_fallback else []
    give_up = f"return (*map(with_strides, fallback({listed(xs + others)}), [{listed(strides)}]),)"

    lines = [f"def kiln_kernel({listed([*xs, *launch.symbols, *others])}):"]
    lines += [stride_test(xs[x], launch.inputs[x], give_up) for x in launch.unchecked]
    for y, example, own in zip(ys, launch.outputs, strides, strict=True):
        layout = f"{as_tuple(example.shape)}, {own}"
        lines.append(f"{y} = allocate({layout}, dtype={example.dtype}, device=cpu)")
    pointers = [f"{name}.data_ptr()" for name in xs + ys]
    if source.has_checks:
        lines.append("valid = c_bool()")
        pointers.append("byref(valid)")
    lines.append(f"status = entry({listed([*source.scalars, *pointers, *source.sizes])})")
    if source.has_checks:
        # This comes first, since an index that follows from sizes may be refused on entry.
        lines.append(f"if not valid: {give_up}")
    lines += ["if status: fail(status)", f"return ({''.join(f'{y}, ' for y in ys)})"]
    return "\n    ".join(lines)


def launcher(entry: Any, launch: Launch, fallback: Callable[..., Any] | None) -> Callable[..., Any]:
    """It takes the inputs, the symbols' values and the fallback's other arguments, in that order.

    The fallback runs the same ops in PyTorch. So for data that fails a check, the error is eager's.
    """
    pointers = len(launch.inputs) + len(launch.outputs) + launch.source.has_checks
    entry.argtypes = [
        *[ctypes.c_int64] * len(launch.source.scalars),
        *[ctypes.c_void_p] * pointers,
        *[ctypes.c_int64] * len(launch.source.sizes),
    ]
    if len(entry.argtypes) > MOST_ARGUMENTS:
        raise UnsupportedError(f"more than {MOST_ARGUMENTS} arguments")
    scope: dict[str, Any] = {
        **FUNCTIONS,
        "__name__": __name__,
        "torch": torch,
        "allocate": torch.empty_strided,
        "byref": ctypes.byref,
        "c_bool": ctypes.c_bool,
        "cpu": torch.device("cpu"),
        "entry": entry,
        "fail": fail,
        "fallback": fallback,
        "has_strides": has_strides,
        "with_strides": with_strides,
    }
    exec(launcher_text(launch), scope)
    return scope["kiln_kernel"]
