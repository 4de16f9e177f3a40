tune_sources = files(
  'choices.c',
  'database.c',
  'exchange.c',
  'identity.c',
  'measurement.c',
  'schema.c',
  'sql.c',
  'summary.c',
  'variant.c',
)

tune_deps = [core_dep, dependency('sqlite3', version: '>=3.25')]
tune_dep = declare_dependency(
  link_with: static_library('kiln_tune', tune_sources, dependencies: tune_deps),
  dependencies: tune_deps,
)
