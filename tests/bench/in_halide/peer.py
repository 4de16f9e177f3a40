"""Compiles a Halide pipeline, and calls it on a problem's tensors."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import halide as hl
import torch
from harness.frameworks import returning
from harness.problem import Contender, Problem

FLOAT_LANES = hl.get_host_target().natural_vector_size(hl.Float(32))


@dataclass(frozen=True)
class Pipeline:
    """`define` takes the inputs, `sizes` and one of `schedules`, and gives the scheduled output."""

    define: Callable[..., hl.Func]
    schedules: Sequence[object]
    sizes: Sequence[str] = ()  # those of the case that no input shows
    flat_rows: bool = False  # whether it sees an image [H, W, C] as [H, W * C]

    def contenders(self, problem: Problem) -> list[Contender]:
        return [self._contender(problem, schedule) for schedule in self.schedules]

    def _contender(self, problem: Problem, schedule: object) -> Contender:
        arguments = problem.arguments()
        inputs = [self._buffer(tensor) for tensor in problem.inputs(arguments)]
        sizes = [arguments[name] for name in self.sizes]
        (output,) = map(self._buffer, problem.results(arguments))
        compiled = self._compile(inputs, schedule)
        call = returning("Halide", functools.partial(compiled, *inputs, *sizes, output))
        return Contender(call.name, call.repeat, lambda: problem.results(arguments))

    def _compile(self, inputs: Sequence[hl.Buffer], schedule: object) -> hl.Callable:
        images = [hl.ImageParam(buffer.type(), buffer.dimensions()) for buffer in inputs]
        sizes = [hl.Param(hl.Int(32), name) for name in self.sizes]
        result = self.define(*images, *sizes, schedule)
        for image in [*images, result.output_buffer()]:
            for axis in range(image.dimensions()):
                image.dim(axis).set_min(0)
        return result.compile_to_callable([*images, *sizes], hl.get_host_target())

    def _buffer(self, tensor: torch.Tensor) -> hl.Buffer:
        return hl.Buffer((tensor.flatten(1) if self.flat_rows else tensor).numpy())
