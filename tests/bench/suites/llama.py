"""The program in docs/examples/llama, untuned, against llama.cpp on the same files."""

import ctypes
import functools
import itertools
import os
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from gguf import LlamaFileType
from harness.frameworks import returning
from harness.ggml import driver
from harness.llama_example import MODEL, Decoder, build_example, converter
from harness.model import ALL_CORES, Figure, Suite
from harness.timing import race
from harness.tools import PEER_CACHE, WORK, run
from harness.worker import in_worker
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

BUILT = WORK / "llama"
FILE_TYPES = ("Q8_0", "Q4_0", "Q4_K_M")
PEER = "llama.cpp"
VOCABULARY = 49152
PHASES = {"prefill": 256, "decode": 32}  # tokens, one after the other
ROOM = sum(PHASES.values())
CACHE_BYTES_A_TOKEN = 2 * 2 * 30 * 192

# Of the logits' spread. Both sides round their activations, each in its own way.
MOST_DIFFERENCE = 0.15

# A small parent, because a child's peak counts the memory of the process that forked it.
PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Peer:
    def __init__(self, path: Path, threads: int, repacks: bool, flash: bool) -> None:
        self._library = library = driver("llama")
        library.load_model.restype = ctypes.c_void_p
        library.feed.restype = ctypes.POINTER(ctypes.c_float)
        context = library.load_model(os.fsencode(path), ROOM, threads, repacks, flash)
        if not context:
            raise RuntimeError(f"{PEER} cannot load {path}")
        self._context = ctypes.c_void_p(context)
        weakref.finalize(self, library.free_model, self._context)

    def feed(self, tokens: Sequence[int], position: int) -> None:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        self._latest = self._library.feed(self._context, array, len(tokens), position)
        if not self._latest:
            raise RuntimeError(f"{PEER} failed")

    @property
    def logits(self) -> torch.Tensor:
        return torch.from_numpy(np.ctypeslib.as_array(self._latest, [VOCABULARY]))


@functools.cache
def checkpoint() -> Path:
    return Path(snapshot_download(MODEL, allow_patterns=converter.FILES))


def model_file(file_type: str) -> Path:
    """llama.cpp quantises it, and so chooses each matrix's format."""
    path = PEER_CACHE / f"{Path(MODEL).name}-{file_type}.gguf"
    if path.exists():
        return path
    partial = path.with_suffix(".part")
    PEER_CACHE.mkdir(parents=True, exist_ok=True)
    if file_type == "F16":
        converter.convert(checkpoint(), partial, file_type)
    else:
        paths = map(os.fsencode, [model_file("F16"), partial])
        if driver("llama").quantize(*paths, int(LlamaFileType[f"MOSTLY_{file_type}"])) != 0:
            raise RuntimeError(f"{PEER} cannot make {path}")
    return partial.rename(path)


def some_tokens() -> list[int]:
    tokenizer = Tokenizer.from_file(str(checkpoint() / "tokenizer.json"))
    sentences = (f"Day {n} was warm, and the river ran past the old mill. " for n in range(ROOM))
    return tokenizer.encode("".join(sentences)).ids[:ROOM]


@functools.cache
def program() -> Path:
    build_example(BUILT, "-O2")
    return BUILT / "llama"


def run_phase(phase: str, decoder: Decoder | Peer, tokens: Sequence[int]) -> torch.Tensor:
    if phase == "prefill":
        decoder.feed(tokens[: PHASES[phase]], 0)
    else:
        for position in range(PHASES["prefill"], ROOM):
            decoder.feed([tokens[position]], position)
    return decoder.logits


def timed(path: Path, tokens: Sequence[int], threads: int) -> dict[str, dict[str, float]]:
    options = itertools.product([True, False], repeat=2)
    decoders = [("kiln", Decoder(BUILT, path, VOCABULARY, ROOM, threads))]
    decoders += [(PEER, Peer(path, threads, *choice)) for choice in options]
    times = {}
    for phase in PHASES:
        calls = [
            (name, functools.partial(run_phase, phase, each, tokens)) for name, each in decoders
        ]
        ours, *theirs = (logits - logits.mean() for logits in (call() for _, call in calls))
        if not all((ours - logits).norm() < MOST_DIFFERENCE * logits.norm() for logits in theirs):
            raise ValueError(f"the logits differ from {PEER}'s")
        times[phase] = race([returning(name, call) for name, call in calls], threads)
    return times


@functools.cache
def measured(file_type: str, threads: int) -> dict[str, dict[str, float]]:
    program()
    driver("llama")  # here, where its build has all cores
    return in_worker(threads, timed, model_file(file_type), some_tokens(), threads)


def speed_figures(file_type: str, phase: str, threads: int) -> list[Figure]:
    def rate(name: str) -> float:
        return PHASES[phase] * 1e9 / measured(file_type, threads)[phase][name]

    place = "one core" if threads == 1 else f"{threads} cores"
    subject = f"{file_type} {phase} on {place}, tokens a second"
    return [
        Figure(f"{subject}: kiln", lambda _: rate("kiln")),
        Figure(f"{subject}: {PEER}", lambda _: rate(PEER)),
        Figure(f"{subject}: kiln's over {PEER}'s", lambda _: rate("kiln") / rate(PEER), least=1.1),
    ]


def memory_share() -> float:
    path, prompt = model_file("Q8_0"), some_tokens()[: PHASES["prefill"]]
    command = [program(), path, *map(str, [PHASES["decode"], *prompt])]
    peak = 1024 * int(run(sys.executable, "-c", PEAK_KIB, *command))
    return (peak - CACHE_BYTES_A_TOKEN * ROOM) / path.stat().st_size


SUITE = Suite(
    figures=[
        *(
            figure
            for threads in sorted({1, ALL_CORES})
            for file_type in FILE_TYPES
            for phase in PHASES
            for figure in speed_figures(file_type, phase, threads)
        ),
        Figure(
            "Q8_0 peak memory, less the KV cache, over the file", lambda _: memory_share(), most=1.2
        ),
    ]
)
