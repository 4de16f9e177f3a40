/* The hints with which a step of a loop asks for memory that later steps will read. */
#include "lower/lowering.h"

/* One hint for each cache line that a whole step of the range would cover. */
static void add_hints(const LoopStep *step, Copy *copy, const Expr *load, Map *seen)
{
    const Frame *frame = step->frame;
    Context *ctx = frame->lowering->ctx;
    Expr *offset = expr_substitute(ctx, load_offset(ctx, load), step->index, step->at);
    /* Under an outer index's lanes, the first lane speaks for all. */
    Copy first = {copy};
    if (frame->lane.index && frame->lane.index != step->index)
        map_put(ctx, &first.values, expr_var(ctx, frame->lane.index), copy->base);
    first.mask = first.stores = expr_bool(ctx, true);
    offset = translate(frame, &first, offset);
    if (map_get(seen, offset) == load)
        return;
    map_put(ctx, seen, offset, (void *)load);
    Expr *wanted = step->index->ahead_when;
    wanted = wanted ? place(frame->lowering, frame->scope, translate(frame, &first, wanted))
                    : expr_bool(ctx, true);
    for (int at = 0; at < spread_span(step->spread);
         at += LINE_BYTES / type_info[load->stored].bytes) {
        Expr *line = index_simplify(ctx, expr_add(ctx, offset, expr_int(ctx, at)));
        Expr *args[] = {place_offset(frame->lowering, frame->scope, load->tensor, line),
                        expr_int(ctx, 0), expr_bool(ctx, true)};
        Expr read = {
            OP_READ, load->type, 1, 3, args, ACCESS_SCALAR, load->stored, .tensor = load->tensor};
        emit_if(frame, wanted,
                (Stmt){STMT_PREFETCH, .target = expr_make(ctx, read),
                       .is_far = step->index->is_far_ahead});
    }
}

/* A loop that streams has its inputs in memory too. Gives each run of them, some way ahead. */
static Exprs upcoming_reads(const LoopStep *step)
{
    enum { DISTANCE_BYTES = 2048 };
    Context *ctx = step->frame->lowering->ctx;
    Var *index = step->index;
    Exprs reads = block_accesses(ctx, step->body).reads;
    Exprs upcoming = {0};
    for (int i = 0; i < reads.count; i++) {
        Expr *read = away_from_edges(ctx, reads.items[i]);
        bool is_new = read->op == OP_LOAD && tensor_is_param(read->tensor) &&
                      is_contiguous(ctx, read, index) && expr_find(ctx, read, OP_LOAD).count == 1 &&
                      !uses_variables(ctx, read);
        EACH (other, upcoming) {
            Expr *gap = expr_sub(ctx, load_offset(ctx, *other), load_offset(ctx, read));
            is_new &= (*other)->tensor != read->tensor || index_simplify(ctx, gap)->op != OP_CONST;
        }
        Expr *distance = expr_int(ctx, DISTANCE_BYTES / type_info[read->stored].bytes);
        if (is_new)
            PUSH(ctx, upcoming,
                 expr_substitute(ctx, read, index, expr_add(ctx, expr_var(ctx, index), distance)));
    }
    return upcoming;
}

void prefetch_for(const LoopStep *step)
{
    const Frame *frame = step->frame;
    Map seen = {0};
    Exprs loads = frame->streams ? upcoming_reads(step) : step->index->ahead;
    EACH (load, loads)
        EACH (copy, frame->copies)
            add_hints(step, *copy, *load, &seen);
}
