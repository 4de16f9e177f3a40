library_sources += files(
  'arguments.c',
  'array.c',
  'buffer.c',
  'fill.c',
  'literal.c',
  'npy.c',
  'safetensors.c',
)
