library_sources += files(
  'guard.c',
  'lower.c',
  'place.c',
  'reduce.c',
  'shorten.c',
  'spread.c',
  'team.c',
  'transpose.c',
  'value.c',
  'prune.c',
  'vectorise.c',
)
