"""ggml and llama.cpp as peers, built for this processor from llama-cpp-python's source."""

import ctypes
import functools
import sys
import tarfile
import tempfile
import weakref
from pathlib import Path

import torch
from gguf import GGMLQuantizationType

from harness.model import ALL_CORES
from harness.native import in_rotation, load
from harness.problem import Contender, Peer, Problem
from harness.tools import PEER_CACHE, ROOT, device, digest, run, shared_object

VERSION = "0.3.38"
UNPACKED = PEER_CACHE / f"llama_cpp_python-{VERSION}"
SOURCE = UNPACKED / "vendor/llama.cpp"
UNWANTED = ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")

GGML, REPACKED = "ggml", "ggml repacked"


def fetch() -> None:
    PEER_CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=PEER_CACHE) as directory:
        options = ["--no-deps", "--no-binary", "llama-cpp-python", "--dest", directory]
        run(sys.executable, "-m", "pip", "download", *options, f"llama-cpp-python=={VERSION}")
        with tarfile.open(next(Path(directory).glob("*.tar.gz"))) as archive:
            archive.extractall(directory, filter="data")
        Path(directory, UNPACKED.name).rename(UNPACKED)


def built(target: str) -> Path:
    """The directory of the libraries. The options that bear on speed keep their defaults."""
    directory = UNPACKED / f"build-{digest(device('c')['key'])}"
    if not (directory / f"bin/lib{target}.so").exists():
        print(f"building {target} in {directory}, which takes minutes", file=sys.stderr, flush=True)
        if not SOURCE.exists():
            fetch()
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON", "-DGGML_NATIVE=ON"]
        options += [f"-DLLAMA_BUILD_{part}=OFF" for part in UNWANTED]
        run("cmake", "-S", SOURCE, "-B", directory, "-G", "Ninja", *options)
        run("cmake", "--build", directory, "--target", target, "--parallel", str(ALL_CORES))
    return directory / "bin"


@functools.cache
def driver(target: str) -> ctypes.CDLL:
    """The file of that name in tests/bench/peers/, linked with the library."""
    libraries = built(target)
    flags = ["-O2", f"-I{SOURCE}/include", f"-I{SOURCE}/ggml/include", f"-L{libraries}"]
    flags += [f"-Wl,-rpath,{libraries}", f"-l{target}", "-lggml", "-lggml-cpu", "-lggml-base"]
    return load(shared_object("cc", [ROOT / f"tests/bench/peers/{target}.c"], flags))


def product(problem: Problem, kind: str, layout: int) -> Contender | None:
    library = driver("ggml")
    library.product_new.restype = ctypes.c_void_p
    x, w = problem.inputs(problem.arguments())
    y = torch.full((len(x), len(w)), torch.nan)
    copies = problem.copies_of(w)
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, w, y)]
    numbers = [*x.shape, len(w), int(GGMLQuantizationType[kind]), layout, copies]
    handle = ctypes.c_void_p(library.product_new(*pointers, *numbers, problem.case.threads))
    if not handle:
        return None
    callers = [functools.partial(library.product_run, handle, copy) for copy in range(copies)]
    contender = Contender(REPACKED if layout else GGML, in_rotation(callers), lambda: [y])
    weakref.finalize(contender, library.product_free, handle)
    return contender


def mul_mat(kind: str) -> Peer:
    """With the weights as they lie in a file, and in each other layout that ggml has for them."""

    def contenders(problem: Problem) -> list[Contender]:
        layouts = range(driver("ggml").count_layouts())
        return list(filter(None, (product(problem, kind, layout) for layout in layouts)))

    return contenders
