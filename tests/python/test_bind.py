"""The custom ops that `kiln gen --bind torch` writes, against PyTorch's own operations."""

import ast
import builtins
import contextlib
import ctypes
import functools
import os
import pathlib
import platform
import shutil
import subprocess
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from bindings import bind, load
from torch.testing import assert_close

SOURCE = r"""
# Text that Python must not read as code: ''' \N{ é
fn leaky(x, slope = 0.01) = where(x > 0, x, slope * x)  # "quoted" \
fn squared(z) = z * z
kernel norm(x: T[M, N], weight: T[N], eps: T = 1e-6) -> (y: T[M, N]) {
    scale[i] = rsqrt(mean(j: x[i, j] * x[i, j]) + eps)  # "quoted" é \
    y[i, j] = x[i, j] * scale[i] * weight[j]
}
kernel pairs(x: T[2 * N + 1], lambda: T[]) -> (y: T[N], top: i64[]) {
    y[i] = lambda[] * x[2 * i] * x[2 * i + 1]
    top[] = argmax(i: x[i])
}
kernel shift(inout x: T[M, N] strides [ld, 1], by: T[N]) { x[i, j] += by[j] }
kernel backwards(x: i32[N] strides [-1]) -> (y: i32[N] strides [3]) { y[i] = x[i] }
kernel mark(at: i64[N], value: i32 = 1) -> (y: i32[SLOTS]) {
    require SLOTS < 100
    y[at[i]] = value
}
kernel count_from(start: u64) -> (y: u64[N]) { y[i] = start + u64(i) }
struct Pack { scale: f32, q: i8[4] }
kernel unpack(w: Pack[N]) -> (y: f32[N, 4]) { y[n, k] = w[n].scale * w[n].q[k] }

export unpack_f32 = unpack
export leaky_f32 = leaky with T = f32
export squared_c64 = squared with T = c64
export norm_f64 = norm with T = f64
export pairs_f32 = pairs with T = f32
export shift_f32 = shift with T = f32
export backwards_i32 = backwards
export mark_i32 = mark
export count_u64 = count_from
"""
ISA = "avx2,portable" if platform.machine() == "x86_64" else "portable"
generate = functools.partial(bind, "torch")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("bound files")
    targets = "c,cuda" if torch.cuda.is_available() else "c"
    result = generate(path, "-e", SOURCE, "-t", targets, "--isa", ISA)
    assert result.returncode == 0, result.stderr
    return path


@pytest.fixture(scope="module")
def k(directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory))
        torch.manual_seed(0)
        yield load(directory / "kernels_torch.py")


