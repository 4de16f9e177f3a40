/* kiln show --stage launch: what one call runs, and what each launch takes of a GPU. */
#include "emit/launches.h"
#include "cli/tasks.h"
#include "emit/checks.h"
#include "emit/variants.h"

typedef struct Row {
    const Launch *launch;
    int64_t grid;               /* in the first turn of any loops around it */
    const Resources *resources; /* NULL without nvcc */
    Occupancy occupancy;
} Row;

typedef struct CallShape {
    const Arguments *arguments;
    LIST(Row) rows;
    int64_t scratch_bytes;
} CallShape;

static int64_t in_first_turn(Context *ctx, const Arguments *arguments, const Pass *pass)
{
    Rewriter starts = {ctx};
    for (int depth = 0; depth < pass->loops.count; depth++) {
        Range loop = pass_loop(pass, depth);
        map_put(ctx, &starts.done, expr_var(ctx, loop.index), rewrite(&starts, loop.start));
    }
    return arguments_evaluate(arguments, rewrite(&starts, pass->programs)).integer;
}

static void add_resources(Context *ctx, CallShape *call, const char *source, int arch)
{
    Names kernels = {0};
    EACH (row, call->rows)
        PUSH(ctx, kernels, row->launch->name);
    const Resources *resources = cuda_resources(ctx, source, arch, kernels);
    for (int i = 0; resources && i < call->rows.count; i++) {
        Row *row = &call->rows.items[i];
        row->resources = &resources[i];
        row->occupancy = cuda_occupancy(arch, row->launch->pass->workers, resources[i].registers,
                                        row->launch->local_bytes);
    }
}

/* Pointers are taken to be aligned, as an allocator leaves them. */
static CallShape call_shape(Context *ctx, const Options *options, const Task *task)
{
    Machine device = chosen_machine(ctx, options);
    Machine machine = shipped_machine(ctx, task->kernel, &device, options->config);
    VariantLaunches variant = variant_launches(ctx, task->kernel, &machine, options->config);
    CallShape call = {task_sizes(ctx, task)};
    const PlanLaunches *taken = variant.plans.items;
    while (taken < variant.plans.items + variant.plans.count - 1 &&
           !arguments_evaluate(call.arguments, taken->plan->when).integer)
        taken++;

    EACH (launch, taken->launches) {
        Row row = {launch, in_first_turn(ctx, call.arguments, launch->pass)};
        if (row.grid > 0 || launch->pass->loops.count)
            PUSH(ctx, call.rows, row);
    }
    EACH (scratch, taken->plan->scratch)
        call.scratch_bytes +=
            arguments_evaluate(call.arguments, scratch_elements(ctx, *scratch)).integer *
            type_info[(*scratch)->type].bytes;
    if (variant.cuda)
        add_resources(ctx, &call, variant.cuda, machine.arch);
    return call;
}

static json_t *row_json(const Row *row)
{
    const Launch *launch = row->launch;
    json_t *object =
        json_pack("{ss sI si sI sb}", "kernel", launch->name, "grid", (json_int_t)row->grid,
                  "block", launch->pass->workers, "shared_bytes", (json_int_t)launch->local_bytes,
                  "in_loop", launch->pass->loops.count);
    if (row->resources)
        json_object_update_new(object, json_pack("{si si}", "registers", row->resources->registers,
                                                 "spilled_bytes", row->resources->spilled_bytes));
    if (row->occupancy.blocks)
        json_object_update_new(object, json_pack("{si sf}", "blocks_per_sm", row->occupancy.blocks,
                                                 "occupancy", row->occupancy.share));
    return object;
}

static json_t *call_json(Context *ctx, const CallShape *call)
{
    json_t *sizes = config_json(arguments_sizes(ctx, call->arguments)), *launches = json_array();
    EACH (row, call->rows)
        json_array_append_new(launches, row_json(row));
    return json_pack("{ss ss so sI so}", "name", call->arguments->kernel->name, "stage", "launch",
                     "sizes", sizes, "scratch_bytes", (json_int_t)call->scratch_bytes, "launches",
                     launches);
}

static const char *number(Context *ctx, long long value)
{
    return format_text(ctx, "%lld", value);
}

static void add_row(Context *ctx, Table *table, const Row *row)
{
    const Launch *launch = row->launch;
    const Resources *resources = row->resources;
    Occupancy occupancy = row->occupancy;
    TABLE_ROW(ctx, table,
              format_text(ctx, "%s%s", launch->name, launch->pass->loops.count ? " (loop)" : ""),
              number(ctx, row->grid), number(ctx, launch->pass->workers),
              number(ctx, launch->local_bytes),
              resources ? number(ctx, resources->registers) : NULL,
              resources ? number(ctx, resources->spilled_bytes) : NULL,
              occupancy.blocks
                  ? format_text(ctx, "%.0f%%, %d an SM", 100 * occupancy.share, occupancy.blocks)
                  : "unknown");
}

static void print_call(Context *ctx, const CallShape *call)
{
    Config sizes = arguments_sizes(ctx, call->arguments);
    printf("%s%s%s: %lld bytes of scratch\n", call->arguments->kernel->name,
           sizes.count ? " at " : "", config_text(ctx, sizes), (long long)call->scratch_bytes);
    bool is_compiled = call->rows.count && call->rows.items[0].resources;
    Table table = {0};
    TABLE_ROW(ctx, &table, "kernel", "grid", "block", "shared", is_compiled ? "registers" : NULL,
              "spills", "occupancy");
    EACH (row, call->rows)
        add_row(ctx, &table, row);
    print_table(ctx, table);
}

int show_launches(Context *ctx, const Options *options)
{
    Tasks tasks = sized_tasks(ctx, options, resolve_bundles(ctx, options));
    json_t *list = json_owned(ctx, json_array());
    EACH (task, tasks) {
        CallShape call = call_shape(ctx, options, task);
        if (options->json) {
            json_array_append_new(list, call_json(ctx, &call));
            continue;
        }
        fputs(task == tasks.items ? "" : "\n", stdout);
        print_call(ctx, &call);
    }
    if (options->json)
        print_json(ctx, json_incref(list));
    return 0;
}
