"""Measures a suite: its cases, then its figures."""

import importlib
import re
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from harness.build import Library, build, exported, measure_limit, tune
from harness.frameworks import start_afresh
from harness.model import ALL_CORES, TUNED, UNTUNED, Case, Figure, Limit, Reading, Row, Suite
from harness.native import c_contender
from harness.opencl import opencl_contender
from harness.problem import Contender, Problem
from harness.timing import race
from harness.worker import in_worker

CONTENDERS = {"c": c_contender, "opencl": opencl_contender}


@dataclass(frozen=True)
class Outcome:
    name: str
    rows: Sequence[Row]
    readings: Sequence[Reading]


def load_suite(name: str) -> Suite:
    return importlib.import_module(f"suites.{name}").SUITE


def time_case(suite: str, name: str, libraries: dict[str, Library]) -> tuple[dict, dict]:
    """Gives times and errors. Runs in a worker, which finds the case by name because functions
    cannot be sent there."""
    case = next(case for case in load_suite(suite).cases if case.name == name)
    start_afresh()
    problem = Problem(case, libraries[UNTUNED].parameters[libraries[UNTUNED].symbols[name]])

    def kilns() -> list[Contender]:
        return [
            CONTENDERS[case.target](label, library.path, library.symbols[name], problem)
            for label, library in libraries.items()
        ]

    contenders = [*kilns(), *(contender for peer in case.peers for contender in peer(problem))]
    for contender in contenders:
        problem.check(contender)
    errors = {entrant.name: problem.error(entrant) for entrant in contenders if case.shows_error}
    if TUNED in libraries:
        # Where an output lies can change the same code's time by a third, which is no gain or loss.
        contenders[: len(libraries)] = problem.on_the_same_memory(kilns)
    contenders += case.yardstick.contenders(problem) if case.yardstick else []
    return race(contenders, case.threads, case.race_length), errors


def build_untuned(name: str, cases: Sequence[Case]) -> dict[Case, Future[Library]]:
    """Uses all cores, and is over before anything is timed."""
    files: dict[object, list[Case]] = {}
    for case in cases:
        code = exported(case), case.source, case.target, case.threads
        files.setdefault(name if load_suite(name).one_file and not case.tuned else code, []).append(
            case
        )
    libraries = {}
    with ThreadPoolExecutor(ALL_CORES) as pool:
        for key, group in files.items():
            library = pool.submit(build, group, name if key == name else group[0].symbol, False)
            libraries |= dict.fromkeys(group, library)
    return {case: libraries[case] for case in cases}


@dataclass
class Comparison:
    """A case that several suites list is measured once."""

    pattern: re.Pattern[str]
    budget: float | None  # seconds of tuning for each case
    rows: dict[Case, Row] = field(default_factory=dict)

    def measure_suite(self, name: str) -> Outcome:
        suite = load_suite(name)
        cases = [case for case in suite.cases if self.pattern.search(case.name)]
        untuned = build_untuned(name, [case for case in cases if case not in self.rows])
        for case, library in untuned.items():
            self.rows[case] = row = self._measure_case(name, case, library)
            summary = row.failure or (f"{row.ratio:.2f}x {row.rival}" if row.ratio else "timed")
            print(f"{case.name}: {summary}", file=sys.stderr, flush=True)
        readings = [self._read(figure) for figure in suite.figures if self._can_measure(figure)]
        return Outcome(name, [self.rows[case] for case in cases], readings)

    def _measure_case(self, suite: str, case: Case, untuned: Future[Library]) -> Row:
        try:
            libraries = {UNTUNED: untuned.result()}
            if case.tuned and self.budget:
                tune(case, self.budget * case.effort)
                libraries[TUNED] = build([case], case.symbol, tuned=True)
            times, errors = in_worker(case.threads, time_case, suite, case.name, libraries)
            if case.yardstick:
                limit = Limit(case.yardstick.name, times.pop(case.yardstick.name))
            else:
                limit = measure_limit(case) if case.has_limit else None
        except Exception as error:  # one case's fault should not cost the others their rows
            return Row(case, failure=repr(error))
        allocates = any(library.allocates for library in libraries.values())
        return Row(case, times, limit, allocates, errors=errors)

    def _read(self, figure: Figure) -> Reading:
        try:
            return Reading(figure, figure.measure([self.rows[case] for case in figure.cases]))
        except Exception as error:
            return Reading(figure, failure=repr(error))

    def _can_measure(self, figure: Figure) -> bool:
        if figure.needs_tuning and not self.budget:
            return False
        if not figure.cases:
            return bool(self.pattern.search(figure.name))
        return all(case in self.rows and not self.rows[case].failure for case in figure.cases)
