/* From the WHATs and ARGs of a command line to kernels. */
#include "cli/cli.h"

static Bundles instantiated(Context *ctx, const Options *options, Bundles bundles)
{
    bundles = bundles_bind(ctx, options, bundles);
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            if (options->inputs.count)
                job_take_inputs(ctx, options, job);
    bundles_instantiate(ctx, options, bundles);
    return bundles;
}

Bundles resolve_bundles(Context *ctx, const Options *options)
{
    return instantiated(ctx, options, bundles_find(ctx, options, NULL));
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
    return instantiated(ctx, options, bundles).items[0].jobs.items[0];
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
