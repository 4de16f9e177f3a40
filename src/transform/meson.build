library_sources += files(
  'apply.c',
  'batch.c',
  'check.c',
  'faults.c',
  'companion.c',
  'gather.c',
  'jvp.c',
  'partial.c',
  'signature.c',
  'tangent.c',
  'versions.c',
  'vjp.c',
)
