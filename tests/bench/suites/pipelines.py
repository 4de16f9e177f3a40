"""Image pipelines against Halide, scheduled by hand, and a sparse product against SciPy."""

import functools
import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from harness.frameworks import Function, numpy_formula, returning, to_numpy
from harness.model import Case, Figure, Suite, lowest_ratio, tuning_gain
from harness.problem import Contender, Peer, Problem, Shape, integers, uniform
from scipy.sparse import csr_array

from suites import images
from suites.common import IMAGE, PIPELINES, SPELLINGS, mean_figure

EFFORT = 5
LEAST_RATIO = 0.8
RESIZED = {"OH": 1080, "OW": 1920}
LONGEST_ROW = 15


def halide(kernel: str) -> Peer:
    """Imported late, so that without Halide only the cases that need it fail."""
    return lambda problem: (
        importlib.import_module("in_halide").PIPELINES[kernel].contenders(problem)
    )


def on_image(
    kernel: str, formula: Function, sizes: Mapping[str, int] = IMAGE, **details: Any
) -> Case:
    details = {"source": PIPELINES, "effort": EFFORT, "least_ratio": None, **details}
    return Case(kernel, sizes, numpy_formula(formula), [halide(kernel)], dtype=None, **details)


def gaussian(shape: Shape) -> torch.Tensor:
    return torch.softmax(-torch.linspace(-2, 2, *shape).square() / 2, 0)


def sparse_matrix(rows: int, columns: int) -> csr_array:
    """Its rows have random lengths, and columns that are random and in order."""
    random = np.random.default_rng(0)
    row = np.repeat(np.arange(rows), random.integers(1, LONGEST_ROW + 1, rows))
    column = random.integers(0, columns, len(row))
    return csr_array((random.standard_normal(len(row)), (row, column)), (rows, columns))


def product_of(start: np.ndarray, column: np.ndarray, value: np.ndarray, x: np.ndarray) -> Any:
    return np.add.reduceat(value * x[column], start[:-1])


def in_scipy(problem: Problem) -> Iterable[Contender]:
    start, column, value, x = map(to_numpy, problem.inputs(problem.arguments()))
    matrix = csr_array((value, column, start), (len(start) - 1, len(x)))
    return [returning("SciPy", lambda: matrix @ x)]


def csr_matvec(rows: int, columns: int) -> Case:
    matrix = sparse_matrix(rows, columns)
    pattern = {
        "start": lambda _: torch.from_numpy(matrix.indptr),
        "column": lambda _: torch.from_numpy(matrix.indices),
    }
    return Case(
        "csr_matvec",
        {"M": rows, "N": columns, "Z": matrix.nnz},
        numpy_formula(product_of),
        [in_scipy],
        dtype=None,
        source=PIPELINES,
        effort=EFFORT,
        data=pattern,
        tuning_data=list(pattern),
    )


BYTES = {"x": integers(0, 256)}

IN_FLOATS = [
    on_image(
        "unsharp",
        images.unsharp,
        data={"x": uniform(0.1, 1), "taps": gaussian},
        least_ratio=LEAST_RATIO,
    ),
    on_image("harris", images.harris, data={"g": uniform(0, 1)}, least_ratio=LEAST_RATIO),
    on_image(
        "resize",
        functools.partial(images.resize, height=RESIZED["OH"], width=RESIZED["OW"]),
        IMAGE | RESIZED,
        data=BYTES,
        slack=1,
        least_ratio=LEAST_RATIO,
    ),
]

IN_INTEGERS = [
    on_image("blur", images.blur, data={"x": integers(0, 1 << 16)}),
    on_image("sobel", images.sobel, data=BYTES),
    on_image("rgb_to_yuv", images.rgb_to_yuv, data=BYTES),
    on_image("median_reduced", images.median, data=BYTES, source=SPELLINGS),
]

CASES = [*IN_FLOATS, csr_matvec(100_000, 100_000), *IN_INTEGERS]

SUITE = Suite(
    CASES,
    [
        mean_figure("unsharp, harris and resize", IN_FLOATS, least=1),
        Figure("Their lowest ratio", lowest_ratio, IN_FLOATS, least=LEAST_RATIO),
        Figure("Their speed tuned over untuned", tuning_gain, IN_FLOATS, needs_tuning=True),
        Figure("All cases' speed tuned over untuned", tuning_gain, CASES, needs_tuning=True),
    ],
)
