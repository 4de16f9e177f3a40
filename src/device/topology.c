/* The one use of hwloc. */
#include "device/topology.h"

#include <hwloc.h>
#include <stdio.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static hwloc_topology_t tree;
static Topology topology;
static bool is_loaded;

/* Some virtual machines report no cores, only hardware threads. */
static int core_depth(void)
{
    return hwloc_get_type_or_below_depth(tree, HWLOC_OBJ_CORE);
}

static void describe_core(hwloc_obj_t core)
{
    for (hwloc_obj_t above = core; above; above = above->parent) {
        const char *model = hwloc_obj_get_info_by_name(above, "CPUModel");
        if (model && !*topology.model)
            snprintf(topology.model, sizeof topology.model, "%s", model);
        if (hwloc_obj_type_is_dcache(above->type) && above->attr->cache.depth <= 3)
            topology.cache_bytes[above->attr->cache.depth - 1] = (int64_t)above->attr->cache.size;
    }
}

static void keep_usable_cores(void)
{
    hwloc_bitmap_t usable = hwloc_bitmap_alloc();
    if (usable && hwloc_get_cpubind(tree, usable, HWLOC_CPUBIND_PROCESS) == 0)
        hwloc_topology_restrict(tree, usable, 0);
    hwloc_bitmap_free(usable);
}

/* hwloc looks for no I/O devices unless asked, so it starts no GPU driver. */
static void load(void)
{
    if (hwloc_topology_init(&tree) != 0)
        return;
    hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(tree) != 0)
        return;
    topology.all_cores = (int)hwloc_get_nbobjs_by_depth(tree, core_depth());
    topology.memory_bytes = (int64_t)hwloc_get_root_obj(tree)->total_memory;
    keep_usable_cores();
    topology.cores = (int)hwloc_get_nbobjs_by_depth(tree, core_depth());
    describe_core(hwloc_get_obj_by_depth(tree, core_depth(), 0));
    is_loaded = topology.cores > 0;
}

const Topology *topology_get(Context *ctx)
{
    pthread_once(&once, load);
    if (!is_loaded)
        fail(ctx, NOWHERE, "hwloc cannot read this machine's topology");
    return &topology;
}

void topology_pin(Context *ctx, pthread_t thread, int core)
{
    unsigned index = (unsigned)(core % topology_get(ctx)->cores);
    hwloc_obj_t object = hwloc_get_obj_by_depth(tree, core_depth(), index);
    hwloc_set_thread_cpubind(tree, thread, object->cpuset, 0);
}
