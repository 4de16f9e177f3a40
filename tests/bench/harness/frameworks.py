"""PyTorch, JAX and NumPy as peers.

A peer's function takes what the case's formula takes. It returns what the formula returns, or if
it is a form with `out`, writes there: to a tensor, or a tuple if the kernel has several outputs.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa

from harness import numpy_child
from harness.problem import Contender, Peer, Problem, as_tuple

Function = Callable[..., Any]

EAGER = "PyTorch"

# Every call is waited for, so handing it to another thread would only add to its time.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def to_numpy(value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    if value.dtype == torch.bfloat16:
        return value.view(torch.int16).numpy().view(jax.numpy.bfloat16)
    return value.numpy()


def to_torch(value: Any) -> torch.Tensor:
    if torch.is_tensor(value):
        return value
    array = np.array(value)
    return torch.from_numpy(array.astype("f4") if array.dtype == jax.numpy.bfloat16 else array)


def numpy_formula(function: Function) -> Function:
    """A case's formula, from one on NumPy's arrays."""
    return lambda *inputs: [to_torch(y) for y in as_tuple(function(*map(to_numpy, inputs)))]


def returning(name: str, call: Callable[[], Any]) -> Contender:
    """Each result is freed before the next call, which can then reuse its warm memory."""
    latest = None

    def repeat(calls: int) -> None:
        nonlocal latest
        for _ in range(calls):
            latest = None
            latest = call()

    return Contender(name, repeat, lambda: [to_torch(value) for value in as_tuple(latest)])


def allocating(name: str, function: Function, convert: Function = lambda value: value) -> Peer:
    def contenders(problem: Problem) -> list[Contender]:
        inputs = map(convert, problem.inputs(problem.arguments()))
        return [returning(name, functools.partial(function, *inputs))]

    return contenders


def writing(name: str, function: Function, convert: Function = lambda value: value) -> Peer:
    def contenders(problem: Problem) -> list[Contender]:
        arguments = problem.arguments()
        inputs = map(convert, problem.inputs(arguments))
        outputs = tuple(convert(arguments[p.name]) for p in problem.written if p.role == "out")
        out = outputs[0] if len(outputs) == 1 else outputs
        call = returning(name, functools.partial(function, *inputs, out=out))
        return [Contender(name, call.repeat, lambda: problem.results(arguments))]

    return contenders


def eager(problem: Problem) -> Sequence[Contender]:
    """The case's own formula."""
    return list(allocating(EAGER, problem.case.formula)(problem))


def eager_out(function: Function) -> Peer:
    return writing(EAGER, function)


def numpy_out(function: Function) -> Peer:
    return writing("NumPy", function, to_numpy)


def without_avx512(name: str, function: Function) -> Peer:
    """A form in NumPy that allocates its results. Another process must be able to import it."""

    def contenders(problem: Problem) -> list[Contender]:
        inputs = [to_numpy(value) for value in problem.inputs(problem.arguments())]
        timed = functools.partial(numpy_child.timed, function, inputs)
        call = returning(name, lambda: timed(1)[1])
        return [replace(call, own_time=lambda calls: timed(calls)[0])]

    return contenders


def onednn(function: Function) -> Peer:
    return allocating("oneDNN", function)


def inductor(function: Function) -> Peer:
    def contenders(problem: Problem) -> Sequence[Contender]:
        # Without one it silently emits scalar code, several times slower.
        if not pick_vec_isa():
            raise RuntimeError("Inductor found no vector instruction set")
        compiled = torch.compile(lambda *inputs: function(*inputs), fullgraph=True, dynamic=False)
        return list(allocating("torch.compile", compiled)(problem))

    return contenders


def compiled(problem: Problem) -> Sequence[Contender]:
    """The case's own formula."""
    return list(inductor(problem.case.formula)(problem))


def jitted(function: Function) -> Peer:
    """Scalars are compiled in. An `inout` is donated, and its result is the next call's input."""

    def contenders(problem: Problem) -> list[Contender]:
        read = [parameter for parameter in problem.parameters if parameter.is_read]
        inputs = [
            jax.numpy.array(to_numpy(value)) if torch.is_tensor(value) else value
            for value in problem.inputs(problem.arguments())
        ]
        static = [place for place, parameter in enumerate(read) if not parameter.is_tensor]
        donated = [place for place, parameter in enumerate(read) if parameter.is_written]
        program = jax.jit(function, static_argnums=static, donate_argnums=donated)

        def call() -> tuple[Any, ...]:
            results = as_tuple(program(*inputs))
            results[0].block_until_ready()
            for place, result in zip(donated, results, strict=False):
                inputs[place] = result
            return results

        return [returning("JAX", call)]

    return contenders


def start_afresh() -> None:
    """Drops earlier cases' programs, whose guards a compiled call would otherwise test."""
    torch.compiler.reset()
    jax.clear_caches()
