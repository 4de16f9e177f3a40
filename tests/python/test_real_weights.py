"""`kiln run` on GPT-2's published weights, against PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.torch import load_file

WEIGHT = "h.0.mlp.c_fc.weight"
BIAS = "h.0.mlp.c_fc.bias"
EPSILON = 2.0**-23


@pytest.fixture(scope="module")
def model():
    try:
        return hf_hub_download("openai-community/gpt2", "model.safetensors")
    except Exception as error:  # The hub's client raises several unrelated kinds when offline.
        pytest.skip(f"cannot fetch GPT-2: {error}")


def tensor(model, name):
    with safe_open(model, "pt") as file:
        return file.get_tensor(name)


def run(*arguments):
    subprocess.run(["kiln", "run", *map(str, arguments)], check=True)


@pytest.mark.parametrize("target", ["c", "opencl"])
def test_gelu_of_a_weight_matrix(model, tmp_path, target):
    run("gelu", f"{model}:{WEIGHT}", "-t", target, "-o", tmp_path / "y.npy")
    x = tensor(model, WEIGHT).double()
    y = torch.from_numpy(np.load(tmp_path / "y.npy"))
    assert y.dtype == torch.float32
    assert y.shape == (768, 3072)
    assert ((y - torch.nn.functional.gelu(x)).abs() <= 8 * EPSILON * x.abs()).all()


def test_a_bias_broadcasts_in_bf16(model, tmp_path):
    path = tmp_path / "y.safetensors"
    run("add", f"{model}:{WEIGHT}", f"{model}:{BIAS}", "--dtype", "bfloat16", "-o", path)
    expected = tensor(model, WEIGHT).bfloat16() + tensor(model, BIAS).bfloat16()
    assert torch.equal(load_file(path)["y"], expected)


def test_only_the_named_tensor_is_read(model, tmp_path):
    # A small parent, because a child's peak counts the memory of the process that forked it.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = ["kiln", "run", "neg", f"{model}:{BIAS}", "-t", "interp", "-o", tmp_path / "y.npy"]
    peak_kib = int(subprocess.check_output([sys.executable, "-c", measure, *command]))
    assert np.array_equal(np.load(tmp_path / "y.npy"), -tensor(model, BIAS).numpy())
    assert peak_kib < 64 * 1024, "the file is 548 MB"
