/* kiln run --first-nan: says where the interpreter finds the first NaN. */
#include <inttypes.h>
#include <string.h>

#include "cli/cli.h"
#include "interp/first_nan.h"

enum { EXIT_NAN = 3 };

static const char *const origin_names[NAN_ORIGIN_COUNT] = {"none", "made", "input", "unwritten"};

/* The rest of the line on which the statement starts. */
static const char *statement_text(Context *ctx, Position position)
{
    const char *start = position.source->text + position.offset;
    return trim_text(ctx, start, strcspn(start, "\n"));
}

static const char *element_text(Context *ctx, const FirstNan *found)
{
    return format_text(
        ctx, "%s%s%s", found->part ? format_text(ctx, "the %s part of ", found->part) : "",
        found->name, found->is_scalar ? "" : shape_text(ctx, found->rank, found->subscripts));
}

static void print_statement(Context *ctx, const FirstNan *found, const char *finding)
{
    if (found->position.source)
        printf("%s: %s\n    %s\n", position_text(ctx, found->position), finding,
               statement_text(ctx, found->position));
    else
        puts(finding);
    Names indices = {0};
    EACH (index, found->indices)
        PUSH(ctx, indices, format_text(ctx, "%s = %" PRId64, index->name, index->value));
    if (indices.count)
        printf("with %s\n", join_names(ctx, indices, ", "));
}

static void print_finding(Context *ctx, const FirstNan *found)
{
    const char *element = found->name ? element_text(ctx, found) : NULL;
    if (found->origin == NAN_MADE)
        print_statement(
            ctx, found,
            format_text(ctx, "the first NaN is made in %s, by %s", element, found->operation));
    else if (found->origin == NAN_UNWRITTEN)
        print_statement(
            ctx, found,
            format_text(ctx, "no NaN is made, but %s is read before it is written", element));
    else if (found->origin == NAN_INPUT)
        printf("no NaN is made, but an input holds one: %s\n", element);
    else
        puts("no NaN is made, and no input holds one");
}

static json_t *element_json(const FirstNan *found)
{
    json_t *subscripts = json_array();
    for (int d = 0; d < found->rank; d++)
        json_array_append_new(subscripts, json_integer(found->subscripts[d]));
    return json_pack("{ss so ss?}", "name", found->name, "subscripts", subscripts, "part",
                     found->part);
}

/* A file's name, and a comment, may hold bytes that are not UTF-8. Such a text is null. */
static json_t *statement_json(Context *ctx, const FirstNan *found)
{
    Position position = found->position;
    return json_pack("{so? si si so? so}", "file", json_string(position.source->name), "line",
                     position_line(position), "column", position_column(position), "text",
                     json_string(statement_text(ctx, position)), "indices",
                     config_json(found->indices));
}

static json_t *finding_json(Context *ctx, const FirstNan *found)
{
    return json_pack("{ss so? so? ss?}", "origin", origin_names[found->origin], "element",
                     found->name ? element_json(found) : NULL, "statement",
                     found->position.source ? statement_json(ctx, found) : NULL, "operation",
                     found->operation);
}

/* A function's operands go through its kernel flat. */
static void unflatten(FirstNan *found, const Array *like)
{
    int64_t flat = found->subscripts[0];
    found->rank = like->rank;
    for (int d = like->rank - 1; d >= 0; flat /= like->dims[d--])
        found->subscripts[d] = flat % like->dims[d];
}

static void refuse_conflicts(Context *ctx, const Options *options, const Job *job)
{
    if (options->targets || options->device)
        fail_usage(ctx,
                   "--first-nan runs in the interpreter, so it takes no other target or device");
    if (options->output || options->shown.count || job->kernel->record)
        fail_usage(ctx, "--first-nan gives only its finding, so it does not go with %s",
                   options->output        ? "-o"
                   : options->shown.count ? "--show"
                                          : "--check");
}

int report_first_nan(Context *ctx, const Options *options)
{
    Job job = resolve_job(ctx, options);
    refuse_conflicts(ctx, options, &job);
    Arguments *arguments = job_arguments(ctx, &job);
    arguments_complete(ctx, arguments, (Setup){0});
    FirstNan found = interp_first_nan(ctx, arguments, options->config);
    /* A function has no statement or indices that the user wrote. */
    if (!module_entry(ctx, job.request.module, job.request.name).is_kernel) {
        found.position = NOWHERE;
        found.indices.count = 0;
    }
    if (job.like && !found.is_scalar && found.rank == 1)
        unflatten(&found, job.like);
    if (options->json)
        print_json(ctx, finding_json(ctx, &found));
    else
        print_finding(ctx, &found);
    return found.origin == NAN_NONE ? 0 : EXIT_NAN;
}
