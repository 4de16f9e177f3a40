"""The catalogue's block formats, against the `gguf` package and products in f64."""

import ctypes
import subprocess

import numpy as np
import pytest
from harness.block_formats import FORMATS, SCALES, block_sizes, dequantize, random_blocks
from harness.tools import native_section

each_format = pytest.mark.parametrize("name", FORMATS)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantised")
    ops = [f"{op}_{name.lower()}" for op in ("dequantize", "linear") for name in FORMATS]
    (folder / "all.kiln").write_text("".join(f"export {op} = {op}\n" for op in ops))
    subprocess.run(
        ["kiln", "gen", "all.kiln", "--isa", native_section(), "-o", "."], cwd=folder, check=True
    )
    command = ["cc", "-O1", "-shared", "-fPIC", "all.c", "-o", "all.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "all.so"))


def call(function, arrays, sizes):
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    assert function(*pointers, *map(ctypes.c_int64, sizes)) == 0
    return arrays[-1]


def linear(library, name, x, w):
    y = np.full((len(x), len(w)), 7, np.float32)
    return call(library[f"linear_{name.lower()}"], [x, w, y], [len(x), w.shape[1], len(w)])


def problem(name, rows, depth, columns):
    """x, the blocks, and their weights in f64."""
    rng = np.random.default_rng(3)
    w = random_blocks(rng, name, columns, depth // block_sizes(name)[0])
    weights = dequantize(w, name).reshape(columns, depth).astype(np.float64)
    return rng.standard_normal((rows, depth), np.float32), w, weights


def rounded_to_bytes(x, run, stored=np.float32):
    """Each `run` values as multiples of a step, which is then kept in the type `stored`."""
    runs = x.reshape(len(x), -1, run)
    step = np.abs(runs).max(-1, keepdims=True) / np.float32(127)
    return (np.rint(runs / step) * step.astype(stored).astype(np.float64)).reshape(x.shape)


@each_format
def test_dequantize_has_the_bits_of_the_gguf_package(library, name):
    rng = np.random.default_rng(1)
    count, (weights, size) = 1 << 16, block_sizes(name)
    w = rng.integers(0, 256, (count, size), np.uint8)
    for start in SCALES[name]:
        w[:, start : start + 2] = rng.permutation(count).astype("<u2")[:, None].view(np.uint8)
    y = np.empty((count, weights), np.float32)
    call(library[f"dequantize_{name.lower()}"], [w, y], [count])
    expected = dequantize(w, name)
    assert np.all(
        (y.view(np.uint32) == expected.view(np.uint32)) | np.isnan(y) & np.isnan(expected)
    )


@each_format
@pytest.mark.parametrize("sizes", [(1, 1024, 77), (3, 256, 1), (37, 768, 51)])
def test_linear_multiplies_the_rounded_x(library, name, sizes):
    x, w, weights = problem(name, *sizes)
    rounded = rounded_to_bytes(x, 32)
    error = np.abs(linear(library, name, x, w) - rounded @ weights.T)
    assert np.all(error <= 1e-6 * (np.abs(rounded) @ np.abs(weights.T)))


@each_format
def test_linear_is_as_accurate_as_ggml(library, name):
    """ggml has an f32 step for 256 values of x beside a K format, and else an f16 one for 32."""
    x, w, weights = problem(name, 256, 1024, 256)
    in_ggml = rounded_to_bytes(x, *((256,) if name.endswith("_K") else (32, np.float16)))
    exact = x @ weights.T
    error = np.linalg.norm(linear(library, name, x, w) - exact)
    assert error <= np.linalg.norm(in_ggml @ weights.T - exact)


@each_format
def test_linear_of_zeros_and_of_what_is_not_finite(library, name):
    x, w, weights = problem(name, 6, 512, 19)
    x[0] = 0
    x[1, 32:] = 0
    x[2:5, 300] = np.nan, np.inf, -np.inf
    y = linear(library, name, x, w)
    assert np.all(y[0] == 0)
    np.testing.assert_allclose(y[1], weights[:, :32] @ x[1, :32], atol=0.3)
    assert not np.isfinite(y[2:5]).any()
    assert np.isfinite(y[5]).all()


@pytest.mark.parametrize("units", [1, 63, 64, 128, 190, 317, 1000, 1 << 23])
def test_a_tiny_block_does_not_wrap(library, units):
    """Its step is zero, or has so few bits that x over it passes 127."""
    unit = 2.0**-149
    x = np.float32(units * unit) * np.float32([[1] * 32, [-1] * 32])
    w = np.frombuffer(np.float16(1).tobytes() + bytes([1] * 32), np.uint8).reshape(1, 1, -1)
    y = linear(library, "Q8_0", x, w).astype(np.float64)
    np.testing.assert_allclose(y[:, 0], x.sum(1, np.float64), rtol=0, atol=32 * 64 * unit)
