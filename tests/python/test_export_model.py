"""kiln_torch.export, through the C that it writes, against eager PyTorch."""

import collections
import ctypes
import os
import re
import subprocess

import kiln_torch
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim
from torch.nn import functional as F
from torch.testing import assert_close

OK, BAD_ARGUMENT, NO_MEMORY, CHECK_FAILED = range(4)
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
ALLOCATOR = """
#include <stdlib.h>
extern int allocations, unfreed, refuses;
#define KILN_MALLOC(bytes) (refuses ? NULL : (allocations++, unfreed++, malloc(bytes)))
#define KILN_FREE(block) (unfreed -= (block) != NULL, free(block))
"""


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = nn.Linear(24, 24), nn.Linear(24, 12), nn.Linear(24, 12)
        self.mix, self.norm = nn.Linear(24, 24), nn.LayerNorm(24)

    def forward(self, x, mask):
        layers = (self.query, self.key, self.value)
        q, k, v = (layer(x).unflatten(-1, (-1, 6)).transpose(1, 2) for layer in layers)
        heads = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
        return self.norm(x + self.mix(heads.transpose(1, 2).flatten(2)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(50, 24)
        self.positions = nn.Parameter(torch.randn(40, 24))
        self.blocks = nn.ModuleList(Block() for _ in range(3))

    def forward(self, ids, visible):
        x = self.tokens(ids) + self.positions.tanh()[: ids.shape[1]]
        for block in self.blocks:
            x = block(x, visible[:, None, None, :])
        return {"logits": F.linear(x, self.tokens.weight), "cache": object(), "last": x[:, -1]}


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 10, 3, 2, 1, bias=False), nn.BatchNorm2d(10), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.branch = nn.Sequential(
            nn.Conv2d(10, 10, 3, padding=1, groups=10), nn.BatchNorm2d(10), nn.Conv2d(10, 10, 1)
        )
        self.head = nn.Linear(10 * 4 * 5, 3)
        for norm in (self.stem[1], self.branch[1]):
            for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                statistic.data.uniform_(0.5, 2)

    def forward(self, image):
        x = self.stem(image)
        x = x + self.branch(x)
        scores = self.head(x.flatten(1))
        return scores, scores.argmax(1), x


def shell(directory, *command):
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


def compile_c(directory, *arguments):
    done = shell(directory, os.environ.get("CC", "cc"), *arguments, "-lm")
    assert done.returncode == 0, done.stderr


def regenerate(directory, *options):
    """With one section, which spares most of the compiler's time."""
    done = shell(directory, "kiln", "gen", "model.kiln", "--isa", "vector", *options, "-o", ".")
    assert done.returncode == 0, done.stderr


def assert_check_passes(directory, results):
    regenerate(directory, "--team")
    compile_c(directory, *STRICT, "model.c", "model_model.c", "check/model_check.c", "-o", "passes")
    done = shell(directory, "./passes")
    assert (done.returncode, done.stdout.count("agrees")) == (0, results), done.stdout


class Library:
    def __init__(self, directory, file, *flags):
        (directory / "allocator.h").write_text(ALLOCATOR)
        (directory / "allocator.c").write_text("int allocations, unfreed, refuses;\n")
        sources = ["model.c", "model_model.c", "-include", "allocator.h", "allocator.c"]
        compile_c(directory, *STRICT, *flags, "-shared", "-fPIC", *sources, "-o", file)
        self.c = ctypes.CDLL(str(directory / file))
        self.weights = (directory / "model.safetensors").read_bytes()
        self.model = ctypes.c_void_p()

    def counter(self, name):
        return ctypes.c_int.in_dll(self.c, name)

    def open(self, weights, skew=0):
        held = ctypes.create_string_buffer(bytes(skew) + weights)
        length = ctypes.c_int64(len(weights))
        status = self.c.model_open(ctypes.byref(held, skew), length, ctypes.byref(self.model))
        ctypes.memset(held, 0xFF, len(held))
        return status

    def run(self, tensors, *sizes):
        pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
        return self.c.model_run(self.model, *pointers, *map(ctypes.c_int64, sizes))

    def __enter__(self):
        assert self.open(self.weights, skew=1) == OK
        return self

    def __exit__(self, *_):
        self.c.model_close(self.model)
        assert self.counter("unfreed").value == 0


def prompts(batch, length):
    """The last row is wholly masked."""
    visible = torch.rand(batch, length) < 0.8
    visible[-1] = False
    return torch.randint(50, (batch, length)), visible


def results_for(batch, length):
    return torch.full((batch, length, 50), torch.nan), torch.full((batch, 24), torch.nan)


def assert_decodes(model, library, batch, length):
    inputs, results = prompts(batch, length), results_for(batch, length)
    assert library.run([*inputs, *results], batch, length) == OK
    expected = model(*inputs)
    assert_close(results, (expected["logits"], expected["last"]), rtol=1e-4, atol=1e-4)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    torch.manual_seed(0)
    model, directory = Decoder().eval(), tmp_path_factory.mktemp("decoder")
    shape = {0: Dim("batch", min=2, max=9), 1: Dim("length", min=2, max=39)}
    shapes = {"ids": shape, "visible": shape}
    kiln_torch.export(model, prompts(3, 7), directory, dynamic_shapes=shapes)
    regenerate(directory, "--team")
    return model, directory, Library(directory, "alone.so")


def test_a_model_runs_at_other_sizes_and_allocates_only_to_grow(decoder):
    model, _, library = decoder
    with library:
        assert_decodes(model, library, 2, 5)
        before = library.counter("allocations").value
        for batch, length in [(9, 39), (9, 39), (2, 2), (3, 17)]:
            assert_decodes(model, library, batch, length)
        assert library.counter("allocations").value == before + 1


@pytest.mark.parametrize("options", [["--team"], []])
def test_threads_share_a_call_however_the_kernels_were_generated(decoder, options):
    model, directory, _ = decoder
    regenerate(directory, *options)
    with Library(directory, f"threads{len(options)}.so", "-fopenmp") as library:
        assert_decodes(model, library, 5, 33)


def test_run_refuses_what_the_export_did_not_assume(decoder):
    model, _, library = decoder
    (ids, visible), results = prompts(2, 5), results_for(2, 5)
    with library:
        for sizes in [(1, 5), (10, 5), (2, 40), (2, 0), (2, -5), (2**62, 2**62)]:
            assert library.run([ids, visible, *results], *sizes) == BAD_ARGUMENT
        library.counter("refuses").value = 1
        assert library.run([ids, visible, *results], 2, 5) == NO_MEMORY
        library.counter("refuses").value = 0
        assert all(result.isnan().all() for result in results)
        ids[1, 3] = 50
        assert library.run([ids, visible, *results], 2, 5) == CHECK_FAILED
        assert_decodes(model, library, 2, 5)


def test_layers_share_kernels_and_weights_are_folded_and_stored_once(decoder):
    model, directory, _ = decoder
    source = (directory / "model.kiln").read_text()
    assert "# blocks.0.key, and 5 more\n" in source
    assert re.search(r"export model_blocks_mix_linear = \w+ pack weight at", source)
    assert len(re.findall(r"^kernel \w+_attention", source, re.M)) == 1
    weights = load_file(directory / "model.safetensors")
    assert_close(weights["positions"], model.positions.tanh())
    assert weights.keys() == model.state_dict().keys()


def test_open_refuses_other_weights(tmp_path):
    for name in "ab":
        kiln_torch.export(nn.Linear(4, 8), (torch.randn(2, 4),), tmp_path / name)
    regenerate(tmp_path / "a", "--team")
    library = Library(tmp_path / "a", "model.so")
    own, other = library.weights, (tmp_path / "b" / "model.safetensors").read_bytes()
    assert len(other) == len(own)
    for weights in (other, own[:-1], own + b"\0", own[:4], b""):
        assert library.open(weights) == BAD_ARGUMENT
        assert not library.model
    assert library.open(own) == OK
    library.c.model_close(library.model)


def test_the_check_passes_a_convolutional_network_and_notices_a_wrong_weight(tmp_path):
    kiln_torch.export(Classifier().eval(), (torch.randn(2, 3, 17, 21),), tmp_path, name="net")
    source = (tmp_path / "net.kiln").read_text()
    assert "rsqrt" not in source
    assert "-> (y: f32[2, 9, 11, 10])" in source
    compile_c(tmp_path, *STRICT, "net.c", "net_model.c", "check/net_check.c", "-o", "net_check")
    done = shell(tmp_path, "./net_check")
    assert (done.returncode, done.stdout.count("agrees")) == (0, 3), done.stdout

    weights = tmp_path / "net.safetensors"
    weights.write_bytes(weights.read_bytes()[:-12] + bytes(12))
    done = shell(tmp_path, "./net_check")
    assert done.returncode == 1
    assert "y DIFFERS" in done.stdout


@pytest.mark.parametrize("padding", [1, (0, 2)])
def test_winograd_agrees_at_any_size_and_keeps_infinities(padding, tmp_path):
    model = nn.Conv2d(32, 35, 3, padding=padding).eval()
    shapes = [{0: Dim("batch", max=9), 2: Dim("rows", min=4, max=99), 3: Dim("columns", min=4)}]
    kiln_torch.export(model, (torch.randn(2, 32, 12, 13),), tmp_path, dynamic_shapes=shapes)
    assert "= winograd(" in (tmp_path / "model.kiln").read_text()
    regenerate(tmp_path, "--team")
    with Library(tmp_path, "model.so") as library, torch.no_grad():
        for batch, rows, columns in [(1, 4, 5), (2, 11, 8)]:
            x = torch.randn(batch, 32, rows, columns)
            x[0, 3, 1, 0], x[-1, 30, 3, 4], x[-1, 7, -1, -1] = torch.inf, -torch.inf, torch.nan
            windows = F.unfold(x.double(), 3, padding=padding)
            expected = model.weight.double().flatten(1) @ windows + model.bias[:, None]
            y = torch.empty(expected.shape)
            assert library.run([x, y], batch, rows, columns) == OK
            assert_close(y, expected.float(), equal_nan=True)


def test_the_check_allows_for_narrow_values_behind_a_wide_result(tmp_path):
    kiln_torch.export(lambda x: (x * x).float(), (torch.randn(99).bfloat16(),), tmp_path)
    assert_check_passes(tmp_path, 1)


def test_any_tensor_may_be_a_result(tmp_path):
    def results(x, count, double):
        y = F.scaled_dot_product_attention(x, x, x, is_causal=True) * count
        empty = x[0, :0] @ torch.ones(3, 8)
        return x, y, y, y.mT, empty, torch.arange(3), double.half(), double.bfloat16(), double / 0

    kiln_torch.export(results, (torch.randn(2, 5, 3), 4, torch.randn(3).double()), tmp_path)
    assert_check_passes(tmp_path, 9)


def test_a_weight_that_is_in_no_product_stays_plain(tmp_path):
    layer, row = nn.Linear(4, 8), torch.randn(1, 8)

    def results(x):
        repeated = layer(x[:, :1].expand(2, 4))
        return layer(x), repeated, torch.ones_like(layer(x)), x @ row.expand(4, 8)

    kiln_torch.export(results, (torch.randn(2, 4),), tmp_path)
    assert (tmp_path / "model.kiln").read_text().count(" pack ") == 1
    assert_check_passes(tmp_path, 4)


def test_parameters_are_named_by_keys_and_hide_no_type(tmp_path):
    def results(batch, _nothing, int64_t):
        return batch["b*/"] - batch["a"], batch["a"].long(), int64_t.conj()

    batch = {"b*/": torch.randn(3), "a": torch.randn(3)}
    kiln_torch.export(results, (batch, None, torch.randn(3, dtype=torch.complex64)), tmp_path)
    assert "const float *b, const float *a," in (tmp_path / "model_model.h").read_text()
    assert_check_passes(tmp_path, 3)


def test_a_transformer_encoder_takes_a_mask(tmp_path):
    layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    hidden = torch.tensor([[0, 1, 0], [0, 0, 1], [1, 0, 0]]).bool()
    model = nn.TransformerEncoder(layer, 1).eval()
    kiln_torch.export(model, (torch.randn(2, 3, 4), hidden), tmp_path)
    assert_check_passes(tmp_path, 1)


NEWEST_ONLY = pytest.mark.skipif(torch.__version__ < "2.16", reason="tracing drops or refuses it")


@pytest.mark.parametrize(
    ("formula", "bad"),
    [
        ("F.max_unpool1d(x[None], i[None], 2)", [1, 4]),
        ("F.embedding_bag(i * 0, x[None], i)", [1, 1]),
        ("torch._assert_async(i[1]) or x + 1", [1, 0]),
        ("torch._check(i.sum().item() % 3 == len(x) - 1) or x + 1", [1, 2]),
        pytest.param("torch._check_tensor_all(i < 2) or x + 1", [0, 2], marks=NEWEST_ONLY),
    ],
)
def test_an_assertion_about_the_data_is_checked(formula, bad, tmp_path):
    function, x, good = eval(f"lambda x, i: {formula}"), torch.randn(2), torch.tensor([0, 1])
    kiln_torch.export(function, (x, good), tmp_path)
    regenerate(tmp_path, "--team")
    y = torch.zeros_like(function(x, good))
    with Library(tmp_path, "model.so") as library:
        assert library.run([x, torch.tensor(bad), y]) == CHECK_FAILED
        assert library.run([x, good, y]) == OK
    assert_close(y, function(x, good))
    assert "    assert " in kiln_torch.to_source(function, x, good)


def test_an_assertion_that_cannot_be_checked_is_refused(tmp_path):
    def function(x):
        torch._check(x.nonzero().shape[0] > 1)
        return x + 1

    with pytest.raises(kiln_torch.UnsupportedError, match="nonzero"):
        kiln_torch.export(function, (torch.ones(3),), tmp_path)


class Upsampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm = nn.ConvTranspose2d(3, 10, 3, 2, 1, 1), nn.BatchNorm2d(10)
        self.gain, self.rows = nn.Parameter(torch.tensor(0.3)), torch.tensor([5, 2])
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, image, flip=False):
        x = self.norm(self.up(image.flip(2) if flip else image)) * self.gain.exp().item()
        x = x[:, :, : int(self.rows[0])] - float(self.gain) if self.gain > 0 else -x
        return x, F.adaptive_avg_pool1d(x.flatten(2).mT.contiguous().mT, 1)


