/* Finds the compilers, and turns generated files into shared objects and PTX. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "base/template.h"
#include "base/temporary.h"
#include "base/text.h"
#include "device/runner.h"

enum { VERSION_SECONDS = 60, ERROR_LINES = 6 };

typedef struct Compiler {
    const char *title;
    const char *variable;
    const char *usual_name;
    const char *advice;
} Compiler;

static const Compiler c_compiler = {"C compiler", "CC", "cc",
                                    "install gcc or clang, or name a compiler in CC"};
static const Compiler cxx_compiler = {
    "C++ compiler", "CXX", "c++", "the CUDA simulator needs g++ or clang++, or a compiler in CXX"};
static const Compiler cuda_compiler = {"CUDA compiler", "NVCC", "nvcc",
                                       "install the CUDA Toolkit, or set NVCC or CUDA_HOME; `gen "
                                       "-t cuda` and `--device sim` need none"};

typedef struct Recipe {
    const Compiler *compiler;
    const char *source_ending; /* after the set's name */
    const char *flags, *libraries;
    const char *support_prefix; /* of the templates to put beside the source, or NULL */
    const char *prelude;        /* the one of those that comes before the source, or NULL */
} Recipe;

/* The simulator has its own handler for misaligned accesses, and so must not need UBSan's library.
 * The OpenCL host file takes the ICD loader from this process. */
static const Recipe recipes[DEVICE_KINDS] = {
    [DEVICE_CPU] = {&c_compiler, ".c", "-O2 -fPIC", "-lm", "device/threads", "device/threads.h"},
    [DEVICE_CUDA] = {&cuda_compiler, "_cuda.cu", "-O2 -Xcompiler -fPIC", ""},
    [DEVICE_SIM] = {&cxx_compiler, "_cuda.cu",
                    "-x c++ -std=c++17 -nostdinc++ -O1 -fPIC -ffp-contract=off -fno-exceptions "
                    "-fno-strict-aliasing -fsanitize=alignment",
                    "-nodefaultlibs " LINK_TO_LIBC, "sim/", "sim/cuda_runtime.h"},
    [DEVICE_OPENCL] = {&c_compiler, "_cl.c", "-O1 -fPIC -pthread", "-lm " LINK_TO_LOADER},
};

