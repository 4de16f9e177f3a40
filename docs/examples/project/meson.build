project('app', 'c')

kernels = custom_target(
  input: 'kernels.kiln',
  output: ['kernels.h', 'kernels.c'],
  depfile: 'kernels.d',
  command: [
    find_program('kiln'), 'gen', '@INPUT@', '--name', 'kernels', '--db', files('tuning.jsonl'),
    '-o', '@OUTDIR@', '--depfile', '@DEPFILE@',
  ],
)
executable('app', 'main.c', kernels, dependencies: meson.get_compiler('c').find_library('m'))
