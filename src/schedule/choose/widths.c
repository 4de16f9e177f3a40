/* How many lanes a vector has, and how many workers or elements a program. */
#include "schedule/choose/choose.h"

#include <inttypes.h>

/* The lanes that make the narrowest tensor's accesses 16 bytes. */
static int lanes_in_16_bytes(Context *ctx, Block body)
{
    Accesses accesses = block_accesses(ctx, body);
    Exprs loads = all_accesses(ctx, accesses);
    int bytes = 8;
    EACH (load, loads)
        bytes = (int)smaller_of(bytes, type_info[(*load)->stored].bytes);
    return (int)smaller_of(16 / bytes, 8);
}

/* A section of a C file takes the widest vector that it has within the setting. */
int choose_width(Chooser *c, Block body)
{
    if (c->s->is_gpu) {
        int wide = lanes_in_16_bytes(c->ctx, body);
        return (int)CHOOSE(c, "width", "a worker loads 16 bytes at once", wide, wide / 2, 1);
    }
    const Processor *processor = machine_processor(c->machine);
    const int *widths = processor->widths;
    int64_t width = CHOOSE(c, "width", "the widest vector", widths[0], widths[1] ? widths[1] : -1,
                           widths[2] ? widths[2] : -1);
    while (processor->has_fixed_widths && *widths > width)
        widths++;
    return processor->has_fixed_widths ? *widths : (int)width;
}

/* For work that is all arithmetic, where a C section's widest vector always wins. */
int choose_vector_width(Chooser *c, Block body)
{
    bool was_idle = c->is_idle;
    c->is_idle |= machine_processor(c->machine)->has_fixed_widths;
    int width = choose_width(c, body);
    c->is_idle = was_idle;
    return width;
}

int choose_workers(Chooser *c)
{
    int64_t most = c->machine->max_workers;
    int64_t preferred = machine_processor(c->machine)->workers;
    int64_t usual = smaller_of(preferred ? preferred : 256, power_of_two_above(most + 1) / 2);
    int64_t workers = CHOOSE(c, "block", "several programs share a multiprocessor", usual,
                             usual / 2, 2 * usual <= most ? 2 * usual : usual / 4 + (usual < 4));
    if (workers > most || (workers & (workers - 1)))
        fail(c->ctx, NOWHERE,
             "block=%" PRId64 " is not allowed on %s: it must be a power of two up to %" PRId64,
             workers, target_names[c->machine->target], most);
    return (int)workers;
}

int chosen_subgroup(const Chooser *c)
{
    Config config = {0};
    const int *number = map_get_named(&c->numbers, "subgroup");
    if (number)
        PUSH(c->ctx, config, (Setting){"subgroup", c->offered.items[*number].value});
    return machine_subgroup(c->machine, config);
}

int64_t choose_block(Chooser *c, int64_t smaller)
{
    return CHOOSE(c, "block", "enough work for a thread to take at a time", 16384, smaller, 65536);
}
