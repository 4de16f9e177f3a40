/* The program is templates/device/remote.c, linked with the objects of some variants and a table of
 * their routines. templates/device/wire.h has the form of what is said. */
#include "device/runner.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/template.h"
#include "base/temporary.h"
#include "ir/packing.h"
#include "templates/device/wire.h"

static Session *current;

/* ---- Building ---- */

static const char *path_at(Context *ctx, const char *directory, const char *name)
{
    return format_text(ctx, "%s/%s", directory, name);
}

static void put_text(Context *ctx, const char *directory, const char *name, const char *text)
{
    file_write(ctx, path_at(ctx, directory, name), text, strlen(text));
}

static void add_routine(Text *declarations, Text *rows, const char *name, const char *suffix)
{
    text_format(declarations, "int %s%s_call(void **);\n", name, suffix);
    text_format(rows, "{\"%s\", %s%s_call},\n", name, name, suffix);
}

static const char *tables_text(Context *ctx, const Runner *runner, Binaries binaries)
{
    const char *suffix = runtime_of(runner->kind)->entry_suffix;
    Text text = {ctx}, routines = {ctx}, sets = {ctx};
    text_add(&text, template_text(ctx, "device/remote.h"));
    EACH (binary, binaries) {
        const FileSet *set = &(*binary)->set;
        EACH (entry, set->entries) {
            add_routine(&text, &routines, entry->name, suffix);
            EACH (param, entry->kernel->params)
                if (packed_layout(param->tensor, (*binary)->device->machine.target))
                    add_routine(&text, &routines, packer_name(ctx, set, entry, param->tensor),
                                suffix);
        }
        if (runner->kind != DEVICE_OPENCL)
            continue;
        text_format(&text, "int %s_cl_create(void *, void *, void **);\n", set->name);
        text_format(&text, "const char *%s_cl_log(const void *);\n", set->name);
        text_format(&sets, "{\"%s\", %s_cl_create, %s_cl_log},\n", set->name, set->name, set->name);
    }
    text_format(&text, "const remote_routine remote_routines[] = {\n%s{0, 0}};\n",
                text_string(&routines));
    text_format(&text, "const remote_set remote_sets[] = {\n%s{0, 0, 0}};\n", text_string(&sets));
    return text_string(&text);
}

typedef struct Linking {
    const Runner *runner;
    Binaries binaries;
    const char *program;
} Linking;

/* Each program has a name of its own, in case a runner copies them all to one place. */
static void link_program(Context *ctx, void *data)
{
    Linking *linking = data;
    const Runner *runner = linking->runner;
    const char *directory = temporary_directory(ctx);
    const char *program = format_text(ctx, "%s/kiln-%s", directory, strrchr(directory, '/') + 1);
    put_text(ctx, directory, "tables.c", tables_text(ctx, runner, linking->binaries));
    Names words = {0};
    APPEND(ctx, words, runner->flags);
    PUSH(ctx, words, path_at(ctx, directory, "tables.c"));
    PUSH(ctx, words, path_at(ctx, runner->directory, "remote.o"));
    EACH (binary, linking->binaries)
        PUSH(ctx, words, binary_object(ctx, *binary));
    PUSH(ctx, words, "-o");
    PUSH(ctx, words, program);
    command_add_words(ctx, &words, runner->is_static ? "-static" : "");
    command_add_words(ctx, &words, runner->kind == DEVICE_OPENCL ? "-lOpenCL -lm" : "-lm");
    run_c_compiler(ctx, directory, words);
    const char *for_windows = format_text(ctx, "%s.exe", program);
    linking->program = file_exists(for_windows) ? for_windows : program;
}

/* A static program needs no libraries where it goes, but not every toolchain can make one. */
Runner *runner_new(Context *ctx, const char *command, DeviceKind kind, int threads)
{
    Runner *runner = NEW(ctx, Runner);
    *runner = (Runner){.kind = kind, .directory = temporary_directory(ctx)};
    command_add_words(ctx, &runner->command, command);
    if (!runner->command.count || !program_path(ctx, runner->command.items[0]))
        fail_with_note(ctx, NOWHERE,
                       "no shell reads the command: put pipes and the like in a script",
                       "cannot find the runner '%s'", command);
    const char *flags = kind == DEVICE_OPENCL ? "-DREMOTE_OPENCL -pthread"
                        : threads > 1         ? "-fopenmp"
                                              : "";
    command_add_words(ctx, &runner->flags, flags);
    Names sources = split_text(ctx,
                               "c/cpuid.h c/identify.h c/shared_int.h c/vector.h c/wasm.h "
                               "c/x86_features.h device/evict.h device/remote.c "
                               "device/remote.h device/remote_cpu.h device/remote_opencl.h "
                               "device/wire.h",
                               ' ');
    EACH (name, sources)
        put_text(ctx, runner->directory, *name, template_text(ctx, *name));
    Names words = {0};
    command_add_words(ctx, &words, format_text(ctx, "%s -D_GNU_SOURCE -O1 -c -o", flags));
    PUSH(ctx, words, path_at(ctx, runner->directory, "remote.o"));
    PUSH(ctx, words, path_at(ctx, runner->directory, "device/remote.c"));
    run_c_compiler(ctx, runner->directory, words);
    runner->is_static = kind == DEVICE_CPU;
    runner->is_static = runner->is_static && context_try(ctx, link_program, &(Linking){runner});
    return runner;
}

