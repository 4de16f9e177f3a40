#!/usr/bin/env bash
# run.sh SECONDS READER...: fuzzes each reader in turn. `./dev fuzz` builds what this needs.
# The corpus grows from run to run in build-fuzz/READER/, where a finding is also left.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

# One seed for each definition of the examples and the catalogue, and each kernel of the cases. The
# paragraphs of source.seeds are programs of several definitions, some of which import.
seed_source() {
    cp -r "$root/tests/fuzz/imports" .
    awk -v RS= '{ file = "seeds/program" NR; print >file; close(file) }' "$root/tests/fuzz/source.seeds"
    cat "$root"/{docs/examples,tests/data,tests/data/generated}/*.kiln \
        "$root"/templates/library/{activation,indexing,pointwise,products,reductions,select}.kiln |
        awk '/^(fn|kernel|export) / { close(file); file = "seeds/" ++n } n && /^[^#]/ { print >file }'
    grep -o "\-e '[^']*'" "$root/tests/data/cases.tsv" | cut -d "'" -f 2 | split -l 1 - seeds/case
}

seed_arrays() {
    local type
    for type in f64 f16 bf16 f8e5m2 i8 u64 c64; do
        kiln run add '[[1,2,3],[4,5,6]]' 1 --dtype $type -t interp -o "seeds/$type.$1"
    done
    kiln run isnan 1 -t interp -o "seeds/scalar.$1"
    kiln run abs '[[],[]]' -t interp -o "seeds/empty.$1"
}

seed_npy() { seed_arrays npy; }

seed_npz() {
    seed_arrays npz
    cp "$root"/tests/data/arrays/*.npz seeds/
}

seed_safetensors() {
    seed_arrays safetensors
    kiln run frexp '[8,0.75]' -t interp -o seeds/two.safetensors
}

seed_gguf() { cp "$root"/tests/data/arrays/*.gguf seeds/; }

seed_jsonl() {
    sed 's/"gelu"/"neg"/' "$root/tests/data/version1.jsonl" | split -l 3 - seeds/
}

seconds=$1
for reader in "${@:2}"; do
    mkdir -p "$root/build-fuzz/$reader/"{seeds,corpus}
    cd "$root/build-fuzz/$reader"
    "seed_$reader"
    UBSAN_OPTIONS=print_stacktrace=1 "../tests/fuzz/fuzz_$reader" corpus seeds -max_len=4096 \
        -dict="$root/tests/fuzz/$reader.dict" -max_total_time="$seconds" -timeout=60 \
        -print_final_stats=1 -artifact_prefix="$PWD/"
done
