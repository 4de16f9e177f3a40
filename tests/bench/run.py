"""Compares kiln with its peers. tests/bench/README.md gives the method.

Each suite's results are printed as Markdown, and kept in build/bench/ as SUITE.md and SUITE.json.
The exit code is 1 if a case failed; a missed target is only shown, unless --strict is given.
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.chart import chart, summary_chart
from harness.measure import Comparison, Outcome
from harness.report import machine_text, markdown, outcome_json
from harness.tools import WORK
from suites import ON_REQUEST, SUITES

EPILOG = """other commands:
  chart FILE.svg     draw the last whole run of the suite `wide`; with --summary, the first
                     table of docs/performance.md
  models             a suite that is not among all: whole models, in an hour, or ten minutes untuned
  search             a suite that is not among all: it judges the tuner, in twenty minutes
"""


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (default: all)")
    add("-k", default="", metavar="PATTERN", help="only the cases whose names match this regex")
    add("--budget", type=float, default=3, metavar="SECONDS", help="to tune each case (default 3)")
    add("--untuned", action="store_true", help="skip tuning, and judge the defaults")
    add("--strict", action="store_true", help="exit 1 if a target is missed")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in options.suites if name not in SUITES + ON_REQUEST]:
        parser.error(f"there is no suite '{unknown[0]}'; there are {', '.join(SUITES)}")
    return options


def save(outcome: Outcome, is_partial: bool) -> None:
    """A filtered run does not replace a whole one."""
    stem = f"{outcome.name}-part" if is_partial else outcome.name
    (WORK / f"{stem}.md").write_text(markdown(outcome))
    (WORK / f"{stem}.json").write_text(json.dumps(outcome_json(outcome), indent=1) + "\n")


def compare(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    comparison = Comparison(re.compile(options.k), None if options.untuned else options.budget)
    print(machine_text(), end="\n\n", flush=True)
    outcomes = []
    for name in options.suites or SUITES:
        outcome = comparison.measure_suite(name)
        if outcome.rows or outcome.readings:
            print(markdown(outcome), flush=True)
            save(outcome, is_partial=bool(options.k))
            outcomes.append(outcome)
    if not outcomes:
        sys.exit(f"no case matches '{options.k}'")
    rows = comparison.rows.values()
    readings = [reading for outcome in outcomes for reading in outcome.readings]
    if any(result.failure for result in [*rows, *readings]):
        return 1
    missed = any(row.misses for row in rows) or not all(reading.is_met for reading in readings)
    return int(options.strict and missed)


def draw(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench chart")
    parser.add_argument("output", type=Path, metavar="FILE.svg")
    parser.add_argument("--summary", action="store_true", help="draw the manual's means")
    options = parser.parse_args(arguments)
    output = options.output
    if options.summary:
        output.write_text(summary_chart(Path("docs/performance.md").read_text()))
        return 0
    results = WORK / "wide.json"
    if not results.exists():
        sys.exit("there is nothing to draw yet: run ./dev bench wide")
    output.write_text(chart(json.loads(results.read_text())["rows"]))
    return 0


def main(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == "chart":
        return draw(arguments[1:])
    return compare(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
