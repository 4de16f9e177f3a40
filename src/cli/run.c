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
    if (array_file_has_names(path))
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

static void print_outputs(Context *ctx, Arrays outputs)
{
    EACH (output, outputs) {
        if (outputs.count > 1)
            printf("%s = ", output->name);
        puts(array_text(ctx, output));
    }
}

static void print_outputs_json(Context *ctx, Arrays outputs)
{
    Names members = {0};
    EACH (output, outputs)
        PUSH(ctx, members, format_text(ctx, "\"%s\": %s", output->name, array_json(ctx, output)));
    printf("{%s}\n", join_names(ctx, members, ", "));
}

int command_run(Context *ctx, const Options *options)
{
    bool interprets = options->interprets && !options->targets;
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
    if (options->output)
        arrays_save(ctx, options->output, outputs);
    else if (options->json)
        print_outputs_json(ctx, outputs);
    else
        print_outputs(ctx, outputs);
    return 0;
}
