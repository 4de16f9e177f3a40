python = import('python').find_installation()

# Meson excludes only by exact path.
caches = run_command(
  python,
  '-c',
  'import glob, sys; print(*glob.glob("**/__pycache__", root_dir=sys.argv[1], recursive=True))',
  meson.current_source_dir() / 'kiln_torch',
  check: true,
)
install_subdir(
  'kiln_torch',
  install_dir: python.get_install_dir(),
  exclude_directories: caches.stdout().split(),
)
