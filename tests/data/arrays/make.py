"""Writes the files of this directory, as NumPy and the `gguf` package do."""

import zipfile
from unittest.mock import patch

import gguf
import numpy as np

MATRIX = np.array([[1, 2, 3], [4, 5, 6]], np.int16)
NAMED = {
    "x": MATRIX,
    "layers/0.weight": np.asfortranarray(MATRIX.astype(">i2")),
    "größe:0": MATRIX.astype(np.float64),
    "other": np.int8(7),
}

np.savez("stored.npz", **NAMED)
np.savez_compressed("compressed.npz", **NAMED)
np.savez("unnamed.npz", MATRIX)
np.savez("empty.npz")
np.savez("pickled.npz", x=MATRIX, ragged=np.array([[1], [2, 3]], object))

# With this limit, every size and offset is written as in a file of more than 4 GiB.
with patch.object(zipfile, "ZIP64_LIMIT", 0):
    np.savez_compressed("zip64.npz", **NAMED)

with zipfile.ZipFile("checkpoint.npz", "w") as archive:
    archive.writestr("model/data.pkl", "")

writer = gguf.GGUFWriter("model.gguf", "test")
writer.add_custom_alignment(16)
writer.add_array("words", ["one", "two"])
writer.add_array("rows", [[1, 2], [3]])
writer.add_tensor("x", MATRIX)
blocks = np.arange(4 * 36, dtype=np.uint8).reshape(4, 36)
writer.add_tensor("y", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
