tune_sources = files(
  'benchmark.c',
  'chart.c',
  'checks.c',
  'choices.c',
  'combine.c',
  'database.c',
  'exchange.c',
  'flops.c',
  'guide.c',
  'heat.c',
  'identity.c',
  'ledger.c',
  'lineage.c',
  'measurement.c',
  'report.c',
  'schema.c',
  'search.c',
  'sql.c',
  'summary.c',
  'task.c',
  'timing.c',
  'trial.c',
  'typical.c',
  'variant.c',
  'work.c',
)

tune_deps = [core_dep, dependency('sqlite3', version: '>=3.25')]
tune_dep = declare_dependency(
  link_with: static_library('kiln_tune', tune_sources, dependencies: tune_deps),
  dependencies: tune_deps,
)
