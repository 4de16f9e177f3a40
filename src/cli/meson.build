cli_sources = files(
  'bench.c',
  'bind.c',
  'db.c',
  'devices.c',
  'gen.c',
  'inputs.c',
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

cli_dep = declare_dependency(
  link_with: static_library('kiln_cli', cli_sources, dependencies: tune_dep),
  dependencies: tune_dep,
)
kiln = executable('kiln', 'main.c', dependencies: cli_dep)
