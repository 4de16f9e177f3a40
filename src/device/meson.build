library_sources += files(
  'build.c',
  'call.c',
  'cpu.c',
  'cuda.c',
  'cuda_driver.c',
  'find.c',
  'limits.c',
  'opencl.c',
  'pool.c',
  'remote.c',
  'runner.c',
  'topology.c',
)
