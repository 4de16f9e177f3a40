# Part of ./dev: what each command needs, and how to install it.

# Each line is a Debian package, then how to tell on any system that it is there.
build_needs='
gcc                         program cc
libc6-dev                   header stdio.h
meson                       program meson
ninja-build                 program ninja
pkg-config                  program pkg-config
libhwloc-dev                library hwloc
libsqlite3-dev              library sqlite3
libjansson-dev              library jansson
libzip-dev                  library libzip
ocl-icd-opencl-dev          library OpenCL
libcmocka-dev               library cmocka
libmpfr-dev                 header mpfr.h
g++                         program c++
clang                       program clang
pocl-opencl-icd             file /etc/OpenCL/vendors/pocl.icd
'
python_needs='
python3                     program python3
python3-venv                module ensurepip
'
lint_needs='
git                         program git
clang-format                program clang-format
clang-tidy                  program clang-tidy
'
extra_needs='
git                         program git
make                        program make
groff-base                  program groff
zsh                         program zsh
fish                        program fish
vim                         program vim
cmake                       program cmake
python3-dev                 python_header Python.h
qemu-user                   program qemu-aarch64
gcc-aarch64-linux-gnu       program aarch64-linux-gnu-gcc
libc6-dev-arm64-cross       file /usr/aarch64-linux-gnu/include/stdio.h /usr/include/aarch64-linux-gnu
bochs                       program bochs
bochsbios                   file /usr/share/bochs/BIOS-bochs-latest
bochs-term                  file /usr/lib/*/bochs/plugins/libbx_term*
vgabios                     file /usr/share/vgabios
mesa-opencl-icd             file /etc/OpenCL/vendors/rusticl.icd
oclgrind                    program oclgrind
slurmctld                   file /usr/sbin/slurmctld
slurmd                      file /usr/sbin/slurmd
slurm-client                program sbatch
iproute2                    program ip
clang-13                    program clang-13
clang-15                    program clang-15
clang-22                    program clang-22
gcc-11                      program gcc-11
lld                         program wasm-ld
wasi-libc                   file /usr/lib/wasm32-wasi/libc.a
libclang-rt-dev-wasm32      file /usr/lib/llvm-*/lib/clang/*/lib/wasi
nodejs                      program node
rocm-device-libs            file /usr/lib/*/amdgcn/bitcode
sollya                      program sollya
libsleef-dev                header sleef.h
libopenblas-dev             library openblas
libclblast-dev              header clblast_c.h
'
fuzz_needs='
libclang-rt-dev             clang_runtime fuzzer
llvm                        program llvm-symbolizer
'
x86_needs='
intel-opencl-icd            program ocloc
gcc-i686-linux-gnu          program i686-linux-gnu-gcc
libc6-dev-i386-cross        file /usr/i686-linux-gnu/include/stdio.h
gcc-arm-linux-gnueabihf     program arm-linux-gnueabihf-gcc
libc6-dev-armhf-cross       file /usr/arm-linux-gnueabihf/include/stdio.h
gcc-powerpc64le-linux-gnu   program powerpc64le-linux-gnu-gcc
libc6-dev-ppc64el-cross     file /usr/powerpc64le-linux-gnu/include/stdio.h
gcc-riscv64-linux-gnu       program riscv64-linux-gnu-gcc
libc6-dev-riscv64-cross     file /usr/riscv64-linux-gnu/include/stdio.h
gcc-s390x-linux-gnu         program s390x-linux-gnu-gcc
libc6-dev-s390x-cross       file /usr/s390x-linux-gnu/include/stdio.h
gcc-mingw-w64-x86-64-win32  program x86_64-w64-mingw32-gcc
wine                        program wine
wine64                      file /usr/lib/wine/wine64
'
lint_modules=(ruff mypy)
peer_modules=(numpy scipy torch jax safetensors transformers huggingface_hub pytest expecttest
    threadpoolctl matplotlib mpmath gguf ml_dtypes)
# No test needs these.
bench_modules=(halide onnx onnxruntime onnxscript openvino torchvision cv2=opencv-python-headless
    kernel_tuner)

