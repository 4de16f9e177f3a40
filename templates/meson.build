# Everything listed here is built into the binary; src/base/template.h finds it by this name.
template_names = [
]

embed = executable('embed', '../src/base/embed.c', native: true)
library_sources += custom_target(
  'templates',
  output: 'template_data.c',
  depend_files: files(template_names),
  command: [embed, '@OUTPUT@', meson.current_source_dir(), template_names],
)
