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
expected = int(sys.argv[1])
streams = (1, 2) if expected else (1,)
silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in streams]
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=silence)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status) != expected)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of(*arguments: str, repeats: int = 1, status: int = 0) -> Cost:
    """The median time and the most memory of kiln, run each time in an empty directory.

    It must exit with `status`.
    """
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-S", "-c", METER, str(status), KILN, *arguments]
            runs.append(map(float, subprocess.check_output(command, cwd=directory).split()))
    seconds, megabytes = zip(*runs, strict=True)
    return Cost(statistics.median(seconds), max(megabytes))
