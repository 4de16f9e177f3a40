/* From a kernel to its launches: where each temporary is computed, and which reductions are split.
 *
 * A pointwise temporary is inlined, computed in its consumer's tile, or given a launch of its own.
 * Whether it finds a place in a tile is known only after fusion, so one that does not is inlined
 * after all, and fusion runs again. */
#include "schedule/choose/choose.h"

#include "base/text.h"
#include "ir/verify.h"

#include <assert.h>

/* In instructions that inlining would repeat for each element. */
enum {
    CHEAP = 8,
    WORTH_A_BARRIER = 48,
    WORTH_A_LAUNCH = 300,
    WORTH_INHERITING = 24,
    WORTH_TRYING = 3000
};

/* In instructions. */
enum { SHORT_NARROW_FORMULA = 16 };

/* In instructions for one element of a row that many rows read. */
enum { WORTH_A_TABLE = 40 };

/* Of fusion. Each may leave more temporaries without a place, which then stay in memory. */
enum { MOST_ROUNDS = 4 };

enum { LEAST_BYTES_FOR_PIPELINES = 16 << 10, LEAST_BYTES_FOR_CHAINS = 8 << 20 };

typedef struct Placer {
    Chooser *c;
    const Kernel *kernel;
    const HostLoop *loop; /* whose body this is, or NULL */
    Map recomputed;       /* found no place in a tile */
    Map apart;            /* have launches of their own by choice */
} Placer;

static bool has_pipelines(const Chooser *c)
{
    return !c->may_overlap && c->machine->local_bytes >= LEAST_BYTES_FOR_PIPELINES;
}

static double repeated_cost(const Producer *producer)
{
    return producer->cost * (producer->reads - 1);
}

static bool is_table(const Producer *producer)
{
    return producer->is_broadcast && producer->cost > WORTH_A_TABLE;
}

static bool note_place(Chooser *c, const Tensor *tensor, Place place, bool may_recompute)
{
    Placement *placement = map_get(&c->placed, tensor);
    if (!placement) {
        placement = NEW(c->ctx, Placement);
        map_put(c->ctx, &c->placed, tensor, placement);
        PUSH(c->ctx, c->placements, placement);
    }
    *placement = (Placement){tensor, place, may_recompute};
    return place == PLACE_INLINED;
}

static bool is_free(void *data, const Producer *producer)
{
    const Placer *placer = data;
    bool is_cheap = repeated_cost(producer) <= CHEAP && !is_table(producer) &&
                    producer->cost * (producer->loads - 1) <= WORTH_A_LAUNCH;
    return (is_cheap || producer->tensor->rank == 0) &&
           note_place(placer->c, producer->tensor, PLACE_INLINED, false);
}

static bool is_narrow_integer(const Tensor *tensor)
{
    return !type_is_float(tensor->type) && type_info[tensor->type].bytes <= 2;
}

/* A short formula that a window of three reads, in a kernel whose results are narrow too. */
static bool stays_in_narrow_lanes(const Placer *placer, const Producer *producer)
{
    EACH (param, placer->kernel->params)
        if (param->tensor && param->tensor->role != ROLE_INPUT && !is_narrow_integer(param->tensor))
            return false;
    return has_vectors(placer->c->s) && is_narrow_integer(producer->tensor) &&
           producer->cost <= SHORT_NARROW_FORMULA && producer->reads <= 3;
}

