"""NumPy with its AVX-512 code turned off, which takes a process of its own.

Its AVX-512 sorts store with an instruction that Zen 4 microcodes, so there they are several times
slower than its AVX2 ones.
"""

import functools
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

SETTINGS = {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}


@functools.cache
def child() -> subprocess.Popen[bytes]:
    """It runs on this process's cores, and ends when this process does."""
    return subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[1],
        env=os.environ | SETTINGS,
    )


def timed(function: Callable[..., Any], inputs: Sequence[Any], calls: int) -> tuple[float, Any]:
    """The nanoseconds of each call after a first, and what that gave."""
    pickle.dump((function, inputs, calls), child().stdin)
    child().stdin.flush()
    return pickle.load(child().stdout)


def serve() -> None:
    while sys.stdin.buffer.peek():
        function, inputs, calls = pickle.load(sys.stdin.buffer)
        results = function(*inputs)
        start = time.process_time_ns()
        for _ in range(calls):
            function(*inputs)
        pickle.dump(((time.process_time_ns() - start) / calls, results), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
