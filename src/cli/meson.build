cli_sources = files(
  'bench.c',
  'commands.c',
  'db.c',
  'depfile.c',
  'devices.c',
  'first_nan.c',
  'gen.c',
  'inputs.c',
  'launches.c',
  'ops.c',
  'output.c',
  'protect.c',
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
kiln = executable('kiln', 'main.c', dependencies: cli_dep, install: true)

if meson.can_run_host_binaries() and not get_option('wheel')
  manual = executable('manual', 'manual.c', dependencies: cli_dep)
  data = get_option('datadir')
  foreach name, directory : {
    'kiln.1': get_option('mandir') / 'man1',
    'kiln.bash': data / 'bash-completion/completions',
    'kiln.fish': data / 'fish/vendor_completions.d',
    '_kiln': data / 'zsh/site-functions',
  }
    custom_target(
      output: name,
      command: [manual, name],
      capture: true,
      install: true,
      install_dir: directory,
    )
  endforeach
endif
