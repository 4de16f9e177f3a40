library_sources += files(
  'context.c',
  'encoding.c',
  'file.c',
  'json.c',
  'map.c',
  'process.c',
  'random.c',
  'template.c',
  'temporary.c',
  'text.c',
)