def doubles(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def norm(x, weight, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


@pytest.mark.parametrize("shape", [(), (0, 3), (37,), (3, 4, 5)])
def test_a_function_takes_any_shape(k, shape):
    x = torch.randn(shape)
    assert_close(k.leaky_f32(x), F.leaky_relu(x))
    assert_close(k.leaky_f32(x, slope=0.5), F.leaky_relu(x, 0.5))


def test_inputs_need_not_be_contiguous(k):
    x, weight = doubles(9, 5).T, doubles(1).expand(9)
    assert_close(k.norm_f64(x, weight, 0.1), norm(x, weight, 0.1))
    z = torch.randn(3, 4, dtype=torch.complex64).mH
    assert_close(k.squared_c64(z), z * z)
    assert k.backwards_i32(torch.arange(5, dtype=torch.int32)).tolist() == [0, 1, 2, 3, 4]


def test_sizes_come_from_formulas_or_arguments(k):
    y, top = k.pairs_f32(torch.tensor([1.0, 2, 7, 4, 5]), lambda_=torch.tensor(2.0))
    assert (y.tolist(), top.item()) == ([4, 56], 2)
    assert k.mark_i32(torch.tensor([3, -1, 1]), SLOTS=5).tolist() == [0, 1, 0, 1, 0]
    assert k.count_u64(2**63, 2).tolist() == [2**63, 2**63 + 1]


@pytest.mark.parametrize("view", [lambda t: t, lambda t: t[:, 1:4], lambda t: t.T[::2]])
def test_inout_is_written_in_place(k, view):
    whole = torch.randn(4, 6)
    expected, by = whole.clone(), torch.randn(view(whole).shape[1])
    view(expected).add_(by)
    version = whole._version
    assert k.shift_f32(view(whole), by) is None
    assert_close(whole, expected)
    assert whole._version > version


def test_inout_may_overlap_an_input(k):
    x = torch.randn(3, 4)
    expected = x + x[0]
    k.shift_f32(x, x[0])
    assert_close(x, expected)


def test_inout_does_not_lose_a_gradient_silently(k):
    x, by = torch.zeros(3, 4), torch.ones(4, requires_grad=True)
    with pytest.raises(RuntimeError, match="writes in place has no derivative"):
        k.shift_f32(x, by)
    with torch.no_grad():
        k.shift_f32(x, by)
    assert_close(x, torch.ones(3, 4))


def test_autograd(k):
    assert torch.autograd.gradcheck(k.norm_f64, (doubles(3, 4), doubles(4), 0.1))
    x, scale = torch.randn(7, requires_grad=True), torch.tensor(2.0, requires_grad=True)
    ours = k.leaky_f32(k.pairs_f32(x, scale)[0], 0.3).sum()
    theirs = F.leaky_relu(scale * x[:6:2] * x[1::2], 0.3).sum()
    assert_close(torch.autograd.grad(ours, (x, scale)), torch.autograd.grad(theirs, (x, scale)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_forward_mode_is_refused(k):
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(k.leaky_f32, (torch.ones(3),), (torch.ones(3),))


def test_autograd_of_complex_numbers(k):
    z, seed = torch.randn(2, 5, dtype=torch.complex64, requires_grad=True)
    assert_close(*(torch.autograd.grad(y, z, seed) for y in (k.squared_c64(z), z * z)))


@pytest.mark.filterwarnings("error")
def test_vmap(k, capfd):
    x, weight = doubles(2, 5, 3, 4), doubles(4)
    mapped = torch.vmap(torch.vmap(k.norm_f64, (1, None), 1), (0, None))(x.transpose(1, 2), weight)
    expected = norm(x.transpose(1, 2), weight)
    assert_close(mapped, expected)
    seed = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(y, (x, weight), seed) for y in (mapped, expected)))

    v = torch.randn(3, 5)
    assert_close(torch.vmap(k.leaky_f32, 1)(v), F.leaky_relu(v.T))
    assert_close(torch.vmap(k.pairs_f32)(v, torch.ones(3))[1], v.argmax(1))
    assert "fallback" not in capfd.readouterr().err


def test_vmap_of_inout(k):
    x, by = torch.randn(3, 2, 4, 5).transpose(0, 1), torch.randn(2, 3, 5)
    expected = x + by[:, :, None]

    def shifted(x, by):
        k.shift_f32(x, by)
        return x

    torch.vmap(torch.vmap(shifted))(x, by)
    assert_close(x, expected)
    with pytest.raises(ValueError, match="writes 'x', so vmap must map over it"):
        torch.vmap(shifted, (None, 0))(x[0, 0], by[0])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("norm_f64", lambda: (doubles(3, 4), doubles(4), 1e-6)),
        ("leaky_f32", lambda: (torch.randn(3, 4).T.requires_grad_(), 0.1)),
        ("pairs_f32", lambda: (torch.randn(7, requires_grad=True), torch.tensor(2.0))),
        ("shift_f32", lambda: (torch.randn(3, 4), torch.randn(4))),
        ("mark_i32", lambda: (torch.tensor([0, 2]), 7, 4)),
    ],
)
def test_opcheck(k, name, arguments):
    assert set(torch.library.opcheck(k.OPS[name], arguments()).values()) == {"SUCCESS"}


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_graph_serves_every_size(k, backend):
    def model(x, v, scale):
        y = k.pairs_f32(v, scale)[0]
        k.shift_f32(x, y)
        return k.leaky_f32(x)

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for stance, rows, n in [("default", 3, 4), ("fail_on_recompile", 5, 7)]:
        x, v = torch.randn(rows, n), torch.randn(2 * n + 1)
        shifted = x + 2 * v[:-1:2] * v[1::2]
        with torch.compiler.set_stance(stance):
            assert_close(compiled(x, v, torch.tensor(2.0)), F.leaky_relu(shifted))
        assert_close(x, shifted)


