"""Products and convolutions of bytes against ONNX Runtime, bit for bit, for the suite `quant`."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from harness.model import Case
from harness.problem import Contender, Peer, Problem, integers, uniform
from harness.tools import ROOT
from harness.yardsticks import multiplying, reading
from torch.nn import functional

from suites.convolutions import on_planes, window

SOURCE = (ROOT / "tests/bench/kernels/int8.kiln").read_text()
ZEROS = {"x_zero": 121, "y_zero": 134}
EFFORT = 2


def onnx_runtime(operator: str, arrange: Callable[..., list[Any]], **attributes: Any) -> Peer:
    """`arrange` makes the node's other inputs from the kernel's."""

    def contenders(problem: Problem) -> list[Contender]:
        x, *rest = problem.inputs(problem.arguments())
        constants = [torch.as_tensor(value) for value in arrange(*rest)]
        node = importlib.import_module("harness.onnx_runtime").node
        return [node(operator, x, constants, problem.case.threads, **attributes)]

    return contenders


def scaled_inputs(w, scale, x_zero, y_zero) -> list[Any]:
    """The activations' scales are 1, so that the weights' is the whole multiplier."""
    one, no_zeros = np.float32(1), torch.zeros(len(scale), dtype=torch.int8)
    return [one, np.uint8(x_zero), w, scale, no_zeros, one, np.uint8(y_zero)]


def requantise(totals, scale, zero):
    return ((totals.float() * scale.float()).round() + zero).clamp(0, 255)


def int8_case(kernel: str, sizes, formula, peer: Peer, terms: int, outputs: int, **details) -> Case:
    """Weights have 7 bits, since with 8 the sums of ONNX Runtime saturate where it lacks VNNI."""
    spread = 74 * 37 * terms**0.5
    data = {
        "x": integers(0, 256),
        "w": integers(-64, 64),
        "bias": integers(-5000, 5000),
        "scale": uniform(25 / spread, 75 / spread),
    }
    details.setdefault("yardstick", multiplying(terms * outputs, "i8"))
    details.setdefault("scalars", ZEROS)
    return Case(kernel, sizes, formula, [peer], None, SOURCE, data=data, effort=EFFORT, **details)


def integer_matmul(m: int, k: int, n: int, **details) -> Case:
    return int8_case(
        "integer_matmul",
        {"M": m, "K": k, "N": n},
        lambda x, w, x_zero: (x.double() - x_zero) @ w.double(),
        onnx_runtime("MatMulInteger", lambda w, x_zero: [w, np.uint8(x_zero)]),
        k,
        m * n,
        scalars={"x_zero": ZEROS["x_zero"]},
        packed="w",
        **details,
    )


def matmul(m: int, k: int, n: int, **details) -> Case:
    def formula(x, w, scale, x_zero, y_zero):
        return requantise((x.double() - x_zero) @ w.double(), scale, y_zero)

    if m == 1:
        details["yardstick"] = reading("w")
    sizes, peer = {"M": m, "K": k, "N": n}, onnx_runtime("QLinearMatMul", scaled_inputs)
    return int8_case("int8_matmul", sizes, formula, peer, k, m * n, packed="w", **details)


def convolution(side: int, inputs: int, outputs: int | None, size: int, stride: int, **details):
    """With no `outputs` it is depthwise."""
    groups = 1 if outputs else inputs

    def filters(w):
        return (w if outputs else w.unsqueeze(2)).permute(3, 2, 0, 1).contiguous()

    def arrange(w, scale, bias, x_zero, y_zero):
        return [*scaled_inputs(filters(w), scale, x_zero, y_zero), bias]

    def formula(x, w, scale, bias, x_zero, y_zero):
        rest = filters(w).double(), bias.double(), stride, size // 2, 1, groups
        return requantise(
            on_planes(functional.conv2d, x[None].double() - x_zero, *rest), scale, y_zero
        )

    return int8_case(
        "int8_conv" if outputs else "int8_depthwise",
        {"H": side, "W": side, "C": inputs} | ({"F": outputs} if outputs else {}),
        formula,
        onnx_runtime("QLinearConv", arrange, group=groups, **window(size, stride)),
        size * size * inputs // groups,
        (side // stride) ** 2 * (outputs or inputs),
        bindings={"S": size, "stride": stride},
        packed="w" if outputs else None,
        **details,
    )


def cases(threads: int) -> list[Case]:
    """Layers of BERT, of a decoder, of ResNet-50 and of MobileNet."""
    return [
        integer_matmul(128, 768, 768, threads=threads),
        matmul(128, 768, 3072, threads=threads),
        matmul(128, 3072, 768, threads=threads),
        matmul(1, 2048, 2048, threads=threads),
        convolution(56, 64, 64, size=3, stride=1, threads=threads),
        convolution(14, 256, 256, size=3, stride=1, threads=threads),
        convolution(56, 64, 256, size=1, stride=1, threads=threads),
        convolution(224, 3, 64, size=7, stride=2, threads=threads),
        convolution(56, 128, None, size=3, stride=1, threads=threads),
    ]
