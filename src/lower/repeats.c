/* Writes out all that the lowering reads of a launch, with numbers in place of what is its own. */
#include "lower/repeats.h"

#include "base/text.h"

typedef struct Encoder {
    Context *ctx;
    Text text;
    Map places;   /* nodes, variables and tensors, to an int64_t: where the text defines them */
    Map declared; /* the variables of the launch's own statements */
} Encoder;

/* Six bits a character, and a seventh where more follow. */
static void add_word(Encoder *encoder, uint64_t word)
{
    char digits[11];
    size_t count = 0;
    for (; word >> 6; word >>= 6)
        digits[count++] = (char)(0x80 | (word & 63));
    digits[count++] = (char)(0x40 | word);
    text_add_bytes(&encoder->text, digits, count);
}

#define ADD_WORDS(encoder, ...)                    \
    do {                                           \
        const int64_t words[] = {__VA_ARGS__};     \
        for (int w = 0; w < COUNT_OF(words); w++)  \
            add_word(encoder, (uint64_t)words[w]); \
    } while (0)

/* Refers to a thing that has been met. Otherwise gives true, and its definition must follow. */
static bool is_new(Encoder *encoder, const void *thing)
{
    const int64_t *known = thing ? map_get(&encoder->places, thing) : &(int64_t){1};
    add_word(encoder, known ? (uint64_t)*known : 0);
    if (known)
        return false;
    int64_t place = encoder->places.count + 2;
    map_put(encoder->ctx, &encoder->places, thing, duplicate(encoder->ctx, &place, sizeof place));
    return true;
}

static void add_expr(Encoder *encoder, const Expr *expr);

/* Sizes, scalars and turns are known by who they are, and so are parameters, their fields and
 * tables in the next function. */
static void add_var(Encoder *encoder, const Var *var)
{
    if (!is_new(encoder, var))
        return;
    bool is_own = var->kind == VAR_INDEX || map_get(&encoder->declared, var);
    ADD_WORDS(encoder, is_own ? 0 : var->id, var->kind, var->type, var->low, var->high,
              var->is_mutable, var->spread.workers, var->spread.tiles, var->spread.width,
              var->is_short, var->walked_rows, var->matrix_terms, var->is_far_ahead,
              var->ahead.count);
    EACH (load, var->ahead)
        add_expr(encoder, *load);
    add_expr(encoder, var->ahead_when);
}

static void add_tensor(Encoder *encoder, const Tensor *tensor)
{
    if (!is_new(encoder, tensor))
        return;
    ADD_WORDS(encoder, tensor_is_param(tensor) ? (intptr_t)tensor : 0, tensor->role, tensor->type,
              tensor->declared, tensor->rank, tensor->is_padded, tensor->has_slack,
              tensor->is_private, tensor->low, tensor->high);
    for (int d = 0; d < tensor->rank; d++) {
        add_expr(encoder, tensor->dims[d]);
        add_expr(encoder, tensor->strides[d]);
    }
}

static void add_expr(Encoder *encoder, const Expr *expr)
{
    if (!is_new(encoder, expr))
        return;
    ADD_WORDS(encoder, expr->op, expr->type, expr->count, expr->detail, expr->stored,
              expr->value.integer, (intptr_t)expr->function);
    add_var(encoder, expr->var);
    add_tensor(encoder, expr->tensor);
    for (int i = 0; i < expr->count; i++)
        add_expr(encoder, expr->args[i]);
}

static void add_stmt(Encoder *encoder, const Stmt *stmt)
{
    ADD_WORDS(encoder, stmt->kind, stmt->mode, stmt->workers, stmt->is_rare, stmt->ranges.count,
              stmt->body.count, stmt->otherwise.count);
    EACH (range, stmt->ranges) {
        add_var(encoder, range->index);
        add_expr(encoder, range->start);
        add_expr(encoder, range->end);
    }
    if (stmt->kind == STMT_LET)
        map_add(encoder->ctx, &encoder->declared, stmt->var);
    add_var(encoder, stmt->var);
    add_expr(encoder, stmt->target);
    add_expr(encoder, stmt->value);
    add_expr(encoder, stmt->step);
    EACH (inner, stmt->body)
        add_stmt(encoder, *inner);
    EACH (inner, stmt->otherwise)
        add_stmt(encoder, *inner);
}

typedef struct Search {
    Context *outer;
    Repeats *repeats;
    const Stmt *grid;
    Tensors scratch;
    int found;
} Search;

static void search(Context *ctx, void *data)
{
    Search *search = data;
    Repeats *repeats = search->repeats;
    Encoder encoder = {ctx, {ctx}};
    EACH (tensor, search->scratch)
        add_tensor(&encoder, *tensor);
    add_stmt(&encoder, search->grid);
    repeats->count++;
    const int *known = map_get_named(&repeats->structures, encoder.text.bytes);
    if (known)
        search->found = *known;
    else
        map_put_named(search->outer, &repeats->structures,
                      copy_text(search->outer, encoder.text.bytes, encoder.text.length),
                      duplicate(search->outer, &repeats->count, sizeof(int)));
}

int find_repeat(Context *ctx, Repeats *repeats, const Stmt *grid, Tensors scratch)
{
    Search state = {ctx, repeats, grid, scratch};
    context_scoped(ctx, search, &state);
    return state.found;
}