def test_a_compiled_graph_has_gradients(k):
    x, weight = doubles(3, 4), doubles(4)
    functions = torch.compile(k.norm_f64, fullgraph=True, backend="aot_eager"), norm
    assert_close(*(torch.autograd.grad(f(x, weight).sum(), (x, weight)) for f in functions))


def test_errors_name_the_argument(k):
    x, weight = doubles(3, 4), doubles(4)
    with pytest.raises(TypeError, match=r"'weight' must be torch\.float64, not torch\.float32"):
        k.norm_f64(x, weight.float())
    with pytest.raises(ValueError, match=r"'x' must have shape \[M, N\], not \[4\]"):
        k.norm_f64(weight, weight)
    with pytest.raises(ValueError, match=r"'weight' must have shape \[4\] \(\[N\]\), not \[3\]"):
        k.norm_f64(x, weight[:3])
    with pytest.raises(ValueError, match=r"'x' must have shape .*2 \* N \+ 1.*, not \[4\]"):
        k.pairs_f32(torch.ones(4), torch.ones(()))
    with pytest.raises(ValueError, match="'weight' is on meta, but 'x' is on cpu"):
        k.norm_f64(x, weight.to("meta"))
    with pytest.raises(ValueError, match=r"SLOTS = 100.*requires: SLOTS < 100"):
        k.mark_i32(torch.tensor([0]), SLOTS=100)
    with pytest.raises(ValueError, match="'value' is out of its type's range"):
        k.mark_i32(torch.tensor([0]), 2**31, SLOTS=1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_uses_the_current_stream(k):
    with torch.cuda.stream(torch.cuda.Stream()):
        x, weight = doubles(512, 300).cuda(), doubles(300).cuda()
        assert_close(k.norm_f64(x, weight), norm(x, weight))


STREAM = 0x7F0012345678
SIMULATOR = pathlib.Path(__file__).parents[2] / "templates" / "sim"
SPY = """
#include <cuda_runtime.h>
cudaStream_t last_stream;
#define cudaLaunchKernelEx(config, ...) \\
    (last_stream = (config)->stream, cudaLaunchKernelEx(config, __VA_ARGS__))
#define cudaMallocAsync(...) cudaErrorMemoryAllocation /* Scratch must come from PyTorch. */
"""


def as_if_on_a_gpu(op, directory, monkeypatch, stream):
    """A binding that sends the CPU's tensors down its CUDA path."""
    assert generate(directory, op, "-t", "cuda").returncode == 0
    module = load(directory / f"{op}_f32_torch.py")
    launch, device = module._launch, torch.device("cuda", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory))
    monkeypatch.setattr(module, "_launch", lambda kernel, _, given: launch(kernel, device, given))
    empty = torch.empty
    monkeypatch.setattr(
        torch, "empty", lambda *shape, **how: empty(*shape, **how | {"device": None})
    )
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    current = types.SimpleNamespace(cuda_stream=stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: current)
    return module


