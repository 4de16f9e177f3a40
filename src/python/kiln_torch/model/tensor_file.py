"""Lays out and writes a safetensors file, whose offsets the generated C has built in."""

import ctypes
import hashlib
import itertools
import json
from pathlib import Path
from typing import Any

import torch

from kiln_torch.model.staging import ORIGIN
from kiln_torch.values import type_name

FORMAT_NAMES = {"f8e4m3": "F8_E4M3", "f8e5m2": "F8_E5M2"}  # the others are kiln's, in capitals


def identity(tensor: torch.Tensor) -> tuple[Any, ...]:
    signs = tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), signs


def contents(tensor: torch.Tensor) -> bytes:
    """Without NumPy, which PyTorch does not need."""
    dense = tensor.resolve_conj().resolve_neg().cpu().contiguous()
    return bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))


class TensorFile:
    """Holds each tensor once. The header has a digest of the data, and so identifies the file."""

    def __init__(self, path: Path, named: list[tuple[str, torch.Tensor]]) -> None:
        self.offsets: dict[tuple[Any, ...], int] = {}
        entries: dict[str, Any] = {"__metadata__": {"origin": ORIGIN}}
        tensors, end, digest = [], 0, hashlib.sha256()
        # The format allows no gaps, so only this order keeps every tensor aligned.
        for wanted, tensor in sorted(named, key=lambda pair: -pair[1].itemsize):
            if identity(tensor) in self.offsets:
                continue
            names = (f"{wanted}.{count}" if count > 1 else wanted for count in itertools.count(1))
            parts = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
            kind = type_name(parts.dtype)
            entries[next(name for name in names if name not in entries)] = {
                "dtype": FORMAT_NAMES.get(kind, kind.upper()),
                "shape": list(parts.shape),
                "data_offsets": [end, end + tensor.nbytes],
            }
            self.offsets[identity(tensor)] = end
            end += tensor.nbytes
            tensors.append(tensor)
            digest.update(contents(tensor))
        entries["__metadata__"]["sha256"] = digest.hexdigest()
        text = json.dumps(entries, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        self.header = len(text).to_bytes(8, "little") + text
        self.length = len(self.header) + end
        with path.open("wb") as file:
            file.write(self.header)
            file.writelines(map(contents, tensors))

    def offset(self, tensor: torch.Tensor) -> int:
        return len(self.header) + self.offsets[identity(tensor)]