/* The Toolkit's installer does not put nvcc on the PATH. */
static const char *toolkit_nvcc(Context *ctx)
{
    const char *homes[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (int i = 0; i < COUNT_OF(homes); i++) {
        const char *path = homes[i] ? format_text(ctx, "%s/bin/nvcc", homes[i]) : NULL;
        if (path && program_path(ctx, path))
            return path;
    }
    return NULL;
}

static Names compiler_command(Context *ctx, const Compiler *compiler)
{
    Names command = command_from_environment(ctx, compiler->variable, compiler->usual_name);
    const char *name = command.items[0];
    const char *path = program_path(ctx, name);
    if (!path && compiler == &cuda_compiler && same_text(name, compiler->usual_name))
        path = toolkit_nvcc(ctx);
    if (!path)
        fail_with_note(ctx, NOWHERE, compiler->advice, "cannot find the %s '%s'", compiler->title,
                       name);
    command.items[0] = path;
    return command;
}

static Names split_lines(Context *ctx, const char *text)
{
    Names lines = {0};
    while (*text) {
        size_t length = strcspn(text, "\n");
        if (length)
            PUSH(ctx, lines, copy_text(ctx, text, length));
        text += length + (text[length] == '\n');
    }
    return lines;
}

const char *first_errors(Context *ctx, const char *output)
{
    Names lines = split_lines(ctx, output);
    Names errors = {0};
    EACH (line, lines)
        if (contains_in_any_case(*line, "error"))
            PUSH(ctx, errors, *line);
    Names shown = errors.count ? errors : lines;
    shown.count = shown.count < ERROR_LINES ? shown.count : ERROR_LINES;
    return join_names(ctx, shown, "\n");
}

/* The directory is gone by the time anyone reads the message. */
static const char *without_directory(Context *ctx, const char *text, const char *directory)
{
    const char *prefix = format_text(ctx, "%s/", directory);
    Text out = {ctx};
    for (const char *found; (found = strstr(text, prefix)); text = found + strlen(prefix))
        text_add_bytes(&out, text, (size_t)(found - text));
    text_add(&out, text);
    return text_string(&out);
}

static const char *failure_text(Context *ctx, const Compiler *compiler, const Process *process)
{
    const char *errors = first_errors(ctx, process->output);
    return format_text(ctx, "the %s '%s' %s%s%s", compiler->title, process->command.items[0],
                       process_ending_text(ctx, process), *errors ? ":\n" : "", errors);
}

/* The compiler's own intermediate files go in `directory` too, in case it is killed. */
static Process compilation_in(Context *ctx, const Compiler *compiler, const char *directory)
{
    Process process = {.command = compiler_command(ctx, compiler)};
    /* nvcc hands its paths to a shell, in double quotes. */
    const char *special = compiler == &cuda_compiler ? strpbrk(directory, "\"$`\\") : NULL;
    if (special)
        fail_with_note(ctx, NOWHERE, "set TMPDIR to a directory with a plainer name",
                       "nvcc cannot work in %s, because of the %c in it", directory, *special);
    PUSH(ctx, process.environment, format_text(ctx, "TMPDIR=%s", directory));
    PUSH(ctx, process.environment, "LC_ALL=C");
    return process;
}

const char *device_compiler(Context *ctx, const Device *device)
{
    const Compiler *compiler = recipes[device->kind].compiler;
    Process process = {.command = compiler_command(ctx, compiler), .seconds = VERSION_SECONDS};
    if (device->kind == DEVICE_OPENCL)
        return device->driver;
    PUSH(ctx, process.command, "--version");
    if (!process_run(ctx, &process))
        fail_with_note(ctx, NOWHERE, compiler->advice, "%s", failure_text(ctx, compiler, &process));
    Names lines = split_lines(ctx, process.output);
    EACH (line, lines)
        if (strstr(*line, ", release ")) /* nvcc's first line has no version */
            return *line;
    return lines.count ? lines.items[0] : process.command.items[0];
}

/* ---- Binaries ---- */

static const char *path_in(Context *ctx, const Binary *binary, const char *name)
{
    return format_text(ctx, "%s/%s", binary->directory, name);
}

static const char *source_name(Context *ctx, const Binary *binary)
{
    return format_text(ctx, "%s%s", binary->set.name, recipes[binary->device->kind].source_ending);
}

static const char *library_path(Context *ctx, const Binary *binary)
{
    return format_text(ctx, "%s/%s.so", binary->directory, binary->set.name);
}

const char *binary_object(Context *ctx, const Binary *binary)
{
    return format_text(ctx, "%s/%s.o", binary->directory, binary->set.name);
}

static void put_file(Context *ctx, const Binary *binary, const char *name, const char *text)
{
    file_write(ctx, path_in(ctx, binary, name), text, strlen(text));
}

/* gcc gives the assembler the source's path beside each `asm`, without escaping it. */
static void put_code(Context *ctx, const Binary *binary, const char *name, const char *text)
{
    bool is_compiled = same_text(name, source_name(ctx, binary));
    put_file(ctx, binary, name,
             is_compiled ? format_text(ctx, "#line 1 \"%s\"\n%s", name, text) : text);
}

static Binary *empty_binary(Context *ctx, const Device *device, FileSet set)
{
    set.targets = 1U << device->machine.target;
    set.thunks = true;
    set.teams = device->lends ? set.targets : 0;
    set.name = set.name ? set.name : "kernels";
    set.command = set.command ? set.command : "kiln gen";
    set.arch = set.arch ? set.arch : device->machine.arch;
    set.isas = set.isas ? set.isas : 1U << device->machine.isa;
    set.lacks |= device->machine.lacks;

    Binary *binary = NEW(ctx, Binary);
    *binary = (Binary){.device = device, .set = set, .directory = temporary_directory(ctx)};
    binary->error = "the kernels have not been built";
    const char *prefix = recipes[device->kind].support_prefix;
    for (const Source *file = templates; prefix && file->name; file++)
        if (starts_with(file->name, prefix))
            put_file(ctx, binary, file->name, file->text);
    return binary;
}

Binary *binary_new(Context *ctx, const Device *device, FileSet set)
{
    Binary *binary = empty_binary(ctx, device, set);
    GeneratedFiles files = generate_files(ctx, &binary->set);
    EACH (file, files)
        put_code(ctx, binary, file->name, file->text);
    return binary;
}

static Process compilation_for_runner(Context *ctx, const Binary *binary)
{
    Process process = compilation_in(ctx, &c_compiler, binary->directory);
    APPEND(ctx, process.command, binary->device->runner->flags);
    command_add_words(ctx, &process.command,
                      binary->device->kind == DEVICE_CPU ? "-O2 -c" : "-O1 -c");
    PUSH(ctx, process.command, path_in(ctx, binary, source_name(ctx, binary)));
    PUSH(ctx, process.command, "-o");
    PUSH(ctx, process.command, binary_object(ctx, binary));
    return process;
}

static Process compilation_of(Context *ctx, const Binary *binary)
{
    DeviceKind kind = binary->device->kind;
    const Recipe *recipe = &recipes[kind];
    Process process = compilation_in(ctx, recipe->compiler, binary->directory);
    Names *command = &process.command;
    command_add_words(ctx, command, recipe->flags);
    if (recipe->prelude) {
        PUSH(ctx, *command, "-include");
        PUSH(ctx, *command, path_in(ctx, binary, recipe->prelude));
    }
    if (kind == DEVICE_SIM)
        PUSH(ctx, *command, format_text(ctx, "-I%s", path_in(ctx, binary, "sim")));
    if (kind == DEVICE_CUDA)
        PUSH(ctx, *command, format_text(ctx, "-arch=sm_%d", binary->device->machine.arch));
    APPEND(ctx, *command, binary->flags);
    PUSH(ctx, *command, "-shared");
    PUSH(ctx, *command, path_in(ctx, binary, source_name(ctx, binary)));
    PUSH(ctx, *command, "-o");
    PUSH(ctx, *command, library_path(ctx, binary));
    command_add_words(ctx, command, recipe->libraries);
    return process;
}

static bool lacks_opencl_headers(const char *output)
{
    return strstr(output, "CL/cl.h: No such file") || strstr(output, "'CL/cl.h' file not found");
}

static const char *build_error(Context *ctx, const Binary *binary, const Process *process)
{
    if (process->ending == ENDING_SUCCESS)
        return NULL;
    if (lacks_opencl_headers(process->output))
        fail_with_note(ctx, NOWHERE, "install them; Debian's package is opencl-c-headers",
                       "running OpenCL kernels needs the OpenCL headers (CL/cl.h), which '%s' "
                       "cannot find",
                       process->command.items[0]);
    const char *text = failure_text(ctx, recipes[binary->device->kind].compiler, process);
    return without_directory(ctx, text, binary->directory);
}

void binaries_build(Context *ctx, Binary **binaries, int count, int at_once)
{
    Process *processes = NEW_ARRAY(ctx, Process, count);
    for (int i = 0; i < count; i++) {
        processes[i] = (binaries[i]->device->runner ? compilation_for_runner
                                                    : compilation_of)(ctx, binaries[i]);
        processes[i].seconds = binaries[i]->seconds;
    }
    process_run_all(ctx, processes, count, at_once);
    for (int i = 0; i < count; i++)
        binaries[i]->error = build_error(ctx, binaries[i], &processes[i]);
}

void run_c_compiler(Context *ctx, const char *directory, Names arguments)
{
    Process process = compilation_in(ctx, &c_compiler, directory);
    APPEND(ctx, process.command, arguments);
    if (!process_run(ctx, &process))
        fail(ctx, NOWHERE, "cannot build a program for the runner: %s",
             without_directory(ctx, failure_text(ctx, &c_compiler, &process), directory));
}

/* ---- Libraries ---- */

void *library_data(Context *ctx, void *library, const char *name)
{
    void *address = dlsym(library, name);
    if (!address)
        fail(ctx, NOWHERE, "the compiled kernels lack '%s'", name);
    return address;
}

AnyFunction library_routine(Context *ctx, void *library, const char *name)
{
    void *address = library_data(ctx, library, name);
    AnyFunction function;
    memcpy(&function, &address, sizeof function);
    return function;
}

static void close_library(void *library)
{
    dlclose(library);
}

/* nvcc links a CUDA runtime into each library, and that is not made to be unloaded. */
void *library_open(Context *ctx, const Binary *binary)
{
    if (binary->error)
        fail(ctx, NOWHERE, "%s", binary->error);
    int flags = RTLD_NOW | RTLD_LOCAL | (binary->device->kind == DEVICE_CUDA ? RTLD_NODELETE : 0);
    void *library = dlopen(library_path(ctx, binary), flags);
    if (!library)
        fail_with_note(ctx, NOWHERE,
                       "the compiler must build for this machine, and TMPDIR must allow execution",
                       "cannot load the compiled kernels: %s",
                       without_directory(ctx, dlerror(), binary->directory));
    context_defer(ctx, close_library, library);
    return library;
}

void *library_of_template(Context *ctx, const Device *device, const char *name, Names flags)
{
    Binary *binary = empty_binary(ctx, device, (FileSet){0});
    binary->flags = flags;
    put_code(ctx, binary, source_name(ctx, binary), template_text(ctx, name));
    binaries_build(ctx, &binary, 1, 1);
    return library_open(ctx, binary);
}

/* ---- PTX ---- */

/* nvcc runs beside the source, so that the PTX cannot depend on the directory's name. */
static Process nvcc_in(Context *ctx, const char *directory, const char *arguments)
{
    Process process = compilation_in(ctx, &cuda_compiler, directory);
    process.directory = directory;
    char *here = process.command.items[0][0] == '/' ? NULL : getcwd(NULL, 0);
    if (here) {
        context_defer(ctx, free, here);
        process.command.items[0] = format_text(ctx, "%s/%s", here, process.command.items[0]);
    }
    command_add_words(ctx, &process.command, arguments);
    return process;
}

/* A virtual architecture would be quicker, but ptxas then leaves some versions unchecked. */
static bool is_valid_ptx(Context *ctx, const char *directory, const char *ptx, int arch)
{
    file_write(ctx, format_text(ctx, "%s/trial.ptx", directory), ptx, strlen(ptx));
    Process process =
        nvcc_in(ctx, directory, format_text(ctx, "-cubin -arch=sm_%d -Xptxas -O0 trial.ptx", arch));
    if (!process_run(ctx, &process) && !strstr(process.output, "ptxas"))
        fail(ctx, NOWHERE, "%s", failure_text(ctx, &cuda_compiler, &process));
    return process.ending == ENDING_SUCCESS;
}

/* nvcc writes the newest version that it knows, which older drivers refuse to load. This gives the
 * text the oldest that ptxas accepts for it. Only the trial that succeeds is slow. */
static const char *with_oldest_version(Context *ctx, const char *directory, const char *ptx,
                                       int arch)
{
    static const char directive[] = "\n.version ";
    static const char *const versions[] = {
        "6.0", "6.1", "6.2", "6.3", "6.4", "6.5", "7.0", "7.1", "7.2", "7.3", "7.4", "7.5", "7.6",
        "7.7", "7.8", "8.0", "8.1", "8.2", "8.3", "8.4", "8.5", "8.6", "8.7", "8.8", "9.0"};
    const char *own = strstr(ptx, directive);
    if (!own)
        fail(ctx, NOWHERE, "the CUDA compiler's PTX has no .version");
    own += strlen(directive);
    for (int i = 0; i < COUNT_OF(versions) && strtod(versions[i], NULL) < strtod(own, NULL); i++) {
        const char *trial = format_text(ctx, "%.*s%s%s", (int)(own - ptx), ptx, versions[i],
                                        own + strcspn(own, "\n"));
        if (is_valid_ptx(ctx, directory, trial, arch))
            return trial;
    }
    return ptx;
}

/* -ftz=false undoes the one part of a --use_fast_math in NVCC that would change results. */
const char *compile_ptx(Context *ctx, const char *source, int arch)
{
    const char *directory = temporary_directory(ctx);
    arch = arch ? arch : machine_default(TARGET_CUDA, ISA_PORTABLE).arch;
    Process process =
        nvcc_in(ctx, directory,
                format_text(ctx, "-ptx -arch=sm_%d -ftz=false kernels.cu -o kernels.ptx", arch));
    file_write(ctx, format_text(ctx, "%s/kernels.cu", directory), source, strlen(source));
    if (!process_run(ctx, &process))
        fail(ctx, NOWHERE, "%s", failure_text(ctx, &cuda_compiler, &process));
    File ptx = file_read(ctx, format_text(ctx, "%s/kernels.ptx", directory), SIZE_MAX);
    return with_oldest_version(ctx, directory, ptx.bytes, arch);
}

/* ---- Resources ---- */

static void find_nvcc(Context *ctx, void *data)
{
    (void)data;
    compiler_command(ctx, &cuda_compiler);
}

/* The first count of `what` in ptxas's report on a kernel. */
static int reported(Context *ctx, const char *report, const char *kernel, const char *what)
{
    const char *start = strstr(report, format_text(ctx, "properties for %s\n", kernel));
    const char *at = start ? strstr(start, what) : NULL;
    if (!at)
        fail(ctx, NOWHERE, "the CUDA compiler did not report the%s of %s", what, kernel);
    while (at[-1] != ' ')
        at--;
    return (int)strtol(at, NULL, 10);
}

Resources *cuda_resources(Context *ctx, const char *source, int arch, Names kernels)
{
    if (!kernels.count || !context_try(ctx, find_nvcc, NULL))
        return NULL;
    const char *directory = temporary_directory(ctx);
    file_write(ctx, format_text(ctx, "%s/kernels.cu", directory), source, strlen(source));
    Process process = nvcc_in(ctx, directory,
                              format_text(ctx, "-cubin -arch=sm_%d -Xptxas -v -e %s kernels.cu",
                                          arch, join_names(ctx, kernels, ",")));
    if (!process_run(ctx, &process))
        fail(ctx, NOWHERE, "%s", failure_text(ctx, &cuda_compiler, &process));
    Resources *resources = NEW_ARRAY(ctx, Resources, kernels.count);
    for (int i = 0; i < kernels.count; i++)
        resources[i] =
            (Resources){reported(ctx, process.output, kernels.items[i], " registers"),
                        reported(ctx, process.output, kernels.items[i], " bytes spill stores")};
    return resources;
}
