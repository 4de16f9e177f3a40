"""The catalogue's convolutions and pooling against ONNX Runtime, for the suite `language`."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from harness.model import Case
from harness.problem import Contender, Peer, Problem
from torch.nn import functional

LEAST_RATIO = 0.8
EFFORT = 3

Tensors = Sequence[torch.Tensor]


def onnx_runtime(operator: str, arrange: Callable[..., Tensors], **attributes: Any) -> Peer:
    """Imported late, so that without it only the cases that need it fail."""

    def contenders(problem: Problem) -> list[Contender]:
        image, *weights = problem.inputs(problem.arguments())
        node = importlib.import_module("harness.onnx_runtime").node
        return [node(operator, image, arrange(*weights), **attributes)]

    return contenders


def window(size: int, stride: int) -> dict[str, list[int]]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}


def on_planes(function: Callable[..., torch.Tensor], x: torch.Tensor, *rest: Any) -> torch.Tensor:
    return function(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)


def on_image(kernel: str, side: int, channels: dict[str, int], *rest: Any, **bindings: int) -> Case:
    sizes = {"B": 1, "H": side, "W": side, **channels}
    return Case(kernel, sizes, *rest, bindings=bindings, effort=EFFORT, least_ratio=LEAST_RATIO)


def convolution(side: int, inputs: int, outputs: int, size: int, stride: int = 1) -> Case:
    def arrange(weight: torch.Tensor, bias: torch.Tensor) -> Tensors:
        return weight.permute(3, 2, 0, 1).contiguous(), bias

    def formula(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        return on_planes(functional.conv2d, x, *arrange(*weights), stride, size // 2)

    peers = [onnx_runtime("Conv", arrange, **window(size, stride))]
    bindings = {"KH": size, "KW": size, "stride": stride, "padding": size // 2, "dilation": 1}
    channels = {"C": inputs, "F": outputs}
    return on_image("conv2d", side, channels, formula, peers, **bindings, groups=1)


def depthwise(side: int, channels: int, size: int, stride: int) -> Case:
    def arrange(weight: torch.Tensor, bias: torch.Tensor) -> Tensors:
        return weight.permute(2, 0, 1).unsqueeze(1).contiguous(), bias

    def formula(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        return on_planes(functional.conv2d, x, *arrange(*weights), stride, size // 2, 1, channels)

    peers = [onnx_runtime("Conv", arrange, group=channels, **window(size, stride))]
    bindings = {"KH": size, "KW": size, "stride": stride, "padding": size // 2, "dilation": 1}
    return on_image("depthwise_conv2d", side, {"C": channels}, formula, peers, **bindings)


def max_pool(side: int, channels: int, size: int, stride: int) -> Case:
    def formula(x: torch.Tensor) -> torch.Tensor:
        return on_planes(functional.max_pool2d, x, size, stride, size // 2)

    peers = [onnx_runtime("MaxPool", tuple, **window(size, stride))]
    bindings = {"size": size, "stride": stride, "padding": size // 2}
    return on_image("max_pool2d", side, {"C": channels}, formula, peers, **bindings)


# Layers of ResNet-50 and MobileNet.
CASES = [
    convolution(56, 64, 64, size=3),
    convolution(14, 256, 256, size=3),
    convolution(224, 3, 64, size=7, stride=2),
    convolution(56, 64, 256, size=1),
    depthwise(56, 128, size=3, stride=1),
    depthwise(112, 64, size=3, stride=2),
    max_pool(112, 64, size=3, stride=2),
]
