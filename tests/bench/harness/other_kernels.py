"""kiln as its own peer: other kernels of a case's source, untuned, that give the same results."""

from dataclasses import replace
from typing import Any

from harness.build import build
from harness.model import Case
from harness.native import Caller, c_caller
from harness.problem import Contender, Peer, Problem, empty, invent


def prepare(case: Case, arguments: dict[str, Any]) -> Caller:
    """Adds to `arguments` those that the kernel takes and that are not there yet."""
    library = build([case], case.symbol, tuned=False)
    parameters = library.parameters[case.symbol]
    for parameter in parameters:
        if parameter.name not in arguments:
            make = invent if parameter.role != "out" else empty
            arguments[parameter.name] = make(case, parameter)
    return c_caller(library.path, case.symbol, parameters, arguments)


def in_turn(name: str, *kernels: str, **details: Any) -> Peer:
    """Calls the kernels one after another. `details` are where they differ from the case.

    Parameters of one name are one tensor, so what a kernel writes, a later one can read. Those
    tensors are allocated once, outside the timing.
    """

    def contenders(problem: Problem) -> list[Contender]:
        arguments = problem.arguments()
        parts = [replace(problem.case, kernel=kernel, **details) for kernel in kernels]
        callers = [prepare(part, arguments) for part in parts]

        def repeat(calls: int) -> None:
            for _ in range(calls):
                for caller in callers:
                    caller(1)

        return [Contender(name, repeat, lambda: problem.results(arguments))]

    return contenders
