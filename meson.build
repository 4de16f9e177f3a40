project(
  'kiln',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.62',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  # glibc then hides its extensions, so a use of one outside src/base/system.c does not build.
  '-D_XOPEN_SOURCE=700',
  '-Werror=implicit-function-declaration',
  '-D_DARWIN_C_SOURCE',
  '-DCL_SILENCE_DEPRECATION',
  '-DKILN_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wno-missing-field-initializers',
  language: 'c',
)

# A debug build verifies the IR after every stage.
if get_option('optimization') in ['0', 'g', '1']
  add_project_arguments('-DKILN_DEBUG', language: 'c')
endif

includes = include_directories('.', 'src')
library_deps = [
  cc.find_library('m'),
  dependency('dl', required: false),
  dependency('threads'),
  dependency('hwloc'),
  dependency('jansson'),
  dependency('libzip'),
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
  'api',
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

if get_option('wheel')
  subdir('src/python')
  subdir_done()
endif

# Only the header's functions are exported. The soname changes only if one of them ever does.
libkiln = shared_library(
  'kiln',
  'src/api/libkiln.c',
  dependencies: core_dep,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: '0',
  install: true,
)
libkiln_dep = declare_dependency(link_with: libkiln, include_directories: 'include')
install_headers('include/kiln/kiln.h', subdir: 'kiln')
import('pkgconfig').generate(
  name: 'kiln',
  description: 'Generates compute kernels in C, CUDA and OpenCL',
  libraries: ['-L${libdir}', '-lkiln'],
  variables: {'kiln': '${prefix}' / get_option('bindir') / 'kiln'},
)

install_data('tune/slurm.sh')
install_subdir('editors/textmate', install_dir: get_option('datadir') / 'kiln')
install_subdir(
  'editors/vim',
  install_dir: get_option('datadir') / 'vim/vimfiles',
  strip_directory: true,
)

cmocka = dependency('cmocka', required: get_option('tests'))
mpfr = cc.find_library('mpfr', has_headers: 'mpfr.h', required: get_option('tests'))
if cmocka.found() and mpfr.found()
  subdir('tests')
endif