static Place choose_place(Placer *placer, const Producer *producer)
{
    Chooser *c = placer->c;
    double repeated = repeated_cost(producer);
    int64_t inlined = repeated <= WORTH_TRYING ? PLACE_INLINED : -1;
    int64_t values[] = {PLACE_LAUNCH, inlined, -1};
    const char *reason = "it is too expensive to compute again for each read";
    bool has_tiles = has_pipelines(c) && !is_table(producer);
    if (has_tiles && stays_in_narrow_lanes(placer, producer)) {
        values[0] = PLACE_INLINED;
        values[1] = PLACE_TILE;
        reason = "in narrow lanes, the rows of a band share it in registers";
    } else if (has_tiles && has_vectors(c->s) && producer->pads_pixels) {
        bool is_written_out = producer->loads > 1;
        values[0] = is_written_out ? PLACE_INLINED : PLACE_LAUNCH;
        values[1] = is_written_out ? PLACE_LAUNCH : PLACE_INLINED;
        values[2] = PLACE_TILE;
        reason = is_written_out ? "only the pixels at the edges test where they are"
                                : "a large window would test where it is at each tap";
    } else if (has_tiles && (!c->s->is_gpu || repeated > WORTH_A_BARRIER)) {
        values[0] = PLACE_TILE;
        values[2] = PLACE_LAUNCH;
        reason = "each element is read several times, by neighbours";
    } else if (!is_table(producer) && repeated <= WORTH_A_LAUNCH) {
        values[0] = PLACE_INLINED;
        values[1] = PLACE_LAUNCH;
        values[2] = has_tiles ? PLACE_TILE : -1;
        reason = "computing it again costs less than storing it";
    }
    Place place = (Place)choose_for(c, producer->tensor->name, "place", reason,
                                    (Integers){values, COUNT_OF(values), 0});
    if (place == PLACE_LAUNCH)
        map_add(c->ctx, &placer->apart, producer->tensor);
    return place;
}

static bool is_inlined(void *data, const Producer *producer)
{
    Placer *placer = data;
    Chooser *c = placer->c;
    if (is_free(placer, producer))
        return true;
    double by_loads = producer->cost * (producer->loads - 1);
    double repeated = c->may_overlap ? by_loads : repeated_cost(producer);
    /* In a series of temporaries that are computed again, each would repeat all before it. */
    bool is_affordable =
        repeated <= WORTH_A_LAUNCH && (c->may_overlap || producer->inherited <= WORTH_INHERITING);
    Place place = PLACE_TILE;
    if (!c->may_overlap && (producer->is_shifted || is_table(producer)))
        place = choose_place(placer, producer);
    else if (is_affordable && (producer->is_shifted || repeated <= CHEAP))
        place = PLACE_INLINED;
    if (place == PLACE_TILE && is_affordable && map_get(&placer->recomputed, producer->tensor))
        place = PLACE_INLINED;
    return note_place(c, producer->tensor, place,
                      is_affordable && (producer->is_shifted || producer->saves_memory));
}

/* Gives the statements, once they have been verified if this build does that. */
static Block after_step(const Placer *placer, const char *step, Block body)
{
    Kernel staged = *placer->kernel;
    staged.body = body;
    for (const HostLoop *loop = placer->loop; loop; loop = loop->outer) {
        Stmt around = {STMT_FOR, .ranges = {(Range *)&loop->range, 1, 1}, .body = staged.body};
        staged.body = (Block){0};
        block_add(placer->c->ctx, &staged.body, around);
    }
    verify_tensor_ir(placer->c->ctx, &staged, step);
    return body;
}

Names launch_names(Context *ctx, Groups groups)
{
    Names names = {0};
    Map counts = {0};
    EACH (group, groups) {
        const Tensor *result = group_result(group);
        const char *name = result ? result->name : "grid";
        int *count = map_get_named(&counts, name);
        if (!count)
            map_put_named(ctx, &counts, name, count = NEW(ctx, int));
        PUSH(ctx, names, ++*count > 1 ? format_text(ctx, "%s_%d", name, *count) : name);
    }
    return names;
}

/* What would become of each tensor if nothing were split here. */
typedef struct Unsplit {
    Map stages;   /* tensor -> the stage that would write it */
    Map by_sizes; /* those that their launch could still split, at the sizes that need it */
} Unsplit;

static Unsplit unsplit_stages(Chooser *c, Block block)
{
    Context *ctx = c->ctx;
    Groups groups = fuse(c->s, block, (Fusion){0});
    Names names = launch_names(ctx, groups);
    assert(names.count == groups.count && (names.items || !names.count));
    Unsplit unsplit = {0};
    for (int i = 0; i < groups.count; i++) {
        const Group *group = &groups.items[i];
        Exprs later = splits_by_size(c) ? long_reductions(ctx, group, 1) : (Exprs){0};
        EACH (write, group->accesses.writes)
            map_put(ctx, &unsplit.stages, (*write)->tensor, (void *)names.items[i]);
        EACH (stmt, group->statements)
            if (group->axes.count && exprs_have(later, (*stmt)->value) &&
                !(*stmt)->value->args[0]->reduces)
                map_add(ctx, &unsplit.by_sizes, (*stmt)->target->tensor);
    }
    return unsplit;
}

