"""The tuner: how good its search is, its pace, its budget, and whether its gains are real."""

import functools
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import replay
from harness.build import DATABASE
from harness.model import UNTUNED, Case, Figure, Row, Suite, tuning_gain
from harness.tools import kiln

from suites import gradients, pointwise, products, rows, wide

KERNELS = Path(__file__).parents[1] / "kernels"
PACED_BUDGET = 11

SPACES = [
    replay.Space(name, (*what.split(), "--size", sizes))
    for name, what, sizes in [
        ("gelu", "gelu", "N=65536"),
        ("rms_norm", "rms_norm", "M=256,N=1024"),
        ("softmax", "softmax", "M=2000,N=100"),
        ("vjp_rms_norm", "rms_norm --vjp", "M=256,N=1024"),
        ("matmul", "matmul", "M=100,N=300,K=700"),
    ]
] + [replay.Space("blur", (f"{KERNELS}/pipelines.kiln:blur", "--size", "H=512,W=1024"))]

# The interpreter cannot sample a loop, so it has no time for the call that is tuned.
UNSAMPLED = """
kernel decay(x: f32[B, 64]) -> (y: f32[B, 64]) {
    y[b, j] = x[b, j]
    for t < 64 { y[b, j] = y[b, j] * 0.5 + sqrt(abs(x[b, j])) }
}
"""

ON_THE_CPU = [
    pointwise.activation("gelu"),
    pointwise.silu_and_mul(128, 4096, dtype="bf16"),
    *rows.CORE,
    rows.softmax(26000, 20),
    *rows.OTHERS,
    products.matmul(100, 700, 300),
    *gradients.CASES[:3],
]
ON_OPENCL = wide.ON_OPENCL[-4:]


def alone(cases: Sequence[Case]) -> list[Case]:
    details: dict[str, Any] = {"has_limit": False, "effort": 4, "tuned": True, "race_length": 20}
    return [replace(case, peers=[], **details) for case in cases]


ON_THE_CPU, ON_OPENCL = alone(ON_THE_CPU), alone(ON_OPENCL)
CASES = ON_THE_CPU + ON_OPENCL


def seen_gain(row: Row) -> float:
    return row.times[UNTUNED] / row.time


def record_of(case: Case) -> dict[str, Any]:
    """An op of the catalogue is recorded with no export's name."""
    return next(
        found
        for found in kiln("db", "list", "--db", DATABASE)
        if (found["kernel"], found["target"]) == (case.kernel, case.target)
        and found["sizes"].items() <= {**case.sizes, **case.scalars}.items()
        and f"T={case.dtype}" in found["bindings"]
    )


def kept_the_default(row: Row) -> bool:
    record = record_of(row.case)
    return record["winner"] == record["default"]


def least_gain(measured: Sequence[Row]) -> float:
    return min(map(seen_gain, measured))


def largest_misprint(measured: Sequence[Row]) -> float:
    return max(abs(record_of(row.case)["gain"] / seen_gain(row) - 1) for row in measured)


def largest_noise(measured: Sequence[Row]) -> float:
    """Where the default won, both files have the same code, so any difference is noise."""
    return max((abs(seen_gain(row) - 1) for row in measured if kept_the_default(row)), default=0)


def mean_shortfall(search: replay.Search) -> float:
    return statistics.geometric_mean(replay.shortfall(space, search) for space in SPACES)


def kernel_tuners_best() -> float:
    found = {name: mean_shortfall(replay.kernel_tuners(name)) for name in replay.STRATEGIES}
    print(f"Kernel Tuner's strategies: {found}", file=sys.stderr)
    return min(found.values())


@functools.cache
def tuned_afresh(*words: str) -> tuple[dict[str, Any], float]:
    """Gives the result and the seconds."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.monotonic()
        (result,) = kiln(
            "tune", *words, "--budget", str(PACED_BUDGET), "--db", Path(directory, "kiln.db")
        )
        return result, time.monotonic() - start


def pace(kernel: str) -> float:
    result, seconds = tuned_afresh(kernel)
    return result["measured"] / seconds


def longest_run() -> float:
    runs = [("gelu",), ("rms_norm",), ("softmax",), ("matmul",), ("-e", UNSAMPLED)]
    return max(tuned_afresh(*words)[1] for words in runs) / PACED_BUDGET


def multiply_records(database: Path, total: int) -> None:
    """Copies one real search to 50 devices and 20 sizes, and repeats it in time up to `total`."""
    with closing(sqlite3.connect(database)) as sql, sql:
        (measured,) = sql.execute("SELECT count(*) FROM measurement").fetchone()
        sql.executescript(f"""
            CREATE TEMP TABLE number AS WITH RECURSIVE n(i) AS
                (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000) SELECT i FROM n;
            INSERT INTO device SELECT NULL, 'Maker/' || (i % 5) || '/' || i, 'Maker/' || (i % 5),
                'Chip ' || i, properties FROM device, number WHERE i <= 50;
            INSERT INTO problem SELECT NULL, kernel, bindings, target, isa, device.id,
                'N=' || (1 << i), threads, file, export FROM problem, device, number
                WHERE device.id > 1 AND i <= 20;
            INSERT INTO measurement SELECT problem.id, config, code, time - 1e6 * i, stage,
                median_ns, conditions, spread_ns, samples, status, reason, is_default, bytes, flops
                FROM problem CROSS JOIN measurement CROSS JOIN number
                WHERE problem.id > 1 AND problem = 1 AND i <= {total // (1000 * measured) + 1};
        """)


def seconds_with_a_million_records() -> float:
    with tempfile.TemporaryDirectory() as directory:
        database = Path(directory, "kiln.db")
        kiln("tune", "gelu", "--db", database)
        multiply_records(database, 1_000_000)
        start = time.monotonic()
        kiln("gen", "gelu", "--db", database, "--strict", "-o", directory)
        return time.monotonic() - start


def space_figure(space: replay.Space) -> Figure:
    name = f"replay: best found in a tenth of {space.name}'s variants / best of all"
    return Figure(name, lambda _: replay.shortfall(space, replay.kilns), most=1.03)


def pace_figure(kernel: str, least: float) -> Figure:
    return Figure(f"pace: variants of {kernel} a second", lambda _: pace(kernel), least=least)


def gain_figures(where: str, cases: Sequence[Case]) -> list[Figure]:
    figure = functools.partial(Figure, cases=cases, needs_tuning=True)
    return [
        figure(f"untuned / tuned {where}: mean", tuning_gain, most=1.15),
        figure(f"untuned / tuned {where}: least", least_gain, least=0.97),
        figure(f"printed gain against the one seen {where}: most", largest_misprint, most=0.1),
        figure(f"difference between files of the same code {where}: most", largest_noise),
    ]


SUITE = Suite(
    CASES,
    [
        *map(space_figure, SPACES),
        Figure("replay: their mean", lambda _: mean_shortfall(replay.kilns), most=1.03),
        Figure("replay: the mean of random search", lambda _: mean_shortfall(replay.at_random)),
        Figure("replay: the mean of Kernel Tuner's best strategy", lambda _: kernel_tuners_best()),
        *(pace_figure(kernel, 5) for kernel in ("gelu", "rms_norm", "softmax")),
        pace_figure("matmul", 1),
        Figure("pace: longest run / its budget", lambda _: longest_run(), most=1.2),
        *gain_figures("on the CPU", ON_THE_CPU),
        *gain_figures("on OpenCL", ON_OPENCL),
        Figure(
            "seconds to generate a kernel that has a million measurements",
            lambda _: seconds_with_a_million_records(),
            most=1,
        ),
    ],
)
