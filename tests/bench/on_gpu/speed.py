"""Times the cases beside PyTorch and a copy, and then tunes them in whatever time is left."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

try:
    import torch
except ImportError:
    torch = None

from on_gpu.cases import CASES, Case
from on_gpu.tools import BUILD, CHECK, TEST_ENVIRONMENT, kiln

RESULTS = BUILD / "gpu"
LEAST_COPY_SHARE = 0.9
LEAST_BUDGET, UNHURRIED_BUDGET = 10, 60  # seconds of tuning for a case
OVERRUN = 1.2  # of a budget, at most


def nanoseconds_of(function: Callable[..., Any], inputs: Sequence[Any]) -> float:
    """The median over batches of calls made back to back, as kiln times its own."""
    calls = 20
    wait = torch.cuda.synchronize if inputs[0].is_cuda else lambda: None
    times = []
    for _ in range(8):
        wait()
        start = time.perf_counter_ns()
        for _ in range(calls):
            function(*inputs)
        wait()
        times.append((time.perf_counter_ns() - start) / calls)
    return statistics.median(times[1:])


def sizes_on(device: str, case: Case) -> dict[str, int]:
    return {name: min(n, 32) if device == "sim" else n for name, n in case.sizes.items()}


def time_peers(case: Case, options: argparse.Namespace, place: str) -> dict[str, float]:
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[case.dtype]
    sizes = sizes_on(options.device, case)
    inputs = [torch.randn([sizes[d] for d in dims], device=place).to(dtype) for dims in case.inputs]
    times = {"eager": nanoseconds_of(case.formula, inputs)}
    if options.all:
        torch.compiler.reset()
        times["compile"] = nanoseconds_of(torch.compile(case.formula, dynamic=False), inputs)
    return times


def words_for(case: Case, device: str) -> list[str]:
    """Scratch is lent, as PyTorch's own comes from its caching allocator."""
    sizes = sizes_on(device, case)
    words = ["-e", case.source] if case.source else [case.kernel]
    words += ["--dtype", case.dtype] if case.dtype else []
    words += [f"-D{name}={sizes.pop(name)}" for name in case.bound]
    words += ["--size", ",".join(f"{name}={n}" for name, n in sizes.items())]
    return [*words, "-t", "cuda", "--device", device, "--team"]


def print_row(name: str, cells: Sequence[str], note: str = "") -> None:
    print(f"{name:42}{''.join(f'{cell:>13}' for cell in cells)}  {note}", flush=True)


def report(case: Case, result: Mapping[str, Any], bandwidth: float) -> bool:
    """Prints a row, and gives whether it meets its target."""
    gain = result.get("gain", 1)
    own = result["median_ns"] / gain
    share = result["gb_per_s"] * gain / bandwidth if bandwidth else 0
    ratios = {name: peer / own for name, peer in result["peers"].items()}
    is_met = not bandwidth or (
        (not case.fills_memory or share >= LEAST_COPY_SHARE)
        and ratios.get("eager", case.least_ratio) >= case.least_ratio
    )
    cells = [
        f"{own / 1000:.1f}",
        f"{result['gflop_per_s'] * gain:.0f}",
        f"{share:.0%}",
        *(f"{ratios[name]:.2f}x" if name in ratios else "-" for name in ("eager", "compile")),
    ]
    print_row(case.title, cells, result["config"] + ("" if is_met else "  MISS"))
    return is_met


def find_peers(device: str) -> str | None:
    """Where PyTorch should run, if anywhere."""
    if torch and device == "sim":
        return "cpu"
    if torch and torch.cuda.is_available():
        torch.cuda.set_device(device)
        return device
    print("This Python has no PyTorch with CUDA, so there are no peers to compare with.")
    return None


def untuned(case: Case, options: argparse.Namespace, place: str | None) -> dict[str, Any]:
    (result,) = kiln("bench", *words_for(case, options.device))
    peers = time_peers(case, options, place) if place and case.formula else {}
    return result | {"peers": peers}


def tuned(case: Case, device: str, budget: float) -> dict[str, Any]:
    records = ["--db", str(RESULTS / "kiln.db"), "--budget", str(budget)]
    (result,) = kiln("tune", *words_for(case, device), *records)
    return {"gain": result["gain"], "config": result["winner"]["config"]}


def benchmark(options: argparse.Namespace, deadline: float | None) -> list[str]:
    """Gives the cases that fail, are not reached or miss their targets."""

    def left() -> float:
        return deadline - time.monotonic() if deadline else float("inf")

    RESULTS.mkdir(exist_ok=True)
    place = find_peers(options.device)
    bandwidth = float(subprocess.check_output([CHECK, options.device], env=TEST_ENVIRONMENT))
    print(f"A copy moves {bandwidth:.0f} GB/s." if bandwidth else "These times mean nothing.")
    print_row("== untuned", ["microseconds", "GFLOP/s", "of copy", "over eager", "over compile"])
    cases = [case for case in CASES if case.kernel.startswith(options.k)]
    results, faults = {}, {}
    for case in cases:
        if left() < LEAST_BUDGET:
            faults[case.title] = "out of time"
            continue
        try:
            results[case.title] = untuned(case, options, place)
        except subprocess.CalledProcessError:
            faults[case.title] = "failed"
            continue
        if not report(case, results[case.title], bandwidth):
            faults[case.title] = "missed its target"

    print_row("== tuned, those that missed first", [])
    waiting = sorted((c for c in cases if c.title in results), key=lambda c: c.title not in faults)
    while waiting and left() >= OVERRUN * LEAST_BUDGET:
        budget = min(max(left() / len(waiting) / OVERRUN, LEAST_BUDGET), UNHURRIED_BUDGET)
        case = waiting.pop(0)
        try:
            results[case.title] |= tuned(case, options.device, budget)
        except subprocess.CalledProcessError:
            faults[case.title] = "failed in tuning"
            continue
        if report(case, results[case.title], bandwidth):
            faults.pop(case.title, None)
    if waiting:
        print(f"There was no time to tune {len(waiting)} of the cases.")
    (RESULTS / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    return [f"{title} ({why})" for title, why in faults.items()]
