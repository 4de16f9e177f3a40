"""The program in docs/examples/gpt2, untuned, against transformers' GPT-2 in PyTorch eager."""

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from harness.frameworks import EAGER, returning
from harness.model import ALL_CORES, Figure, Suite
from harness.native import load
from harness.timing import race
from harness.tools import KILN, ROOT, WORK, run
from harness.worker import in_worker
from huggingface_hub import hf_hub_download

EXAMPLE = ROOT / "docs/examples/gpt2"
BUILT = WORK / "gpt2"
MODEL = "openai-community/gpt2"
PROMPT = [36235, 39141, 18765, 1143, 326, 9061, 561, 530] * 16
STEPS = 24
VOCABULARY = 50257
WEIGHT_BYTES = 4 * 124_439_808
HUGE_PAGE = 2 << 20
CACHE_BYTES_A_TOKEN = 4 * 2 * 12 * 768

# A small parent, because a child's peak counts the memory of the process that forked it.
PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@functools.cache
def program() -> Path:
    """Also builds it as a library, so that its steps can take turns with PyTorch's."""
    run(KILN, "gen", EXAMPLE / "kernels.kiln", "-o", BUILT)
    compiler = ["cc", "-O2", "-fopenmp", "-fPIC", "-I", BUILT]
    run(*compiler, "-c", BUILT / "kernels.c", "-o", BUILT / "kernels.o")
    sources = [*sorted(EXAMPLE.glob("*.c")), BUILT / "kernels.o", "-lm"]
    run(*compiler, *sources, "-shared", "-o", BUILT / "gpt2.so")
    run(*compiler, *sources, "-o", BUILT / "gpt2")
    return BUILT / "gpt2"


def kiln_decoder() -> Callable[[], list[int]]:
    library = load(BUILT / "gpt2.so")
    library.feed.argtypes = [ctypes.c_int64, ctypes.c_int64]
    library.predict.restype = ctypes.c_int64
    library.load_model(os.fsencode(hf_hub_download(MODEL, "model.safetensors")))
    logits = (ctypes.c_float * VOCABULARY)()
    for position, token in enumerate(PROMPT[:-1]):
        library.feed(token, position)

    def decode() -> list[int]:
        tokens = list(PROMPT)
        for _ in range(STEPS):
            library.feed(tokens[-1], len(tokens) - 1)
            tokens.append(library.predict(logits))
        return tokens

    return decode


def on_huge_pages(tensor: torch.Tensor) -> torch.Tensor:
    """An aligned copy, in the kind of memory that the C program asks for."""
    memory = mmap.mmap(-1, tensor.nbytes + 2 * HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    whole = torch.frombuffer(memory, dtype=torch.uint8)
    aligned = whole[-whole.data_ptr() % HUGE_PAGE :][: tensor.nbytes]
    return aligned.view(tensor.dtype).view(tensor.shape).copy_(tensor)


def torch_decoder() -> Callable[[], list[int]]:
    """A bare loop, which is quicker than `generate`."""
    from transformers import GPT2LMHeadModel  # slow to import, and only a worker needs it

    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()
    for parameter in model.parameters():
        parameter.data = on_huge_pages(parameter.data)
    with torch.inference_mode():
        cache = model(torch.tensor([PROMPT[:-1]])).cache

    @torch.inference_mode()
    def decode() -> list[int]:
        tokens = list(PROMPT)
        for _ in range(STEPS):
            logits = model(torch.tensor([tokens[-1:]]), cache=cache).logits
            tokens.append(int(logits.argmax()))
        cache.crop(-STEPS)
        return tokens

    return decode


def timed(threads: int) -> dict[str, float]:
    decoders = {"kiln": kiln_decoder(), EAGER: torch_decoder()}
    if decoders["kiln"]() != decoders[EAGER]():
        raise ValueError("the tokens differ from PyTorch's")
    return race([returning(name, decode) for name, decode in decoders.items()], threads)


@functools.cache
def rates(threads: int) -> dict[str, float]:
    program()
    return {name: STEPS * 1e9 / time for name, time in in_worker(threads, timed, threads).items()}


def speed_figures(threads: int) -> list[Figure]:
    place = "one core" if threads == 1 else f"{threads} cores"
    return [
        Figure(f"GPT-2 tokens a second on {place}: kiln", lambda _: rates(threads)["kiln"]),
        Figure(f"GPT-2 tokens a second on {place}: {EAGER}", lambda _: rates(threads)[EAGER]),
        Figure(
            f"GPT-2 tokens a second on {place}: kiln's over {EAGER}'s",
            lambda _: rates(threads)["kiln"] / rates(threads)[EAGER],
            least=1.3,
        ),
    ]


def memory_share() -> float:
    files = [hf_hub_download(MODEL, name) for name in ("model.safetensors", "vocab.json")]
    command = [program(), *files, *map(str, [STEPS, *PROMPT])]
    peak = 1024 * int(run(sys.executable, "-c", PEAK_KIB, *command))
    return (peak - CACHE_BYTES_A_TOKEN * (len(PROMPT) + STEPS)) / WEIGHT_BYTES


SUITE = Suite(
    figures=[
        *(figure for threads in sorted({1, ALL_CORES}) for figure in speed_figures(threads)),
        Figure(
            "GPT-2 peak memory, less the KV cache, over the weights",
            lambda _: memory_share(),
            most=1.2,
        ),
    ]
)
