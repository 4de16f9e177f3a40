/* Writes calls into a job (guest/job.h), builds a program around the generated file, and runs it on
 * an emulator. */
#include "sections.h"

#include <stdlib.h>
#include <string.h>

#include "base/temporary.h"
#include "guest/job.h"
#include "guest/pc.h"
#include "ir/packing.h"

const Emulator *emulator_for(Isa isa)
{
    if (device_pick(test_context(), TARGET_C, NULL)->isas >> isa & 1)
        return NULL;
    const Emulator *emulator = emulators;
    while (emulator->isa != isa)
        emulator++;
    return emulator;
}

bool has_section(Isa isa)
{
    return !emulator_for(isa) || has_emulator(emulator_for(isa));
}

void need_section(Isa isa)
{
    if (!has_section(isa))
        skip();
}

/* ---- Byte order ---- */

static void reverse_each(void *items, size_t bytes, size_t each)
{
    for (char *item = items; item + each <= (char *)items + bytes; item += each) {
        for (char *low = item, *high = item + each - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

static void reverse_elements(char *start, size_t bytes, const Tensor *tensor)
{
    if (!tensor->layout) {
        reverse_each(start, bytes, (size_t)type_info[tensor->type].bytes);
        return;
    }
    for (char *item = start; item < start + bytes; item += tensor->layout->bytes) {
        EACH (field, tensor->layout->fields) {
            const TypeInfo *type = &type_info[field->type];
            size_t length = (size_t)type->bytes;
            for (int d = 0; d < field->rank; d++)
                length *= (size_t)field->dims[d];
            reverse_each(item + field->offset, length,
                         (size_t)type->bytes / (type->kind == KIND_COMPLEX ? 2 : 1));
        }
    }
}

/* Between this machine's order and the other, in either direction. A scalar starts its slot. */
static void reverse_job(char *job, SectionCalls calls, const JobCall *own)
{
    reverse_each(job, sizeof(Job), sizeof(int64_t));
    for (int i = 0; i < calls.count; i++) {
        JobCall *call = &((Job *)(void *)job)->calls[i];
        reverse_each(call, 2 * sizeof(int32_t), sizeof(int32_t));
        reverse_each(&call->argument_count, sizeof *call - 2 * sizeof(int32_t), sizeof(int64_t));
        const Arguments *arguments = calls.items[i].arguments;
        EACH_ARGUMENT (argument, arguments) {
            ptrdiff_t at = argument - arguments->params;
            if (argument->tensor) {
                reverse_elements(job + own[i].arguments[at].offset + argument->buffer.before,
                                 argument->buffer.bytes, argument->tensor);
                continue;
            }
            size_t bytes = (size_t)type_info[argument->scalar->type].bytes;
            call->arguments[at].value = own[i].arguments[at].value;
            reverse_each(&call->arguments[at].value, bytes, bytes);
        }
    }
}

/* ---- Jobs ---- */

enum { MOST_PACKED = 3 };

static int64_t packed_bytes(const Arguments *arguments, const Argument *argument)
{
    const PackedLayout *layout = packed_layout(argument->tensor, TARGET_C);
    return layout ? arguments_evaluate(arguments, layout->bytes).integer : 0;
}

bool section_can_hold(const Arguments *arguments)
{
    EACH_ARGUMENT (argument, arguments)
        if (argument->buffer.before + argument->buffer.bytes > JOB_TENSOR_BYTES ||
            packed_bytes(arguments, argument) > JOB_TENSOR_BYTES)
            return false;
    return arguments->kernel->params.count + arguments->kernel->sizes.count <= JOB_MAX_ARGUMENTS;
}

static int position_of(const Kernel *kernel, const Var *var)
{
    for (int i = 0; i < kernel->params.count; i++)
        if (kernel->params.items[i].scalar == var)
            return i;
    int size = 0;
    while (kernel->sizes.items[size] != var)
        size++;
    return kernel->params.count + size;
}

/* The guest packs each input that needs it, and then calls the entry. */
static void add_guest_entry(Text *out, const FileSet *set, const EntryPoint *entry)
{
    const Kernel *kernel = entry->kernel;
    text_format(out, "static int run_%s(void **a)\n{\n    int %s_call(void **);\n", entry->name,
                entry->name);
    for (int i = 0, rooms = 0; i < kernel->params.count; i++) {
        const Tensor *input = kernel->params.items[i].tensor;
        const PackedLayout *layout = packed_layout(input, TARGET_C);
        if (!layout)
            continue;
        assert_in_range(rooms, 0, MOST_PACKED - 1);
        const char *packer = packer_name(out->ctx, set, entry, input);
        text_format(out, "    int %s_call(void **);\n    void *p%d = rooms[%d];\n", packer, i,
                    rooms++);
        text_format(out, "    %s_call((void *[]){a[%d], &p%d", packer, i, i);
        EACH (param, layout->packer->params)
            if (param->scalar)
                text_format(out, ", a[%d]", position_of(kernel, param->scalar));
        EACH (size, layout->packer->sizes)
            text_format(out, ", a[%d]", position_of(kernel, *size));
        text_format(out, "});\n    a[%d] = &p%d;\n", i, i);
    }
    text_format(out, "    return %s_call(a);\n}\n", entry->name);
}

static void write_sources(const Trip *trip, Isa isa, unsigned lacks, EntryPoints entries)
{
    Context *ctx = trip->ctx;
    FileSet set = {"kernels",         "kiln gen",     entries,
                   .isas = 1U << isa, .lacks = lacks, .thunks = true};
    GeneratedFiles files = generate_files(ctx, &set);
    EACH (file, files)
        put_file(path_in(trip, file->name), file->text);

    Text table = {ctx};
    text_format(&table, "extern char rooms[][%d];\n", JOB_TENSOR_BYTES);
    EACH (entry, entries)
        add_guest_entry(&table, &set, entry);
    if (strstr(text_string(&table), "= rooms["))
        text_format(&table, "char rooms[%d][%d] __attribute__((aligned(16)));\n", MOST_PACKED,
                    JOB_TENSOR_BYTES);
    text_add(&table, "int (*const job_entries[])(void **) = {\n");
    EACH (entry, entries)
        text_format(&table, "    run_%s,\n", entry->name);
    text_add(&table, "};\n");
    put_file(path_in(trip, "entries.c"), text_string(&table));
}

/* The guard bytes after a tensor stay behind: the forbidden page does their job. */
static JobArgument pack_tensor(Text *job, const Buffer *buffer)
{
    const char *first = buffer->start - buffer->before;
    JobArgument packed = {(uint64_t)(buffer->data - first), job->length,
                          buffer->before + buffer->bytes};
    assert_in_range(packed.bytes, 0, JOB_TENSOR_BYTES);
    text_add_bytes(job, first, packed.bytes);
    return packed;
}

static JobCall pack_call(Text *job, SectionCall call)
{
    const Arguments *arguments = call.arguments;
    int params = arguments->kernel->params.count;
    JobCall packed = {call.entry, JOB_NOT_RUN, params + arguments->kernel->sizes.count};
    assert_in_range(packed.argument_count, 0, JOB_MAX_ARGUMENTS);
    for (int i = 0; i < params; i++) {
        const Argument *argument = &arguments->params[i];
        if (argument->tensor)
            packed.arguments[i] = pack_tensor(job, &argument->buffer);
        else
            packed.arguments[i].value = value_encode(argument->value, argument->scalar->type);
    }
    for (int i = params; i < packed.argument_count; i++)
        packed.arguments[i].value = (uint64_t)arguments->sizes[i - params];
    return packed;
}

/* Gives the calls as it has written them, but in this machine's byte order. */
static const JobCall *write_job(Trip *trip, SectionCalls calls)
{
    Context *ctx = trip->ctx;
    size_t head_bytes = sizeof(Job) + (size_t)calls.count * sizeof(JobCall);
    Job *head = allocate(ctx, 1, head_bytes);
    Text job = {ctx};
    text_add_bytes(&job, (const char *)head, head_bytes);
    head->call_count = calls.count;
    for (int i = 0; i < calls.count; i++)
        head->calls[i] = pack_call(&job, calls.items[i]);
    memcpy(job.bytes, head, head_bytes);
    assert_in_range(job.length, 0, PC_MEMORY_BYTES - PC_JOB);
    if (trip->emulator->is_big_endian)
        reverse_job(job.bytes, calls, head->calls);
    file_write(ctx, path_in(trip, "job.bin"), job.bytes, job.length);
    trip->job_bytes = job.length;
    return head->calls;
}

static void unpack_call(const char *job, const JobCall *packed, Arguments *arguments)
{
    for (int i = 0; i < arguments->kernel->params.count; i++) {
        const Buffer *buffer = &arguments->params[i].buffer;
        if (packed->arguments[i].bytes)
            memcpy(buffer->start - buffer->before, job + packed->arguments[i].offset,
                   packed->arguments[i].bytes);
    }
}

static _Noreturn void fail_to_finish(Context *ctx, const Process *process, EntryPoints entries,
                                     SectionCalls calls)
{
    long number = -1;
    for (const char *mark = process->output; (mark = strstr(mark, "@0")); mark++)
        number = strtol(mark + 1, NULL, 10);
    if (number >= 0 && number < calls.count)
        fail(ctx, NOWHERE, "%s crashed or hung under %s, in call %ld",
             entries.items[calls.items[number].entry].name, process->command.items[0], number);
    fail(ctx, NOWHERE, "%s %s:\n%s", process->command.items[0], process_ending_text(ctx, process),
         process->output);
}

/* Bochs's exit status says nothing, so the statuses in the job tell whether it got to the end. */
static void run_emulated(Context *ctx, const Emulator *emulator, Isa isa, unsigned lacks,
                         EntryPoints entries, SectionCalls calls)
{
    Trip trip = {ctx, temporary_directory(ctx), emulator};
    write_sources(&trip, isa, lacks, entries);
    const JobCall *written = write_job(&trip, calls);
    Process process = emulator->prepare(&trip);
    process_run(ctx, &process);

    File results = file_read(ctx, path_in(&trip, "job.bin"), SIZE_MAX);
    assert_int_equal(results.length, trip.job_bytes);
    if (emulator->is_big_endian)
        reverse_job((char *)results.bytes, calls, written);
    const Job *job = (const void *)results.bytes;
    for (int i = 0; i < calls.count; i++) {
        if (job->calls[i].status == JOB_NOT_RUN)
            fail_to_finish(ctx, &process, entries, calls);
        if (job->calls[i].status != 0)
            fail(ctx, NOWHERE, "%s returned %d", entries.items[calls.items[i].entry].name,
                 job->calls[i].status);
        unpack_call(results.bytes, &job->calls[i], calls.items[i].arguments);
    }
}

/* The memory travels as several tensors. */
static const char memory_entry[] =
    "#include <string.h>\n"
    "void run(unsigned char *memory);\n"
    "static unsigned char memory[%d][%d] __attribute__((aligned(4096)));\n"
    "static int call(void **pieces)\n"
    "{\n"
    "    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)\n"
    "        memcpy(memory[i], *(void **)pieces[i], sizeof *memory);\n"
    "    run((unsigned char *)memory);\n"
    "    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)\n"
    "        memcpy(*(void **)pieces[i], memory[i], sizeof *memory);\n"
    "    return 0;\n"
    "}\n"
    "int (*const job_entries[])(void **) = {call};\n";

const void *section_emulate(Context *ctx, Isa isa, const char *source, const void *memory,
                            size_t size)
{
    const Emulator *emulator = emulator_for(isa);
    if (!emulator)
        return NULL;
    int pieces = (int)(size / JOB_TENSOR_BYTES) + 1;
    size_t head_bytes = sizeof(Job) + sizeof(JobCall);
    Trip trip = {ctx, temporary_directory(ctx), emulator,
                 head_bytes + (size_t)pieces * JOB_TENSOR_BYTES};
    Job *job = allocate(ctx, 1, trip.job_bytes);
    job->call_count = 1;
    job->calls[0] = (JobCall){0, JOB_NOT_RUN, pieces};
    for (int i = 0; i < pieces; i++)
        job->calls[0].arguments[i] =
            (JobArgument){0, head_bytes + (size_t)i * JOB_TENSOR_BYTES, JOB_TENSOR_BYTES};
    memcpy((char *)job + head_bytes, memory, size);
    file_write(ctx, path_in(&trip, "job.bin"), job, trip.job_bytes);
    put_file(path_in(&trip, "kernels.c"), source);
    put_file(path_in(&trip, "entries.c"), format_text(ctx, memory_entry, pieces, JOB_TENSOR_BYTES));

    Process process = emulator->prepare(&trip);
    process_run(ctx, &process);
    File results = file_read(ctx, path_in(&trip, "job.bin"), SIZE_MAX);
    if (((const Job *)results.bytes)->calls[0].status != 0)
        fail(ctx, NOWHERE, "the program crashed under %s:\n%s", emulator->name, process.output);
    return results.bytes + head_bytes;
}

void section_run_on(Context *ctx, const Emulator *emulator, Isa isa, unsigned lacks,
                    EntryPoints entries, SectionCalls calls)
{
    if (emulator) {
        run_emulated(ctx, emulator, isa, lacks, entries, calls);
        return;
    }
    const Device *cpu = device_with_isa(ctx, device_pick(ctx, TARGET_C, NULL), isa, lacks);
    const Loaded *loaded = load_entries(ctx, cpu, entries);
    EACH (call, calls)
        call_run(ctx, (Call){loaded, call->entry}, resident_new(ctx, cpu, call->arguments));
}

void section_run(Context *ctx, Isa isa, unsigned lacks, EntryPoints entries, SectionCalls calls)
{
    section_run_on(ctx, emulator_for(isa), isa, lacks, entries, calls);
}
