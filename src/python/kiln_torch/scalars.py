"""Whether PyTorch accepts a Python number that is outside the range of a tensor's type.

Some ops wrap such a number, some saturate it and some raise an error. Neither tracing nor the
decompositions tell them apart, so the op itself is asked, on stand-ins for its tensors.
"""

import functools
import itertools
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_aggregate
from torch.fx.operator_schemas import get_signature_for_torch_op

from kiln_torch.sizes import hint
from kiln_torch.values import TYPES, is_integral, limits

Arguments = Mapping[int | str, Any]  # by position or by keyword
SCALAR_ANNOTATIONS = (numbers.Number, numbers.Number | None)


@dataclass(frozen=True)
class StandIn:
    shape: Sequence[int]
    dtype: torch.dtype


@functools.cache
def scalar_parameters(op: Any) -> frozenset[int | str]:
    """The positions and names of the op's values, as opposed to its sizes and dimensions."""
    signatures = get_signature_for_torch_op(op) or []
    return frozenset(
        key
        for signature in signatures
        for place, parameter in enumerate(signature.parameters.values())
        if parameter.annotation in SCALAR_ANNOTATIONS
        for key in (place, parameter.name)
    )


def described(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return StandIn([hint(size) for size in argument.shape], argument.dtype)
    return hint(argument) if isinstance(argument, torch.SymInt | torch.SymFloat) else argument


def raises_on(op: Any, arguments: Arguments, element: int) -> bool:
    def made(x: Any) -> Any:
        return torch.full(x.shape, element, dtype=x.dtype) if isinstance(x, StandIn) else x

    given = {key: map_aggregate(argument, made) for key, argument in arguments.items()}
    keywords = {key: x for key, x in given.items() if isinstance(key, str)}
    try:
        op(*(x for key, x in given.items() if isinstance(key, int)), **keywords)
    except (IndexError, RuntimeError):
        return True
    return False


def raises(op: Any, arguments: Arguments) -> bool:
    """Ones may be bad indices and zeros bad divisors, so the op must raise on both."""
    plain = {key: map_aggregate(argument, described) for key, argument in arguments.items()}
    # Tracing is a mode of this thread. On another, the op really runs.
    with ThreadPoolExecutor(1) as thread:
        return all(thread.submit(raises_on, op, plain, element).result() for element in (1, 0))


def types_among(arguments: Arguments) -> set[torch.dtype]:
    found = {
        x.dtype if isinstance(x, torch.Tensor) else x
        for x in arguments.values()
        if isinstance(x, torch.Tensor | torch.dtype)
    }
    return (found & TYPES.keys()) - {torch.bool}


def ways_out(number: Any, dtype: torch.dtype) -> Iterator[tuple[Any, Any]]:
    """Each condition under which a number would not fit, with an example of such a number."""
    lowest, highest = limits(dtype)
    if isinstance(number, int | float):
        if not lowest <= number <= highest and (is_integral(dtype) or math.isfinite(number)):
            yield True, number
    elif isinstance(number, torch.SymInt) and highest < torch.iinfo(torch.int64).max:
        beyond = int(highest) + 2  # which does not wrap to a divisor of 0
        if not statically_known_true(number >= int(lowest)):
            yield number < int(lowest), -beyond
        if not statically_known_true(number <= int(highest)):
            yield number > int(highest), beyond


def refused_number(op: Any, positional: Sequence[Any], keywords: Mapping[str, Any]) -> str | None:
    """Describes a number that the op raises an error for, if there is one.

    Where that depends on a run-time integer, this guards on it.
    """
    arguments: Arguments = dict([*enumerate(positional), *keywords.items()])
    for dtype, (key, number) in itertools.product(types_among(arguments), arguments.items()):
        for is_outside, example in ways_out(number, dtype):
            if (
                key in scalar_parameters(op)
                and raises(op, {**arguments, key: example})
                and is_outside
            ):
                return f"the number {number}, which PyTorch refuses for {dtype}"
    return None
