"""Whole models from kiln_torch.export, against ONNX Runtime, OpenVINO and torch.compile."""

import functools
import statistics
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from harness import model_runtimes
from harness.frameworks import returning
from harness.model import ALL_CORES, TUNED, UNTUNED, Figure, Suite
from harness.model_runtimes import Call, in_kiln, in_onnx_runtime, in_openvino
from harness.networks import MODELS, OPSETS, exported, library, seeded
from harness.timing import race
from harness.tools import run
from harness.worker import in_worker

PEER, OPENVINO, INDUCTOR = "ONNX Runtime", "OpenVINO", "torch.compile"
STARTS = 3


def in_inductor(name: str) -> Call:
    """Frozen, so that it too folds batch norm and packs the weights."""
    model, x = seeded(name)
    compiled = torch.compile(model, dynamic=False, options={"freezing": True})
    return torch.no_grad()(lambda: compiled(x).numpy())


def timed(name: str, directory: Path, own: Mapping[str, Path], threads: int) -> dict[str, float]:
    """Each contender's nanoseconds. The other peers race only beside tuned code."""
    example = np.load(directory / "example.npz")
    x, exact, weights = example["x"], example["exact"], directory / "model.safetensors"
    calls = [(side, in_kiln(file, weights, x, exact.shape)) for side, file in own.items()]
    calls += [(PEER, in_onnx_runtime(directory / f"{n}.onnx", x, threads)) for n in OPSETS]
    if TUNED in own:
        calls += [(OPENVINO, in_openvino(directory / f"{OPSETS[0]}.onnx", x, threads))]
        calls += [(INDUCTOR, in_inductor(name))]
    for side, call in calls:
        if not np.linalg.norm(call() - exact) <= 1e-4 * np.linalg.norm(exact):
            raise ValueError(f"{side} is wrong")
    return race([returning(side, call) for side, call in calls], threads)


@functools.cache
def times(name: str, threads: int, is_tuned: bool) -> dict[str, float]:
    own = {TUNED if is_tuned else UNTUNED: library(name, is_tuned)}
    return in_worker(threads, timed, name, exported(name), own, threads, is_alone=True)


@functools.cache
def start_up(name: str, is_peer: bool) -> list[float]:
    """Seconds to the first result, and resident bytes: each the least of any form in any start."""
    directory = exported(name)
    files = [directory / f"{n}.onnx" for n in OPSETS] if is_peer else [library(name, False)]
    command = [sys.executable, "-P", model_runtimes.__file__, directory]
    readings = [map(float, run(*command, file).split()) for file in files * STARTS]
    return list(map(min, zip(*readings, strict=True)))


def error_ratio(name: str) -> float:
    example = np.load(exported(name) / "example.npz")
    x, exact, weights = example["x"], example["exact"], exported(name) / "model.safetensors"
    y = in_kiln(library(name, False), weights, x, exact.shape)()
    return float(np.linalg.norm(y - exact) / np.linalg.norm(example["single"] - exact))


def for_each_model(subject: str, measure: Callable[[str], float], **target: float) -> list[Figure]:
    return [Figure(f"{subject}: {x}", lambda _, x=x: measure(x), **target) for x in MODELS]


def speed(
    peer: str, own: str, threads: int, each: float | None, mean: float | None
) -> list[Figure]:
    def ratio(name: str) -> float:
        found = times(name, threads, own == TUNED)
        return found[peer] / found[own]

    subject = f"{own} against {peer} on {'one core' if threads == 1 else 'all cores'}"
    overall = Figure(
        f"{subject}: geometric mean",
        lambda _: statistics.geometric_mean(map(ratio, MODELS)),
        least=mean,
        needs_tuning=own == TUNED,
    )
    return [*for_each_model(subject, ratio, least=each, needs_tuning=own == TUNED), overall]


def speeds(threads: int) -> list[Figure]:
    return [
        *speed(PEER, UNTUNED, threads, 0.9, 1.1),
        *speed(PEER, TUNED, threads, 0.9, 1.25),
        *speed(OPENVINO, TUNED, threads, None, None),
        *speed(INDUCTOR, TUNED, threads, None, None),
    ]


def share_of_peers(reading: int) -> Callable[[str], float]:
    return lambda name: start_up(name, False)[reading] / start_up(name, True)[reading]


SUITE = Suite(
    figures=[
        *for_each_model(f"{UNTUNED}, ms on one core", lambda x: times(x, 1, False)[UNTUNED] / 1e6),
        *speeds(1),
        *speeds(ALL_CORES),
        *for_each_model(f"time to a first result, over {PEER}'s", share_of_peers(0), most=1),
        *for_each_model(f"resident memory, over {PEER}'s", share_of_peers(1), most=1),
        *for_each_model("error against f64, over PyTorch's", error_ratio, most=2),
    ]
)
