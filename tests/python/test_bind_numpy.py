"""The functions that `kiln gen --bind numpy` writes, against NumPy's own results."""

import ast
import builtins
import functools
import os
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from bindings import bind, load
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

SOURCE = r"""
# Text that Python must not read as code: ''' \N{ é
fn leaky(x, slope = 0.01) = where(x > 0, x, slope * x)  # "quoted" \
kernel turn(z: T[M, N], by: T) -> (y: T[M, N]) { y[i, j] = z[i, j] * by }
fn pick(mask: bool, a: i16, b: i16) = where(mask, a, b)
kernel pairs(x: T[2 * N + 1], lambda: T[]) -> (y: T[N], top: i64[]) {
    y[i] = lambda[] * x[2 * i] * x[2 * i + 1]
    top[] = argmax(i: x[i])
}
kernel scaled(x: T[M, N] strides [down, across], weight: T[N]) -> (y: T[M, N]) {
    y[i, j] = x[i, j] * weight[j]
}
kernel shift(inout x: f32[M, N] strides [ld, 1], by: f32[N]) {
    require ld >= N
    x[i, j] += by[j]
}
kernel spread(inout low: f32[N], inout high: f32[N]) {
    low[i] = low[i] - 1
    high[i] = high[i] + 1
}
kernel backwards(x: i32[N] strides [-1]) -> (y: i32[N] strides [3]) { y[i] = x[i] }
kernel windows(x: i32[M, 3] strides [1, 1]) -> (y: i32[M]) { y[i] = sum(j: x[i, j]) }
kernel mark(at: i64[N], value: i32 = 1) -> (y: i32[SLOTS]) {
    require SLOTS < 100
    y[at[i]] = value
}
kernel count_from(start: u64) -> (y: u64[N]) { y[i] = start + u64(i) }
struct Pack { scale: f32, q: i8[4] }
kernel unpack(w: Pack[N]) -> (y: f32[N, 4]) { y[n, k] = w[n].scale * w[n].q[k] }
kernel share(x: i32[N], ids: i64[M], parts: i32[M], inout calls: i32[2]) -> (y: i32[M]) {
    assert parts[i] < 10, "too many parts"
    y[i] = x[ids[i]] // parts[i]
    calls[c] += 1
}
kernel product(x: f32[M, K], w: f32[N, K] strides [ld, 1]) -> (y: f32[M, N]) {
    y[i, j] = sum(k: x[i, k] * w[j, k])
}

export leaky_f32 = leaky with T = f32
export leaky_f16 = leaky with T = f16
export leaky_bf16 = leaky with T = bf16
export leaky_f8 = leaky with T = f8e4m3
export turn_c64 = turn with T = c64
export pick_i16 = pick
export pairs_f64 = pairs with T = f64
export scaled_f32 = scaled with T = f32
export scaled_c64 = scaled with T = c64
export shift_f32 = shift
export spread_f32 = spread
export backwards_i32 = backwards
export windows_i32 = windows
export mark_i32 = mark
export count_u64 = count_from
export unpack_f32 = unpack
export share_i32 = check(share)
export checked_f32 = check(leaky) with T = f32
export mm = product pack w
"""
RANDOM = np.random.default_rng(0)
generate = functools.partial(bind, "numpy")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("bound files")
    result = generate(path, "-e", SOURCE, "--isa", "portable")
    assert result.returncode == 0, result.stderr
    return path


@pytest.fixture(scope="module")
def k(directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory))
        yield load(directory / "kernels_numpy.py")


