"""The models of the suite `models`, with seeded weights, and their files for kiln and for ONNX."""

import functools
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import kiln_torch
import numpy as np
import torch
import torchvision
import transformers
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from harness.tools import KILN, WORK, digest, native_section, run, shared_object

TOKENS = 128
TUNING_SECONDS = int(os.environ.get("KILN_MODEL_BUDGET", "300"))
OPSETS = (20, 23)  # the later has attention and rotary embeddings as single operators
SMOLLM2_135M = transformers.LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
    tie_word_embeddings=True,
    use_cache=False,
)


def tokens() -> torch.Tensor:
    return torch.randint(30000, (1, TOKENS))


def image() -> torch.Tensor:
    return torch.randn(1, 3, 224, 224)


MODELS: dict[str, tuple[Callable[[], torch.nn.Module], Callable[[], torch.Tensor]]] = {
    "BERT-base": (lambda: transformers.BertModel(transformers.BertConfig()), tokens),
    "GPT-2": (
        lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)),
        tokens,
    ),
    "SmolLM2-135M": (lambda: transformers.LlamaForCausalLM(SMOLLM2_135M), tokens),
    "ViT-base": (lambda: transformers.ViTModel(transformers.ViTConfig()), image),
    "ResNet-18": (torchvision.models.resnet18, image),
    "MobileNetV2": (torchvision.models.mobilenet_v2, image),
    "Whisper-tiny": (
        lambda: WhisperEncoder(transformers.WhisperConfig()),
        lambda: torch.randn(1, 80, 3000),
    ),
}


class FirstResult(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result = self.model(x)
        return result if isinstance(result, torch.Tensor) else result[0]


def seeded(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    make_model, make_input = MODELS[name]
    return FirstResult(make_model()).eval(), make_input()


@functools.cache
@torch.no_grad()
def exported(name: str) -> Path:
    """A directory with kiln's export, an ONNX file for each opset, and the expected results."""
    (model, x), directory = seeded(name), WORK / "models" / name
    kiln_torch.export(model, (x,), directory)
    for opset in OPSETS:
        file = directory / f"{opset}.onnx"
        torch.onnx.export(
            model, (x,), file, opset_version=opset, verbose=False, external_data=False
        )
    single = model(x)
    exact = model.double()(x.double() if x.is_floating_point() else x)
    np.savez(directory / "example.npz", x=x, single=single, exact=exact)
    return directory


def tuning_database(source: Path) -> Path:
    """Tuned on one thread, and again only if the untuned code has changed."""
    key = digest(source.with_suffix(".c").read_text(), TUNING_SECONDS)
    database = WORK / "tuning" / f"{source.parent.name}-{key}.db"
    if not database.exists():
        database.parent.mkdir(exist_ok=True)
        partial = database.with_suffix(".part")
        command = [KILN, "tune", source, "--team", "--budget", str(TUNING_SECONDS), "--db", partial]
        with database.with_suffix(".txt").open("w") as log:
            subprocess.run(command, stdout=log, stderr=log, check=True)
        partial.rename(database)
    return database


@functools.cache
def library(name: str, is_tuned: bool) -> Path:
    source = exported(name) / "model.kiln"
    directory = source.parent / ("tuned" if is_tuned else "untuned")
    records = ["--db", tuning_database(source)] if is_tuned else []
    run(KILN, "gen", source, "--team", "--isa", native_section(), *records, "-o", directory)
    for file in ("model_model.c", "model_model.h"):
        (directory / file).write_bytes((source.parent / file).read_bytes())
    sources = [directory / "model.c", directory / "model_model.c"]
    return shared_object("cc", sources, ["-O2", "-fopenmp"])
