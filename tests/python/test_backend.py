"""kiln_torch on cases made by hand, against eager PyTorch."""

import copy
import os
import pathlib
import re
import shutil
import subprocess
import sys

import kiln_torch
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, database=None, **settings):
    report = kiln_torch.Report()
    options = {"report": report, "database": database}
    return torch.compile(function, backend=kiln_torch.backend, options=options, **settings), report


def interpreted(source, tensors, directory):
    """What the kernel writes, by name. The tensors are passed by position."""
    inputs, outputs = directory / "in.safetensors", directory / "out.safetensors"
    save_file({f"t{n}": tensor.detach().contiguous() for n, tensor in enumerate(tensors)}, inputs)
    arguments = [f"{inputs}:t{n}" for n in range(len(tensors))]
    command = ["kiln", "run", "-e", source, *arguments, "-t", "interp", "-o", outputs]
    subprocess.run(command, check=True)
    return load_file(outputs)


def views(x, index):
    moved = x.permute(2, 0, 1)[1:, :, ::2].reshape(-1, 3) + x[-1, -1, :3].expand(2, 3).sum(0)
    return F.pad(
        torch.cat([moved, moved[:, :1] > 0, moved.flip(0) * 2], 1), (1, -1, 0, 2), value=7.0
    )


def negative_indices(x, index):
    return x[index % 3 - 3, :, index] + x.index_put((index % 3 - 3,), x[0], accumulate=True).sum()


def constants(x, index):
    steps = torch.arange(5) * torch.tensor([1.0, -2.0, 0.5, 4.0, 8.0])
    return (x * 9).to(torch.int32) + steps.to(torch.float16)


def where_the_numbers_differ(x, index):
    small = (index + 200).to(torch.uint8)
    tenths = torch.div(x * 0 + 1, 0.1, rounding_mode="trunc")
    return tenths + ((small + small) // 2).sum() + (x * 0 - torch.inf).pow(0.5).isnan()


def rows(x, index):
    return F.group_norm(F.rms_norm(x, (5,)).softmax(1), 2) @ x.mT + x.argmax(2, keepdim=True)


def channels(x, index):
    return F.batch_norm(x, x[0, :, 0], x[1, :, 0].exp(), x[2, :, 0], x[2, :, 1])


def masks(x, index):
    rows, columns = x.clone(), x.clone()
    rows[x[..., 0] > 0] = x[0, 0]
    columns[:, index < 0] = x[:, :2] * 2
    return rows + columns + x.masked_scatter(x[0] > 0, x.flip(0))


def in_order(x, index):
    targets = (index % 2)[:, None].expand(3, 4, 5)
    extremes = x.scatter_reduce(1, targets, x * 2, "amax", include_self=False)
    return x.repeat(2, 1, 1).flatten().cumsum(0)[-60:].view_as(x) + extremes.cumprod(1)


def rotations(x, index):
    turned = torch.complex(x, x.flip(1)).conj() * torch.polar(x.abs(), x * 2)
    return turned.square().conj().imag


CASES = [
    *(views, negative_indices, constants, where_the_numbers_differ),
    *(rows, channels, masks, in_order, rotations),
]


def operands():
    return torch.randn(3, 4, 5), torch.tensor([-1, 0, 4, -5])


@pytest.mark.parametrize("function", CASES)
def test_source_computes_what_eager_does(function, tmp_path):
    inputs = operands()
    found = interpreted(kiln_torch.to_source(function, *inputs), inputs, tmp_path)
    assert_close(found["y"], function(*inputs), atol=1e-4, rtol=1e-3)


def test_backend_computes_what_eager_does():
    def every_case(x, index):
        return [function(x, index) for function in CASES]

    x, index = operands()
    x = x.mT.contiguous().mT
    function, report = compiled(every_case, fullgraph=True)
    assert_close(function(x, index), every_case(x, index), atol=1e-4, rtol=1e-3)
    assert report.kernels and not report.untranslated


def test_inputs_come_before_weights(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.GELU(), torch.nn.LayerNorm(6))
    x = torch.randn(2, 3, 5)
    found = interpreted(kiln_torch.to_source(model, x), [x, *model.parameters()], tmp_path)
    assert_close(found["y"], model(x))


def test_a_kernel_does_not_hide_the_function_it_is_named_for(tmp_path):
    x = torch.randn(5)
    assert_close(interpreted(kiln_torch.to_source(torch.exp, x), [x], tmp_path)["y"], x.exp())


def updating(a, b):
    old = a.t().clone()
    a[1:] += b[:-1]
    b.copy_(old)
    return old * 2, a.sum()


def test_source_updates_in_place(tmp_path):
    a, b = torch.randn(3, 3), torch.randn(3, 3)
    found = interpreted(kiln_torch.to_source(updating, a, b), [a, b], tmp_path)
    y, y_2 = updating(a, b)
    assert_close(found, {"a": a, "b": b, "y": y, "y_2": y_2})


def test_backend_updates_in_place():
    found = [torch.randn(3, 3), torch.randn(3, 3)]
    expected = [tensor.clone() for tensor in found]
    assert_close(compiled(updating)[0](*found), updating(*expected))
    assert_close(found, expected)


def ragged(x):
    return torch.cat([x[1:].softmax(1), x[-1:].cumsum(1) / x.shape[0] ** 0.5]).reshape(-1) + 1


def test_source_with_dynamic_sizes(tmp_path):
    any_size = torch.export.Dim.AUTO
    source = kiln_torch.to_source(ragged, torch.randn(4, 5), dynamic_shapes=[(any_size, any_size)])
    x = torch.randn(7, 9)
    assert_close(interpreted(source, [x], tmp_path)["y"], ragged(x))


def test_one_kernel_serves_dynamic_sizes():
    function, report = compiled(ragged, dynamic=True)
    for shape in (4, 5), (7, 19), (33, 3):
        x = torch.randn(shape)
        assert_close(function(x), ragged(x))
    assert len(report.kernels) == 1 and not report.untranslated


def test_run_time_numbers():
    def head(x, count, shift):
        return x[:count] * count + shift + torch.arange(count)

    function, report = compiled(head, dynamic=True)
    x = torch.randn(9)
    for count, shift in (4, 2.5), (6, -1.0):
        assert_close(function(x, count, shift), head(x, count, shift))
    assert not report.untranslated


def test_gradients():
    def loss(x, weight):
        return F.silu(x @ weight).square().mean()

    inputs = [torch.randn(4, 5, requires_grad=True), torch.randn(5, 3, requires_grad=True)]
    found = torch.autograd.grad(compiled(loss)[0](*inputs), inputs)
    assert_close(found, torch.autograd.grad(loss(*inputs), inputs))


def attention(q, k, v):
    hidden = torch.zeros(5, 5).index_fill(0, torch.tensor(2), -torch.inf)
    causal = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    masked = F.scaled_dot_product_attention(q, k, v, hidden, scale=0.7, enable_gqa=True)
    return causal.view(-1) * masked.view(-1)


def test_gradients_of_attention():
    inputs = [torch.randn(1, heads, 5, 8, requires_grad=True) for heads in (4, 2, 2)]
    results = compiled(attention)[0](*inputs), attention(*inputs)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results))


