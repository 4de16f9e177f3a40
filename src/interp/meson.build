library_sources += files(
  'accumulate.c',
  'action.c',
  'doubt.c',
  'drift.c',
  'estimate.c',
  'fold.c',
  'interp.c',
  'known.c',
  'layer.c',
  'scope.c',
  'steps.c',
)
