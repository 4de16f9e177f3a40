"""The Python function that allocates a kernel's outputs and calls it."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kiln_torch.errors import UnsupportedError
from kiln_torch.sizes import FUNCTIONS, Size, extents, listed
from kiln_torch.writer import Source, symbols

NO_MEMORY = 2
MOST_ARGUMENTS = 1024  # that ctypes passes


def fail(status: int) -> None:
    if status == NO_MEMORY:
        raise MemoryError("a kiln kernel could not allocate its scratch memory")
    raise RuntimeError(f"a kiln kernel refused its arguments (status {status})")


def with_strides(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    """A copy, for the rare op whose result is not laid out as tracing predicted."""
    pairs = list(zip(tensor.shape, strides, strict=True))
    if tensor.numel() == 0:
        return tensor
    room = tensor.new_empty(1 + sum((size - 1) * stride for size, stride in pairs))
    # Along a stride of 0 every element is the same, and may be written only once.
    once = tuple(slice(None if stride else 1) for stride in strides)
    copy = room.as_strided(tensor.shape, strides)
    copy[once] = tensor[once]
    return copy


def as_tuple(sizes: Sequence[Size]) -> str:
    return "(" + "".join(f"{size}, " for size in extents(sizes)) + ")"


def launcher(
    entry: Any,
    source: Source,
    inputs: Sequence[torch.Tensor],
    outputs: Sequence[torch.Tensor],
    unchecked: Sequence[bool],
) -> Callable[..., Any]:
    """It takes the inputs and then the values of the symbols, and returns a tuple.

    It is written as straight-line code, since a loop over arguments would cost more than a small
    kernel does. `unchecked` says of each input whether its strides are only a prediction.
    """
    xs = [f"x{place}" for place in range(len(inputs))]
    ys = [f"y{place}" for place in range(len(outputs))]
    lines = []
    for place, (x, example) in enumerate(zip(xs, inputs, strict=True)):
        if unchecked[place]:
            strides = as_tuple(example.stride())
            lines.append(f"if {x}.stride() != {strides}: {x} = with_strides({x}, {strides})")
    for y, example in zip(ys, outputs, strict=True):
        layout = f"{as_tuple(example.shape)}, {as_tuple(example.stride())}"
        lines.append(f"{y} = allocate({layout}, dtype={example.dtype}, device=cpu)")
    pointers = [f"{name}.data_ptr()" for name in xs + ys]
    lines.append(f"status = entry({listed([*source.scalars, *pointers, *source.sizes])})")
    lines += ["if status: fail(status)", f"return {listed(ys)},"]

    entry.argtypes = [
        *[ctypes.c_int64] * len(source.scalars),
        *[ctypes.c_void_p] * len(pointers),
        *[ctypes.c_int64] * len(source.sizes),
    ]
    if len(entry.argtypes) > MOST_ARGUMENTS:
        raise UnsupportedError(f"more than {MOST_ARGUMENTS} arguments")
    scope: dict[str, Any] = {
        **FUNCTIONS,
        "__name__": __name__,
        "torch": torch,
        "allocate": torch.empty_strided,
        "cpu": torch.device("cpu"),
        "entry": entry,
        "fail": fail,
        "with_strides": with_strides,
    }
    heading = f"def kiln_kernel({listed([*xs, *symbols_needed(source, [*inputs, *outputs])])}):"
    exec("\n    ".join([heading, *lines]), scope)
    return scope["kiln_kernel"]


def symbols_needed(source: Source, tensors: Sequence[torch.Tensor]) -> list[str]:
    layouts = [as_tuple([*tensor.shape, *tensor.stride()]) for tensor in tensors]
    return symbols(listed([*source.scalars, *source.sizes, *layouts]))
