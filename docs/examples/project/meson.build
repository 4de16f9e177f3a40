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
# Unoptimised, kernels are about ten times slower and take far more stack.
optimised = static_library('kernels', kernels, override_options: ['optimization=2'])
executable(
  'app', 'main.c', kernels[0],
  link_with: optimised,
  dependencies: meson.get_compiler('c').find_library('m'),
)
