# Part of ./dev: the tests and the linters.

passed=0 failed=0 skipped=0

# count STATUS PASSED FAILED SKIPPED. A program that dies between cases is one failure.
count() {
    passed=$((passed + $2))
    failed=$((failed + ($1 != 0 && $3 == 0 ? 1 : $3)))
    skipped=$((skipped + $4))
}

# run_suite DIRECTORY SUITE. Meson counts programs, so the cases are counted from its log.
run_suite() {
    local status=0 log=$1/meson-logs/$2.txt
    build "$1"
    rm -f "$log"
    CMOCKA_MESSAGE_OUTPUT=subunit meson test -C "$1" --no-rebuild --suite "$2" --logbase "$2" \
        --print-errorlogs | { grep -vE '^(Ok|Expected Fail|Fail|Unexpected Pass|Skipped|Timeout):|^$' || true; } ||
        status=$?
    sed -n 's/^skip: /skipped: /p' "$log"
    count $status "$(grep -c '^success: ' "$log")" "$(grep -cE '^(failure|error): \w+( \[|$)' "$log")" \
        "$(grep -c '^skip: ' "$log")"
}

run_python_tests() {
    install_modules "${peer_modules[@]}"
    PATH=$venv/bin:$PATH PYTHONPATH=$PWD/src/python pytest -q -rA tests/python
}

# This environment came with its modules compiled.
pytest_on_oldest_torch() {
    PYTHONPYCACHEPREFIX='' PYTHONPATH=$PWD/src/python "$oldest_torch/bin/python" -m pytest -q "$@"
}

# Half a minute's worth of the bindings, the back end and export.
run_oldest_torch_sample() {
    local cases='any_shape or autograd or vmap or opcheck or backend_computes or dynamic_sizes'
    cases+=' or training_step or other_sizes or reads_numbers or assertion'
    [[ -x $oldest_torch/bin/pytest ]] || { echo 'SKIPPED [1] PyTorch 2.6 is not installed' && return; }
    pytest_on_oldest_torch -rA tests/python/test_{bind,backend,export_model}.py -k "$cases"
}

run_oldest_torch_tests() {
    install_oldest_torch
    local venv=$oldest_torch # Without micromamba, pip makes it, with 5 GB of CUDA.
    install_modules torch=torch==2.6.0 numpy safetensors pytest expecttest
    pytest_on_oldest_torch --deselect tests/python/test_backend.py::test_gpt2_gives_eagers_logits \
        tests/python/test_{backend,bind,eager_edges,export_model,image_ops,open_sizes,opinfo}.py
}

# await_python_tests JOB LOG
await_python_tests() {
    local status=0 log=$2
    wait "$1" || status=$?
    ((status == 0)) && tail -n 1 $log || grep -v '^PASSED ' $log
    count $status "$(grep -c '^PASSED ' $log)" "$(grep -cE '^(FAILED|ERROR) tests/' $log)" \
        "$(awk -F '[][]' '/^SKIPPED \[/ { n += $2 } END { print n + 0 }' $log)"
}

# pip and pytest keep only one core busy, so they run beside the other suites.
run_extra_tests() {
    install_extra_packages
    build build
    run_python_tests &>build/pytest.txt &
    local python_job=$!
    run_suite build slow
    configure build-sanitize -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
        -Dc_args=-fno-sanitize-recover=all
    # Only PoCL: Intel's driver loads libraries in a way that ASan forbids.
    OCL_ICD_VENDORS=pocl.icd UBSAN_OPTIONS=print_stacktrace=1 \
        LSAN_OPTIONS=suppressions=$PWD/tests/support/leaks.txt:print_suppressions=0 \
        run_suite build-sanitize sanitized
    run_oldest_torch_sample &>build/pytest-oldest.txt &
    await_python_tests $! build/pytest-oldest.txt
    await_python_tests $python_job build/pytest.txt
}

run_tests() {
    setup
    [[ $1 == --extra ]] || run_suite build quick
    [[ -z $1 ]] || run_extra_tests
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0 && passed > 0))
}

# Files of the project that match, less the generated ones and the templates.
sources() {
    git -c safe.directory="$PWD" ls-files --cached --others --exclude-standard -- "$@" \
        ':!out' ':!templates'
}

# Sources that Meson does not build include generated headers, and only their tests compile them.
tidy() {
    local file
    sources '*.c' | while read -r file; do
        ! grep -qF "\"../$file\"" build/compile_commands.json || echo "$file"
    done | xargs -P "$(nproc)" -n 4 clang-tidy -p build --quiet 2>&1 |
        { grep -v 'warnings\? generated' || true; }
}

lint() {
    configure build
    install_packages "$lint_needs"
    install_modules "${lint_modules[@]}"
    build build build.ninja
    local faults=()
    sources '*.c' '*.h' '*.cpp' | xargs clang-format --dry-run --Werror || faults+=(clang-format)
    "$venv/bin/ruff" check --quiet || faults+=(ruff)
    "$venv/bin/ruff" format --check --quiet || faults+=(ruff-format)
    sources '*.py' ':!tests' | xargs -r "$venv/bin/mypy" || faults+=(mypy)
    tidy || faults+=(clang-tidy)
    ((${#faults[@]} == 0)) || { echo "lint failed: ${faults[*]}" && exit 1; }
    echo "lint is clean"
}
