library_sources += files(
  'context.c',
  'file.c',
  'json.c',
  'map.c',
  'path.c',
  'process.c',
  'random.c',
  'replace.c',
  'template.c',
  'temporary.c',
  'text.c',
  'utf8.c',
)
