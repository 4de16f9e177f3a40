/* Builds the guest's program for each emulator, and says how to start it. */
#include "emulators.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "guest/pc.h"

enum { EMULATOR_SECONDS = 900, FLOPPY_BYTES = 1474560, BOCHS_BLOCK = 128 << 10 };

const char *path_in(const Trip *trip, const char *name)
{
    return format_text(trip->ctx, "%s/%s", trip->directory, name);
}

static Process process_in(const Trip *trip, const char *words)
{
    Context *ctx = trip->ctx;
    Process process = {.directory = trip->directory, .seconds = EMULATOR_SECONDS};
    command_add_words(ctx, &process.command, words);
    EACH (word, process.command)
        if (**word == '@')
            *word = source_path(strchr(*word, '/')
                                    ? *word + 1
                                    : format_text(ctx, "tests/support/guest/%s", *word + 1));
    return process;
}

/* "@NAME" stands for a file in guest/. */
static void run_tool(const Trip *trip, const char *tool, const char *arguments)
{
    Context *ctx = trip->ctx;
    Process process = process_in(trip, format_text(ctx, "%s %s", tool, arguments));
    if (!process_run(ctx, &process))
        fail(ctx, NOWHERE, "%s %s:\n%s", process.command.items[0],
             process_ending_text(ctx, &process), process.output);
}

static Process prepare_hosted(const Trip *trip)
{
    run_tool(trip, trip->emulator->compiler, "-O2 " STRICT_WARNINGS " -c kernels.c");
    run_tool(trip, trip->emulator->compiler,
             "-static -o guest.exe kernels.o entries.c @job.c @hosted.c -lm");
    return process_in(trip, format_text(trip->ctx, "%s ./guest.exe", trip->emulator->command));
}

static void write_bochs_settings(const Trip *trip)
{
    Context *ctx = trip->ctx;
    put_file(path_in(trip, "bochsrc"),
             format_text(ctx,
                         "megs: %d\n"
                         "cpu: model=corei7_skylake_x, ips=50000000, reset_on_triple_fault=0\n"
                         "romimage: file=$BXSHARE/BIOS-bochs-latest, options=fastboot\n"
                         "vgaromimage: file=$BXSHARE/VGABIOS-lgpl-latest\n"
                         "floppya: 1_44=floppy.img, status=inserted\n"
                         "boot: floppy\n"
                         "optramimage1: file=guest.bin, address=%#x\n"
                         "magic_break: enabled=1\n"
                         "port_e9_hack: enabled=1\n"
                         "display_library: term\n"
                         "speaker: enabled=0\n"
                         "sound: driver=dummy\n"
                         "log: bochs.log\n"
                         "panic: action=fatal\n",
                         PC_MEMORY_BYTES >> 20, PC_PROGRAM));

    /* Bochs reads an image into one run of its own memory, but hands that out in blocks as they are
     * first touched. So there is one image, and its blocks are touched in order before booting. */
    Text commands = {ctx};
    for (size_t address = PC_PROGRAM; address < PC_JOB + trip->job_bytes; address += BOCHS_BLOCK)
        text_format(&commands, "xp /1bx %#zx\n", address);
    text_format(&commands, "continue\nwritemem \"job.bin\" %#x %zu\nquit\n", PC_JOB,
                trip->job_bytes);
    put_file(path_in(trip, "commands"), text_string(&commands));
}

static void add_job_to_image(const Trip *trip)
{
    File job = file_map(trip->ctx, path_in(trip, "job.bin"));
    int image = open(path_in(trip, "guest.bin"), O_WRONLY);
    assert_int_equal(pwrite(image, job.bytes, job.length, PC_JOB - PC_PROGRAM), job.length);
    close(image);
}

static void compile_bare(const Trip *trip, const char *arguments)
{
    const char *flags = "-O2 -Wall -Wextra -Werror -fno-pic -fno-stack-protector -U_FORTIFY_SOURCE "
                        "-no-pie -static -nostdlib -Wl,--build-id=none";
    run_tool(trip, trip->emulator->compiler, format_text(trip->ctx, "%s %s", flags, arguments));
}

static Process prepare_bochs(const Trip *trip)
{
    Context *ctx = trip->ctx;
    compile_bare(trip, "-Wl,-Ttext=0x7c00,-e0 -o boot @boot.S");
    run_tool(trip, "x86_64-linux-gnu-objcopy", "-O binary -j .text boot floppy.img");
    assert_int_equal(truncate(path_in(trip, "floppy.img"), FLOPPY_BYTES), 0);
    compile_bare(trip, "-c -include @errata.h kernels.c");
    compile_bare(trip, "-T @pc.ld -o guest kernels.o entries.c @job.c @pc.c @libm.S -lgcc");
    run_tool(trip, "x86_64-linux-gnu-objcopy", "-O binary guest guest.bin");
    add_job_to_image(trip);
    write_bochs_settings(trip);
    Process process = process_in(trip, "bochs -q -f bochsrc -rc commands");
    PUSH(ctx, process.environment, "TERM=xterm");
    return process;
}

#define QEMU(name, triplet, isa) name, ISA_##isa, triplet "-gcc", "qemu-" name

const Emulator emulators[] = {
    {"bochs", ISA_AVX512, "x86_64-linux-gnu-gcc", "bochs", .prepare = prepare_bochs},
    {"bochs", ISA_AVX2, "x86_64-linux-gnu-gcc", "bochs", .prepare = prepare_bochs},
    {QEMU("aarch64", "aarch64-linux-gnu", NEON), .prepare = prepare_hosted},
    {"wasi", ISA_WASM128, "clang --target=wasm32-wasi -msimd128",
     "node --no-warnings --experimental-wasi-unstable-preview1 @docs/examples/run_wasi.mjs",
     "/usr/lib/wasm32-wasi/libc.a", .prepare = prepare_hosted},
    {QEMU("riscv64", "riscv64-linux-gnu", VECTOR), .prepare = prepare_hosted},
    {QEMU("ppc64le", "powerpc64le-linux-gnu", VECTOR), .prepare = prepare_hosted},
    {QEMU("arm", "arm-linux-gnueabihf", VECTOR), .prepare = prepare_hosted},
    {"s390x", ISA_VECTOR, "s390x-linux-gnu-gcc -march=z14", "qemu-s390x -cpu max",
     .is_big_endian = true, .prepare = prepare_hosted},
    {"wine", ISA_AVX2, "x86_64-w64-mingw32-gcc", "sh @tests/support/wine.sh", "/usr/bin/wine",
     .prepare = prepare_hosted},
    {0},
};

const Emulator *emulator_named(const char *name)
{
    const Emulator *emulator = emulators;
    while (emulator->name && !same_text(emulator->name, name))
        emulator++;
    assert_non_null(emulator->name);
    return emulator;
}

static bool has_program_of(const char *command)
{
    return has_tool(copy_text(test_context(), command, strcspn(command, " ")));
}

bool has_emulator(const Emulator *emulator)
{
    return has_program_of(emulator->compiler) && has_program_of(emulator->command) &&
           (!emulator->needs || file_exists(emulator->needs));
}
