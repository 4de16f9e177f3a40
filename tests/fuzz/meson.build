# Every build compiles the harnesses. Only that of `./dev fuzz` links them, with clang's libFuzzer.
readers = {
  'source': ['source.c', 'words.c'],
  'npy': ['npy.c'],
  'npz': ['npz.c'],
  'safetensors': ['safetensors.c'],
  'gguf': ['gguf.c'],
  'jsonl': ['jsonl.c'],
}
fuzz_common = static_library('fuzz', 'fuzz.c', dependencies: tune_dep)
foreach reader, sources : readers
  harness = static_library('fuzz_' + reader, sources, dependencies: tune_dep)
  if get_option('c_args').contains('-fsanitize=fuzzer-no-link')
    executable(
      'fuzz_' + reader,
      link_whole: [harness, fuzz_common],
      link_args: '-fsanitize=fuzzer',
      dependencies: tune_dep,
    )
  endif
endforeach
