/* The tiles of a product on tensor cores. The warps stand in panels, side by side, and each panel
 * has all the block's rows. */
#include "schedule/choose/choose.h"

static bool suit_tensor_cores(Contractions sums, Type type)
{
    EACH (sum, sums)
        if (type == TYPE_F32 || sum->sum->type != TYPE_F32 || !is_exact_in(sum->left, type) ||
            !is_exact_in(sum->right, type))
            return false;
    return true;
}

static bool are_of_bytes(const Scheduler *s, Contractions sums)
{
    EACH (sum, sums)
        if (!matrix_of_dots(s, sum))
            return false;
    return true;
}

bool choose_matrix_instructions(Chooser *c)
{
    return CHOOSE(c, "matrix", "the operands are exact in a type that tensor cores take", 1, 0);
}

static void choose_tiles(Chooser *c, Product *product, int warps)
{
    static const char registers[] = "the accumulators take half of the registers";
    int count = product->sums.count;
    product->panels = warps >= 8 ? 4 : 2;
    int64_t tile_m = CHOOSE(c, "tile_m", registers, count > 2 ? 4 : 8, 4, 2);
    product->rows = (Spread){warps / product->panels * DOWN, (int)round_up(tile_m, 2), 1};
    int64_t tile_n = CHOOSE(c, "tile_n", registers, count > 1 ? 2 : 4, count > 1 ? 4 : 8, 2);
    /* A fragment is as deep in bytes whatever it holds, and a sum of dots counts words. */
    int deep = product->operand == TYPE_I32 ? FRAGMENT / 2 : FRAGMENT;
    int usual = product->operand == TYPE_I32 && count > 1 ? deep : 2 * deep;
    int64_t depth =
        CHOOSE(c, "block_k", "two K-blocks fit in shared memory", usual, 2 * deep, 4 * deep, deep);
    product->block =
        (Blocking){spread_span(product->rows), product->panels * round_up(tile_n * DOWN, FRAGMENT),
                   round_up(depth, deep)};
    product->stages =
        (int)CHOOSE(c, "stages", "one K-block arrives while another is multiplied", 2, 3, 1);
    product->copy = product->stages > 1 ? STORE_ASYNC : STORE_SET;
    if (product->stages > 1 && machine_has(c->machine, CAN_COPY_IN_BULK) &&
        CHOOSE(c, "bulk", "the copy engine is for the tuner to judge", 0, 1))
        product->copy = STORE_BULK;
}

bool choose_tensor_cores(Chooser *c, Schedule *schedule)
{
    Product *product = &schedule->product;
    bool has_words = are_of_bytes(c->s, product->sums);
    product->operand = has_words ? TYPE_I32 : matrix_type(c->s, product->sums.items);
    if (!(has_words || suit_tensor_cores(product->sums, product->operand)) ||
        !choose_matrix_instructions(c))
        return false;
    int workers = choose_workers(c);
    if (workers < 2 * WARP)
        return false;
    schedule->form = FORM_TENSOR_CORES;
    schedule->workers = workers;
    choose_tiles(c, product, workers / WARP);
    return true;
}
