"""Outcomes as Markdown and as JSON."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

from harness.measure import Outcome
from harness.model import ALL_CORES, Reading, Row, mean_ratio
from harness.tools import device, run


def duration_text(nanoseconds: float) -> str:
    units = (("s", 1e9), ("ms", 1e6), ("µs", 1e3))
    unit, scale = next((pair for pair in units if nanoseconds >= 0.9995 * pair[1]), ("ns", 1))
    return f"{nanoseconds / scale:.3g} {unit}"


def table(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heading) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heading, rule, *lines])


def row_cells(row: Row, contenders: Sequence[str]) -> list[str]:
    times = {name: duration_text(time) for name, time in row.times.items()}
    if row.rival:
        times[row.rival] = f"**{times[row.rival]}**"
    return [
        row.case.name,
        *(times.get(name, "") for name in contenders),
        f"{row.ratio:.2f}x" if row.ratio else "",
        f"{row.share:.0%} of {row.limit.kind}" if row.limit else "",
        ", ".join(row.misses),
    ]


def error_cells(row: Row) -> list[str]:
    return [row.case.name, f"{row.error:.4%}", f"{row.errors[row.rival]:.4%}"]


def reading_cells(reading: Reading) -> list[str]:
    bounds = {"at least": reading.figure.least, "at most": reading.figure.most}
    target = ", ".join(f"{text} {bound:g}" for text, bound in bounds.items() if bound is not None)
    value = reading.failure or f"{reading.value:.4g}"
    verdict = "MISSED" if not reading.is_met else "met" if target else ""
    return [reading.figure.name, value, target, verdict]


def markdown(outcome: Outcome) -> str:
    rows = [row for row in outcome.rows if not row.failure]
    parts = [f"## {outcome.name}"]
    if rows:
        contenders = list(dict.fromkeys(name for row in rows for name in row.times))
        contenders.sort(key=lambda name: not name.startswith("kiln"))
        heading = ["Case", *contenders, "Ratio", "Share of limit", "Missed target"]
        parts.append(table(heading, (row_cells(row, contenders) for row in rows)))
    if inexact := [row for row in rows if row.errors]:
        heading = ["Error against f64", "kiln", "Fastest peer"]
        parts.append(table(heading, map(error_cells, inexact)))
    compared = [row for row in rows if row.ratio and row.case.target == "c"]
    if len(compared) > 1:
        parts.append(f"Geometric mean of {len(compared)} ratios in C: {mean_ratio(compared):.2f}x.")
    if outcome.readings:
        lines = map(reading_cells, outcome.readings)
        parts.append(table(["Figure", "Value", "Target", "Verdict"], lines))
    parts += [f"FAILED {row.case.name}: {row.failure}" for row in outcome.rows if row.failure]
    return "\n\n".join(parts) + "\n"


def row_json(row: Row) -> dict[str, Any]:
    return {
        "case": row.case.name,
        "target": row.case.target,
        "is_users_kernel": bool(row.case.source),
        "median_ns": row.times,
        "fastest_peer": row.rival,
        "ratio": row.ratio,
        "errors": row.errors,
        "limit": row.limit and row.limit.kind,
        "share_of_limit": row.share,
        "missed": row.misses,
        "failure": row.failure,
    }


def reading_json(reading: Reading) -> dict[str, Any]:
    return {
        "name": reading.figure.name,
        "value": reading.value,
        "least": reading.figure.least,
        "most": reading.figure.most,
        "met": reading.is_met,
        "failure": reading.failure,
    }


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "machine": machine_text(),
        "rows": [row_json(row) for row in outcome.rows],
        "figures": [reading_json(reading) for reading in outcome.readings],
    }


def machine_text() -> str:
    cpu = device("c")
    versions = ", ".join(f"{package} {version(package)}" for package in ("torch", "jax", "numpy"))
    compiler = run("cc", "--version").splitlines()[0]
    hardware = f"{cpu['name']} ({cpu['key']}, {cpu['isas'][0]}, {ALL_CORES} cores)"
    return f"{hardware}; {compiler}; {versions}"
