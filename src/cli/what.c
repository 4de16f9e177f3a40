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

Job resolve_job(Context *ctx, const Options *options)
{
    Names names = {0};
    Bundles bundles = bundles_find(ctx, options, NULL);
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            PUSH(ctx, names,
                 job->request.export_name ? job->request.export_name : job->request.name);
    if (names.count > 1) {
        const Bundle *bundle = &bundles.items[0];
        const char *fix =
            bundles.count > 1 ? ""
            : bundle->paths.count
                ? format_text(ctx, "; choose as in %s:%s", bundle->paths.items[0], names.items[0])
                : "; name one after the source";
        fail_usage(ctx, "one kernel is needed, but there are %d (%.600s)%s", names.count,
                   join_names(ctx, names, ", "), fix);
    }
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
