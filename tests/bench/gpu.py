"""`./dev gpu`: checks kiln's CUDA on a GPU, then tunes the benchmark cases and compares them.

It needs only the standard library. PyTorch is measured beside kiln where it is installed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

try:
    import torch
    from torch.nn import functional as F
except ImportError:
    torch = None

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
KILN = str(BUILD / "src/cli/kiln")
CHECK = str(BUILD / "tests/check_device")
RESULTS = BUILD / "gpu"
TEST_ENVIRONMENT = {"KILN": KILN, "KILN_SOURCE": str(ROOT)}

LEAST_COPY_SHARE = 0.9
LEAST_CUBLAS_SHARE = 0.6
NO_GPU = 3


@dataclass(frozen=True)
class Case:
    kernel: str
    dtype: str
    sizes: Mapping[str, int]
    inputs: Sequence[str]  # each tensor's dimensions, a letter for each
    formula: Callable[..., Any]
    bound: str = ""  # the sizes that are fixed when generating
    is_product: bool = False
    least_ratio: float = 0  # over PyTorch eager


def pointwise(kernel: str, dtype: str, formula: Callable[..., Any], operands: int = 1) -> Case:
    return Case(kernel, dtype, {"N": 1 << 27}, ["N"] * operands, formula)


def rows(kernel: str, dtype: str, inputs: Sequence[str], formula: Callable[..., Any]) -> Case:
    return Case(kernel, dtype, {"M": 32768, "N": 4096}, inputs, formula)


def product(kernel: str, dtype: str, inputs: Sequence[str], formula, least: float = 0) -> Case:
    sizes = {"M": 4096, "K": 4096, "N": 4096}
    return Case(kernel, dtype, sizes, inputs, formula, is_product=True, least_ratio=least)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q[None], k[None], v[None])


HEADS = {"H": 32, "S": 4096, "L": 4096, "D": 64}
CASES = [
    pointwise("add", "f32", lambda a, b: a + b, operands=2),
    pointwise("gelu", "f32", lambda x: F.gelu(x)),
    pointwise("gelu", "f16", lambda x: F.gelu(x)),
    pointwise("silu", "f16", lambda x: F.silu(x)),
    pointwise("sigmoid", "bf16", lambda x: x.sigmoid()),
    pointwise("tanh", "bf16", lambda x: x.tanh()),
    rows("softmax", "f32", ["MN"], lambda x: x.softmax(1)),
    rows("softmax", "f16", ["MN"], lambda x: x.softmax(1)),
    rows("rms_norm", "bf16", ["MN", "N"], lambda x, w: F.rms_norm(x, w.shape, w)),
    rows("layer_norm", "f16", ["MN", "N", "N"], lambda x, w, b: F.layer_norm(x, w.shape, w, b)),
    rows("reduce_sum", "f32", ["MN"], lambda x: x.sum(1)),
    rows("transpose", "f16", ["MN"], lambda x: x.T.contiguous()),
    product("matmul", "f16", ["MK", "KN"], lambda a, b: a @ b, least=LEAST_CUBLAS_SHARE),
    product("linear", "bf16", ["MK", "NK", "N"], lambda x, w, b: F.linear(x, w, b)),
    product("matmul", "f32", ["MK", "KN"], lambda a, b: a @ b),
    Case("attention", "f16", HEADS, ["HSD", "HLD", "HLD"], attention, bound="D", is_product=True),
]


def kiln(*words: str) -> Any:
    return json.loads(subprocess.check_output([KILN, *words, "--json"], text=True))


def passes(title: str, command: Sequence[str], **environment: str) -> bool:
    print(f"\n== {title}", flush=True)
    environment |= TEST_ENVIRONMENT
    return subprocess.run(command, env=os.environ | environment, check=False).returncode == 0


def check(device: str, options: argparse.Namespace) -> list[str]:
    """Gives the titles of the checks that fail."""
    common = [CHECK, "-n", str(options.sample), *(["-k", options.k] if options.k else [])]
    checks = {
        "the catalogue": [*common, device, "catalogue"],
        "whole kernels and their variants": [*common, "-v", "2", device, "examples", "gpu"],
    }
    if device != "sim":
        checks["inside a captured graph"] = [*common, "-g", device, "examples", "gpu"]
        if shutil.which("compute-sanitizer"):
            for tool in ("memcheck", "racecheck", "synccheck"):
                sanitizer = ["compute-sanitizer", "--error-exitcode=1", f"--tool={tool}"]
                checks[f"under {tool}"] = [*sanitizer, *common, device, "examples", "gpu"]
        else:
            print("compute-sanitizer is not on the PATH, so nothing runs under it.")
    if not options.sample and not options.k:
        for source in sorted((ROOT / "tests").glob("test_*.c")):
            if "ON_EVERY_DEVICE" in source.read_text():
                checks[source.stem] = [str(BUILD / "tests" / source.stem)]
    pattern = "*_on_sim" if device == "sim" else "*_on_cuda"
    return [
        title for title, command in checks.items() if not passes(title, command, KILN_TEST=pattern)
    ]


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


def time_peers(case: Case, sizes: Mapping[str, int], place: str) -> dict[str, float]:
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[case.dtype]
    inputs = [torch.randn([sizes[d] for d in dims], device=place).to(dtype) for dims in case.inputs]
    times = {"eager": nanoseconds_of(case.formula, inputs)}
    try:
        torch.compiler.reset()
        times["compile"] = nanoseconds_of(torch.compile(case.formula, dynamic=False), inputs)
    except Exception as error:  # It needs Triton and a compiler, and fails in many ways without.
        print(f"torch.compile failed: {str(error).splitlines()[0]}", file=sys.stderr)
    return times


def measure(case: Case, device: str, budget: float, peers_place: str | None) -> dict[str, Any]:
    sizes = {name: min(n, 32) if device == "sim" else n for name, n in case.sizes.items()}
    words = [case.kernel, "--dtype", case.dtype, "-t", "cuda", "--device", device]
    words += ["--db", str(RESULTS / "kiln.db")]
    words += [
        "--size",
        ",".join(f"{name}={n}" for name, n in sizes.items() if name not in case.bound),
    ]
    words += [f"-D{name}={sizes[name]}" for name in case.bound]
    kiln("tune", *words, "--budget", str(budget * (4 if case.is_product else 1)))
    (result,) = kiln("bench", *words)
    return result | {"peers": time_peers(case, sizes, peers_place) if peers_place else {}}


def copy_bandwidth(device: str) -> float:
    """In GB/s: the better of cudaMemcpy and a plain kernel, far past the caches; 0 for sim."""
    return float(subprocess.check_output([CHECK, device], env=os.environ | TEST_ENVIRONMENT))


def report(case: Case, result: Mapping[str, Any], bandwidth: float) -> bool:
    """Prints a row, and gives whether it meets its target."""
    own, peers = result["median_ns"], result["peers"]
    share = result["gb_per_s"] / bandwidth if bandwidth and not case.is_product else None
    ratios = {name: peer / own for name, peer in peers.items()}
    is_met = not bandwidth or (
        (share is None or share >= LEAST_COPY_SHARE)
        and ratios.get("eager", case.least_ratio) >= case.least_ratio
    )
    rate = result["gflop_per_s"] if case.is_product else result["gb_per_s"]
    cells = [
        f"{own / 1000:.1f}",
        f"{rate:.0f} {'GFLOP/s' if case.is_product else 'GB/s'}",
        f"{share:.0%}" if share else "-",
        *(f"{ratios[name]:.2f}x" if name in ratios else "-" for name in ("eager", "compile")),
    ]
    print_row(f"{case.kernel} {case.dtype}", cells, result["config"] + ("" if is_met else "  MISS"))
    return is_met


def print_row(name: str, cells: Sequence[str], note: str) -> None:
    print(f"{name:18}{''.join(f'{cell:>16}' for cell in cells)}  {note}", flush=True)


def find_peers(device: str) -> str | None:
    """Where PyTorch should run, if anywhere."""
    if torch and device == "sim":
        return "cpu"
    if torch and torch.cuda.is_available():
        torch.cuda.set_device(device)
        return device
    print("This Python has no PyTorch with CUDA, so there are no peers to compare with.")
    return None


def benchmark(device: str, options: argparse.Namespace) -> list[str]:
    """Gives the cases that fail or miss their targets."""
    print("\n== speed; for matmul and linear, PyTorch eager is cuBLAS")
    RESULTS.mkdir(exist_ok=True)
    peers_place = find_peers(device)
    bandwidth = copy_bandwidth(device)
    print(f"Copy bandwidth: {bandwidth:.0f} GB/s" if bandwidth else "These times mean nothing.")
    print_row("", ["microseconds", "rate", "of copy", "over eager", "over compile"], "")
    results, faults = [], []
    for case in CASES:
        if not case.kernel.startswith(options.k):
            continue
        try:
            results.append(measure(case, device, options.budget, peers_place))
        except subprocess.CalledProcessError:
            faults.append(f"tuning {case.kernel} {case.dtype}")
            continue
        if not report(case, results[-1], bandwidth):
            faults.append(f"the target for {case.kernel} {case.dtype}")
    (RESULTS / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda:0", help="or sim, to try this script")
    parser.add_argument("--only", choices=["check", "bench"])
    parser.add_argument("-k", default="", metavar="NAME", help="kernels whose names start so")
    parser.add_argument("--sample", type=int, default=0, help="kernels to check from each set")
    parser.add_argument("--budget", type=float, default=20, help="seconds of tuning for each case")
    options = parser.parse_args()
    if options.device not in [device["id"] for device in kiln("devices")]:
        print(
            f"There is no GPU {options.device} here, so nothing was checked or measured.\n"
            "Copy this directory, with build/, to a machine that has one and the CUDA Toolkit, "
            "and run ./dev gpu there."
        )
        return NO_GPU
    faults = check(options.device, options) if options.only != "bench" else []
    if options.only != "check":
        faults += benchmark(options.device, options)
    print(f"\nFailed: {'; '.join(faults)}" if faults else "\nAll that was run passed.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
