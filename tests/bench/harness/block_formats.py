"""Random blocks of the GGUF formats, and what the `gguf` package says that they hold."""

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants

# Where a block's f16 scales start. MXFP4 has an exponent in its first byte instead.
SCALES = {
    "Q8_0": [0],
    "Q4_0": [0],
    "Q5_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "MXFP4": [],
}
FORMATS = list(SCALES)

# The size of a typical weight whose scale is 1.
MAGNITUDES = {
    "Q8_0": 74,
    "Q4_0": 5,
    "Q5_0": 9,
    "Q4_K": 200,
    "Q5_K": 400,
    "Q6_K": 1400,
    "IQ4_NL": 67,
}


def block_sizes(name: str) -> tuple[int, int]:
    """How many weights a block has, and how many bytes."""
    return GGML_QUANT_SIZES[GGMLQuantizationType[name]]


def dequantize(blocks: np.ndarray, name: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        return quants.dequantize(blocks, GGMLQuantizationType[name])


def random_blocks(rng, name: str, *shape: int, size: float = 1) -> np.ndarray:
    """Any codes, under scales that make weights of about `size`, centred on zero."""
    blocks = rng.integers(0, 256, (*shape, block_sizes(name)[1]), np.uint8)
    if name == "MXFP4":
        blocks[..., 0] = round(128 + np.log2(size / 6)) + rng.integers(-1, 2, shape)
        return blocks
    scale = rng.uniform(0.5, 1.5, (*shape, 1)) * size / MAGNITUDES[name]
    mean_code = 15.5 if name == "Q5_K" else 7.5
    for start, value in zip(SCALES[name], [scale, scale * mean_code], strict=False):
        blocks[..., start : start + 2] = value.astype(np.float16).view(np.uint8)
    return blocks
