"""Contenders on the OpenCL device that kiln takes by default. Their data stays on the device."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_uint64, c_void_p, sizeof
from pathlib import Path
from typing import Any

import torch

from harness.native import c_value, load, require_success
from harness.problem import Contender, Peer, Problem
from harness.signature import evaluate
from harness.tools import device

CL_DEVICE_TYPE_ALL = c_uint64(0xFFFFFFFF)
CL_DEVICE_NAME = 0x102B
CL_MEM_COPY_HOST_PTR = c_uint64(1 << 5)
MOST_HANDLES = 32

OBVIOUS = "obvious kernel"


class Driver:
    def __init__(self) -> None:
        self.api = ctypes.CDLL("libOpenCL.so.1")
        self.device = self._find(device("opencl")["name"])
        self.context = self.create("clCreateContext", None, 1, byref(self.device), None, None)
        self.queue = self.create("clCreateCommandQueue", self.context, self.device, c_uint64(0))

    def call(self, name: str, *arguments: Any) -> None:
        require_success(getattr(self.api, name)(*arguments), name)

    def create(self, name: str, *arguments: Any) -> c_void_p:
        function, status = self.api[name], ctypes.c_int()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        require_success(status.value, name)
        return c_void_p(handle)

    def _list(self, name: str, *arguments: Any) -> list[c_void_p]:
        """A platform with no device gives an error, and so an empty list."""
        handles = (c_void_p * MOST_HANDLES)()
        self.api[name](*arguments, MOST_HANDLES, handles, None)
        return [c_void_p(handle) for handle in handles if handle]

    def _find(self, name: str) -> c_void_p:
        text = ctypes.create_string_buffer(256)
        for platform in self._list("clGetPlatformIDs"):
            for found in self._list("clGetDeviceIDs", platform, CL_DEVICE_TYPE_ALL):
                self.call("clGetDeviceInfo", found, CL_DEVICE_NAME, c_size_t(256), text, None)
                if text.value.decode().strip() == name:
                    return found
        raise RuntimeError(f"no OpenCL device is called {name}")


driver = functools.cache(Driver)


class Buffer:
    """A copy on the device of a dense tensor."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor
        self._cl = driver()
        self._extent = (c_size_t(tensor.nbytes), c_void_p(tensor.data_ptr()))
        self.memory = self._cl.create(
            "clCreateBuffer", self._cl.context, CL_MEM_COPY_HOST_PTR, *self._extent
        )

    def __del__(self) -> None:
        self._cl.call("clReleaseMemObject", self.memory)

    def read(self) -> torch.Tensor:
        source = (self._cl.queue, self.memory, True, c_size_t(0))
        self._cl.call("clEnqueueReadBuffer", *source, *self._extent, 0, None, None)
        return self._tensor


def upload(problem: Problem) -> dict[str, Any]:
    arguments = problem.arguments()
    return {
        p.name: Buffer(arguments[p.name]) if p.is_tensor else c_value(p, arguments[p.name])
        for p in problem.parameters
    }


def with_offset(value: Any) -> Sequence[Any]:
    return (value.memory, c_size_t(0)) if isinstance(value, Buffer) else (value,)


def enqueuing(
    name: str, enqueue: Callable[[], int], problem: Problem, arguments: dict[str, Any]
) -> Contender:
    def repeat(calls: int) -> None:
        for _ in range(calls):
            require_success(enqueue(), name)
        driver().call("clFinish", driver().queue)

    return Contender(name, repeat, lambda: [buffer.read() for buffer in problem.results(arguments)])


def opencl_contender(name: str, library: Path, symbol: str, problem: Problem) -> Contender:
    cl, host, program = driver(), load(library), c_void_p()
    require_success(host[f"{symbol}_cl_create"](cl.context, cl.device, byref(program)), name)
    arguments = problem.memory("device", lambda: upload(problem))
    values = [part for value in arguments.values() for part in with_offset(value)]
    enqueue = functools.partial(host[f"{symbol}_cl"], program, cl.queue, *values, 0, None, None)
    return enqueuing(name, enqueue, problem, arguments)


def obvious_kernel(grid: str, body: str) -> Peer:
    """A work-item for each point of `grid`, such as "[N, M]", whose coordinates are j and i."""

    def contenders(problem: Problem) -> list[Contender]:
        cl = driver()
        parameters = ", ".join(
            ("global " if p.is_tensor else "") + p.declaration.replace("*", "*restrict ")
            for p in problem.parameters
        )
        source = f"""typedef long int64_t;
            kernel void obvious({parameters})
            {{ const long j = get_global_id(0), i = get_global_id(1); {body} }}"""
        text = ctypes.c_char_p(source.encode())
        program = cl.create("clCreateProgramWithSource", cl.context, 1, byref(text), None)
        cl.call("clBuildProgram", program, 0, None, b"-w", None, None)
        kernel = cl.create("clCreateKernel", program, b"obvious")
        arguments = upload(problem)
        for place, argument in enumerate(arguments.values()):
            value = with_offset(argument)[0]
            cl.call("clSetKernelArg", kernel, place, c_size_t(sizeof(value)), byref(value))
        extents = evaluate(grid, problem.case.sizes)
        geometry = (len(extents), None, (c_size_t * len(extents))(*extents), None)
        launch = cl.api.clEnqueueNDRangeKernel
        enqueue = functools.partial(launch, cl.queue, kernel, *geometry, 0, None, None)
        return [enqueuing(OBVIOUS, enqueue, problem, arguments)]

    return contenders
