"""Loads an exported model into kiln's library, ONNX Runtime or OpenVINO.

As a program, it prints the seconds from opening the files to a first result, and then the memory
that the model keeps resident. Neither counts importing a runtime, so this imports no PyTorch.
"""

import ctypes
import mmap
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

Call = Callable[[], np.ndarray]
RUNS_TO_SETTLE = 3


def in_kiln(library: Path, weights: Path, x: np.ndarray, shape: tuple[int, ...]) -> Call:
    code, model, y = ctypes.CDLL(str(library)), ctypes.c_void_p(), np.empty(shape, np.float32)
    with weights.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        start = np.frombuffer(mapped, np.uint8).ctypes.data
        if code.model_open(
            ctypes.c_void_p(start), ctypes.c_int64(len(mapped)), ctypes.byref(model)
        ):
            raise RuntimeError("model_open failed")

    def call() -> np.ndarray:
        if code.model_run(model, ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data)):
            raise RuntimeError("model_run failed")
        return y

    return call


def session_of(
    model: bytes | Path, threads: int, profile: Path | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def in_onnx_runtime(file: Path, x: np.ndarray, threads: int) -> Call:
    session = session_of(file, threads)
    return lambda: session.run(None, {"x": x})[0]


def in_openvino(file: Path, x: np.ndarray, threads: int) -> Call:
    sys.modules["openvino_telemetry"] = None  # or importing would report to Intel
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.compile_model(file, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def start_up(directory: Path, file: Path) -> tuple[float, int]:
    example = np.load(directory / "example.npz")
    x, shape = example["x"], example["single"].shape
    before, start = resident_bytes(), time.perf_counter()
    if file.suffix == ".onnx":
        call = in_onnx_runtime(file, x, len(os.sched_getaffinity(0)))
    else:
        call = in_kiln(file, directory / "model.safetensors", x, shape)
    call()
    seconds = time.perf_counter() - start
    for _ in range(RUNS_TO_SETTLE):
        call()
    return seconds, resident_bytes() - before


if __name__ == "__main__":
    print(*start_up(*map(Path, sys.argv[1:])))
