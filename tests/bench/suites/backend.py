"""torch.compile with kiln against torch.compile with Inductor, as a user calls them."""

import functools
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import kiln_torch
import torch
from harness.frameworks import returning
from harness.model import Figure, Suite
from harness.timing import race
from harness.worker import in_worker
from torch.nn import functional as F

FLAT, ROWS, ROW = (262144,), (512, 1024), (1024,)
BACKENDS = {"kiln": kiln_torch.backend, "Inductor": "inductor"}

# The cases of the pointwise suite and the first five of the rows suite: formula, type, shapes.
CASES = {
    "exp": (torch.exp, torch.float32, [FLAT]),
    "silu": (F.silu, torch.float32, [FLAT]),
    "gelu": (F.gelu, torch.float32, [FLAT]),
    "silu_and_mul": (lambda x: F.silu(x[:, :4096]) * x[:, 4096:], torch.bfloat16, [(128, 8192)]),
    "softmax": (lambda x: x.softmax(1), torch.float32, [ROWS]),
    "rms_norm": (lambda x, w: F.rms_norm(x, ROW, w, 1e-5), torch.float32, [ROWS, ROW]),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, ROW, w, b), torch.float32, [ROWS, ROW, ROW]),
    "reduce_sum": (lambda x: x.sum(1), torch.float32, [ROWS]),
    "reduce_argmax": (lambda x: x.argmax(1), torch.float32, [ROWS]),
}
TINY = (torch.exp, torch.float32, [(8,)])


def calls(case, backends):
    """A call of the case under each back end, and eager's result."""
    formula, dtype, shapes = case
    torch.compiler.reset()
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]
    found = {}
    for name in backends:

        def function(*tensors):
            return formula(*tensors)

        # Compiled code is kept on the code object, where each would pay for the other's guards.
        function.__code__ = function.__code__.replace()
        compiled = torch.compile(function, backend=BACKENDS[name], fullgraph=True, dynamic=False)
        found[name] = functools.partial(compiled, *inputs)
    return found, formula(*inputs)


def timed(name: str) -> dict[str, float]:
    contenders, expected = calls(CASES.get(name, TINY), BACKENDS)
    for call in contenders.values():
        torch.testing.assert_close(call(), expected, atol=1e-4, rtol=2e-2)
    return race([returning(backend, call) for backend, call in contenders.items()], 1)


@functools.cache
def ratio(name: str) -> float:
    times = in_worker(1, timed, name)
    return times["Inductor"] / times["kiln"]


def first_calls(backend: str) -> list[float]:
    """Seconds for the first call of a process with empty caches, and for another function's."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(KILN_TORCH_CACHE=cache, TORCHINDUCTOR_CACHE_DIR=cache, TMPDIR=cache)
        for name in "gelu", "layer_norm":
            start = time.perf_counter()
            calls(CASES[name], [backend])[0][backend]()
            seconds.append(time.perf_counter() - start)
    return seconds


@functools.cache
def cold(backend: str) -> list[float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(first_calls, backend).result()


def ratio_figure(name: str) -> Figure:
    return Figure(f"Inductor's time over the back end's: {name}", lambda _: ratio(name))


def compile_figure(subject: str, place: int) -> Figure:
    name = f"Inductor's cold compile over the back end's: {subject}"
    return Figure(name, lambda _: cold("Inductor")[place] / cold("kiln")[place], least=1)


SUITE = Suite(
    figures=[
        *map(ratio_figure, CASES),
        Figure(
            "Geometric mean ratio of the back end to Inductor",
            lambda _: statistics.geometric_mean(map(ratio, CASES)),
            least=1.2,
        ),
        ratio_figure("a call on 8 elements"),
        compile_figure("a process's first", 0),
        compile_figure("its second", 1),
    ]
)
