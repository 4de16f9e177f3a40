library_sources += files(
  'apply.c',
  'batch.c',
  'check.c',
  'faults.c',
  'companion.c',
  'gather.c',
  'jvp.c',
  'partial.c',
  'tangent.c',
  'versions.c',
  'vjp.c',
)