def test_a_whole_training_step():
    def step(model, x):
        model(x).square().mean().backward()

    layers = torch.nn.Linear(5, 6), torch.nn.BatchNorm1d(6), torch.nn.SiLU()
    found = torch.nn.Sequential(*layers)
    expected, x = copy.deepcopy(found), torch.randn(4, 5)
    function, report = compiled(step)
    function(found, x)
    step(expected, x)
    assert_close(found.state_dict(), expected.state_dict())
    assert_close(*([p.grad for p in model.parameters()] for model in (found, expected)))
    assert not report.untranslated


def test_a_kernel_that_is_too_large_is_halved():
    def chain(x):
        for _ in range(60):
            x = torch.polygamma(1, x + 1)
        return x

    x = torch.rand(1, dtype=torch.float64)
    command = ["kiln", "show", "--stage", "tensor", "-e", kiln_torch.to_source(chain, x)]
    assert "too large" in subprocess.run(command, capture_output=True, text=True).stderr
    function, report = compiled(chain)
    assert_close(function(x), chain(x))
    assert len(report.kernels) > 1 and not report.untranslated


def unsupported(x):
    return torch.special.airy_ai(x * 2) + 1


def test_an_unsupported_op_is_named():
    with pytest.raises(kiln_torch.UnsupportedError, match=r"aten\.special_airy_ai"):
        kiln_torch.to_source(unsupported, torch.randn(5))


def test_an_unsupported_op_stays_in_pytorch():
    x = torch.randn(5)
    report = kiln_torch.explain(unsupported, x)
    assert len(report.kernels) == 2
    assert [reason.split(".")[1] for reason in report.untranslated] == ["special_airy_ai"]
    assert_close(compiled(unsupported)[0](x), unsupported(x))


def test_a_kernel_is_compiled_once_until_it_is_tuned(tmp_path):
    def tripled(x):
        return x * 3

    def libraries_after_a_call(database):
        torch.compiler.reset()
        function, report = compiled(tripled, database)
        assert_close(function(x), x * 3)
        return report.kernels[0], {
            p: p.stat().st_ino for p in report.kernels[0].parent.glob("*.so")
        }

    x = torch.randn(4096)
    source, first = libraries_after_a_call(None)
    assert libraries_after_a_call(None)[1] == first
    database = tmp_path / "tuned.db"
    subprocess.run(["kiln", "tune", source, "--budget", "0.5", "--db", database], check=True)
    assert len(libraries_after_a_call(database)[1]) == len(first) + 1


def test_a_missing_command_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Exception, match="cannot run kiln"):
        compiled(unsupported)[0](torch.randn(5))


def test_pip_installs_the_back_end_under_its_name(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    shutil.copytree(pathlib.Path(kiln_torch.__file__).parents[1], source)
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", target, source]
    subprocess.run([sys.executable, *install], check=True)
    script = (
        "import sys, torch\n"
        "print(torch.compile(lambda x: x * 3, backend='kiln')(torch.ones(2)).tolist())\n"
        "print(sys.modules['kiln_torch'].__path__[0])\n"
    )
    environment = os.environ | {"PYTHONPATH": str(target)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.splitlines() == ["[3.0, 3.0]", str(target / "kiln_torch")]
    assert (target / "kiln_torch" / "py.typed").exists()


def test_only_public_interfaces_of_pytorch_are_used():
    for path in pathlib.Path(kiln_torch.__file__).parent.rglob("*.py"):
        assert not re.search(r"torch(\.\w+)*\._[a-z]", path.read_text()), path


def test_gpt2_gives_eagers_logits():
    from transformers import GPT2LMHeadModel

    try:
        model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2").eval()
    except OSError as error:
        pytest.skip(f"cannot fetch GPT-2: {error}")
    ids = torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 13]])
    function, report = compiled(model)
    with torch.no_grad():
        found, expected = function(ids).logits, model(ids).logits
    assert_close(found, expected, atol=1e-3, rtol=0)
    assert report.kernels and not report.untranslated
