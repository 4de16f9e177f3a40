"""docs/examples/llama agrees with transformers, and names what is wrong with input."""

import itertools
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from harness.block_formats import FORMATS, block_sizes, dequantize, random_blocks
from harness.llama_example import EXAMPLE, MODEL, Decoder, build_example, converter
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import LlamaConfig, LlamaForCausalLM

TYPES = ["F32", "F16", *FORMATS]
TINY = {
    "vocab_size": 301,
    "max_position_embeddings": 200,
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-2,
    "rope_theta": 500.0,
}
WORDS = ["a", "▁b▁▁", "<0x0A>", "é", *map(str, range(297))]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("llama")
    build_example(directory, "-O1", "-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror")
    return directory


def llama(built, *arguments):
    return subprocess.run([built / "llama", *map(str, arguments)], capture_output=True)


def random_weights(rng, name, shape):
    """What a file holds, and its values."""
    size = shape[-1] ** -0.5 if len(shape) == 2 else 1
    if name in FORMATS:
        blocks = random_blocks(rng, name, shape[0], shape[1] // block_sizes(name)[0], size=size)
        return blocks.reshape(shape[0], -1), dequantize(blocks, name).reshape(shape)
    values = rng.normal(0, size, shape).astype({"F32": "f4", "F16": "f2"}[name])
    return values, values


def write_tiny(path, types, edit=lambda writer: None, **changes):
    """Gives the same model in transformers. Its matrices take the types in turn."""
    config, rng, types = TINY | changes, np.random.default_rng(4), itertools.cycle(types)
    model = LlamaForCausalLM(LlamaConfig(**config)).eval().requires_grad_(False)
    writer = gguf.GGUFWriter(path, "llama")
    converter.add_sizes(writer, config)
    writer.add_token_list(WORDS)
    for key, parameter in model.named_parameters():
        # Numbered rows show where the converter moves each.
        rows = torch.arange(len(parameter))
        ((name, order),) = converter.named_weights(config, {key: rows}).items()
        kind = next(types) if parameter.dim() == 2 else "F32"
        stored, values = random_weights(rng, kind, parameter.shape)
        parameter.copy_(torch.from_numpy(values))
        writer.add_tensor(
            name, stored[order.astype(int)], raw_dtype=gguf.GGMLQuantizationType[kind]
        )
    edit(writer)
    converter.finish(writer)
    return model


def worst_error(decoder, tokens, expected, pieces):
    """Feeds pieces of these lengths. The error after each is relative to the logits' spread."""
    errors, position = [], 0
    for count in pieces:
        likeliest = decoder.feed(tokens[position : position + count], position)
        position += count
        wanted = expected[position - 1]
        assert likeliest == decoder.logits.argmax()
        errors.append((decoder.logits - wanted).norm() / (wanted - wanted.mean()).norm())
    return torch.stack(errors).max()


def tiny_error(built, path, model, threads=1):
    """The first piece is more than a batch."""
    pieces = [140, 1, 1, 7, 2, 1]
    tokens = np.random.default_rng(5).integers(0, len(WORDS), sum(pieces)).tolist()
    expected = model(torch.tensor([tokens])).logits[0]
    return worst_error(
        Decoder(built, path, len(WORDS), len(tokens), threads), tokens, expected, pieces
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"tie_word_embeddings": True, "head_dim": 22}, {"num_key_value_heads": 8}],
    ids=["plain", "tied with odd heads", "ungrouped"],
)
def test_a_tiny_model_of_floats(built, tmp_path, changes):
    """Only the cache, which is f16, rounds."""
    model = write_tiny(tmp_path / "m.gguf", ["F32", "F16"], **changes)
    assert tiny_error(built, tmp_path / "m.gguf", model) < 2e-3


@pytest.mark.parametrize("threads", [2, 7])
def test_a_team_of_any_size(built, tmp_path, threads):
    path = tmp_path / "m.gguf"
    model = write_tiny(path, TYPES)
    assert tiny_error(built, path, model, threads) == tiny_error(built, path, model) < 0.05


def test_a_stretched_context(built, tmp_path):
    slowdown = np.linspace(1, 8, 16, dtype=np.float32)
    path = tmp_path / "m.gguf"
    model = write_tiny(
        path, ["F16"], lambda writer: writer.add_tensor("rope_freqs.weight", slowdown)
    )
    model.model.rotary_emb.inv_freq /= torch.from_numpy(slowdown)
    assert tiny_error(built, path, model) < 2e-3


@pytest.mark.parametrize("first", range(len(TYPES)), ids=TYPES)
def test_a_tiny_model_of_every_format(built, tmp_path, first):
    """Each format takes a turn as that of the embedding. Each product rounds its input to bytes."""
    model = write_tiny(tmp_path / "m.gguf", TYPES[first:] + TYPES[:first])
    assert tiny_error(built, tmp_path / "m.gguf", model) < 0.05


