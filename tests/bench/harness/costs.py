"""What the command itself costs, in time and memory."""

import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from harness.tools import KILN

# A child's peak memory starts at its parent's, so a small process does the measuring.
METER = """
import os, sys, time
start = time.perf_counter()
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of(*arguments: str, repeats: int = 1) -> Cost:
    """The median time and the most memory of kiln, run each time in an empty directory."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-S", "-c", METER, KILN, *arguments]
            runs.append(map(float, subprocess.check_output(command, cwd=directory).split()))
    seconds, megabytes = zip(*runs, strict=True)
    return Cost(statistics.median(seconds), max(megabytes))