static int64_t choose_chunks(Chooser *c, Block block, const Stmt *stmt, bool is_along,
                             Unsplit *unsplit)
{
    int64_t elements = 1;
    EACH (range, stmt->ranges)
        elements = smaller_of(elements * smaller_of(range->end->high, INT32_MAX), INT32_MAX);
    if (!unsplit->stages.count && (elements > MOST_CHANNELS || c->s->is_gpu))
        *unsplit = unsplit_stages(c, block);
    bool is_split_later = map_get(&unsplit->by_sizes, stmt->target->tensor);
    if (elements <= MOST_CHANNELS && !is_split_later)
        return c->s->is_gpu ? 512 : 64;
    const char *stage = map_get(&unsplit->stages, stmt->target->tensor);
    if (c->s->is_gpu && !is_along && !is_split_later)
        return choose_for(c, stage, "split", "a worker for each column would leave a GPU idle",
                          (Integers){(int64_t[]){32, 1, 256}, 3, 0});
    return choose_for(c, stage, "split",
                      is_split_later ? "the launch is split at the sizes that need it"
                                     : "there are usually enough rows to share out",
                      (Integers){(int64_t[]){1, 16}, 2, 0});
}

static Block split_reductions(Chooser *c, Block block, Fusion *fusion)
{
    Block out = {0};
    Unsplit unsplit = {0};
    EACH (stmt, block) {
        Splitting how = splitting_of(c->s, *stmt);
        int64_t chunks = how.shortest ? choose_chunks(c, block, *stmt, how.is_along, &unsplit) : 1;
        if (chunks == 1) {
            PUSH(c->ctx, out, *stmt);
            continue;
        }
        split_reduction(c->ctx, &out, *stmt, chunks, how.shortest);
        fusion->is_split |= (*stmt)->ranges.count > 0;
    }
    return out;
}

/* The cheaper formulas round differently, so they are chosen before any setting has its say. */
static Block normalised(Placer *placer, Block block)
{
    Scheduler *s = placer->c->s;
    order_collisions(s, block);
    if (!placer->c->may_overlap) {
        unroll_windows(s, block);
        block = after_step(placer, "finding dots", normalise_dots(s, block));
        block = normalise_convolutions(s, block);
        block = after_step(placer, "normalising", normalise_products(s, block));
    }
    block = after_step(placer, "hoisting", hoist_reductions(s->ctx, block, ROLE_TEMPORARY));
    block = inline_temporaries(s, block, is_free, placer);
    if (!placer->loop)
        block = after_step(placer, "narrowing", narrow_integers(s, block));
    use_cheaper_formulas(s->ctx, block);
    return block;
}

static Block without_hazards(Placer *placer, Block block)
{
    Chooser *c = placer->c;
    Scheduler *s = c->s;
    if (!c->may_overlap)
        block = join_scans(s, block, choose_to_nest_scans(c, block));
    block = keep_parts_together(s, block, ROLE_TEMPORARY);
    block = after_step(placer, "removing hazards", remove_hazards(s, block, ROLE_TEMPORARY));
    block = after_step(placer, "scanning", choose_scans(c, block));
    Map in_tiles = {0};
    EACH (placement, c->placements)
        if ((*placement)->place == PLACE_TILE)
            map_add(c->ctx, &in_tiles, (*placement)->tensor);
    coalesce_reductions(s->ctx, block, &in_tiles);
    note_carried(s, block);
    return block;
}

static Groups grouped(Placer *placer, Block block)
{
    Chooser *c = placer->c;
    Scheduler *s = c->s;
    block = inline_temporaries(s, block, is_inlined, placer);
    block = after_step(placer, "inlining", tabulate_operands(s, block));
    block = without_hazards(placer, block);
    Fusion fusion = {.has_pipelines = has_pipelines(c)};
    block = after_step(placer, "splitting", split_reductions(c, block, &fusion));
    Groups groups = fuse(s, block, fusion);
    if (fusion.has_pipelines)
        groups = form_pipelines(s, groups, &placer->apart);
    if (fusion.has_pipelines && !s->is_gpu && c->machine->local_bytes >= LEAST_BYTES_FOR_CHAINS)
        groups = form_chains(s, groups);
    return groups;
}

