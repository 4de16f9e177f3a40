"""One node of ONNX Runtime as a peer, timed by its own profiler.

With every optimisation on, it packs the weights as the session starts, and works on images in a
blocked layout. In a network, images stay in that layout from node to node, so the nodes that
convert to it and from it are not counted. Nor is the call from Python.
"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from harness.problem import Contender

OPSET, IR_VERSION = 17, 8
WARM_UP_CALLS, LEAST_CALLS = 3, 5


def model_of(
    operator: str, x: np.ndarray, weights: Sequence[np.ndarray], attributes: Mapping[str, Any]
) -> bytes:
    constants = [numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(weights)]
    inputs = ["x", *(constant.name for constant in constants)]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def session_of(model: bytes, profile: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def node_nanoseconds(model: bytes, operator: str, x: np.ndarray, calls: int) -> float:
    """A session gives its profile only once, so each sample has its own.

    The profiler reads the wall clock, which also counts other programs' turns on the core. So the
    fastest call stands for the sample.
    """
    with tempfile.TemporaryDirectory() as directory:
        session = session_of(model, Path(directory, "profile"))
        for _ in range(WARM_UP_CALLS + max(calls, LEAST_CALLS)):
            session.run(None, {"x": x})
        events = json.loads(Path(session.end_profiling()).read_text())
    microseconds = [event["dur"] for event in events if event["args"].get("op_name") == operator]
    return 1000 * min(microseconds[WARM_UP_CALLS:])


def node(
    operator: str, image: torch.Tensor, weights: Sequence[torch.Tensor], **attributes: Any
) -> Contender:
    """The image and the result are NHWC. The weights are as ONNX has them."""
    x = image.permute(0, 3, 1, 2).contiguous().numpy()
    model = model_of(operator, x, [weight.numpy() for weight in weights], attributes)
    session = session_of(model)
    latest = []

    def repeat(calls: int) -> None:
        for _ in range(calls):
            latest[:] = session.run(None, {"x": x})

    return Contender(
        "ONNX Runtime",
        repeat,
        lambda: [torch.from_numpy(y).permute(0, 2, 3, 1) for y in latest],
        own_time=lambda calls: node_nanoseconds(model, operator, x, calls),
    )
