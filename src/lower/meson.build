library_sources += files(
  'prune.c',
  'vectorise.c',
)
