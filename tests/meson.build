# Each name is tests/test_NAME.c, a cmocka program. `./dev test` runs the quick ones.
quick_tests = [
  'accuracy',
  'choices',
  'derivatives',
  'derivative_values',
  'device',
  'printer',
  'dispatch',
  'gallery',
  'readable',
  'generated',
  'opencl_host',
  'team',
  'vendoring',
  'launch_loops',
  'tables',
  'narrow',
  'structs',
  'packing',
  'dots',
  'cli',
  'gen_files',
  'debugging',
  'cases',
  'variants',
  'interp',
  'lang',
  'lang_definitions',
  'lang_errors',
  'lang_imports',
  'lang_ranges',
  'process',
  'records',
  'schedules',
  'in_order',
  'sorting',
  'search',
  'simulator',
  'tensor',
  'gguf',
  'transforms',
  'tune',
  'runner',
  'print',
  'random',
  'found',
  'kernels',
  'input',
  'limits',
  'libkiln',
  'terminal',
  'docs',
]

# `./dev test --all` adds these, which may need cross compilers and emulators.
slow_tests = [
  'printer_abroad',
  'cuda_driver',
  'fleet',
  'sections',
  'platforms',
  'strict',
  'ptx',
  'launch_stage',
  'gpu',
  'gpu_dots',
  'gpu_products',
  'gpu_rows',
  'gpu_splits',
  'editors',
  'examples',
  'install',
]

# The quick ones run again with kiln under ASan and UBSan, but for these, whose time goes to compilers
# and MPFR, or to code that the others run too.
unsanitized_tests = [
  'accuracy',
  'cases',
  'dots',
  'generated',
  'in_order',
  'narrow',
  'packing',
  'print',
  'printer',
  'schedules',
  'simulator',
  'sorting',
  'tables',
  'team',
  'variants',
]

# These start first, so that no core is left idle at the end.
long_tests = ['accuracy', 'cases', 'variants', 'random', 'kernels', 'derivatives', 'derivative_values', 'sections', 'gpu', 'ptx']

# Only a hang should reach it, even on a slow and busy machine.
timeout = 1800

# The tests run only on Linux.
gnu = declare_dependency(compile_args: '-D_GNU_SOURCE')

support = static_library(
  'support',
  'accuracy/big.c',
  'accuracy/complex.c',
  'accuracy/elementary.c',
  'accuracy/error.c',
  'accuracy/exact.c',
  'accuracy/measure.c',
  'accuracy/polynomials.c',
  'accuracy/samples.c',
  'accuracy/screen.c',
  'accuracy/special.c',
  'printer/cases.c',
  'printer/check.c',
  'printer/evaluate.c',
  'printer/rig.c',
  'support/devices.c',
  'support/emulators.c',
  'support/records.c',
  'support/runs.c',
  'support/invent.c',
  'support/invent_access.c',
  'support/invent_forms.c',
  'support/invent_grid.c',
  'support/invent_integers.c',
  'support/invent_narrow.c',
  'support/invent_stages.c',
  'support/invent_value.c',
  'support/kernel_cases.c',
  'support/kernel_checks.c',
  'support/language.c',
  'support/manual.c',
  'support/random_cases.c',
  'support/sass.c',
  'support/sections.c',
  'support/shrink.c',
  'support/support.c',
  'support/try_cases.c',
  dependencies: [core_dep, cmocka, gnu],
)
test_deps = [cli_dep, libkiln_dep, cmocka, mpfr, gnu]
check_device = executable(
  'check_device',
  'check_device.c',
  link_with: support,
  dependencies: test_deps,
)
executable('spaces', 'bench/spaces.c', dependencies: cli_dep)
executable('stress', 'stress.c', link_with: support, dependencies: test_deps)

test_env = {
  'KILN': kiln.full_path(),
  'KILN_SOURCE': meson.project_source_root(),
  # Meson would choose a value at random, which the compilers and drivers would inherit.
  'MALLOC_PERTURB_': '0',
}

foreach suite, names : {'quick': quick_tests, 'slow': slow_tests}
  foreach name : names
    program = executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: support,
      dependencies: test_deps,
    )
    is_sanitized = suite == 'quick' and name not in unsanitized_tests
    test(
      name,
      program,
      suite: is_sanitized ? [suite, 'sanitized'] : suite,
      env: test_env,
      depends: [kiln, check_device],
      priority: name in long_tests ? 1 : 0,
      timeout: timeout,
    )
  endforeach
endforeach

# The table in docs/accuracy.md, and the same check as the quick one with more inputs.
executable('worst_errors', 'accuracy/main.c', link_with: support, dependencies: test_deps)
test(
  'accuracy_thorough',
  executable(
    'test_accuracy_thorough',
    'test_accuracy.c',
    c_args: '-DTHOROUGH',
    link_with: support,
    dependencies: test_deps,
  ),
  suite: 'slow',
  env: test_env,
  timeout: timeout,
)

subdir('fuzz')