/* Marks the temporaries that fusion left in memory, and that are cheaper to compute again. */
static bool has_regrets(Placer *placer, Groups groups)
{
    Chooser *c = placer->c;
    bool regrets = false;
    EACH (group, groups) {
        EACH (write, group->accesses.writes) {
            const Tensor *tensor = (*write)->tensor;
            Placement *placement = map_get(&c->placed, tensor);
            if (!placement || placement->place != PLACE_TILE || map_get(&group->own, tensor))
                continue;
            placement->place = PLACE_LAUNCH;
            if (placement->may_recompute && !group->inner.count)
                regrets |= map_add(c->ctx, &placer->recomputed, tensor);
        }
    }
    return regrets;
}

static Placer inside(const Placer *placer, const Stmt *loop)
{
    HostLoop own = {loop->ranges.items[0], placer->loop};
    return (Placer){placer->c, placer->kernel, duplicate(placer->c->ctx, &own, sizeof own)};
}

/* The loop with turns, and with statements that one launch can do in order. NULL if it has a grid.
 */
static Stmt *as_one_launch(const Placer *outer, const Stmt *original)
{
    Context *ctx = outer->c->ctx;
    Stmt loop = with_turn(ctx, original);
    Placer placer = inside(outer, &loop);
    loop.body = without_hazards(&placer, normalised(&placer, loop.body));
    EACH (stmt, loop.body) {
        *stmt = (*stmt)->kind == STMT_FOR ? as_one_launch(&placer, *stmt) : *stmt;
        if (!*stmt || (*stmt)->kind == STMT_GRID)
            return NULL;
    }
    return duplicate(ctx, &loop, sizeof loop);
}

static void add_groups(Placer *placer, Block block, Groups *out);

static void add_loop(const Placer *placer, const Stmt *original, Groups *out)
{
    Chooser *c = placer->c;
    Stmt *whole = as_one_launch(placer, original);
    Group recurrence = whole ? recurrence_of(c->s, whole) : (Group){0};
    recurrence.loop = placer->loop;
    if (whole && !recurrence.accesses.writes.count)
        return;
    if (whole && !choose_host_loop(c, &recurrence)) {
        PUSH(c->ctx, *out, recurrence);
        return;
    }
    Stmt loop = with_turn(c->ctx, original);
    Placer inner = inside(placer, &loop);
    add_groups(&inner, loop.body, out);
}

static void add_groups(Placer *placer, Block block, Groups *out)
{
    block = normalised(placer, block);
    Groups groups = grouped(placer, block);
    for (int round = 1; has_regrets(placer, groups) && round < MOST_ROUNDS; round++)
        groups = grouped(placer, block);
    EACH (group, groups) {
        group->loop = placer->loop;
        if (group->statements.items[0]->kind == STMT_FOR)
            add_loop(placer, group->statements.items[0], out);
        else
            PUSH(placer->c->ctx, *out, *group);
    }
}

static int64_t choose_tune(Chooser *c, const Var *tune)
{
    Integers values = {0};
    int usual = c->s->is_gpu ? tune->gpu_choice : 0;
    PUSH(c->ctx, values, tune->choices.items[usual]);
    APPEND(c->ctx, values, tune->choices);
    return choose_for(c, NULL, tune->name,
                      usual ? "the kernel names it for GPUs" : "the kernel lists it first", values);
}

bool choose_groups(Chooser *c, const Kernel *kernel, Groups *groups)
{
    Config tunes = {0};
    EACH (tune, kernel->tunes)
        PUSH(c->ctx, tunes, (Setting){(*tune)->name, choose_tune(c, *tune)});
    Placer placer = {c, kernel};
    Block block;
    if (!prepare_statements(c->s, kernel, tunes, &block))
        return false;
    *groups = (Groups){0};
    add_groups(&placer, after_step(&placer, "preparing", block), groups);
    return true;
}
