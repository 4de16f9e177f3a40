"""Whole spaces of variants, timed once, and searches replayed on those times.

A search sees the times of one pass, noise and all. It is judged by the median over the passes of
the best variant that it tried, since the tuner's race would pick that one out.
"""

import contextlib
import functools
import importlib
import io
import json
import math
import random
import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.tools import ROOT, WORK, run

TRIED_SHARE = 0.1
REPEATS = 3  # of each pass, for a search that is random
STUCK_SECONDS = 2  # a local search may circle among the variants that it has tried
ABSENT = -1  # a setting that a variant lacks
STRATEGIES = (
    "bayes_opt",
    "diff_evo",
    "dual_annealing",
    "genetic_algorithm",
    "greedy_ils",
    "greedy_mls",
    "mls",
    "pso",
    "simulated_annealing",
)


@functools.cache
def program() -> Path:
    run("ninja", "-C", ROOT / "build", "tests/spaces")
    return ROOT / "build/tests/spaces"


@dataclass(frozen=True)
class Space:
    name: str
    words: tuple[str, ...]  # as for `kiln tune`

    @functools.cached_property
    def table(self) -> Path:
        """Kept from run to run; delete it to measure again."""
        path = WORK / "spaces" / f"{self.name}.txt"
        if not path.exists():
            text = run(program(), "measure", *self.words)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return path

    @functools.cached_property
    def rows(self) -> list[list[str]]:
        return [line.split() for line in self.table.read_text().splitlines()]

    @functools.cached_property
    def passes(self) -> list[list[float]]:
        return [list(map(float, times)) for times in list(zip(*self.rows, strict=True))[1:]]

    @functools.cached_property
    def truth(self) -> list[float]:
        return [statistics.median(times) for times in zip(*self.passes, strict=True)]

    @property
    def trials(self) -> int:
        return math.ceil(TRIED_SHARE * len(self.rows))


Search = Callable[[Space], Iterable[Sequence[int]]]  # gives the rows that each run tried, in order


def shortfall(space: Space, search: Search) -> float:
    """The best time found over the best that there is. The default is always known."""
    found = [min(space.truth[row] for row in [0, *rows[: space.trials]]) for rows in search(space)]
    return statistics.geometric_mean(found) / min(space.truth)


def kilns(space: Space) -> list[list[int]]:
    lines = run(program(), "replay", space.table, *space.words).splitlines()
    return [list(map(int, line.split())) for line in lines]


def at_random(space: Space) -> list[list[int]]:
    rows = range(1, len(space.rows))
    return [random.Random(seed).sample(rows, space.trials) for seed in range(200)]


def as_points(space: Space) -> tuple[list[str], list[tuple[int, ...]]]:
    """The settings that vary, and each row's values of them."""
    configs = [dict(part.split("=") for part in row[0].split(",")) for row in space.rows]
    names = sorted({name for config in configs for name in config})
    names = [name for name in names if len({config.get(name) for config in configs}) > 1]
    points = [tuple(int(config.get(name, ABSENT)) for name in names) for config in configs]
    return [f"p{number}" for number in range(len(names))], points


def write_cache(path: Path, space: Space, times: Sequence[float]) -> dict[str, list[int]]:
    """In Kernel Tuner's own format. Gives its parameters."""
    names, points = as_points(space)
    values = {name: sorted({point[i] for point in points}) for i, name in enumerate(names)}
    costs = dict.fromkeys(["compile_time", "verification_time", "benchmark_time"], 0)
    cache = {
        ",".join(map(str, point)): {**dict(zip(names, point, strict=True)), "time": time, **costs}
        for point, time in zip(points, times, strict=True)
    }
    header = {"device_name": "replay", "kernel_name": "k", "problem_size": 1, "objective": "time"}
    parameters = {"tune_params_keys": names, "tune_params": values}
    path.write_text(json.dumps({**header, **parameters, "cache": cache}))
    return values


def run_kernel_tuner(space: Space, strategy: str, times: Sequence[float], seed: int) -> list[int]:
    """Imported late, so that without it only this figure fails."""
    kernel_tuner = importlib.import_module("kernel_tuner")
    constraint = importlib.import_module("constraint")
    names, points = as_points(space)
    rows = {point: row for row, point in enumerate(points)}
    random.seed(seed)
    np.random.seed(seed)
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        cache = Path(directory, "cache.json")
        results, _ = kernel_tuner.tune_kernel(
            "k",
            "void k(void) {}",
            1,
            [],
            write_cache(cache, space, times),
            lang="C",
            restrictions=[constraint.FunctionConstraint(lambda *point: point in rows)],
            cache=str(cache),
            simulation_mode=True,
            strategy=strategy,
            strategy_options={"max_fevals": space.trials, "time_limit": STUCK_SECONDS},
            quiet=True,
        )
    tried = (tuple(result[name] for name in names) for result in results)
    return list(dict.fromkeys(rows[point] for point in tried if point in rows))


def kernel_tuners(strategy: str) -> Search:
    return lambda space: (
        run_kernel_tuner(space, strategy, times, seed)
        for seed, times in enumerate(space.passes * REPEATS)
    )
