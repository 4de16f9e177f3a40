"""The program in docs/examples/gpt2 agrees with PyTorch, and names what is wrong with its input."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import GPT2LMHeadModel

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "gpt2"
MODEL = "openai-community/gpt2"
PROMPT = [36235, 39141, 18765, 1143, 326, 9061, 561, 530, 1110, 1716]
STEPS = 30
VOCABULARY = 50257
TOKEN_BYTES = 4 * VOCABULARY * 768


@pytest.fixture(scope="module")
def files():
    try:
        return [hf_hub_download(MODEL, name) for name in ("model.safetensors", "vocab.json")]
    except Exception as error:  # The hub's client raises several unrelated kinds when offline.
        pytest.skip(f"cannot fetch GPT-2: {error}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A directory with the program, and the same objects as a library."""
    directory = tmp_path_factory.mktemp("gpt2")
    warnings = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    objects = ["kernels.o", "files.o", "model.o", "main.o", "-lm"]
    for command in [
        ["kiln", "gen", EXAMPLE / "kernels.kiln", "-o", "."],
        ["cc", "-O2", "-fPIC", *warnings, "-I.", "-c", "kernels.c", *EXAMPLE.glob("*.c")],
        ["cc", *objects, "-o", "gpt2"],
        ["cc", *objects, "-shared", "-o", "gpt2.so"],
    ]:
        subprocess.run(command, cwd=directory, check=True)
    return directory


@pytest.fixture(scope="module")
def expected(files):
    """PyTorch's greedy tokens, the prompt's included, and its logits after each."""
    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()
    with torch.inference_mode():
        tokens = model.generate(torch.tensor([PROMPT]), max_new_tokens=STEPS, do_sample=False)
        return tokens[0].tolist(), model(tokens).logits[0]


@pytest.fixture(scope="module")
def words(files):
    """Each token's bytes, by the table that GPT-2's vocabulary was written with."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in visible]
    table = {chr(byte): byte for byte in visible}
    table |= {chr(256 + place): byte for place, byte in enumerate(others)}
    vocabulary = json.loads(Path(files[1]).read_text())
    return {token: bytes(map(table.get, word)) for word, token in vocabulary.items()}


def gpt2(built, *arguments):
    return subprocess.run([built / "gpt2", *map(str, arguments)], capture_output=True)


def assert_refused(result, message):
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


def test_logits_and_tokens_agree_with_pytorch(built, files, expected):
    library = ctypes.CDLL(built / "gpt2.so")
    library.predict.restype = ctypes.c_int64
    library.load_model(os.fsencode(files[0]))
    logits = torch.empty(VOCABULARY)
    for position, (token, wanted) in enumerate(zip(*expected, strict=True)):
        library.feed(ctypes.c_int64(token), ctypes.c_int64(position))
        assert library.predict(ctypes.c_void_p(logits.data_ptr())) == wanted.argmax()
        torch.testing.assert_close(logits, wanted, rtol=0, atol=1e-3)


def test_the_program_prints_pytorchs_text(built, files, expected, words):
    text = gpt2(built, *files, STEPS, *PROMPT).stdout
    assert text == b"".join(map(words.get, expected[0])) + b"\n"
    shown = (EXAMPLE / "README.md").read_text()
    assert text.decode().splitlines()[0] in shown


@pytest.mark.parametrize("escaped", [True, False])
def test_every_token_prints_its_bytes(built, files, words, tmp_path, escaped):
    vocabulary = json.loads(Path(files[1]).read_text())
    path = tmp_path / "vocab.json"
    path.write_text(json.dumps(vocabulary, ensure_ascii=escaped, indent=1), encoding="utf-8")
    (tmp_path / "all.c").write_text("""
        #include "gpt2.h"
        int main(void) {
            load_vocabulary("vocab.json");
            for (int i = 0; i < VOCABULARY; i++) print_token(i);
        }""")
    subprocess.run(["cc", "-I", EXAMPLE, "all.c", built / "files.o"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["./a.out"], cwd=tmp_path)
    assert printed == b"".join(map(words.get, range(VOCABULARY)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([5], "usage: gpt2"),
        ([5, 50257], "'50257' is not a token, which is a number from 0 to 50256"),
        ([5, 0, -1], "'-1' is not a token"),
        ([5, "Hello"], "'Hello' is not a token"),
        (["5x", 0], "'5x' is not a count"),
        ([1023, 0, 0], "1025 tokens in all is more than the model's 1024"),
    ],
)
def test_bad_arguments_are_refused(built, files, arguments, message):
    assert_refused(gpt2(built, *files, *arguments), message)


def safetensors(name="wte.weight", **changes):
    entry = {"dtype": "F32", "shape": [VOCABULARY, 768], "data_offsets": [0, TOKEN_BYTES]}
    header = json.dumps({name: entry | changes}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(100)


DAMAGED_WEIGHTS = {
    "empty": (b"", "does not start with a safetensors header"),
    "a web page": (b"<!DOCTYPE html><title>404</title>", "does not start with a safetensors"),
    "cut in the header": (safetensors()[:40], "does not start with a safetensors header"),
    "cut in the data": (safetensors(), "ends before wte.weight does"),
    "another model": (safetensors("embed.weight"), "has no tensor wte.weight"),
    "a larger model": (safetensors(shape=[VOCABULARY, 1024]), 'should have "shape":[50257,768]'),
    "another type": (safetensors(dtype="F16"), 'wte.weight should have "dtype":"F32"'),
    "short offsets": (safetensors(data_offsets=[4, TOKEN_BYTES]), "do not fit its shape"),
    "far offsets": (safetensors(data_offsets=[2**62, 2**62 + TOKEN_BYTES]), "ends before"),
}


@pytest.mark.parametrize("damage", DAMAGED_WEIGHTS)
def test_damaged_weights_are_refused(built, files, tmp_path, damage):
    content, message = DAMAGED_WEIGHTS[damage]
    (tmp_path / "damaged").write_bytes(content)
    result = gpt2(built, tmp_path / "damaged", files[1], 1, 0)
    assert_refused(result, message)
    assert_refused(result, str(tmp_path / "damaged"))


@pytest.mark.parametrize(
    "content",
    ['{"a": 0, "b', '{"a": 0, "b": 0}', '{"a": 0, "b": 50257}', f'{{"a":0,"{"b" * 200}":1}}'],
)
def test_a_damaged_vocabulary_is_refused(built, files, tmp_path, content):
    (tmp_path / "vocab.json").write_text(content)
    result = gpt2(built, files[0], tmp_path / "vocab.json", 1, 0)
    assert_refused(result, "vocab.json is not GPT-2's vocabulary: entry 2")


def test_a_missing_file_is_named(built, files):
    assert_refused(gpt2(built, "absent", files[1], 1, 0), "cannot open absent: No such file")
