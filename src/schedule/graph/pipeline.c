/* Gathers stencils into pipelines. A producer becomes a stage of the launch that reads it if that
 * holds all its readers, and a tile of the launch's result needs only a small region of it. */
#include "schedule/graph/graph.h"

/* A deeper pipeline, or a wider halo, would compute too much twice and outgrow the caches. */
enum { MOST_STAGES = 16, FURTHEST_BACK = 32, LARGEST_HALO = 48, LARGEST_LANE_HALO = 1024 };
enum { LARGEST_SCALE = 8 };

/* A GPU's tiles are smaller, and so take this fraction of those halos and stages. */
enum { GPU_SHARE = 4 };

typedef struct Former {
    const Scheduler *s;
    Context *ctx;
    Groups groups;
    Lifetimes lifetimes;
    const Map *apart;
    bool is_gpu;
    Map taken; /* the groups that have become stages */

    /* Of the pipeline in hand. */
    const Group *root;
    Groups stages; /* the last first */
    Map regions;   /* of the axes of the root and of the stages */
    Map members;
} Former;

static bool is_defined_by_axes(const Scheduler *s, const Group *group, const Stmt *stmt)
{
    Stmt whole = *stmt;
    whole.ranges = group->axes;
    return stmt->ranges.count == 0 && is_transient(s, stmt->target->tensor) &&
           sets_every_element(s->ctx, &whole);
}

/* Whether the group can run as late as the root, and nothing else needs what it writes. */
static bool can_move(const Former *former, const Group *group)
{
    EACH (stmt, group->statements) {
        const Tensor *tensor = (*stmt)->target->tensor;
        if (!is_defined_by_axes(former->s, group, *stmt) || map_get(former->apart, tensor) ||
            map_get(&former->lifetimes.first, tensor) != group ||
            (const Group *)map_get(&former->lifetimes.last, tensor) > former->root)
            return false;
    }
    for (const Group *later = group + 1; later <= former->root; later++) {
        bool is_member = map_get(&former->members, later);
        Accesses accesses = {is_member ? (Exprs){0} : later->accesses.reads,
                             later->accesses.writes};
        if (accesses_conflict(&group->accesses, &accesses))
            return false;
    }
    return true;
}

/* Widens the regions of the group's axes to what `reader` needs. Gives whether it needs any. */
static bool add_needs(const Former *former, const Group *group, const Group *reader,
                      Region *regions)
{
    bool is_read = false;
    EACH (read, reader->accesses.reads) {
        EACH (write, group->accesses.writes) {
            for (int a = 0; a < group->axes.count && (*write)->tensor == (*read)->tensor; a++) {
                Expr *subscript = (*read)->args[axis_position(*write, group->axes.items[a].index)];
                Region need =
                    region_of(former->ctx, subscript, &former->regions, former->root->axes);
                regions[a] = regions[a].divisor ? region_hull(regions[a], need) : need;
                is_read = true;
            }
        }
    }
    return is_read;
}

static bool is_narrow(const Former *former, Region region, bool is_lane)
{
    int64_t halo = is_lane ? LARGEST_LANE_HALO : LARGEST_HALO;
    if (former->is_gpu)
        return region.scale <= 2 * region.divisor && region_extent(region, 1) <= halo / GPU_SHARE;
    return region.scale <= LARGEST_SCALE * region.divisor && region_extent(region, 1) <= halo;
}

/* Each long axis of the root must be followed by one axis of the stage, and the lanes by its lanes.
 * On a CPU, those may instead be needed whole, as the row that a gather reads is. */
static bool settle_regions(const Former *former, const Group *group, Region *regions)
{
    Ranges axes = former->root->axes;
    int lane = long_axis(axes), own_lane = long_axis(group->axes);
    unsigned followed = 1U << lane;
    for (int a = 0; a < group->axes.count; a++) {
        Region *region = &regions[a];
        bool is_lane = a == own_lane;
        bool follows = region->axis >= 0 && (region->axis == lane) == is_lane &&
                       is_narrow(former, *region, is_lane) &&
                       (is_lane || !(followed >> region->axis & 1));
        if (follows)
            followed |= 1U << region->axis;
        else if (group->axes.items[a].end->high <= MOST_CHANNELS ||
                 (is_lane && region->axis == REGION_WHOLE && lane > 0 && !former->is_gpu))
            *region = (Region){REGION_WHOLE, .divisor = 1};
        else
            return false;
    }
    for (int a = 0; a < axes.count; a++)
        if (!(followed >> a & 1) && axes.items[a].end->high > MOST_CHANNELS)
            return false;
    return true;
}

static void add_member(Former *former, const Group *group, Region *regions)
{
    for (int a = 0; a < group->axes.count; a++)
        map_put(former->ctx, &former->regions, group->axes.items[a].index, &regions[a]);
    map_add(former->ctx, &former->members, group);
}

static void try_stage(Former *former, const Group *group)
{
    Context *ctx = former->ctx;
    Region *regions = NEW_ARRAY(ctx, Region, group->axes.count);
    if (map_get(&former->taken, group) || !is_stencil(ctx, group) || !can_move(former, group))
        return;
    bool is_read = add_needs(former, group, former->root, regions);
    EACH (stage, former->stages)
        is_read |= add_needs(former, group, stage, regions);
    if (!is_read || !settle_regions(former, group, regions))
        return;
    add_member(former, group, regions);
    PUSH(ctx, former->stages, *group);
    former->stages.items[former->stages.count - 1].regions = regions;
}

/* Without a halo there is nothing to gain that fusion has not gained already. */
static bool has_halo(Groups stages)
{
    EACH (stage, stages)
        for (int a = 0; a < stage->axes.count; a++)
            if (!region_is_identity(stage->regions[a]) &&
                stage->axes.items[a].end->high > MOST_CHANNELS)
                return true;
    return false;
}

static Groups stages_of(Former *former, const Group *root)
{
    Context *ctx = former->ctx;
    former->root = root;
    former->stages = (Groups){0};
    map_clear(ctx, &former->regions);
    map_clear(ctx, &former->members);
    Region *regions = NEW_ARRAY(ctx, Region, root->axes.count);
    for (int a = 0; a < root->axes.count; a++)
        regions[a] = region_along(a);
    add_member(former, root, regions);
    int most = MOST_STAGES / (former->is_gpu ? GPU_SHARE : 1);
    int furthest = (int)smaller_of(root - former->groups.items, FURTHEST_BACK);
    for (int back = 1; back <= furthest && former->stages.count < most; back++)
        try_stage(former, root - back);
    Groups stages = {0};
    if (!has_halo(former->stages))
        return stages;
    for (int i = former->stages.count - 1; i >= 0; i--)
        PUSH(ctx, stages, former->stages.items[i]);
    for (int back = 1; back <= furthest; back++)
        if (map_get(&former->members, root - back))
            map_add(ctx, &former->taken, root - back);
    return stages;
}

Groups form_pipelines(Scheduler *s, Groups groups, const Map *apart)
{
    Context *ctx = s->ctx;
    Former former = {s, ctx, groups, lifetimes_of(ctx, groups), apart, s->is_gpu};
    for (int i = groups.count - 1; i > 0; i--)
        if (!map_get(&former.taken, &groups.items[i]) && is_stencil(ctx, &groups.items[i]))
            groups.items[i].inner = stages_of(&former, &groups.items[i]);
    Groups launches = {0};
    EACH (group, groups)
        if (!map_get(&former.taken, group))
            PUSH(ctx, launches, *group);
    return launches;
}
