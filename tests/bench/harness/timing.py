"""Times contenders in turns."""

import ctypes
import functools
import gc
import math
import os
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.native import load
from harness.problem import Contender
from harness.tools import shared_object

SAMPLE_NS = 500_000
COLD_CALL_NS = (
    5_000_000  # a call this long is not helped by one before it, unless that wakes a pool
)
SECONDS_EACH = 0.03
WARMING_SAMPLES = 3
LEAST_ROUNDS = 9
QUALIFYING_ROUNDS = 3
HOPELESS = 4  # times the fastest peer's time
NAP_SECONDS = 0.012  # past a tick, which is when a spinning thread's time is counted
MOST_NAPS = 200

# OpenMP's threads spin, so two that wake on one core cost a whole time slice. OMP_PROC_BIND will
# not do: it pins the first thread for good, and every other pool would inherit its one core.
OPENMP_PINNER = """
#define _GNU_SOURCE
#include <omp.h>
#include <sched.h>
void pin_threads(const int *cores, int count)
{
#pragma omp parallel num_threads(count)
    {
        cpu_set_t core;
        CPU_ZERO(&core);
        CPU_SET(cores[omp_get_thread_num()], &core);
        sched_setaffinity(0, sizeof core, &core);
    }
}
"""


@dataclass
class Runner:
    contender: Contender
    calls: int = 1
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


@functools.cache
def openmp_pinner() -> ctypes.CDLL:
    return load(shared_object("cc", [OPENMP_PINNER], ["-fopenmp"]))


@contextmanager
def steady_conditions() -> Iterator[None]:
    cores = sorted(os.sched_getaffinity(0))
    openmp_pinner().pin_threads((ctypes.c_int * len(cores))(*cores), len(cores))
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        os.sched_setaffinity(0, cores)


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, on the cores that the next one needs."""
    for _ in range(MOST_NAPS):
        start = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - start < NAP_SECONDS / 4:
            return


def take_sample(runner: Runner, threads: int) -> float:
    """On one core the process's own clock leaves out the time that other programs take."""
    if runner.contender.own_time:
        return runner.contender.own_time(runner.calls)
    clock = time.process_time_ns if threads == 1 else time.perf_counter_ns
    if threads > 1:
        wait_until_idle()
    if threads > 1 or not runner.samples or runner.samples[-1] < COLD_CALL_NS:
        runner.contender.repeat(runner.calls)
    start = clock()
    runner.contender.repeat(runner.calls)
    return max(clock() - start, 1) / runner.calls


def warm_time(runner: Runner, threads: int) -> float:
    """A cold first sample would leave a contender fewer calls to warm up with in every round."""
    first = take_sample(runner, threads)
    more = WARMING_SAMPLES if first < COLD_CALL_NS else 0
    return min([first, *(take_sample(runner, threads) for _ in range(more))])


def calibrate(runner: Runner, threads: int) -> None:
    while (each := warm_time(runner, threads)) * runner.calls < SAMPLE_NS / 2:
        runner.calls = math.ceil(SAMPLE_NS / each)


def race(contenders: Sequence[Contender], threads: int, length: float = 1) -> dict[str, float]:
    """The median nanoseconds of a call, for the fastest contender of each name."""
    with steady_conditions():
        runners = [Runner(contender) for contender in contenders]
        for runner in runners:
            calibrate(runner, threads)
        run_rounds(runners, threads, length)
    times: dict[str, float] = {}
    for runner in runners:
        name = runner.contender.name
        times[name] = min(runner.median, times.get(name, math.inf))
    return times


def run_rounds(runners: Sequence[Runner], threads: int, length: float) -> None:
    order = random.Random(0)
    running = list(runners)
    deadline = time.process_time() + length * SECONDS_EACH * threads * len(runners)
    rounds = 0
    while rounds < LEAST_ROUNDS or time.process_time() < deadline:
        order.shuffle(running)
        for runner in running:
            runner.samples.append(take_sample(runner, threads))
        rounds += 1
        if rounds == QUALIFYING_ROUNDS:
            running = still_in_contention(running)


def still_in_contention(runners: Sequence[Runner]) -> list[Runner]:
    """Only peers drop out, and only behind another peer, so no ratio rests on few samples."""
    entrants = [runner for runner in runners if runner.contender.results]
    peers = [runner for runner in entrants if not runner.contender.name.startswith("kiln")]
    slowest = max(HOPELESS * min((peer.median for peer in peers), default=0), COLD_CALL_NS)
    return [runner for runner in runners if runner not in peers or runner.median <= slowest]
