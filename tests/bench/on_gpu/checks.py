"""Compares kernels with the interpreter on the device, with a compiler busy on each core."""

import argparse
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from on_gpu.tools import BUILD, CHECK, ROOT, TEST_ENVIRONMENT

CATALOGUE_SAMPLES, CATALOGUE_SAMPLE = 4, 30


def commands(options: argparse.Namespace) -> dict[str, list[str]]:
    """By title. What only a GPU does comes first, in case the time runs out."""
    device = options.device
    check = [CHECK, "-n", str(options.sample), *(["-k", options.k] if options.k else [])]
    checks = {
        "the GPU's own paths": [*check, device, "gpu"],
        "their variants": [*check, "-v", "2", device, "gpu"],
        "with a lent workspace": [*check, "-l", device, "gpu", "examples"],
        "whole kernels and their variants": [*check, "-v", "1", device, "examples"],
    }
    if device != "sim":
        checks["inside a captured graph"] = [*check, "-g", device, "gpu"]
        if not shutil.which("compute-sanitizer"):
            print("compute-sanitizer is not on the PATH, so nothing runs under it.")
        else:
            for tool in ("memcheck", "racecheck", "synccheck"):
                sanitizer = ["compute-sanitizer", "--error-exitcode=1", f"--tool={tool}"]
                checks[f"under {tool}"] = [*sanitizer, *check, device, "gpu"]
    if options.sample or options.k:
        return checks | {"the catalogue": [*check, device, "catalogue"]}
    for source in sorted((ROOT / "tests").glob("test_*.c")):
        if re.search("ON_EVERY_DEVICE|ON_DEVICE.*cuda", source.read_text()):
            checks[source.stem] = [str(BUILD / "tests" / source.stem)]
    if options.all:
        return checks | {"the catalogue": [CHECK, device, "catalogue"]}
    for seed in range(CATALOGUE_SAMPLES):
        sample = ["-n", str(CATALOGUE_SAMPLE), "-s", str(seed)]
        checks[f"sample {seed} of the catalogue"] = [CHECK, *sample, device, "catalogue"]
    return checks


def fault_of(title: str, command: list[str], device: str, deadline: float | None) -> str | None:
    environment = TEST_ENVIRONMENT | {"KILN_TEST": f"*_on_{device.split(':')[0]}"}
    try:
        run = subprocess.run(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=deadline and deadline - time.monotonic(),
        )
    except subprocess.TimeoutExpired:
        return f"{title} (out of time)"
    print(
        f"== {title}: FAILED\n{run.stdout}" if run.returncode else f"== {title}: passed", flush=True
    )
    return title if run.returncode else None


def check(options: argparse.Namespace, deadline: float | None) -> list[str]:
    """Gives the titles of the checks that fail or do not finish."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = pool.map(
            lambda item: fault_of(*item, options.device, deadline), commands(options).items()
        )
        return [fault for fault in faults if fault]