def test_a_function_calls_a_model_that_reads_numbers_from_its_weights(tmp_path):
    net, batch = Upsampler().eval(), collections.UserDict(image=torch.randn(2, 3, 4, 5))
    kiln_torch.export(lambda given: net(**given, flip=True), (batch,), tmp_path)
    source = (tmp_path / "model.kiln").read_text()
    assert "# net.up\n" in source and " pack weight" in source
    assert "rsqrt" not in source and "valid" not in source
    assert_check_passes(tmp_path, 2)


def test_a_number_that_the_data_changed_is_not_compiled_in(tmp_path):
    net = Upsampler().eval()

    def function(x):
        gain = net.gain * 2
        gain.view(1).add_(x[0])
        return x * gain.item()

    with pytest.raises(kiln_torch.UnsupportedError, match="updated in place"):
        kiln_torch.export(function, (torch.zeros(3),), tmp_path)


def test_recurrent_layers_are_loops_of_any_length(tmp_path):
    lstm = nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    gru, rnn, start = nn.GRU(8, 5, 2, bias=False), nn.RNN(5, 2), torch.randn(4, 1, 3)

    def layers(x):
        y, (_, cell) = lstm(x)
        y, hidden = gru(y.transpose(0, 1))
        return rnn(y)[0].transpose(0, 1), cell, hidden, lstm(start)[1][1]

    shapes = [{0: Dim("batch", min=2, max=9), 1: Dim("length", min=2, max=99)}]
    kiln_torch.export(layers, (torch.randn(2, 6, 3),), tmp_path, dynamic_shapes=shapes)
    regenerate(tmp_path, "--team")
    x = torch.randn(7, 7, 3)
    results = [torch.zeros(y.shape) for y in layers(x)]
    with Library(tmp_path, "model.so", "-fopenmp") as library:
        assert library.run([x, *results], 7, 7) == OK
    assert_close(results, layers(x))


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.register_buffer("buffer", torch.zeros(3))
        self.plain, self.calls, self.step = torch.zeros(3), 0, step

    def forward(self, x):
        self.calls += 1
        self.step(self, x)
        return (x + self.buffer + self.plain) * self.calls


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self, x: setattr(self, "buffer", self.buffer + x), r"0\.buffer"),
        (lambda self, x: setattr(self, "plain", self.plain + x), r"0\.plain|plain was assigned"),
        (lambda self, x: self.plain.add_(1), r"0\.plain|functional graph"),
    ],
)
def test_state_between_calls_is_refused_and_left_as_it_was(step, message, tmp_path):
    model = Stateful(step)
    with pytest.raises(Exception, match=message):  # PyTorch refuses some itself.
        kiln_torch.export(nn.Sequential(model), (torch.ones(3),), tmp_path)
    assert (model.buffer.tolist(), model.plain.tolist(), model.calls) == ([0] * 3, [0] * 3, 0)


