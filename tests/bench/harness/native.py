"""Contenders in C. A loop in C makes their calls, so that Python's overhead is not in the time."""

import ctypes
import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

import torch

from harness.problem import Contender, Peer, Problem
from harness.signature import Parameter
from harness.tools import shared_object

Caller = Callable[[int], None]  # makes that many calls

SCALARS = {
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
}

REPEATER = Template("""
#include <stdint.h>
int $symbol($declarations);
int repeat_$symbol(int64_t calls, $declarations)
{
    int status = 0;
    while (calls-- > 0)
        status |= $symbol($names);
    return status;
}
""")

PEER = Template("""
#include <math.h>
#include <stdint.h>
$prelude
int peer($declarations)
{
    $body
    return 0;
}
""")


def declarations(parameters: Sequence[Parameter]) -> str:
    return ", ".join(parameter.declaration for parameter in parameters)


def repeater(symbol: str, parameters: Sequence[Parameter]) -> str:
    names = ", ".join(parameter.name for parameter in parameters)
    return REPEATER.substitute(symbol=symbol, declarations=declarations(parameters), names=names)


def load(library: Path | str) -> ctypes.CDLL:
    """Its own dependencies come first, because PyTorch brings another BLAS and SLEEF."""
    return ctypes.CDLL(str(library), os.RTLD_DEEPBIND)


def c_value(parameter: Parameter, value: Any) -> Any:
    if parameter.is_tensor:
        return ctypes.c_void_p(value.data_ptr())
    return SCALARS[parameter.declaration.split()[0]](value)


def require_success(status: int, name: str) -> None:
    if status != 0:
        raise RuntimeError(f"{name} returned {status}")


def c_caller(
    library: Path, symbol: str, parameters: Sequence[Parameter], arguments: Mapping[str, Any]
) -> Caller:
    """It holds only the addresses of the tensors, so they must be kept."""
    function = load(library)[f"repeat_{symbol}"]
    values = [c_value(parameter, arguments[parameter.name]) for parameter in parameters]
    return lambda calls: require_success(function(ctypes.c_int64(calls), *values), symbol)


def in_rotation(callers: Sequence[Caller]) -> Caller:
    """Each call goes to the next of them, with any options."""
    if len(callers) == 1:
        return callers[0]
    turns = itertools.cycle(callers)

    def repeat(calls: int, **options: Any) -> None:
        for caller in itertools.islice(turns, calls):
            caller(1, **options)

    return repeat


def packed_input(library: Path, symbol: str, problem: Problem) -> torch.Tensor:
    arguments = problem.arguments()
    source = next(p for p in problem.parameters if p.name == problem.case.packed)
    used = re.findall(r"\w+", source.shape)
    sizes = [ctypes.c_int64(arguments[p.name]) for p in problem.parameters if p.name in used]
    size, pack = (load(library)[f"{symbol}_{source.name}_{verb}"] for verb in ("size", "pack"))
    size.restype = ctypes.c_int64
    packed = torch.empty(size(*sizes), dtype=torch.uint8)
    pointers = [c_value(source, tensor) for tensor in (arguments[source.name], packed)]
    require_success(pack(*pointers, *sizes), f"packing for {symbol}")
    return packed


def c_contender(name: str, library: Path, symbol: str, problem: Problem) -> Contender:
    calls = [problem.arguments()]
    if problem.case.packed:
        packed = packed_input(library, symbol, problem)
        copies = (packed.clone() for _ in range(problem.copies_of(packed)))
        calls = [calls[0] | {problem.case.packed: copy} for copy in copies]
    callers = [c_caller(library, symbol, problem.parameters, arguments) for arguments in calls]
    return Contender(name, in_rotation(callers), lambda: problem.results(calls[0]))


def in_c(name: str, body: str, prelude: str = "", flags: Sequence[str] = ()) -> Peer:
    """`body` is that of a function with the kernel's own parameters."""

    def contenders(problem: Problem) -> list[Contender]:
        restricted = declarations(problem.parameters).replace("*", "*restrict ")
        source = PEER.substitute(prelude=prelude, declarations=restricted, body=body)
        options = ["-O3", "-march=native", "-fno-math-errno", *flags]
        library = shared_object("gcc", [source, repeater("peer", problem.parameters)], options)
        return [c_contender(name, library, "peer", problem)]

    return contenders


def plain_loop(body: str) -> Peer:
    return in_c("gcc -O3", body)


def openblas(body: str) -> Peer:
    return in_c("OpenBLAS", body, "#include <cblas.h>", ["-lopenblas"])
