"""CLBlast's matrix product, with its kernel's parameters tuned for this device and problem."""

import ctypes
import functools
import json
import math
import time
from collections.abc import Iterator
from ctypes import byref, c_size_t
from dataclasses import asdict, dataclass, replace

from harness.native import load, require_success
from harness.opencl import driver, enqueuing, upload, with_offset
from harness.problem import Contender, Problem
from harness.tools import WORK, device

ROW_MAJOR = 101
NO_TRANSPOSE = 111
SINGLE_PRECISION = 32
TIMINGS = 3


@dataclass(frozen=True)
class Tiling:
    """Of the kernel Xgemm. `depth` is 0 for its first form, else the second form's KREG."""

    depth: int
    rows: int = 16  # of a work-item
    columns: int = 4
    items: int = 4  # along the rows of a work-group, whose tile is square
    width: int = 8
    unroll: int = 2
    stages: int = 0  # whether operands go through local memory

    def parameters(self) -> dict[str, int]:
        edge = self.rows * self.items
        across = edge // self.columns
        return {
            "GEMMK": int(self.depth > 0),
            "KREG": self.depth or 1,
            "KWG": 1 if self.depth else 32,
            "KWI": 1 if self.depth else self.unroll,
            "VWM": min(self.width, self.rows),
            "VWN": min(self.width, self.columns, self.depth or self.width),
            **dict.fromkeys(["MWG", "NWG"], edge),
            **dict.fromkeys(["MDIMA", "MDIMC"], self.items),
            **dict.fromkeys(["NDIMB", "NDIMC"], across),
            **dict.fromkeys(["SA", "SB"], 0 if self.depth else self.stages),
            **dict.fromkeys(["STRM", "STRN"], 0),
        }


CHOICES = {
    "rows": [8, 16, 32],
    "columns": [2, 4, 8],
    "items": [2, 4, 8],
    "width": [4, 8, 16],
    "depth": [0, 1, 4, 16],
    "unroll": [2, 8],
    "stages": [0, 1],
}


def override(tiling: Tiling) -> None:
    parameters = tiling.parameters()
    names = (ctypes.c_char_p * len(parameters))(*(name.encode() for name in parameters))
    values = (c_size_t * len(parameters))(*parameters.values())
    kernel = (driver().device, b"Xgemm", SINGLE_PRECISION, c_size_t(len(parameters)))
    status = load("libclblast.so.1").CLBlastOverrideParameters(*kernel, names, values)
    require_success(status, "CLBlastOverrideParameters")


def seconds(problem: Problem, product: Contender) -> float:
    """Infinite if the parameters are refused or give a wrong result."""
    try:
        problem.check(product)
    except (RuntimeError, ValueError):
        return math.inf

    def timings() -> Iterator[float]:
        for _ in range(TIMINGS):
            start = time.process_time()
            product.repeat(1)
            yield time.process_time() - start

    return min(timings())


def best_tiling(problem: Problem, product: Contender) -> Tiling:
    """Varies one parameter at a time. The library's own cannot be had back afterwards."""
    untuned = seconds(problem, product)
    times: dict[tuple[int, ...], float] = {}

    def cost(tiling: Tiling) -> float:
        key = tuple(tiling.parameters().values())
        if key not in times:
            override(tiling)
            times[key] = seconds(problem, product)
        return times[key]

    best = min(Tiling(0), Tiling(4), key=cost)
    for name, values in CHOICES.items():
        best = min((replace(best, **{name: value}) for value in values), key=cost)
    if cost(best) > untuned:
        raise RuntimeError("the search found nothing as fast as untuned CLBlast")
    return best


def tuned_clblast(problem: Problem) -> list[Contender]:
    """Each trial compiles the library anew, so the winner is kept for later runs."""
    arguments = upload(problem)
    m, k, n = (c_size_t(problem.case.sizes[size]) for size in "MKN")
    a, b, y = (with_offset(arguments[name]) for name in "aby")
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    operands = (m, n, k, one, *a, k, *b, n, zero, *y, n, byref(driver().queue), None)
    sgemm = load("libclblast.so.1").CLBlastSgemm
    enqueue = functools.partial(sgemm, ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, *operands)
    product = enqueuing("tuned CLBlast", enqueue, problem, arguments)

    path = WORK / "clblast.json"
    winners = json.loads(path.read_text()) if path.exists() else {}
    key = f"{device('opencl')['name']}: {problem.case.name}"
    if key not in winners:
        winners[key] = asdict(best_tiling(problem, product))
        path.write_text(json.dumps(winners, indent=1) + "\n")
    override(Tiling(**winners[key]))
    return [product]
