library_sources += files(
  'device_key.c',
)
