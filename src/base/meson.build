library_sources += files(
  'context.c',
  'file.c',
  'json.c',
  'map.c',
  'process.c',
  'random.c',
  'template.c',
  'temporary.c',
  'text.c',
  'utf8.c',
)
