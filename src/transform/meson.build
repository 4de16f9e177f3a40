library_sources += files(
  'apply.c',
  'batch.c',
  'check.c',
  'faults.c',
)
