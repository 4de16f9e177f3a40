library_sources += files(
  'context.c',
  'map.c',
  'template.c',
  'text.c',
)
