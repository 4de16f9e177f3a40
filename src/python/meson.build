install_subdir(
  'kiln_torch',
  install_dir: import('python').find_installation().get_install_dir(),
  exclude_directories: ['__pycache__', 'model/__pycache__', 'rules/__pycache__'],
)
