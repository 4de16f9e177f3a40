"""What several suites share."""

from collections.abc import Sequence

from harness.frameworks import Function, compiled, eager, numpy_out
from harness.model import Case, Figure, mean_ratio
from harness.problem import Peer
from harness.tools import ROOT

PYTORCH = (eager, compiled)

IMAGE = {"H": 1536, "W": 2560}

ENGINE_KERNELS = (ROOT / "docs/examples/kernels.kiln").read_text()
SCIENCE_KERNELS = (ROOT / "docs/examples/science.kiln").read_text()
SPELLINGS = (ROOT / "tests/bench/kernels/spellings.kiln").read_text()
PIPELINES = (ROOT / "tests/bench/kernels/pipelines.kiln").read_text()
LANGUAGE = (ROOT / "tests/bench/kernels/language.kiln").read_text()


def for_types(dtypes: Sequence[str], peer: Peer) -> Peer:
    return lambda problem: peer(problem) if problem.case.dtype in dtypes else ()


def numpy_unless_narrow(function: Function) -> Peer:
    """NumPy would accumulate in the narrow type, and get the wrong answer."""
    return for_types(["f32", "f64"], numpy_out(function))


def mean_figure(subject: str, cases: Sequence[Case], least: float) -> Figure:
    return Figure(f"Geometric mean ratio of {subject}", mean_ratio, cases, least=least)


def heap_figure(cases: Sequence[Case]) -> Figure:
    name = "Kernels that link to malloc"
    return Figure(name, lambda rows: sum(row.allocates for row in rows), cases, most=0)