/* ---- Speaking ---- */

static void forget_session(void *unused)
{
    (void)unused;
    current = NULL;
}

void session_start(Context *ctx, const Runner *runner, Binaries binaries, Patience patience)
{
    Linking linking = {runner, binaries};
    link_program(ctx, &linking);
    Names command = {runner->command.items, runner->command.count, runner->command.count};
    PUSH(ctx, command, linking.program);
    Session session = {ctx, runner, dialogue_start(ctx, command, patience.seconds), patience};
    current = duplicate(ctx, &session, sizeof session);
    context_defer(ctx, forget_session, NULL);
    current->record = session_number(ctx);
}

Session *session_current(Context *ctx)
{
    if (!current)
        fail(ctx, NOWHERE, "internal: the runner has not been started");
    return current;
}

static _Noreturn void lose_runner(Context *ctx, const char *how)
{
    if (current->patience.is_lost)
        *current->patience.is_lost = true;
    fail_with_note(ctx, NOWHERE,
                   "it is run as COMMAND PROGRAM, and must pass the standard input and output "
                   "through as they come; $CC must build for the device",
                   "the runner '%s' %s", join_names(ctx, current->runner->command, " "), how);
}

static void send_text(Context *ctx, const char *text)
{
    Dialogue *dialogue = session_current(ctx)->dialogue;
    if (dialogue_send(dialogue, text, strlen(text)))
        return;
    session_text(ctx); /* the program may have said why it ended */
    lose_runner(ctx, dialogue_ending(ctx, dialogue));
}

void session_send(Context *ctx, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *request = format_list(ctx, format, values);
    va_end(values);
    send_text(ctx, format_text(ctx, "%s\n", request));
}

static size_t chunk_at(size_t at, size_t bytes)
{
    return bytes - at < WIRE_CHUNK ? bytes - at : WIRE_CHUNK;
}

void session_send_data(Context *ctx, const char *data, size_t bytes)
{
    char line[2 * WIRE_CHUNK + 2];
    for (size_t at = 0; at < bytes; at += WIRE_CHUNK) {
        size_t length = chunk_at(at, bytes);
        if (at > 0 && memcmp(data + at, data + at - WIRE_CHUNK, length) == 0) {
            send_text(ctx, "=\n");
            continue;
        }
        wire_encode(line, data + at, length);
        memcpy(line + 2 * length, "\n", 2);
        send_text(ctx, line);
    }
}

const char *session_text(Context *ctx)
{
    Dialogue *dialogue = session_current(ctx)->dialogue;
    const char *line = dialogue_receive(dialogue, WIRE_MARK);
    if (!line)
        lose_runner(ctx, dialogue_ending(ctx, dialogue));
    char *text;
    uint64_t digest = strtoull(line, &text, 16);
    text += *text == ' ';
    if (digest != wire_digest(text, strlen(text)))
        lose_runner(ctx, "garbled a line of the program's output");
    if (*text == '!')
        fail(ctx, NOWHERE, "%s", text + 1);
    return text;
}

uint64_t session_number(Context *ctx)
{
    return strtoull(session_text(ctx), NULL, 16);
}

Text session_data(Context *ctx)
{
    size_t bytes = (size_t)session_number(ctx);
    Text data = {ctx, allocate(ctx, bytes + 1, 1), bytes, bytes + 1};
    for (size_t at = 0; at < bytes; at += WIRE_CHUNK) {
        const char *text = session_text(ctx);
        if (strlen(text) != 2 * chunk_at(at, bytes))
            lose_runner(ctx, "lost a line of the program's output");
        wire_decode(data.bytes + at, text, chunk_at(at, bytes));
    }
    return data;
}
