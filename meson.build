project(
  'kiln',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.62',
  default_options: ['c_std=c11', 'warning_level=3', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKILN_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wno-missing-field-initializers',
  language: 'c',
)

includes = include_directories('.', 'src')
library_deps = [
  cc.find_library('m'),
  dependency('dl', required: false),
  dependency('threads'),
  dependency('hwloc'),
  dependency('jansson'),
  dependency('OpenCL'),
]

library_sources = []
subdir('templates')
foreach part : [
  'base',
  'ir',
  'lang',
  'transform',
  'schedule',
  'lower',
  'emit',
  'tensor',
  'interp',
  'device',
]
  subdir('src' / part)
endforeach

core = static_library(
  'kiln_core',
  library_sources,
  include_directories: includes,
  dependencies: library_deps,
  gnu_symbol_visibility: 'hidden',
)
core_dep = declare_dependency(link_with: core, include_directories: includes, dependencies: library_deps)

subdir('tune')
subdir('src/cli')
subdir('tests')
