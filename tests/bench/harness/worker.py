"""The processes in which everything is timed: one for each number of threads.

Peers size their thread pools once, as they start, so a process is confined to its cores from birth.
"""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar
from unittest.mock import patch

from harness.tools import PEER_CACHE

Result = TypeVar("Result")

PEER_SETTINGS = {
    # With these, a peer that allocates its result reuses memory and takes no page faults.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "TORCHINDUCTOR_CACHE_DIR": str(PEER_CACHE / "inductor"),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
}
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Some machines set these for the sake of old builds. They hold a current OpenBLAS back.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

_workers: dict[int, ProcessPoolExecutor] = {}


def start(threads: int) -> ProcessPoolExecutor:
    cores = os.sched_getaffinity(0)
    settings = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    settings |= PEER_SETTINGS | dict.fromkeys(THREAD_SETTINGS, str(threads))
    os.sched_setaffinity(0, sorted(cores)[-threads:])
    try:
        with patch.dict(os.environ, settings, clear=True):
            worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            worker.submit(os.getpid).result()
    finally:
        os.sched_setaffinity(0, cores)
    return worker


def in_worker(
    threads: int, function: Callable[..., Result], *arguments: Any, is_alone: bool = False
) -> Result:
    """Calls a module's function there. After a crash, the next call gets a new process.

    A call that `is_alone` gets one too, which ends with it and so gives its memory back.
    """
    if is_alone:
        with start(threads) as worker:
            return worker.submit(function, *arguments).result()
    if threads not in _workers:
        _workers[threads] = start(threads)
    try:
        return _workers[threads].submit(function, *arguments).result()
    except BrokenProcessPool:
        del _workers[threads]
        raise
