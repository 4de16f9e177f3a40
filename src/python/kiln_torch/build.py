"""From a kernel's source to a loaded C function, through a cache that processes can share."""

import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from kiln_torch.command import find_kiln
from kiln_torch.errors import UnsupportedError
from kiln_torch.library import _c_commands, _cache, _load

ENTRY = "fused"
SECTIONS = {"AVX512": "avx512", "AVX2": "avx2", "aarch64": "neon", "arm64": "neon"}


def cache_directory(source: str) -> Path:
    root = Path(os.environ.get("KILN_TORCH_CACHE") or _cache("backend")).absolute()
    return root / hashlib.sha256(source.encode()).hexdigest()[:32]


def host_section() -> str:
    """Compiling only this one saves most of the compiler's time."""
    capability = torch.backends.cpu.get_cpu_capability()
    return SECTIONS.get(capability) or SECTIONS.get(platform.machine(), "portable")


def find_database(given: str | os.PathLike[str] | None) -> Path | None:
    path = Path(given or "kiln.db").absolute()
    if given and not path.exists():
        raise FileNotFoundError(f"there is no tuning database at {path}")
    return path if path.exists() else None


def run(command: Sequence[str], directory: Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    except OSError as error:
        raise RuntimeError(f"cannot run {command[0]}, which must be on the PATH: {error}") from None


def generate(work: Path, database: Path | None) -> Path:
    options = ["--name", ENTRY, "--isa", host_section(), "-o", "."]
    command = [find_kiln(), "gen", f"{ENTRY}.kiln", *options]
    records = ["--db", str(database)] if database else []
    done = run(command + records, work)
    if done.returncode == 0:
        return work / f"{ENTRY}.c"
    if records and run(command, work).returncode == 0:
        raise RuntimeError(done.stderr.strip())
    raise UnsupportedError(f"kiln refused the kernel: {done.stderr.strip()}")


def build(source: str, database: Path | None) -> tuple[Any, Path]:
    """The kernel's C function, and the file that holds its source.

    Generating takes milliseconds, so it is always done. The library is named by what that gives,
    and so follows kiln's version and the tuning records.
    """
    home = cache_directory(source)
    home.mkdir(parents=True, exist_ok=True)
    saved = home / f"{ENTRY}.kiln"
    with tempfile.TemporaryDirectory(dir=home) as directory:
        work = Path(directory)
        (work / saved.name).write_text(source)
        code = generate(work, database)
        (work / saved.name).replace(saved)
        # With OpenMP, kernels run on PyTorch's own threads.
        return getattr(_load(_c_commands(), code, home), ENTRY), saved
