"""docs/examples/ggml runs a kernel on real ggml's threads, and agrees with NumPy."""

import subprocess

import numpy as np
import pytest
from harness.tools import KILN, PEER_CACHE, ROOT, native_section

EXAMPLE = ROOT / "docs/examples/ggml"
GGML = PEER_CACHE / "ggml"  # where ./dev installs it


@pytest.fixture(scope="module")
def grn(tmp_path_factory):
    if not (GGML / "lib/libggml-cpu.so").exists():
        pytest.skip(f"there is no ggml in {GGML}")
    directory = tmp_path_factory.mktemp("ggml")
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-I.", "-isystem", GGML / "include"]
    libraries = [f"-L{GGML}/lib", f"-Wl,-rpath,{GGML}/lib", "-lggml-cpu", "-lggml-base", "-lm"]
    for command in [
        [KILN, "gen", EXAMPLE / "grn.kiln", "--team", "--isa", native_section(), "-o", "."],
        ["cc", *flags, EXAMPLE / "main.c", "grn.c", *libraries, "-o", "grn"],
    ]:
        subprocess.run(command, cwd=directory, check=True)

    def run(*arguments):
        command = [directory / "grn", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


def expected(pixels, channels):
    x = np.sin(np.arange(pixels * channels)).reshape(pixels, channels)
    gain, bias = np.sin(2 * np.arange(channels)), np.sin(3 * np.arange(channels))
    positive = np.maximum(x, 0)
    lengths = np.linalg.norm(positive, axis=0)
    return x + positive + gain * positive * lengths / (lengths.mean() + 1e-6) + bias


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
@pytest.mark.parametrize("shape", [(1, 3), (49, 96), (1201, 131)], ids=str)
def test_it_agrees_with_numpy(grn, threads, shape):
    result = grn(threads, *shape)
    assert result.returncode == 0, result.stderr
    y = np.loadtxt(result.stdout.splitlines(), ndmin=2)
    np.testing.assert_allclose(y, expected(*shape), rtol=0, atol=1e-4)


def test_the_readme_shows_its_output(grn):
    assert f"$ ./grn 2 2 4\n{grn(2, 2, 4).stdout}```" in (EXAMPLE / "README.md").read_text()


@pytest.mark.parametrize("arguments", [(), (0, 2, 4), (65, 2, 4), (1, "2x", 4)], ids=str)
def test_bad_arguments_are_refused(grn, arguments):
    result = grn(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert "usage: grn" in result.stderr
