"""How good the tuner's search is, how well it keeps its budget, and gen on a huge database.

Run it on a quiet machine: python tests/bench/search.py. It exits 1 if a figure misses its target.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

KILN = os.environ.get("KILN", str(Path(__file__).resolve().parents[2] / "build/src/cli/kiln"))
REPEATS = 5
REMATCH_ROUNDS = 5


@dataclass
class Figure:
    name: str
    value: float
    most: float


@dataclass
class Run:
    winner: str
    measured: int
    variants: int
    seconds: float


def kiln(*arguments: str | Path) -> str:
    return subprocess.run([KILN, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def tune(what: Sequence[str], budget: float) -> Run:
    """A search that starts from nothing."""
    with tempfile.TemporaryDirectory() as directory:
        database = Path(directory, "kiln.db")
        start = time.monotonic()
        output = kiln("tune", *what, "--budget", f"{budget:.3f}", "--db", database, "--json")
        seconds = time.monotonic() - start
    (result,) = json.loads(output)
    run = Run(result["winner"]["config"], result["measured"], result["variants"], seconds)
    print(f"  {run.measured} of {run.variants} variants in {seconds:.1f} s: {run.winner}")
    return run


def tune_a_fifth(what: Sequence[str], exhaustive: Run) -> Run:
    """The budget is in seconds, so it shrinks until a search measures no more than a fifth."""
    allowed = max(exhaustive.variants // 5, 1)
    budget = exhaustive.seconds / 4
    while (run := tune(what, budget)).measured > allowed:
        budget *= 0.95 * allowed / run.measured
    return run


def rematch(what: Sequence[str], configs: set[str]) -> dict[str, float]:
    """Times the winners afresh and in turns, since each search's own figure favours its winner.

    Each keeps the lowest of its medians, which is the one least disturbed.
    """
    times: dict[str, list[float]] = {config: [] for config in sorted(configs)}
    for _ in range(REMATCH_ROUNDS):
        for config, samples in times.items():
            (result,) = json.loads(kiln("bench", *what, "--config", config, "--json"))
            samples.append(result["median_ns"])
    return {config: min(samples) for config, samples in times.items()}


def search_figures(what: Sequence[str], budget: float) -> list[Figure]:
    print("exhaustive:")
    exhaustive = tune(what, 1e5)
    print("a fifth of the measurements:")
    guided = tune_a_fifth(what, exhaustive)
    print(f"{REPEATS} runs of {budget:g} s:")
    repeated = [tune(what, budget) for _ in range(REPEATS)]
    times = rematch(what, {run.winner for run in [exhaustive, guided, *repeated]})
    winners = [times[run.winner] for run in repeated]
    return [
        Figure(
            "winner after a fifth of the measurements / exhaustive winner",
            times[guided.winner] / times[exhaustive.winner],
            1.05,
        ),
        Figure(f"slowest / fastest of {REPEATS} runs' winners", max(winners) / min(winners), 1.05),
        Figure("longest run / its budget", max(run.seconds for run in repeated) / budget, 1.2),
    ]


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
                'N=' || (1 << i), threads FROM problem, device, number
                WHERE device.id > 1 AND i <= 20;
            INSERT INTO measurement SELECT problem.id, config, code, time - 1e6 * i, stage,
                median_ns, conditions, spread_ns, samples, status, reason, is_default, bytes, flops
                FROM problem CROSS JOIN measurement CROSS JOIN number
                WHERE problem.id > 1 AND problem = 1 AND i <= {total // (1000 * measured) + 1};
        """)


def database_figure() -> Figure:
    with tempfile.TemporaryDirectory() as directory:
        database = Path(directory, "kiln.db")
        kiln("tune", "gelu", "--db", database)
        multiply_records(database, 1_000_000)
        start = time.monotonic()
        kiln("gen", "gelu", "--db", database, "--strict", "-o", directory)
        seconds = time.monotonic() - start
    return Figure("seconds to generate a kernel that has a million measurements", seconds, 1)


def main(arguments: Sequence[str] = ()) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", default="matmul")
    parser.add_argument("--size", default="M=512,N=512,K=512")
    parser.add_argument("--budget", type=float, default=20, help="of each repeated run, in seconds")
    options = parser.parse_args(arguments)
    figures = search_figures([options.op, "--size", options.size], options.budget)
    figures.append(database_figure())
    for figure in figures:
        verdict = "met" if figure.value <= figure.most else "MISSED"
        print(f"{figure.value:6.3f} (at most {figure.most:g}: {verdict})  {figure.name}")
    return int(any(figure.value > figure.most for figure in figures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
