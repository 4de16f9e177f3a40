library_sources += files(
  'bounds.c',
  'expr.c',
  'fold.c',
  'index.c',
  'kernel.c',
  'op.c',
  'prove.c',
  'target.c',
  'type.c',
  'walk.c',
)
