"""Builds the program in docs/examples/llama, and calls its model from Python."""

import ctypes
import importlib.util
import os
import subprocess
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from pathlib import Path

import torch

from harness.tools import KILN, ROOT, native_section

EXAMPLE = ROOT / "docs/examples/llama"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_spec = importlib.util.spec_from_file_location("convert", EXAMPLE / "convert.py")
converter = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(converter)


def build_example(directory: Path, *flags: str) -> None:
    """Leaves there the program `llama`, and the same objects as `llama.so`."""
    sources = sorted(EXAMPLE.glob("*.c"))
    objects = ["kernels.o", *(f"{source.stem}.o" for source in sources), "-lm", "-pthread"]
    directory.mkdir(parents=True, exist_ok=True)
    for command in [
        [KILN, "gen", EXAMPLE / "kernels.kiln", "--team", "--isa", native_section(), "-o", "."],
        ["cc", *flags, "-fPIC", "-I.", "-c", "kernels.c", *sources],
        ["cc", *flags, *objects, "-o", "llama"],
        ["cc", *flags, *objects, "-shared", "-Wl,-Bsymbolic", "-o", "llama.so"],
    ]:
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)


class File(ctypes.Structure):
    """Only its size matters here."""

    _fields_ = [("words", c_void_p * 7)]


class Decoder:
    def __init__(
        self, directory: Path, path: Path, vocabulary: int, room: int, threads: int
    ) -> None:
        self._library = library = ctypes.CDLL(directory / "llama.so")
        library.open_file.restype = File
        library.load_model.restype = c_void_p
        library.feed.restype = c_int64
        name = os.fsencode(path)
        file = ctypes.byref(library.open_file(name))
        self._model = c_void_p(
            library.load_model(file, c_int64(vocabulary), c_int64(room), threads)
        )
        self.logits = torch.empty(vocabulary)

    def feed(self, tokens: Sequence[int], position: int) -> int:
        array, logits = (c_int64 * len(tokens))(*tokens), c_void_p(self.logits.data_ptr())
        return self._library.feed(
            self._model, array, c_int64(len(tokens)), c_int64(position), logits
        )