@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_a_model_is_exported_as_its_first_call_runs(tmp_path):
    """Spectral norm assigns a weight in each call, but never reads the old one."""
    model = Stateful(lambda self, x: setattr(self, "note", "called"))
    layer = nn.utils.spectral_norm(nn.Linear(3, 2)).eval()
    kiln_torch.export(nn.Sequential(model, layer), (torch.ones(3),), tmp_path)
    assert (model.calls, hasattr(model, "note"), model.training) == (0, False, True)
    assert_check_passes(tmp_path, 1)


class Picky(nn.Module):
    def forward(self, x):
        return torch.nonzero(x + 1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(Picky()), r"aten.nonzero.*\n  at .*test_export_model.py:\d+: return torch"),
        (lambda x: x.median(), r"aten.median.*\n  at .*test_export_model.py:\d+: \(lambda x"),
        (nn.Sequential(nn.BatchNorm1d(3)), r"(?s)in place of 0.running_mean.*training mode"),
        (nn.Sequential(nn.Dropout()), r"(?s)dropout.*in the module 0.*training mode"),
    ],
)
def test_an_error_says_where_and_writes_nothing(model, message, tmp_path):
    (tmp_path / "model.kiln").write_text("# mine\n")
    for directory in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(kiln_torch.UnsupportedError, match=message):
            kiln_torch.export(model, (torch.randn(2, 3),), directory)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# mine\n"]


def test_only_an_earlier_export_is_replaced(tmp_path):
    model, inputs = nn.Linear(3, 2), (torch.randn(3),)
    kiln_torch.export(model, inputs, tmp_path)
    kiln_torch.export(nn.Linear(3, 4), inputs, tmp_path)
    weights = tmp_path / "model.safetensors"
    assert load_file(weights)["bias"].shape == (4,)
    save_file(model.state_dict(), weights)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(FileExistsError, match=r"model\.safetensors is not from an export"):
        kiln_torch.export(model, inputs, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_bad_arguments_are_named(tmp_path):
    model, x = nn.ReLU(), torch.randn(3)
    with pytest.raises(TypeError, match="must be a tuple"):
        kiln_torch.export(model, x, tmp_path)
    with pytest.raises(ValueError, match="C identifier"):
        kiln_torch.export(model, (x,), tmp_path, name="../net")
    with pytest.raises(ValueError, match="'z', which is not an input"):
        kiln_torch.export(model, (x,), tmp_path, dynamic_shapes={"z": None})
    (tmp_path / "check").touch()
    with pytest.raises(FileExistsError, match="in the way"):
        kiln_torch.export(model, (x,), tmp_path)
    assert os.listdir(tmp_path) == ["check"]