def randn(*shape, dtype=np.float32):
    real, imaginary = RANDOM.standard_normal((2, *shape))
    return np.array(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def leaky(x, slope=0.01):
    return np.where(x > 0, x, np.float32(slope) * x)


def assert_same(given, expected):
    assert type(given) is np.ndarray
    assert_array_equal(given, expected, strict=True)


def room_in_bytes(x, offset, gap):
    """Room for x at `offset` bytes into its memory, with `gap` bytes after each element."""
    strides = [stride // x.itemsize * (x.itemsize + gap) for stride in x.strides]
    memory = np.zeros(offset + x.size * (x.itemsize + gap), np.uint8)
    return np.ndarray(x.shape, x.dtype, memory, offset, strides)


# Each gives room for a matrix.
LAYOUTS = {
    "dense": np.zeros_like,
    "column-major": lambda x: np.zeros_like(x, order="F"),
    "padded": lambda x: np.zeros_like(x, shape=(x.shape[0], x.shape[1] + 3))[:, 1:-2],
    "stepped": lambda x: np.zeros_like(x, shape=np.multiply(x.shape, 2))[::2, ::2],
    "reversed": lambda x: np.zeros_like(x)[::-1, ::-1],
    "swapped": lambda x: np.zeros_like(x, x.dtype.newbyteorder()),
    "misaligned": lambda x: room_in_bytes(x, 1, 0),
    "in packed records": lambda x: room_in_bytes(x, 0, 1),
    "in aligned records": lambda x: room_in_bytes(x, 0, 4),
}


def laid_out(x, layout):
    room = LAYOUTS[layout](x)
    room[...] = x
    return room


@pytest.mark.parametrize("shape", [(), (0, 3), (37,), (3, 4, 5)])
def test_a_function_takes_any_shape(k, shape):
    x = randn(*shape)
    assert_same(k.leaky_f32(x), leaky(x))
    assert_same(k.leaky_f32(x=x, slope=np.float32(0.5)), leaky(x, 0.5))
    assert_same(k.checked_f32(x, 2), leaky(x, 2))


def test_every_kind_of_element(k):
    x = np.array([-np.inf, -3, -0.25, 0, 7, np.inf, np.nan], np.float32)
    assert_same(k.leaky_f32(x), leaky(x))
    assert_same(k.leaky_f32(x[1]), leaky(x[1]))
    assert_same(k.leaky_f16(x.astype(np.float16), 0.5), leaky(x, 0.5).astype(np.float16))
    z = randn(3, 5, dtype=np.complex64)
    assert_allclose(k.turn_c64(z, by_re=0.5, by_im=2), z * (0.5 + 2j), rtol=1e-6)
    a, b = RANDOM.integers(-30000, 30000, (2, 41), np.int16)
    assert_same(k.pick_i16(a > b, a, b), np.maximum(a, b))


@pytest.mark.parametrize(
    ("name", "narrow", "bits"),
    [
        ("leaky_bf16", ml_dtypes.bfloat16, np.uint16),
        ("leaky_f8", ml_dtypes.float8_e4m3fn, np.uint8),
    ],
)
def test_types_that_numpy_lacks_are_bits(k, name, narrow, bits):
    x = randn(5, 7).astype(narrow).T
    expected = leaky(x.astype(np.float32), 0.3).astype(narrow).view(bits)
    assert_same(getattr(k, name)(x.view(bits), 0.3), expected)
    assert_same(getattr(k, name)(x, 0.3), expected)
    with pytest.raises(
        TypeError, match=rf"'x' must be uint\d+, the bits of {x.dtype}, not float16"
    ):
        getattr(k, name)(x.astype(np.float16))


def test_sizes_come_from_formulas_or_arguments(k):
    x = randn(11, dtype=np.float64)
    y, top = k.pairs_f64(x, lambda_=np.array(2.0))
    assert_same(y, 2 * x[:-1:2] * x[1::2])
    assert_same(top, np.array(x.argmax()))
    assert k.mark_i32(np.array([3, -1, 1]), SLOTS=5).tolist() == [0, 1, 0, 1, 0]
    assert k.count_u64(2**63, np.int8(2)).tolist() == [2**63, 2**63 + 1]


@pytest.mark.parametrize("shape", [(5, 19), (1, 3), (3, 1), (2, 0)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_may_lie_in_any_way(k, layout, shape):
    x, weight = randn(*shape), randn(shape[1])
    given = laid_out(x, layout)
    assert_same(k.leaky_f32(given), leaky(x))
    assert_same(k.scaled_f32(given, laid_out(weight[None], layout)[0]), x * weight)
    z, turns = randn(*shape, dtype=np.complex64), randn(shape[1], dtype=np.complex64)
    assert_allclose(k.scaled_c64(laid_out(z, layout), turns), z * turns, rtol=1e-6)
    assert_array_equal(given, x)


@pytest.mark.parametrize("shape", [(5, 19), (1, 3), (3, 1), (0, 2)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_inout_is_written_in_place(k, layout, shape):
    x, by = randn(*shape), randn(shape[1])
    given = laid_out(x, layout)
    assert k.shift_f32(given, by) is None
    assert_array_equal(given, x + by)


def test_inout_leaves_its_gaps_alone(k):
    whole = randn(4, 6)
    expected = whole.copy()
    expected[:, 1:4] += 1
    k.shift_f32(whole[:, 1:4], np.ones(3, np.float32))
    assert_same(whole, expected)


def test_run_time_strides_need_no_copy(k, monkeypatch):
    monkeypatch.delattr(k, "_copy")
    x, weight = randn(6, 8), randn(4)
    for view in x[::-1, ::2], x.T[:, :4], np.broadcast_to(x[0, :4], (3, 4)):
        assert_same(k.scaled_f32(view, weight), view * weight)


def test_fixed_strides(k):
    x = np.arange(9, dtype=np.int32)
    assert_same(k.backwards_i32(x), x)
    assert_same(k.backwards_i32(x[::-1]), x[::-1])
    windows = sliding_window_view(x, 3)
    assert_same(k.windows_i32(windows), windows.sum(1, np.int32))
    with pytest.raises(ValueError, match=r"'x' must have strides \[1, 1\].* from \[3, 1\]"):
        k.windows_i32(windows.copy())


def test_inout_may_overlap_an_input(k):
    x = randn(3, 4)
    expected = x + x[0]
    k.shift_f32(x, x[0])
    assert_same(x, expected)


def test_inout_must_be_writable_and_apart(k):
    x, by = np.zeros(6, np.float32), np.ones(3, np.float32)
    with pytest.raises(ValueError, match="'x' is written in place, but it is read-only"):
        k.shift_f32(np.broadcast_to(by, (2, 3)), by)
    with pytest.raises(ValueError, match=r"'x' is written in place.*elements may overlap"):
        k.shift_f32(as_strided(x, (2, 3), (4, 4)), by)
    with pytest.raises(ValueError, match=r"'high' is written in place.*shares memory with 'low'"):
        k.spread_f32(x[:3], x[2:5])
    k.spread_f32(x[::2], x[1::2])
    assert x.tolist() == [-1, 1] * 3


def test_structs_are_bytes_at_any_address(k):
    records = np.zeros(3, [("scale", np.float32), ("q", np.int8, 4)])
    records["scale"], records["q"] = [0.5, 2, -1], np.arange(-6, 6).reshape(3, 4)
    raw, expected = records.view(np.uint8).reshape(3, 8), records["scale"][:, None] * records["q"]
    for layout in "dense", "misaligned", "padded":
        assert_same(k.unpack_f32(laid_out(raw, layout)), expected)
    with pytest.raises(ValueError, match=r"'w' must have shape \[3, 8\]"):
        k.unpack_f32(raw[:, :7])


@pytest.mark.parametrize("layout", ["dense", "padded", "column-major", "swapped"])
def test_a_packed_input(k, layout):
    w = randn(70, 13)
    packed = k.mm_w_pack(laid_out(w, layout))
    for x in randn(1, 13), randn(9, 13):
        assert_allclose(k.mm(x, packed), x @ w.T, atol=1e-5)
    with pytest.raises(ValueError, match=r"'w' must have shape \[70, 12\]"):
        k.mm(randn(2, 12), packed)
    with pytest.raises(TypeError, match=r"'w' is packed: it must come from .*mm_w_pack\(\)"):
        k.mm(x, w)
    with pytest.raises(TypeError, match="never stored"):
        pickle.dumps(packed)


def test_a_checked_kernel_raises_its_fault(k):
    x, calls = np.array([10, 20, 30], np.int32), np.zeros(4, np.int32)

    def share(ids, parts):
        return k.share_i32(x, np.array(ids), np.array(parts, np.int32), calls[::2])

    assert_same(share([2, 0], [4, 5]), x[[2, 0]] // np.array([4, 5], np.int32))
    with pytest.raises(
        IndexError, match=r"line 32: .*'x'.*it is 5, in a dimension of 3, at i = 1\n +y\[i\] = "
    ):
        share([0, 5], [1, 1])
    with pytest.raises(ZeroDivisionError, match="at i = 0"):
        share([0, 1], [0, 1])
    with pytest.raises(AssertionError, match=r"too many parts; 'parts' holds 12, at i = 1"):
        share([0, 1], [1, 12])
    assert calls.tolist() == [4, 0, 4, 0]


X, WEIGHT, AT = np.ones((3, 4), np.float32), np.ones(4, np.float32), np.array([0])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda k: k.scaled_f32(X, np.ones(4)), TypeError, "'weight' must be float32, not float64"),
        (lambda k: k.scaled_f32(X, [1.0]), TypeError, "'weight' must be a NumPy array, not list"),
        (lambda k: k.scaled_f32(WEIGHT, WEIGHT), ValueError, "'x' must have shape [M, N], not [4]"),
        (lambda k: k.scaled_f32(X, WEIGHT[:3]), ValueError, "'weight' must have shape [4] ([N])"),
        (lambda k: k.pairs_f64(np.ones(4), np.ones(())), ValueError, "'x' must have shape"),
        (
            lambda k: k.pick_i16(X > 0, *np.ones((2, 4), np.int16)),
            ValueError,
            "'a' must have shape",
        ),
        (lambda k: k.leaky_f32(X, "1"), TypeError, "'slope' must be a real number, not str"),
        (lambda k: k.leaky_f32(X, WEIGHT), TypeError, "'slope' must be a real number"),
        (lambda k: k.mark_i32(AT, 1.5, SLOTS=1), TypeError, "'value' must be an integer"),
        (
            lambda k: k.mark_i32(AT, 2**31, SLOTS=1),
            ValueError,
            "'value' is out of its type's range",
        ),
        (lambda k: k.count_u64(-1, 1), ValueError, "'start' is out of its type's range"),
        (lambda k: k.mark_i32(AT, SLOTS=-1), ValueError, "'y' would have shape [-1]"),
        (lambda k: k.mark_i32(AT, SLOTS=100), ValueError, "100, N = 1. It requires: SLOTS < 100"),
    ],
)
def test_errors_name_the_argument(k, call, kind, message):
    with pytest.raises(kind) as raised:
        call(k)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("op", "flag", "kind", "message"),
    [
        ("sort", "'-DKILN_MALLOC(bytes)=NULL' -DKILN_FREE=free", MemoryError, "could not allocate"),
        ("neg", "--no-such-flag", RuntimeError, r"(?s)could not build neg_f32\.c.*no-such-flag"),
    ],
)
def test_failures_are_exceptions(tmp_path, monkeypatch, op, flag, kind, message):
    assert generate(tmp_path, op, "--isa", "portable").returncode == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", f"cc {flag}")
    with pytest.raises(kind, match=message):
        getattr(load(tmp_path / f"{op}_f32_numpy.py"), f"{op}_f32")(randn(2, 1000))


FORKING = """
import os, signal, sys, numpy as np, neg_f32_numpy as k

def work():
    signal.alarm(60)
    os.write(1, b"%d " % k.neg_f32(np.ones(1 << 20, np.float32)).sum())

assert "torch" not in sys.modules
for turn in "before the build", "after OpenMP has started its threads":
    child = os.fork()
    work()
    if not child:
        os._exit(0)
    os.wait()
"""


def test_processes_share_one_build_until_the_source_changes(tmp_path):
    assert generate(tmp_path, "neg", "--isa", "portable").returncode == 0
    compiler, log = tmp_path / "counting-cc", tmp_path / "builds"
    compiler.write_text(f'#!/bin/sh\ncc "$@" && echo built >> "{log}"\n')
    compiler.chmod(0o755)
    settings = {"CC": str(compiler), "XDG_CACHE_HOME": str(tmp_path), "OMP_NUM_THREADS": "2"}

    def sums():
        command = [sys.executable, "-c", FORKING]
        printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings)
        return list(map(int, printed.split()))

    assert sums() == sums() == [-(1 << 20)] * 4
    assert log.read_text() == "built\n"
    generate(tmp_path, "abs", "--isa", "portable", "--name", "neg_f32")
    assert sums() == [1 << 20] * 4


def test_what_cannot_be_bound_is_refused(directory, tmp_path):
    nodes = list(ast.walk(ast.parse((directory / "kernels_numpy.py").read_text())))
    needed = {node.id for node in nodes if isinstance(node, ast.Name)} & set(dir(builtins))
    needed |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    for name in sorted(needed | {"Packed", "lambda"}):
        assert "is reserved" in generate(tmp_path, "neg", "--name", name).stderr, name
    assert "needs c among the targets" in generate(tmp_path, "neg", "-t", "cuda").stderr
    assert not list(tmp_path.iterdir())