has_program() { command -v "$1"; }
has_library() { pkg-config --exists "$1"; }
has_header() { echo "#include <$1>" | cc -E -; }
has_clang_runtime() { compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.$1*"; }
has_module() { python3 -c "import $1"; }

has_python_header() {
    test -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/$1"
}

# Any one of the paths will do.
has_file() {
    local path
    for path; do
        [[ ! -e $path ]] || return 0
    done
    return 1
}

install_packages() {
    local missing=() package kind probe
    while read -r package kind probe; do
        # Unquoted, because a probe may be several paths or a pattern.
        [[ -z $package ]] || "has_$kind" $probe &>/dev/null || missing+=("$package")
    done <<<"$*"
    ((${#missing[@]})) || return 0
    if ! has_program apt-get &>/dev/null; then
        echo "dev: these Debian packages seem to be missing; install your system's equivalents:" >&2
        echo "    ${missing[*]}" >&2
        return 0
    fi
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    echo "dev: installing ${missing[*]}"
    # Two commands may install at once, and apt would refuse the second.
    flock tools/dev/install.sh "${apt[@]}" update
    flock tools/dev/install.sh "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Each is a module, or MODULE=PACKAGE where pip knows it by another name.
install_modules() {
    install_packages "$python_needs"
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    local missing
    missing=$("$venv/bin/python" -c '
import importlib.util, sys
needs = [need.split("=", 1) for need in sys.argv[1:]]
print(*(names[-1] for names in needs if not importlib.util.find_spec(names[0])))' "$@")
    [[ -n $missing ]] || return 0
    echo "dev: installing $missing in $venv"
    "$venv/bin/pip" install --quiet --no-cache-dir --no-compile $missing
}

install_wheel_tools() {
    install_modules auditwheel
    [[ -x $venv/bin/patchelf ]] || "$venv/bin/pip" install --quiet --no-cache-dir patchelf
}

# install_from_nvidia PROGRAM PACKAGE
install_from_nvidia() {
    ! has_program "$1" &>/dev/null || return 0
    install_modules pip
    echo "dev: installing $1 in $cuda"
    "$venv/bin/pip" install --quiet --no-cache-dir --no-warn-conflicts --upgrade \
        --target "$cuda/$1" "$2"
    ln -sfn lib "$cuda/$1/nvidia/cu13/lib64" # where nvcc looks
    "$1" --version >/dev/null
}

# The compiler, the runtime's headers and library, and the disassembler, with no driver.
install_nvcc() {
    install_from_nvidia nvcc 'cuda-toolkit[nvcc,nvvm,crt,cccl,cudart]==13.0.*'
    install_from_nvidia nvdisasm 'nvidia-cuda-nvdisasm==13.*'
}

# Intel's driver for CPUs has subgroups, halves and dots of bytes. Without it their tests are skipped.
install_intel_opencl() {
    [[ ! -f $KILN_EXTENSIONS_ICD && $(uname -m) == x86_64 ]] && has_program micromamba &>/dev/null ||
        return 0
    echo "dev: installing intel-opencl-rt in $intel_opencl"
    micromamba create -qy -p "$intel_opencl" -c conda-forge intel-opencl-rt >/dev/null ||
        echo "dev: intel-opencl-rt could not be installed" >&2
}

# For docs/examples/ggml, whose test is skipped without it. Its CPU libraries need no other package.
install_ggml() {
    [[ ! -e $ggml/lib/libggml-cpu.so && $(uname -m) == x86_64 ]] && has_program micromamba &>/dev/null ||
        return 0
    echo "dev: installing llama.cpp in $ggml"
    micromamba create -qy -p "$ggml" -c conda-forge --no-deps 'llama.cpp=9222=cpu*' >/dev/null ||
        echo "dev: llama.cpp could not be installed" >&2
}

# The oldest PyTorch and Python that kiln_torch supports. This build, without CUDA, is under 1 GB.
install_oldest_torch() {
    [[ ! -x $oldest_torch/bin/pytest ]] && has_program micromamba &>/dev/null || return 0
    echo "dev: installing PyTorch 2.6 in $oldest_torch"
    micromamba create -qy -p "$oldest_torch" -c conda-forge 'pytorch=2.6.0=cpu_generic*' python=3.10 \
        pip pytest safetensors >/dev/null || echo "dev: PyTorch 2.6 could not be installed" >&2
}

install_extra_packages() {
    install_packages "$extra_needs" "$python_needs" \
        "$([[ $(uname -m) != x86_64 ]] || echo "$x86_needs")"
    install_intel_opencl
    install_ggml
    install_oldest_torch
}
