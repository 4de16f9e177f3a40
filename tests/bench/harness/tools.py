"""Runs kiln and the C compiler, and knows where their files go."""

import functools
import hashlib
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
KILN = Path(os.environ.get("KILN", ROOT / "build/src/cli/kiln"))
WORK = ROOT / "build/bench"
PEER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "kiln-dev")

FEATURES = {
    "avx512": ["avx512vnni", "avx512bf16"],
    "avx2": ["avxvnni"],
    "neon": ["dotprod", "i8mm", "armbf16"],
}


def run(*command: str | Path) -> str:
    WORK.mkdir(parents=True, exist_ok=True)
    process = subprocess.run(command, cwd=WORK, capture_output=True, text=True)
    if process.returncode != 0:
        raise RuntimeError(f"{Path(command[0]).name} {command[1]}: {process.stderr.strip()}")
    return process.stdout


def kiln(*arguments: str | Path) -> Any:
    return json.loads(run(KILN, *arguments, "--json"))


@functools.cache
def device(target: str) -> dict[str, Any]:
    """The one that kiln takes by default."""
    return next(found for found in kiln("devices") if found["target"] == target)


def native_section() -> str:
    """For `--isa`: the one that this processor runs, with the features that a whole file has."""
    isa = device("c")["isas"][0]
    return ",".join([isa, *FEATURES.get(isa, [])])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def shared_object(compiler: str, sources: Sequence[str | Path], flags: Sequence[str]) -> Path:
    """Compiles texts and files, each as a unit of its own, unless an earlier run did."""
    texts = [source.read_text() if isinstance(source, Path) else source for source in sources]
    library = WORK / "objects" / f"{digest(compiler, texts, flags)}.so"
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as directory:
        files = []
        for number, source in enumerate(sources):
            files.append(source if isinstance(source, Path) else Path(directory, f"{number}.c"))
            if isinstance(source, str):
                files[-1].write_text(source)
        built = Path(directory, library.name)
        run(compiler, "-shared", "-fPIC", "-o", built, *files, *flags, "-lm")
        built.rename(library)
    return library
