"""kiln reads what NumPy, safetensors and gguf write, and the first two read what it writes."""

import json
import subprocess

import gguf
import numpy as np
import pytest
import torch
from numpy.lib import format as npy
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
TORCH_TYPES = [
    "bool",
    "int8",
    "uint16",
    "int64",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float64",
    "complex64",
]


def copy(rank, *arguments):
    """Runs a kernel that copies a tensor, and gives what it prints."""
    dims, at = ", ".join("ABC"[:rank]), ", ".join("ijk"[:rank])
    source = f"kernel copy(x: T[{dims}]) -> (y: T[{dims}]) {{ y[{at}] = x[{at}] }}"
    command = ["kiln", "run", "-t", "interp", "-e", source, *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def sample(shape, code):
    rng = np.random.default_rng(1)
    values = rng.uniform(0, 100, shape) * rng.integers(0, 2, shape)
    return np.asarray(values * (1 - 0.5j) if code.startswith("c") else values).astype(code)


@pytest.mark.parametrize("code", NUMPY_TYPES)
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0, 3), (2, 3, 4)])
@pytest.mark.parametrize("style", [((1, 0), "<", "C"), ((2, 0), ">", "C"), ((3, 0), ">", "F")])
def test_npy(tmp_path, code, shape, style):
    version, byte_order, order = style
    x = sample(shape, code)
    with open(tmp_path / "x.npy", "wb") as file:
        npy.write_array(file, x.astype(x.dtype.newbyteorder(byte_order), order=order), version)
    copy(x.ndim, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x, strict=True)


@pytest.mark.parametrize("name", TORCH_TYPES)
def test_safetensors(tmp_path, name):
    x = torch.from_numpy(sample((3, 5), "f4")).to(getattr(torch, name))
    path = tmp_path / "my weights.safetensors"
    save_file({"other": torch.ones(3), "layer.0:w": x}, path, metadata={"format": "pt"})
    copy(2, f"{path}:layer.0:w", "-o", tmp_path / "y.safetensors")
    y = load_file(tmp_path / "y.safetensors")["y"]
    assert y.dtype == x.dtype
    assert torch.equal(y.view(torch.uint8), x.view(torch.uint8))


def test_the_first_of_several_arrays_is_read(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        np.save(file, np.arange(3))
        np.save(file, np.ones((2, 2)))
    assert json.loads(copy(1, tmp_path / "x.npy")) == np.load(tmp_path / "x.npy").tolist()


@pytest.mark.parametrize("descr", [*"?bhilqBHILQefdFD", ">d", "int", "float", "uint16", "single"])
def test_other_spellings_of_a_dtype(tmp_path, descr):
    x = sample((4,), "f4").astype(descr)
    with open(tmp_path / "x.npy", "wb") as file:
        npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": (4,)})
        file.write(x.tobytes())
    copy(1, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.load(tmp_path / "x.npy"))


def put_safetensors(path, before, spans, data):
    entries = {
        name: {"dtype": "U8", "shape": [end - begin], "data_offsets": [begin, end]}
        for name, (begin, end) in spans.items()
    }
    header = (before + json.dumps(entries)).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    return path


@pytest.mark.parametrize("before", [" ", "\r\n\t "])
def test_a_safetensors_header_may_start_with_white_space(tmp_path, before):
    path = put_safetensors(tmp_path / "x.bin", before, {"x": (1, 3), "v": (0, 1)}, b"abc")
    assert json.loads(copy(1, path)) == load_file(path)["x"].tolist()


@pytest.mark.parametrize("spans", [{"x": (0, 2)}, {"x": (1, 3)}, {"x": (0, 3), "v": (2, 3)}])
def test_safetensors_must_fill_their_file(tmp_path, spans):
    path = put_safetensors(tmp_path / "x.safetensors", "", spans, b"abc")
    with pytest.raises(SafetensorError):
        load_file(path)
    with pytest.raises(subprocess.CalledProcessError):
        copy(1, path)


def test_numpy_reads_the_bits_of_bf16(tmp_path):
    copy(1, "[1.5, -2]", "--dtype", "bf16", "-o", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy")["bf16"].tolist() == [0x3FC0, 0xC000]


@pytest.mark.parametrize(("code", "bits"), [("f4", "u4"), ("f8", "u8")])
def test_printed_floats_read_back_exactly(tmp_path, code, bits):
    x = np.random.default_rng(2).integers(0, np.iinfo(bits).max, 2000, bits).view(code)
    x = x[np.isfinite(x)]
    np.save(tmp_path / "x.npy", x)
    printed = json.loads(copy(1, tmp_path / "x.npy"))
    np.testing.assert_array_equal(np.array(printed, code), x)
    assert json.loads(copy(1, tmp_path / "x.npy", "--json"))["y"]["data"] == x.tolist()


def put_gguf(path, tensor, kind=None, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    writer.add_array("tokens", ["a", "b"])
    writer.add_tensor("before", np.ones(3, np.float32))
    writer.add_tensor("blk.0.w", tensor, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return f"{path}:blk.0.w"


@pytest.mark.parametrize("code", ["i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_gguf_numbers(tmp_path, code):
    x = sample((2, 3, 5), code)
    copy(3, put_gguf(tmp_path / "x.gguf", x), "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x, strict=True)


# The package still gives Q8_1, which no file holds, the size that it had with f32 scales.
@pytest.mark.parametrize(
    "kind", [k for k, (n, _) in gguf.GGML_QUANT_SIZES.items() if n > 1 and k.name != "Q8_1"]
)
def test_gguf_blocks_of_every_format(tmp_path, kind):
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = sample((3, 2, size), "u1")
    source = f"struct B {{ bytes: u8[{size}] }}\n"
    source += f"kernel k(w: B[N, K]) -> (y: u8[N, K, {size}]) {{ y[i, b, k] = w[i, b].bytes[k] }}"
    value = put_gguf(tmp_path / "x.gguf", blocks.reshape(3, -1), kind)
    command = ["kiln", "run", "-t", "interp", "-e", source, value]
    assert json.loads(subprocess.check_output(command)) == blocks.tolist()


def test_a_gguf_matrix_is_dequantized_row_by_row(tmp_path):
    kind = gguf.GGMLQuantizationType.Q5_0
    blocks = gguf.quantize(sample((3, 64), "f4"), kind)
    value = put_gguf(tmp_path / "x.gguf", blocks, kind)
    command = ["kiln", "run", "-t", "interp", "dequantize_q5_0", value, "-o", tmp_path / "y.npy"]
    subprocess.run(command, check=True)
    expected = gguf.dequantize(blocks, kind).reshape(6, 32)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected, strict=True)


def test_a_big_endian_gguf_file_is_refused(tmp_path):
    value = put_gguf(tmp_path / "x.gguf", sample((3,), "f4"), endianess=gguf.GGUFEndian.BIG)
    run = subprocess.run(["kiln", "run", "neg", value], capture_output=True, text=True, check=False)
    assert "big-endian" in run.stderr
