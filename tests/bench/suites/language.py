"""Scans, a recurrence, sorting, edges, calls and convolutions, each against its usual library."""

import functools
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from harness.frameworks import (
    EAGER,
    Function,
    eager,
    eager_out,
    numpy_formula,
    numpy_out,
    returning,
    to_numpy,
)
from harness.model import Case, Figure, Row, Suite, lowest_ratio
from harness.other_kernels import in_turn, prepare
from harness.problem import Contender, Problem, integers
from scipy.signal import lfilter
from torch.nn import functional

from suites import convolutions, images, sorting
from suites.common import LANGUAGE, mean_figure

FRAME = {"H": 1080, "W": 1920}
BYTES = {"x": integers(0, 256)}
LEVEL = 1 / 1.05

Sizes = Mapping[str, int]


def cumsum(axis: int, rows: int) -> Case:
    formula = functools.partial(torch.cumsum, dim=axis)
    peers = [eager, eager_out(formula), numpy_out(functools.partial(np.cumsum, axis=axis))]
    kernel, source = ("cumsum", "") if axis else ("cumsum_down", LANGUAGE)
    return Case(kernel, {"M": rows, "N": 1024}, formula, peers, source=source, least_ratio=1.5)


def integral_in_opencv(problem: Problem) -> list[Contender]:
    """Imported late, so that without OpenCV only this case fails. Its sums have a zero border."""
    cv2 = importlib.import_module("cv2")
    cv2.setNumThreads(1)
    (x,) = map(to_numpy, problem.inputs(problem.arguments()))
    sums = np.empty(np.add(x.shape, 1), np.int32)
    call = returning("OpenCV", functools.partial(cv2.integral, x, sums, cv2.CV_32S))
    return [replace(call, results=lambda: [torch.from_numpy(sums[1:, 1:])])]


def smoothed(x: np.ndarray, a: float) -> np.ndarray:
    y = x.copy()
    for t in range(1, len(y)):
        y[t] = (1 - a) * y[t - 1] + a * x[t]
    return y


def smoothed_in_scipy(problem: Problem) -> list[Contender]:
    """It filters one channel at a time, so it is also given a copy in which each is contiguous."""
    x, a = map(to_numpy, problem.inputs(problem.arguments()))
    taps, feedback = np.array([a], x.dtype), np.array([1, a - 1], x.dtype)
    channels, state = x.T.copy(), (1 - a) * x[:1]
    return [
        returning("SciPy", lambda: lfilter(taps, feedback, x, 0, state)[0]),
        returning("SciPy", lambda: lfilter(taps, feedback, channels, 1, state.T)[0].T),
    ]


def against_itself(*arguments: Any, **details: Any) -> Case:
    details = {"source": LANGUAGE, "tuned": False, "has_limit": False, **details}
    return Case(*arguments, dtype=None, least_ratio=LEVEL, **details)


def clamped(stencil: str, sizes: Sizes, taps: Sequence[float], **details: Any) -> Case:
    def pad(x: np.ndarray) -> np.ndarray:
        return np.pad(x, len(taps) // 2, "edge")

    def formula(x: np.ndarray) -> np.ndarray:
        y = images.filtered(pad(x), taps, taps)
        return y.round() if x.dtype == np.uint8 else y

    def on_padded_input(problem: Problem) -> list[Contender]:
        arguments = problem.arguments()
        arguments["padded"] = torch.from_numpy(pad(arguments["x"].numpy()))
        repeat = prepare(replace(problem.case, kernel=f"{stencil}_padded"), arguments)
        return [Contender("kiln padded", repeat, lambda: problem.results(arguments))]

    kernel = f"{stencil}_clamped"
    return against_itself(kernel, sizes, numpy_formula(formula), [on_padded_input], **details)


def called(kernel: str, sizes: Sizes, formula: Function) -> Case:
    peers = [in_turn("kiln written out", f"{kernel}_written")]
    return against_itself(f"{kernel}_called", sizes, formula, peers)


def normalised(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, gain.shape, gain, 1e-6)


def lowest_ratio_to_pytorch(rows: Sequence[Row]) -> float:
    return min(row.times[EAGER] / row.time for row in rows)


SCANS = [
    *(cumsum(axis, rows) for axis in (1, 0) for rows in (256, 16384)),
    Case(
        "integral",
        FRAME,
        lambda x: x.cumsum(0).cumsum(1),
        [integral_in_opencv],
        dtype=None,
        source=LANGUAGE,
        data=BYTES,
    ),
    Case(
        "smooth",
        {"S": 4096, "C": 64},
        numpy_formula(smoothed),
        [smoothed_in_scipy],
        dtype=None,
        source=LANGUAGE,
        scalars={"a": 0.125},
        least_ratio=2,
    ),
]

EDGES = [
    clamped("box", {"H": 256, "W": 256}, [1 / 3] * 3),
    clamped("box", FRAME, [1 / 3] * 3),
    clamped("gauss", FRAME, [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16], data=BYTES),
]

CALLS = [
    called("residual", {"M": 512, "N": 1024}, lambda x, skip, gain: normalised(x + skip, gain)),
    called(
        "layer",
        {"M": 128, "K": 768, "N": 768},
        lambda x, gain, w: functional.gelu(normalised(x, gain) @ w),
    ),
]

SUITE = Suite(
    [*SCANS, *sorting.CASES, *EDGES, *CALLS, *convolutions.CASES],
    [
        Figure(
            "Sorting's lowest ratio to PyTorch", lowest_ratio_to_pytorch, sorting.CASES, least=2
        ),
        mean_figure("the convolutions and pooling", convolutions.CASES, least=1),
        Figure(
            "Their lowest ratio", lowest_ratio, convolutions.CASES, least=convolutions.LEAST_RATIO
        ),
    ],
)
