/* kiln show: prints a kernel's source, its schedule, or one of the three levels that it passes
 * through. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "emit/variants.h"
#include "ir/print.h"
#include "lower/lower.h"
#include "schedule/schedule.h"

typedef struct Listing {
    const char *name, *text;
} Listing;

typedef LIST(Listing) Listings;

/* Nothing is instantiated, so that an op that does not take f32 can be shown too. */
static Listings source_listings(Context *ctx, const Options *options)
{
    Requests requests = resolve_requests(ctx, options);
    Listings listings = {0};
    Map shown = {0};
    EACH (request, requests) {
        Entry entry = module_entry(ctx, request->module, request->name);
        if (!map_get_named(&shown, entry.source))
            PUSH(ctx, listings, (Listing){entry.name, entry.source});
        map_put_named(ctx, &shown, entry.source, request);
    }
    return listings;
}

static const char *tensor_text(Context *ctx, const Options *options, const Kernel *kernel)
{
    (void)options;
    return kernel_source_text(ctx, kernel);
}

static Machine shown_machine(Context *ctx, const Options *options, const Kernel *kernel)
{
    Machine device = chosen_machine(ctx, options);
    return shipped_machine(ctx, kernel, &device, options->config);
}

static const char *chosen_text(Context *ctx, const Options *options, const Kernel *kernel)
{
    Machine machine = shown_machine(ctx, options, kernel);
    return schedule_text(ctx, kernel, &machine, options->config);
}

static const char *block_text(Context *ctx, const Options *options, const Kernel *kernel)
{
    Machine machine = shown_machine(ctx, options, kernel);
    Scheduled scheduled = schedule_kernel(ctx, kernel, &machine, options->config);
    return format_text(ctx, "# %s\n%s", config_text(ctx, scheduled.config),
                       kernel_block_text(ctx, &scheduled.kernel));
}

static const char *loop_text(Context *ctx, const Options *options, const Kernel *kernel)
{
    Machine machine = shown_machine(ctx, options, kernel);
    return plans_text(ctx, lower_kernel(ctx, kernel, &machine, options->config));
}

typedef struct Stage {
    const char *name;
    const char *(*text)(Context *ctx, const Options *options, const Kernel *kernel);
} Stage;

static const Stage stages[] = {{"source", NULL},
                               {"tensor", tensor_text},
                               {"schedule", chosen_text},
                               {"block", block_text},
                               {"loop", loop_text}};

/* The option has checked the name. */
static const Stage *find_stage(const char *name)
{
    for (int i = 0; i < COUNT_OF(stages); i++)
        if (same_text(name, stages[i].name))
            return &stages[i];
    return &stages[0];
}

static Listings stage_listings(Context *ctx, const Options *options, const Stage *stage)
{
    Bundles bundles = resolve_bundles(ctx, options);
    Listings listings = {0};
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            PUSH(ctx, listings,
                 (Listing){job->kernel->name, stage->text(ctx, options, job->kernel)});
    return listings;
}

static const char *tensor_file(Context *ctx, const Options *options)
{
    Bundles bundles = resolve_bundles(ctx, options);
    Kernels kernels = {0};
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            PUSH(ctx, kernels, job->kernel);
    return kernels_source_text(ctx, kernels);
}

static void print_listings(Listings listings)
{
    EACH (listing, listings) {
        size_t length = strlen(listing->text);
        bool is_ended = length && listing->text[length - 1] == '\n';
        printf("%s%s%s", listing == listings.items ? "" : "\n", listing->text,
               is_ended ? "" : "\n");
    }
}

/* Nobody wrote a transformed kernel, so its source is its Tensor IR. */
static const Stage *chosen_stage(Context *ctx, const Options *options)
{
    const Stage *stage = find_stage(options->stage);
    if (stage->text)
        return stage;
    Requests requests = resolve_requests(ctx, options);
    bool is_transformed =
        options->transforms.count || (requests.count == 1 && requests.items[0].transforms.count);
    return is_transformed ? find_stage("tensor") : stage;
}

int command_show(Context *ctx, const Options *options)
{
    if (same_text(options->stage, "launch"))
        return show_launches(ctx, options);
    if (options->sizes.count)
        fail_usage(ctx, "kiln show takes --size only with --stage launch");
    const Stage *stage = chosen_stage(ctx, options);
    if (stage->text == tensor_text && !options->json) {
        fputs(tensor_file(ctx, options), stdout);
        return 0;
    }
    Listings listings =
        stage->text ? stage_listings(ctx, options, stage) : source_listings(ctx, options);
    if (!options->json) {
        print_listings(listings);
        return 0;
    }
    json_t *list = json_array();
    EACH (listing, listings)
        json_array_append_new(list, json_pack("{ss ss so}", "name", listing->name, "stage",
                                              stage->name, "text", json_text(ctx, listing->text)));
    print_json(ctx, list);
    return 0;
}
