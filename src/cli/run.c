/* kiln run: runs one kernel on given data, and prints or saves what it writes. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "interp/interp.h"
#include "tensor/array_file.h"
#include "transform/transform.h"

static bool is_result(const Kernel *kernel, const Tensor *tensor)
{
    return tensor && tensor->role != ROLE_INPUT && tensor != kernel->record;
}

/* Before the work, which may be long. */
static void check_destination(Context *ctx, const char *path, const Kernel *kernel)
{
    if (file_has_extension(path, ".npz") || file_has_extension(path, ".safetensors"))
        return;
    if (!file_has_extension(path, ".npy"))
        fail_usage(ctx, "-o takes FILE.npy, FILE.npz or FILE.safetensors, not '%s'", path);
    Names written = {0};
    EACH (param, kernel->params)
        if (is_result(kernel, param->tensor))
            PUSH(ctx, written, param->tensor->name);
    if (written.count > 1)
        fail_usage(
            ctx,
            "an npy file holds one array, but %s writes %s; use -o FILE.npz or FILE.safetensors",
            kernel->name, join_names(ctx, written, ", "));
}

static Arrays read_outputs(Context *ctx, const Job *job, const Arguments *arguments)
{
    Arrays outputs = {0};
    for (int i = 0; i < job->kernel->params.count; i++) {
        const Argument *argument = &arguments->params[i];
        if (!is_result(job->kernel, argument->tensor))
            continue;
        Array output = arguments_read(ctx, argument);
        if (job->like) {
            output.rank = job->like->rank;
            memcpy(output.dims, job->like->dims, sizeof output.dims);
        }
        PUSH(ctx, outputs, output);
    }
    return outputs;
}

/* Of a shown temporary whose subscripts do not start at 0: "[-2, 0]". NULL for any other output. */
static const char *start_text(Context *ctx, const Job *job, const Arguments *arguments,
                              const Array *output)
{
    int64_t starts[MAX_RANK] = {0};
    bool is_moved = false;
    int rank = arguments_find(arguments, output->name)->tensor->rank;
    EACH (temporary, job->kernel->temporaries) {
        if (!job->request.shown.count || !same_text(temporary->tensor->name, output->name))
            continue;
        for (int d = 0; d < output->rank; d++) {
            starts[d] = arguments_start(arguments, temporary, rank, d);
            is_moved |= starts[d] != 0;
        }
    }
    return is_moved ? shape_text(ctx, output->rank, starts) : NULL;
}

static void note_starts(Context *ctx, const Job *job, const Arguments *arguments, Arrays outputs)
{
    EACH (output, outputs) {
        const char *start = start_text(ctx, job, arguments, output);
        if (start)
            fprintf(stderr, "kiln: note: '%s' starts at %s%s\n", output->name, output->name, start);
    }
}

static void print_outputs(Context *ctx, Arrays outputs)
{
    EACH (output, outputs) {
        if (outputs.count > 1)
            printf("%s = ", output->name);
        puts(array_text(ctx, output));
    }
}

static void print_outputs_json(Context *ctx, const Job *job, const Arguments *arguments,
                               Arrays outputs)
{
    Names members = {0};
    EACH (output, outputs) {
        const char *start = start_text(ctx, job, arguments, output);
        const char *after_brace = array_json(ctx, output) + 1;
        PUSH(ctx, members,
             format_text(ctx, "\"%s\": {%s%s", output->name,
                         start ? format_text(ctx, "\"start\": %s, ", start) : "", after_brace));
    }
    printf("{%s}\n", join_names(ctx, members, ", "));
}

int command_run(Context *ctx, const Options *options)
{
    if (options->first_nan)
        return report_first_nan(ctx, options);
    bool interprets = options->interprets && !options->targets;
    if (interprets && options->runner)
        fail_usage(ctx, "--runner serves -t c and -t opencl, not -t interp");
    const Device *device = interprets ? NULL : chosen_device(ctx, options);
    Job job = resolve_job(ctx, options);
    if (options->output)
        check_destination(ctx, options->output, job.kernel);

    Arguments *arguments = job_arguments(ctx, &job);
    arguments_complete(ctx, arguments, (Setup){0});
    if (interprets) {
        interp_run(ctx, arguments, options->config);
    } else {
        EntryPoint entry = {job.kernel, job.kernel->name, job.bindings, options->config};
        device_run(ctx, device, entry, arguments, options->threads);
    }
    if (job.kernel->record)
        check_verdict(ctx, job.kernel, arguments_record(arguments));

    Arrays outputs = read_outputs(ctx, &job, arguments);
    if (options->output || !options->json)
        note_starts(ctx, &job, arguments, outputs);
    if (options->output)
        arrays_save(ctx, options->output, outputs);
    else if (options->json)
        print_outputs_json(ctx, &job, arguments, outputs);
    else
        print_outputs(ctx, outputs);
    return 0;
}
