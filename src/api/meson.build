library_sources += files('bind.c', 'bundle.c', 'files.c', 'options.c', 'remake.c')
