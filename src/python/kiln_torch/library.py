"""Compiles generated code, through a cache that processes can share.

Each module of `kiln gen --bind` holds a copy of this from the heading on, as it must stand alone.
So the names are private, and an import here goes into templates/python/*_opening.py too.
"""

import ctypes
import fcntl
import hashlib
import os
import pathlib
import platform
import shlex
import shutil
import subprocess
import tempfile

# ---- Building a library, once for all processes ----


def _compiler(variable: str, *names: str) -> list[str]:
    if os.environ.get(variable):
        return shlex.split(os.environ[variable])
    for name in names:
        if shutil.which(name):
            return [name]
    raise RuntimeError(f"there is no {names[0]} on PATH; set {variable} to name a compiler")


def _c_commands() -> list[list[str]]:
    """The commands to try in turn. Not every compiler has OpenMP."""
    plain = [*_compiler("CC", "cc", "gcc", "clang"), "-O2", "-shared", "-fPIC"]
    return [[*plain, "-fopenmp"], plain]


def _compile(commands: list[list[str]], source: pathlib.Path, library: pathlib.Path) -> None:
    """The library appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=library.parent) as directory:
        partial = pathlib.Path(directory, library.name)
        for command in commands:
            words = [*command, str(source), "-o", str(partial), "-lm"]
            result = subprocess.run(words, capture_output=True, text=True, errors="replace")
            if result.returncode == 0:
                partial.replace(library)
                return
    raise RuntimeError(f"could not build {source.name}: {shlex.join(words)}\n{result.stderr}")


def _source(name: str) -> pathlib.Path:
    return pathlib.Path(__file__).resolve().with_name(name)


def _cache(framework: str) -> pathlib.Path:
    root = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    return pathlib.Path(root, "kiln", framework).absolute()


def _load(commands: list[list[str]], source: pathlib.Path, cache: pathlib.Path) -> ctypes.CDLL:
    """The library is named by all that decides its contents, so one that exists is up to date."""
    identity = (commands, platform.machine(), platform.libc_ver())
    digest = hashlib.sha256(repr(identity).encode())
    digest.update(source.with_suffix(".h").read_bytes() + source.read_bytes())
    library = cache / f"{source.stem}-{digest.hexdigest()[:24]}.so"
    if not library.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(commands, source, library)
    return ctypes.CDLL(str(library))
