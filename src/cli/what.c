/* From the WHATs and ARGs of a command line to kernels. */
#include "cli/cli.h"

static void instantiate(Context *ctx, const Options *options, Bundles bundles)
{
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            if (options->inputs.count)
                job_take_inputs(ctx, options, job);
    bundles_instantiate(ctx, options, bundles);
}

Bundles resolve_bundles(Context *ctx, const Options *options)
{
    Bundles bundles = bundles_bind(ctx, options, bundles_find(ctx, options, NULL));
    instantiate(ctx, options, bundles);
    return bundles;
}

static _Noreturn void refuse_several(Context *ctx, Bundles bundles)
{
    const Bundle first = bundles.items[0];
    Names names = {0};
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            PUSH(ctx, names,
                 job->request.export_name ? job->request.export_name : job->request.name);
    const char *fix = bundles.count == 1 ? "; name one after the source" : "";
    if (bundles.count == 1 && first.paths.count && names.count)
        fix = format_text(ctx, "; choose as in %s:%s", first.paths.items[0], names.items[0]);
    fail_usage(ctx, "one kernel is needed, but there are %d (%.600s)%s", names.count,
               join_names(ctx, names, ", "), fix);
}

Job resolve_job(Context *ctx, const Options *options)
{
    Bundles bundles = bundles_find(ctx, options, NULL);
    if (bundles.count > 1 || bundles.items[0].jobs.count > 1)
        refuse_several(ctx, bundles);
    bundles = bundles_bind(ctx, options, bundles);
    Job *job = bundles.items[0].jobs.items;
    job->request.shown = options->shown;
    instantiate(ctx, options, bundles);
    return *job;
}

Requests resolve_requests(Context *ctx, const Options *options)
{
    Bundles bundles = bundles_find(ctx, options, NULL);
    Requests requests = {0};
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            PUSH(ctx, requests, job->request);
    return requests;
}