def test_the_cuda_path_on_the_simulator(tmp_path, monkeypatch):
    nvcc, spy = tmp_path / "nvcc", tmp_path / "spy.h"
    spy.write_text(SPY)
    nvcc.write_text(
        '#!/bin/sh\n[ "$1" = -arch=sm_86 ] && shift 4 &&\n'
        f'c++ -x c++ -std=c++17 -nostdinc++ -shared -I "{SIMULATOR}" -include "{spy}" "$@"\n'
    )
    nvcc.chmod(0o755)
    monkeypatch.setenv("NVCC", str(nvcc))
    module = as_if_on_a_gpu("rms_norm", tmp_path, monkeypatch, STREAM)
    x, weight = torch.randn(37, 5, requires_grad=True), torch.randn(37, requires_grad=True)
    results = module.rms_norm_f32(x.T, weight, 0.1), norm(x.T, weight, 0.1)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.sin().sum(), (x, weight)) for y in results))
    library = module._library("rms_norm_f32", "sm_86")
    assert ctypes.c_void_p.in_dll(library, "last_stream").value == STREAM


@pytest.mark.skipif(
    torch.cuda.is_available()
    or not (shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")),
    reason="needs nvcc and no CUDA device",
)
def test_what_nvcc_builds_loads_and_reports_no_device(tmp_path, monkeypatch):
    module = as_if_on_a_gpu("neg", tmp_path, monkeypatch, 0)
    with pytest.raises(RuntimeError, match="cannot run on this device"):
        module.neg_f32(torch.ones(2))


def test_processes_share_one_build(tmp_path):
    assert generate(tmp_path, "neg", "--isa", "portable").returncode == 0
    compiler, log = tmp_path / "counting-cc", tmp_path / "builds"
    compiler.write_text(f'#!/bin/sh\ncc "$@" && echo built >> "{log}"\n')
    compiler.chmod(0o755)
    script = (
        "import os, torch._dynamo, neg_f32_torch as k\n"
        "first, second = os.fork(), os.fork()\n"
        "print(k.neg_f32(torch.ones(2)).sum().item(), flush=True)\n"
        "os._exit(0)\n"
    )
    environment = os.environ | {"CC": str(compiler), "XDG_CACHE_HOME": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.count(b"-2.0") == 4
    assert log.read_text() == "built\n"


def test_a_failed_build_says_why(tmp_path, monkeypatch):
    generate(tmp_path, "neg", "--isa", "portable")
    (tmp_path / "neg_f32.c").write_text("#error spoiled\n")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"(?s)could not build neg_f32\.c.*spoiled"):
        load(tmp_path / "neg_f32_torch.py").neg_f32(torch.ones(2))
    assert not list(tmp_path.glob("kiln/torch/*.so"))


def test_what_cannot_be_bound_is_refused(directory, tmp_path):
    tree = ast.parse((directory / "kernels_torch.py").read_text())
    nodes = list(ast.walk(tree))
    needed = {node.id for node in nodes if isinstance(node, ast.Name)} & set(dir(builtins))
    needed |= {node.names[0].name for node in nodes if isinstance(node, ast.Import)}
    for name in sorted(needed - {"__file__"}):
        assert "is reserved" in generate(tmp_path, "neg", "--name", name).stderr, name
    assert "needs c or cuda" in generate(tmp_path, "neg", "-t", "opencl").stderr
    assert "is a check kernel" in generate(tmp_path, "neg", "--check").stderr
    assert not list(tmp_path.iterdir())


def test_structs_are_bytes_at_any_address(k):
    scales, q = torch.tensor([[0.5], [2.0], [-1.0]]), torch.arange(-6, 6).reshape(3, 4)
    packed = torch.cat([scales.view(torch.uint8), q.to(torch.int8).view(torch.uint8)], dim=1)
    shifted = torch.cat([packed.new_zeros(1), packed.flatten()])[1:].view(3, 8)
    assert_close(k.unpack_f32(packed), scales * q)
    assert_close(k.unpack_f32(shifted), scales * q)
    with pytest.raises(ValueError, match="must have shape"):
        k.unpack_f32(packed[:, :7])
