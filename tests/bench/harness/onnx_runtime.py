"""One node of ONNX Runtime as a peer, timed by its own profiler.

With every optimisation on, it packs the weights as the session starts, and works on images in a
blocked layout. In a network, images stay in that layout from node to node, so the nodes that
convert to it and from it are not counted. Nor is the call from Python.
"""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import helper, numpy_helper

from harness.model_runtimes import session_of
from harness.problem import Contender

OPSET, IR_VERSION = 17, 8
WARM_UP_CALLS, LEAST_CALLS = 3, 5
CORES = os.sched_getaffinity(0)


@contextmanager
def on_cores(cores: set[int]) -> Iterator[None]:
    """A race pins this thread, and a new session's threads would inherit its one core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def model_of(
    operator: str, x: np.ndarray, weights: Sequence[np.ndarray], attributes: Mapping[str, Any]
) -> bytes:
    constants = [numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(weights)]
    inputs = ["x", *(constant.name for constant in constants)]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def node_nanoseconds(model: bytes, threads: int, operator: str, x: np.ndarray, calls: int) -> float:
    """A session gives its profile only once, so each sample has its own.

    The profiler reads the wall clock, which also counts other programs' turns on the core. So the
    fastest call stands for the sample.
    """
    with tempfile.TemporaryDirectory() as directory, on_cores(CORES):
        session = session_of(model, threads, Path(directory, "profile"))
        for _ in range(WARM_UP_CALLS + max(calls, LEAST_CALLS)):
            session.run(None, {"x": x})
        events = json.loads(Path(session.end_profiling()).read_text())
    microseconds = [event["dur"] for event in events if event["args"].get("op_name") == operator]
    return 1000 * min(microseconds[WARM_UP_CALLS:])


def node(
    operator: str,
    data: torch.Tensor,
    weights: Sequence[torch.Tensor],
    threads: int = 1,
    **attributes: Any,
) -> Contender:
    """The data is a matrix, or images with their channels last, as the result is. The weights are
    as ONNX has them."""
    if data.dim() > 2:
        data = data.reshape(-1, *data.shape[-3:])
    x = data.movedim(-1, 1).contiguous().numpy()
    model = model_of(operator, x, [weight.numpy() for weight in weights], attributes)
    session = session_of(model, threads)
    latest = []

    def repeat(calls: int) -> None:
        for _ in range(calls):
            latest[:] = session.run(None, {"x": x})

    return Contender(
        "ONNX Runtime",
        repeat,
        lambda: [torch.from_numpy(y).movedim(1, -1) for y in latest],
        own_time=lambda calls: node_nanoseconds(model, threads, operator, x, calls),
    )
