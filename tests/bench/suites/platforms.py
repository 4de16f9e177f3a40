"""What a host gets beyond the usual call: a team's threads, the 128-bit sections, and --split."""

import functools
import os
import resource
import tempfile
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

from harness.frameworks import returning
from harness.llama_example import MODEL, Decoder, converter
from harness.model import Figure, Suite
from harness.timing import race
from harness.tools import KILN, PEER_CACHE, ROOT, kiln, run
from harness.worker import in_worker

from suites import llama

# ---- A team ----


def q8_0_file() -> Path:
    """The example's own converter makes it, so no peer need be built."""
    path = PEER_CACHE / f"{Path(MODEL).name}-converted-Q8_0.gguf"
    if not path.exists():
        PEER_CACHE.mkdir(parents=True, exist_ok=True)
        converter.convert(llama.checkpoint(), path.with_suffix(".part"), "Q8_0")
        path.with_suffix(".part").rename(path)
    return path


def time_steps(path: Path, tokens: list[int]) -> dict[str, float]:
    decoders = [Decoder(llama.BUILT, path, llama.VOCABULARY, llama.ROOM, n) for n in (1, 2)]
    contenders = []
    for name, decoder in zip(["one", "two"], decoders, strict=True):
        llama.run_phase("prefill", decoder, tokens)
        steps = functools.partial(llama.run_phase, "decode", decoder, tokens)
        contenders.append(returning(name, steps))
    times = race(contenders, threads=2)
    if not decoders[0].logits.equal(decoders[1].logits):
        raise ValueError("the logits depend on the number of threads")
    return {name: time / llama.PHASES["decode"] for name, time in times.items()}


@functools.cache
def step_times() -> dict[str, float]:
    llama.program()
    return in_worker(2, time_steps, q8_0_file(), llama.some_tokens())


TEAM = [
    Figure("A decode step on one thread: ms", lambda _: step_times()["one"] / 1e6),
    Figure(
        "A decode step on two threads: times as fast",
        lambda _: step_times()["one"] / step_times()["two"],
        least=1.7,
    ),
]

# ---- The 128-bit sections ----

ROUNDS = 2
WASM = "clang --target=wasm32-wasi"
IN_NODE = ["--runner", f"node --no-warnings {ROOT / 'docs/examples/run_wasi.mjs'}"]

# Each build's compiler, section, and options to run it. With -msimd128, clang vectorises plain C.
BUILDS = {
    "vector": ("gcc", "vector", []),
    "portable x86": ("gcc", "portable", []),
    "wasm128": (f"{WASM} -msimd128", "wasm128", IN_NODE),
    "portable with -msimd128": (f"{WASM} -msimd128", "portable", IN_NODE),
    "portable without -msimd128": (WASM, "portable", IN_NODE),
}

# A build, the one that it should beat, and by how much.
RIVALS = [
    ("vector", "portable x86", 2.5),
    ("wasm128", "portable with -msimd128", 3),
    ("wasm128", "portable without -msimd128", 3),
]

ACTIVATIONS = ("silu", "gelu", "tanh")
GROUPS = {
    "f32 activations": [f"{name} --size N=16384" for name in ACTIVATIONS],
    "bf16 activations": [f"{name} --dtype bf16 --size N=16384" for name in ACTIVATIONS],
    "rows": [f"{name} --size M=16,N=1024" for name in ("softmax", "rms_norm", "layer_norm")],
    "f32 products": ["matmul --size M=256,N=256,K=256", "linear --size M=1,N=256,K=512"],
    "quantised products": [
        "linear_q4_0 --pack w --size M=32,N=256,NB=16",
        "linear_q8_0 --pack w --size M=1,N=256,NB=16",
    ],
}


def time_once(case: str, build: str) -> float:
    compiler, section, options = BUILDS[build]
    with patch.dict(os.environ, CC=compiler):
        return kiln("bench", *case.split(), "--isa", section, *options)[0]["median_ns"]


@functools.cache
def best_times(case: str) -> dict[str, float]:
    """The builds take turns."""
    rounds = [{build: time_once(case, build) for build in BUILDS} for _ in range(ROUNDS)]
    return {build: min(times[build] for times in rounds) for build in BUILDS}


def section_figures(build: str, rival: str, least: float, group: str) -> list[Figure]:
    def gain(case: str) -> float:
        return best_times(case)[rival] / best_times(case)[build]

    subject, cases = f"{build} over {rival}", GROUPS[group]
    return [
        *(Figure(f"{subject}: {case}", lambda _, case=case: gain(case)) for case in cases),
        Figure(
            f"{subject}: geometric mean of {group}",
            lambda _: geometric_mean(map(gain, cases)),
            least=least,
        ),
    ]


# ---- The edit loop ----

EXPORTS = """
kernel edited(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) {
    normal = rms_norm(x, w, 1e-5)
    y[i, j] = silu(normal[i, j]) * %d
}

export edited = edited
export product = matmul
export attend = attention with D = 64
export quantised = linear_q4_0 pack w
export normalise = layer_norm
export activate = gelu
"""


def seconds_to_build(directory: Path, factor: int, *options: str) -> float:
    """The processor's time to generate, and to compile the files that this changes."""
    (directory / "six.kiln").write_text(EXPORTS % factor)
    stamps = {path: path.stat().st_mtime_ns for path in directory.glob("*.[ch]")}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(KILN, "gen", directory / "six.kiln", "-o", directory, *options)
    changed = {p for p in directory.glob("*.[ch]") if stamps.get(p) != p.stat().st_mtime_ns}
    for source in directory.glob("*.c"):
        if source in changed or directory / "six.h" in changed:
            run("gcc", "-O2", "-c", source, "-o", source.with_suffix(".o"))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def whole_seconds() -> float:
    with tempfile.TemporaryDirectory() as directory:
        return seconds_to_build(Path(directory), 2)


@functools.cache
def split_seconds() -> list[float]:
    with tempfile.TemporaryDirectory() as directory:
        return [seconds_to_build(Path(directory), factor, "--split") for factor in (2, 3)]


EDIT_LOOP = [
    Figure("Six exports in one file: seconds to build", lambda _: whole_seconds()),
    Figure("Six exports with --split: seconds to build", lambda _: split_seconds()[0]),
    Figure("Six exports with --split: seconds to build an edit", lambda _: split_seconds()[1]),
]

SUITE = Suite(
    figures=[
        *TEAM,
        *(f for rivals in RIVALS for group in GROUPS for f in section_figures(*rivals, group)),
        *EDIT_LOOP,
    ]
)
