"""Limits that take turns with the contenders, and so meet the same conditions."""

import ctypes
import functools

from harness.model import Yardstick
from harness.native import in_rotation, load
from harness.problem import Contender, Problem
from harness.tools import ROOT, shared_object

STREAMS = (1, 4, 8)


@functools.cache
def loops() -> ctypes.CDLL:
    flags = ["-O3", "-march=native", "-fopenmp"]
    return load(shared_object("cc", [ROOT / "tests/bench/peers/limits.c"], flags))


def reading(parameter: str) -> Yardstick:
    """Reads that input once, from where the contenders find it."""
    name = "read bandwidth"

    def contenders(problem: Problem) -> list[Contender]:
        tensor = problem.arguments()[parameter]
        copies = [tensor.clone() for _ in range(problem.copies_of(tensor))]
        size = ctypes.c_int64(tensor.nbytes)

        def read(copy, calls: int, streams: int) -> None:
            loops().read_bytes(ctypes.c_void_p(copy.data_ptr()), size, streams, calls)

        # One rotation for all, or each would find in the cache what another had just read.
        repeat = in_rotation([functools.partial(read, copy) for copy in copies])
        return [Contender(name, functools.partial(repeat, streams=n), None) for n in STREAMS]

    return Yardstick(name, contenders)


def multiplying(products: int, dtype: str) -> Yardstick:
    name = f"{dtype} peak"

    def contenders(_: Problem) -> list[Contender]:
        loop = loops()[f"multiply_{dtype}"]
        return [Contender(name, functools.partial(loop, ctypes.c_int64(products)), None)]

    return Yardstick(name, contenders)
