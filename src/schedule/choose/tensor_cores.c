/* The tiles of a product on tensor cores. The warps stand in panels, side by side, and each panel
 * has all the block's rows. */
#include "schedule/choose/choose.h"

enum { USUAL_STAGES = 3 };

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

void choose_fragment_tiles(Chooser *c, Schedule *schedule, int rows)
{
    static const char registers[] = "the accumulators take half of the registers";
    Product *product = &schedule->product;
    int count = product->sums.count, warps = schedule->workers / WARP;
    schedule->form = FORM_TENSOR_CORES;
    product->panels = warps >= 8 ? 4 : 2;
    int64_t tile_m = CHOOSE(c, "tile_m", registers, rows, 8, 4, 2);
    product->rows = (Spread){warps / product->panels * DOWN, (int)round_up(tile_m, 2), 1};
    int64_t tile_n = CHOOSE(c, "tile_n", registers, count > 1 ? 2 : 4, count > 1 ? 4 : 8, 2);
    product->block.m = spread_span(product->rows);
    product->block.n = product->panels * round_up(tile_n * DOWN, FRAGMENT);
}

/* Bulk copies need padded rows, which leave room for two stages. */
static void choose_stages(Chooser *c, Product *product)
{
    int deep = product->operand == TYPE_I32 ? FRAGMENT_WORDS : FRAGMENT;
    int usual = stages_that_fit(c, product, 2 * (int64_t)deep, 0) >= USUAL_STAGES ? 2 * deep : deep;
    int64_t depth = CHOOSE(c, "block_k", "three K-blocks fit in shared memory", usual, 2 * deep,
                           4 * deep, deep);
    product->block.k = round_up(depth, deep);
    bool is_bulk = machine_has(c->machine, CAN_COPY_IN_BULK) &&
                   CHOOSE(c, "bulk", "the copy engine is for the tuner to judge", 0, 1);
    int64_t stages = smaller_of(USUAL_STAGES, stages_that_fit(c, product, product->block.k, 0));
    product->stages = (int)CHOOSE(c, "stages", "K-blocks arrive while another is multiplied",
                                  stages > 1 ? stages - is_bulk : 1, 2, 3, 4, 1);
    product->copy = product->stages == 1 ? STORE_SET : is_bulk ? STORE_BULK : STORE_ASYNC;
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
    schedule->workers = workers;
    choose_fragment_tiles(c, schedule, product->sums.count > 2 ? 4 : 8);
    choose_stages(c, product);
    return true;
}
