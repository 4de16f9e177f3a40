"""Writes a Llama model of the Hugging Face hub, with a byte-level tokenizer, as a GGUF file."""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

FILES = ["config.json", "tokenizer.json", "*.safetensors"]
TYPES = ["F32", "F16", "Q8_0", "Q5_0", "Q4_0", "MXFP4"]  # those that the gguf package can make


def add_sizes(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if "head_dim" in config:
        writer.add_key_length(config["head_dim"])
        writer.add_value_length(config["head_dim"])


def add_vocabulary(writer: Any, tokenizer: dict[str, Any]) -> None:
    words = {number: word for word, number in tokenizer["model"]["vocab"].items()}
    words |= {added["id"]: added["content"] for added in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([words[number] for number in range(len(words))])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])


def named_weights(config: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """As f32 arrays under GGUF's names. It rotates neighbours in a head, and not its two halves."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    weights = {}
    for key, tensor in state.items():
        name = names.get_name(key, try_suffixes=[".weight", ".bias"]) or key
        if count := heads.get(name.split(".")[-2]):
            tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        weights[name] = tensor.float().numpy()
    return weights


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(directory: Path, output: Path, type_name: str) -> None:
    config = json.loads((directory / "config.json").read_text())
    if config["model_type"] != "llama" or config.get("rope_scaling") or "rope_theta" not in config:
        raise SystemExit(f"{directory} is not a Llama model with a plain rotary embedding")
    writer = gguf.GGUFWriter(output, "llama")
    add_sizes(writer, config)
    add_vocabulary(writer, json.loads((directory / "tokenizer.json").read_text(encoding="utf-8")))
    for part in sorted(directory.glob("*.safetensors")):
        for name, array in named_weights(config, load_file(part)).items():
            kind = gguf.GGMLQuantizationType[type_name if array.ndim == 2 else "F32"]
            writer.add_tensor(name, gguf.quantize(array, kind), raw_dtype=kind)
    finish(writer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on the hub")
    parser.add_argument("type", choices=TYPES, help="of the matrices")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    directory = Path(snapshot_download(options.model, allow_patterns=FILES))
    convert(directory, options.output, options.type)


if __name__ == "__main__":
    main()
