/* Loads of runs, on a machine whose loads must be aligned. Each becomes the fewest plain loads that
 * its alignment allows, through a view of the tensor with wider elements:
 *
 *     run(x[i, 4 * t])    is   x_words[i, t]
 *                         or   x_halves[i, 2 * t] | x_halves[i, 2 * t + 1] << 16
 *                         or   x[i, 4 * t] | x[i, 4 * t + 1] << 8 | ...
 *
 * Each of those loads keeps the run's checks, so a run that passes the end of its row gets zeros.
 * Where four words of a view are known to be an aligned chunk, one load serves them all.
 */
#include "lower/lowering.h"

#include "ir/packing.h"
#include "ir/runs.h"

enum { WORD = 4, HALF = 2 };

typedef struct Splitter {
    Lowering *lowering;
    Exprs writes;
    Map words, halves; /* tensor -> its view */
} Splitter;

/* What the caller's pointer is sure to be a multiple of. */
static int promised_alignment(const Tensor *tensor)
{
    return tensor->whole && tensor->whole->layout ? struct_alignment(tensor->whole->layout)
                                                  : type_info[tensor->type].bytes;
}

/* A view would hide from the lowering that a load must follow a store. */
static bool lies_in_units(Splitter *splitter, const Expr *run, int bytes)
{
    Context *ctx = splitter->lowering->ctx;
    Tensor *tensor = run->tensor;
    if (tensor->role == ROLE_LOCAL || touches(splitter->writes, tensor))
        return false;
    int last = run->count - 1, element = type_info[tensor->type].bytes;
    Exprs steps = {0};
    PUSH(ctx, steps, expr_int(ctx, tensor->whole ? tensor->field->offset / element : 0));
    PUSH(ctx, steps, unguarded_subscript(ctx, run, last, NULL));
    for (int d = 0; d < last; d++)
        PUSH(ctx, steps, tensor->strides[d]);
    if (run->detail >> last & 1)
        PUSH(ctx, steps, tensor->dims[last]);
    if (bytes > promised_alignment(tensor))
        return bytes == WORD && machine_has(splitter->lowering->machine, NEEDS_ALIGNED_VECTORS) &&
               ask_alignment(splitter->lowering, tensor, steps, bytes / element);
    EACH (step, steps)
        if (!index_is_multiple(ctx, *step, bytes / element))
            return false;
    return true;
}

static Tensor *view_in_units(Splitter *splitter, Tensor *tensor, int bytes)
{
    Context *ctx = splitter->lowering->ctx;
    Map *views = bytes == WORD ? &splitter->words : &splitter->halves;
    Tensor *view = map_get(views, tensor);
    if (view)
        return view;
    view = view_into(ctx, tensor->whole ? tensor->whole : tensor,
                     tensor->whole ? tensor->field->offset : 0, tensor,
                     bytes == WORD ? TYPE_I32 : TYPE_U16);
    view->name = format_text(ctx, "%s_%s", tensor->name, bytes == WORD ? "words" : "halves");
    int last = tensor->rank - 1, count = bytes / type_info[tensor->type].bytes;
    for (int d = 0; d < last; d++)
        view->strides[d] = index_divided(ctx, tensor->strides[d], count);
    view->dims[last] = index_divided(ctx, tensor->dims[last], count);
    map_put(ctx, views, tensor, view);
    return view;
}

/* subscript // count + place, inside any guards that it has. */
static Expr *in_units(Context *ctx, Expr *subscript, const Expr *unguarded, int count, int place)
{
    if (subscript != unguarded)
        return expr_select(ctx, subscript->args[0],
                           in_units(ctx, subscript->args[1], unguarded, count, place),
                           subscript->args[2]);
    return expr_add(ctx, index_divided(ctx, subscript, count), expr_int(ctx, place));
}

static Expr *split_run(Rewriter *rewriter, Expr *run)
{
    if (run->op != OP_LOAD || !is_run(run))
        return run;
    Context *ctx = rewriter->ctx;
    Splitter *splitter = rewriter->data;
    int element = type_info[run->tensor->type].bytes, bytes = WORD, last = run->count - 1;
    while (bytes > element && !lies_in_units(splitter, run, bytes))
        bytes /= 2;
    Expr part = *run, *word = expr_number(ctx, TYPE_I32, 0);
    part.tensor = bytes > element ? view_in_units(splitter, run->tensor, bytes) : run->tensor;
    part.stored = bytes == WORD ? TYPE_I32 : bytes == HALF ? TYPE_U16 : TYPE_U8;
    part.args = duplicate(ctx, run->args, (size_t)run->count * sizeof(Expr *));
    for (int place = 0; place < WORD / bytes; place++) {
        part.args[last] = in_units(ctx, run->args[last], unguarded_subscript(ctx, run, last, NULL),
                                   bytes / element, place);
        Expr *shift = expr_number(ctx, TYPE_I32, 8 * bytes * place);
        word = expr_binary(ctx, OP_OR, word, expr_binary(ctx, OP_SHL, expr_make(ctx, part), shift));
    }
    return word;
}

Block with_aligned_runs(Lowering *lowering, Block body)
{
    Context *ctx = lowering->ctx;
    if (!machine_has(lowering->machine, CAN_CUT_RUNS))
        return body;
    Accesses accesses = block_accesses(ctx, body);
    Splitter splitter = {lowering, accesses.writes};
    EACH (read, accesses.reads)
        if (is_run(*read))
            return block_rewrite(&(Rewriter){ctx, split_run, &splitter}, body);
    return body;
}

/* Whether each four words of the view are an aligned chunk of its own elements. */
static bool lies_in_chunks(const Lowering *lowering, const Tensor *view)
{
    Context *ctx = lowering->ctx;
    int last = view->rank - 1;
    if (!machine_has(lowering->machine, NEEDS_ALIGNED_VECTORS) || !view->whole ||
        view->type != TYPE_I32 || last < 0 || view->field->offset % CHUNK_BYTES ||
        !expr_is_int(view->strides[last], 1) || map_get(&lowering->versions, view) ||
        (tensor_is_param(view->whole) && !map_get(lowering->asked, view->whole)))
        return false;
    for (int d = 0; d < last; d++)
        if (!index_is_multiple(ctx, view->strides[d], CHUNK_BYTES / WORD))
            return false;
    return index_is_multiple(ctx, view->dims[last], CHUNK_BYTES / WORD);
}

Expr *read_from_chunk(Lowering *lowering, Expr read)
{
    enum { WORDS = CHUNK_BYTES / WORD };
    Context *ctx = lowering->ctx;
    if (read.lanes > 1 || !expr_is_int(read.args[2], true) ||
        !lies_in_chunks(lowering, read.tensor))
        return NULL;
    int64_t word = index_constant(ctx, read.args[0]) & (WORDS - 1);
    Expr *start = index_simplify(ctx, expr_sub(ctx, read.args[0], expr_int(ctx, word)));
    if (!index_is_multiple(ctx, start, WORDS))
        return NULL;
    read.lanes = WORDS;
    read.detail = ACCESS_ALIGNED;
    read.args = (Expr *[]){start, expr_int(ctx, 1), read.args[2]};
    Expr *args[] = {memory_read(lowering, read), expr_number(ctx, TYPE_I32, (double)word)};
    return expr_make(
        ctx, (Expr){OP_INTRINSIC, TYPE_I32, 1, 2, args, WORDS, TYPE_I32, .name = "word_of"});
}
