cli_sources = files(
  'bench.c',
  'db.c',
  'devices.c',
  'gen.c',
  'inputs.c',
  'main.c',
  'ops.c',
  'options.c',
  'output.c',
  'report.c',
  'run.c',
  'show.c',
  'tasks.c',
  'tune.c',
  'variants.c',
  'what.c',
  'where.c',
)

kiln = executable('kiln', cli_sources, dependencies: tune_dep, build_by_default: false)
