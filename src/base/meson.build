library_sources += files(
  'context.c',
  'file.c',
  'map.c',
  'template.c',
  'text.c',
)