@pytest.fixture(scope="module")
def checkpoint():
    try:
        return Path(snapshot_download(MODEL, allow_patterns=converter.FILES))
    except Exception as error:  # The hub's client raises several unrelated kinds when offline.
        pytest.skip(f"cannot fetch {MODEL}: {error}")


@pytest.fixture(scope="module")
def real(checkpoint, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "f16.gguf"
    converter.convert(checkpoint, path, "F16")
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    return Tokenizer.from_file(str(checkpoint / "tokenizer.json"))


def test_a_real_model_has_pytorchs_logits_and_text(built, checkpoint, real, tokenizer):
    prompt = tokenizer.encode("The capital of France is").ids
    text = "The capital of France is Paris. Paris is the largest city in France"
    tokens = tokenizer.encode(text).ids
    steps = len(tokens) - len(prompt)
    model = LlamaForCausalLM.from_pretrained(checkpoint, dtype=torch.float32).eval()
    with torch.inference_mode():
        expected = model(torch.tensor([tokens])).logits[0]
    assert expected[len(prompt) - 1 : -1].argmax(1).tolist() == tokens[len(prompt) :]

    decoder = Decoder(built, real, model.config.vocab_size, len(tokens), 1)
    assert worst_error(decoder, tokens, expected, [len(prompt)] + [1] * steps) < 3e-3
    assert llama(built, real, steps, *prompt).stdout.decode() == text + "\n"
    assert f"{steps} {' '.join(map(str, prompt))}\n{text}\n" in (EXAMPLE / "README.md").read_text()


def test_byte_level_tokens_print_their_bytes(built, real, tokenizer):
    text = "".join(map(chr, range(0x20, 0x180))) + "\t\r\n 漢字 🙂 <|im_end|>"
    assert llama(built, real, 0, *tokenizer.encode(text).ids).stdout.decode() == text + "\n"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "m.gguf"
    write_tiny(path, ["Q4_0"])
    return path


def test_pieces_print_their_bytes(built, tiny):
    assert llama(built, tiny, 0, 0, 1, 2, 3).stdout.decode() == "a b  \né\n"


def assert_refused(result, message):
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([5], "usage: llama"),
        ([5, 301], "'301' is not a token, which is a number from 0 to 300"),
        ([5, 0, -1], "'-1' is not a token"),
        ([5, "Hello"], "'Hello' is not a token"),
        (["5x", 0], "'5x' is not a count"),
        ([199, 0, 0], "201 tokens in all is more than the model's 200"),
    ],
)
def test_bad_arguments_are_refused(built, tiny, arguments, message):
    assert_refused(llama(built, tiny, *arguments), message)


def test_a_bad_count_of_threads_is_refused(built, tiny, monkeypatch):
    monkeypatch.setenv("THREADS", "many")
    assert_refused(llama(built, tiny, 1, 0), "'many' is not a count of threads")


def after(name, skip, number, size=4):
    """Overwrites a number that lies `skip` bytes after a name in the file."""

    def damage(data):
        at = data.index(name.encode()) + len(name) + skip
        return data[:at] + number.to_bytes(size, "little") + data[at + size :]

    return damage


DAMAGES = {
    "is not a GGUF file": lambda data: b"<!DOCTYPE html><title>404</title>",
    "is GGUF version 1": after("GGUF", 0, 1),
    "ends inside its header": lambda data: data[: data.index(b"token_embd") + 20],
    "ends before output.weight does": lambda data: data[:-100],
    "has a length that runs past its end": after("tokenizer.ggml.tokens", 8, 1 << 62, 8),
    "has metadata of the unknown type 13": after("llama.block_count", 0, 13),
    "does not have the architecture 'llama'": lambda data: data.replace(b"llama", b"mamba"),
    "has no key llama.block_count": lambda data: data.replace(b"block_count", b"block_total"),
    "head_count should be a positive number": after("llama.attention.head_count", 4, 0),
    "has heads that do not divide evenly": after("head_count_kv", 4, 3),
    "has no tensor blk.2.attn_norm.weight": after("llama.block_count", 4, 3),
    "has the tensor blk.1.attn_q.weight, which is not": after("llama.block_count", 4, 1),
    "blk.0.ffn_gate.weight should be 544 rows of 256": after("feed_forward_length", 4, 544),
    "token_embd.weight is of type 11, which has no kernel": after("token_embd.weight", 20, 11),
    "ends before token_embd.weight does": after("token_embd.weight", 24, (1 << 64) - 8, 8),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_a_damaged_file_is_refused(built, tiny, tmp_path, message):
    (tmp_path / "damaged").write_bytes(DAMAGES[message](tiny.read_bytes()))
    result = llama(built, tmp_path / "damaged", 1, 0)
    assert_refused(result, message)
    assert_refused(result, str(tmp_path / "damaged"))


def test_a_missing_file_is_named(built):
    assert_refused(llama(built, "absent", 1, 0), "cannot open absent: No such file")
