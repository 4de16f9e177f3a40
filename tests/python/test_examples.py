"""The example kernels and the catalogue's agree with NumPy, and the exported ones tune.

Each kernel runs as C and on one of the two GPU targets. KILN_SEED picks which, and KILN_FULL=1 runs
it on both.
"""

import functools
import json
import os
import re
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from references import CASES
from safetensors.numpy import load_file

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
TARGETS = {"c": ["-t", "c"], "opencl": ["-t", "opencl"], "sim": ["-t", "cuda", "--device", "sim"]}
GROUPS = {"Reductions", "Normalisations", "Indexing", "Products", "Scans", "Sorting"}
GROUPS |= {"Convolution and pooling"}
TOLERANCES = {"float16": 0, "float32": 2e-5, "float64": 1e-13}
EXPORT_SIZES = {
    "eng_add_norm": "M=2",
    "eng_kv_store": "S=4,H=2,SLOTS=9",
    "eng_decode": "B=2,KH=2,PAGES=5,MAXP=2",
    "eng_q8_dequant": "NB=64",
    "eng_q8_matvec": "R=8,NB=16",
    "eng_quant_rows": "M=4,N=256",
    "eng_adamw": "N=1000",
    "eng_dropout": "N=1000",
    "eng_pool": "C=2,H=9,W=75",
    "eng_im2col": "C=3,H=7,W=9,OH=4,OW=5,KH=3,KW=3",
    "eng_concat": "M=3,A=70,B=45",
    "sci_heat": "H=5,W=77",
    "sci_histogram": "N=777,BINS=13",
}


def kiln(*arguments):
    command = ["kiln", *map(str, arguments)]
    return subprocess.check_output(command, cwd=EXAMPLES, text=True)


def names_after(word, file):
    return set(re.findall(rf"^{word} (\w+)", (EXAMPLES / file).read_text(), re.MULTILINE))


def seed_of(name):
    return zlib.crc32(name.encode())


def targets_of(name):
    turn = seed_of(name) + int(os.getenv("KILN_SEED", "0"))
    return TARGETS if os.getenv("KILN_FULL") else ["c", ["opencl", "sim"][turn % 2]]


def argument(directory, name, value):
    if isinstance(value, np.ndarray):
        np.save(directory / f"{name}.npy", value)
        value = directory / f"{name}.npy"
    return f"{name}={value}"


@functools.cache
def has_opencl():
    return "opencl:" in kiln("devices")


def test_no_kernel_is_left_out():
    catalogue = {op["name"] for op in json.loads(kiln("ops", "--json")) if op["group"] in GROUPS}
    files = "kernels.kiln", "science.kiln"
    examples = {f"{file}:{name}" for file in files for name in names_after("kernel", file)}
    assert {what for what, _ in CASES.values()} == catalogue | examples
    assert set(EXPORT_SIZES) == names_after("export", "kernels.kiln")


@pytest.mark.parametrize(("name", "target"), [(n, t) for n in CASES for t in targets_of(n)])
def test_agrees_with_numpy(tmp_path, name, target):
    if target == "opencl" and not has_opencl():
        pytest.skip("needs an OpenCL device")
    what, draw = CASES[name]
    inputs, expected = draw(np.random.default_rng(seed_of(name)))
    arguments = [argument(tmp_path, *item) for item in inputs.items()]
    kiln("run", what, *arguments, *TARGETS[target], "-o", tmp_path / "results.safetensors")
    results = load_file(tmp_path / "results.safetensors")
    assert results.keys() == expected.keys()
    for output, values in expected.items():
        result = results[output]
        assert result.shape == values.shape
        assert np.isfinite(values).all()
        tolerance = TOLERANCES.get(result.dtype.name, 0)
        np.testing.assert_allclose(result, values, tolerance, tolerance, err_msg=output)


@pytest.mark.parametrize("name", EXPORT_SIZES)
def test_export_tunes(tmp_path, name):
    options = ["--size", EXPORT_SIZES[name], "--budget", 0.1, "--db", tmp_path / "kiln.db"]
    results = json.loads(kiln("tune", f"kernels.kiln:{name}", *options, "--json"))
    assert results
    assert all(result["winner"]["median_ns"] > 0 for result in results)
