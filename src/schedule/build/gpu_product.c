/* A matrix product on a GPU:
 *
 *     for each block of the result          one program each
 *         set its totals to zero
 *         add the product of each K-block   shared_tiles.c, tensor_cores.c or scaled_blocks.c
 *         apply the epilogue, and store it
 */
#include "schedule/build/tiling.h"

void build_gpu_product(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Tiling tiling = start_tiling(s, schedule, launch);
    if (!tiling.operands.count)
        add_scaled_blocks(&tiling);
    else if (schedule->form == FORM_TENSOR_CORES)
        multiply_on_tensor_cores(&tiling);
    else
        multiply_in_registers(&tiling);
    add_epilogue(&tiling);
}
