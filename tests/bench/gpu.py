"""`./dev gpu`: checks kiln's CUDA on a GPU, then times the benchmark cases and tunes them.

It needs only the standard library. PyTorch is measured beside kiln where it is installed.
"""

import argparse
import sys
import time

from on_gpu.checks import check
from on_gpu.speed import benchmark
from on_gpu.tools import kiln

NO_GPU = 3
CHECKS_SHARE = 0.35  # of the time, if the benchmark follows


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda:0", help="or sim, to try this script")
    parser.add_argument("--only", choices=["check", "bench"])
    parser.add_argument("-k", default="", metavar="NAME", help="kernels whose names start so")
    parser.add_argument("--sample", type=int, default=0, help="kernels to check from each set")
    parser.add_argument("--minutes", type=float, default=7.5, help="for everything")
    parser.add_argument("--all", action="store_true", help="the whole catalogue, with no hurry")
    options = parser.parse_args()
    if options.device not in [device["id"] for device in kiln("devices")]:
        print(
            f"There is no GPU {options.device} here, so nothing was checked or measured.\n"
            "Copy this directory, with build/, to a machine that has one and the CUDA Toolkit, "
            "and run ./dev gpu there."
        )
        return NO_GPU

    def deadline(share: float) -> float | None:
        return None if options.all else start + 60 * options.minutes * share

    faults = []
    if options.only != "bench":
        faults += check(options, deadline(1 if options.only else CHECKS_SHARE))
    if options.only != "check":
        faults += benchmark(options, deadline(1))
    print(f"\nFailed: {'; '.join(faults)}" if faults else "\nAll that was run passed.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
