library_sources += files(
  'arguments.c',
  'array.c',
  'array_file.c',
  'buffer.c',
  'fill.c',
  'gguf.c',
  'literal.c',
  'names.c',
  'npy.c',
  'npz.c',
  'parts.c',
  'safetensors.c',
)
