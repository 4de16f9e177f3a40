/* The shapes of a function's operands, and of their result by NumPy's rules. A size that is only
 * known at run time matches itself and 1, and nothing else. */
#include "base/text.h"
#include "lang/elaborate.h"

static Expr *named_size(Elaborator *el, const char *name, Position position)
{
    const Symbol *known = symbol_find(el, SPACE_VALUES, name);
    return (known ? known : symbol_add_value(el, name, declare_size(el, name, false, position)))
        ->term.re;
}

static void read_shape(Elaborator *el, Operand *operand)
{
    const Shape *shape = operand->shape;
    if (shape->dims.count > MAX_SOURCE_RANK)
        fail(el->ctx, shape->position, "'%s' has rank %d; rank is limited to %d", operand->name,
             shape->dims.count, MAX_SOURCE_RANK);
    EACH (text, shape->dims) {
        int64_t size;
        bool is_number = size_from_text(*text, &size);
        if (!is_number && !is_identifier(*text))
            fail(el->ctx, shape->position,
                 "'%s', in the shape of '%s', is neither a size nor a name", *text, operand->name);
        Expr *dim = is_number ? expr_int(el->ctx, size) : named_size(el, *text, shape->position);
        PUSH(el->ctx, operand->dims, dim);
    }
}

static _Noreturn void fail_to_broadcast(Context *ctx, const Operand *a, const Operand *b)
{
    fail_with_note(
        ctx, b->shape->position,
        "counting from the last, each pair of dimensions must be equal, or one must be 1",
        "the shapes do not broadcast: %s is [%s] and %s is [%s]", a->name,
        join_names(ctx, a->shape->dims, ", "), b->name, join_names(ctx, b->shape->dims, ", "));
}

/* The result's dimension that is `back` from the end, counting from 1. */
static Expr *common_dimension(Context *ctx, Operands operands, int back)
{
    Expr *common = expr_int(ctx, 1);
    const Operand *source = NULL;
    EACH (operand, operands) {
        Expr *dim =
            back <= operand->dims.count ? operand->dims.items[operand->dims.count - back] : NULL;
        if (!dim || dim == common || expr_is_int(dim, 1))
            continue;
        if (source)
            fail_to_broadcast(ctx, source, operand);
        source = operand;
        common = dim;
    }
    return common;
}

Exprs broadcast_operands(Elaborator *el, Operands operands)
{
    int rank = -1;
    EACH (operand, operands) {
        if (operand->shape) {
            read_shape(el, operand);
            rank = operand->dims.count > rank ? operand->dims.count : rank;
        }
    }
    Exprs dims = {0};
    if (rank < 0)
        PUSH(el->ctx, dims, named_size(el, "N", NOWHERE));
    for (int back = rank; back > 0; back--)
        PUSH(el->ctx, dims, common_dimension(el->ctx, operands, back));
    EACH (operand, operands)
        if (!operand->shape)
            operand->dims = dims;
    return dims;
}
