/* The kernel that packs an operand. It is ordinary Tensor IR: one assignment for each physical
 * tensor, over all of its elements, so the padding is written too. */
#include "ir/packing.h"

#include "ir/assignment.h"

typedef struct Packer {
    Context *ctx;
    Kernel *kernel;
    Tensor *source, *packed;
} Packer;

/* Narrow elements are moved as their bits, which keeps every NaN as it is. */
static Type moved_type(Type type)
{
    return type_is_narrow(type) ? type_info[type].raw : type;
}

static Tensor *source_view(const Packer *packer, const Tensor *logical)
{
    Tensor *view =
        view_into(packer->ctx, packer->source, logical->whole ? logical->field->offset : 0, logical,
                  moved_type(logical->type));
    if (!logical->whole)
        view->name = format_text(packer->ctx, "%s_from", logical->name);
    return view;
}

/* Adds an assignment to each element of a view into the packed bytes. The caller sets its value. */
static Stmt *add_filling(const Packer *packer, const Tensor *shape, int64_t offset,
                         const char *name)
{
    Context *ctx = packer->ctx;
    Tensor *view = view_into(ctx, packer->packed, offset, shape, moved_type(shape->type));
    view->name = format_text(ctx, "%s_packed", name);
    Stmt stmt = {STMT_ASSIGN, packer->kernel->position};
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < view->rank; d++) {
        const char *index = !shape->is_interleaved ? "i"
                            : d == 0               ? "group"
                            : d == view->rank - 1  ? "column"
                                                   : "k";
        PUSH(ctx, stmt.ranges, range_new(ctx, index, expr_int(ctx, 0), view->dims[d]));
        subscripts[d] = expr_var(ctx, stmt.ranges.items[d].index);
    }
    stmt.target = expr_load(ctx, view, subscripts, 0);
    return block_add(ctx, &packer->kernel->body, stmt);
}

/* Structs are copied as bytes. */
static void add_dense_copy(const Packer *packer, const Tensor *tensor)
{
    Context *ctx = packer->ctx;
    Tensor *from = source_view(packer, tensor);
    Tensor *shape = tensor_new(ctx, tensor->name, ROLE_OUTPUT, from->type, from->rank, from->dims);
    Stmt *stmt = add_filling(packer, shape, 0, tensor->name);
    stmt->value = load_moved(ctx, stmt->target, from);
}

static bool is_padded(Context *ctx, Expr *dim, int step)
{
    return !index_is_multiple(ctx, dim, step);
}

/* Element number `place` of the run that `target` holds. The padding is out of range, and reads 0.
 */
static Expr *source_element(Context *ctx, Tensor *from, const PackedPart *part, int column,
                            const Expr *target, int place)
{
    const Tensor *whole = part->logical->whole;
    int outer = whole ? whole->rank - 1 : from->rank, last = target->count - 2, next = 1;
    Expr *along = expr_add(ctx, expr_mul(ctx, target->args[last], expr_int(ctx, part->run)),
                           expr_int(ctx, place));
    Expr *subscripts[MAX_RANK + MAX_SOURCE_RANK];
    subscripts[column] = expr_add(ctx, expr_mul(ctx, target->args[0], expr_int(ctx, PACKED_GROUP)),
                                  target->args[last + 1]);
    int checked = is_padded(ctx, from->dims[column], PACKED_COLUMN_STEP) << column;
    for (int d = 0; d < outer; d++) {
        if (d == column)
            continue;
        bool has_runs = next == last;
        subscripts[d] = has_runs ? along : target->args[next];
        checked |= (has_runs && place && is_padded(ctx, from->dims[d], part->run)) << d;
        next++;
    }
    for (int d = from->rank - 1; d >= outer; d--) {
        subscripts[d] = d == outer ? along : expr_binary(ctx, OP_REM, along, from->dims[d]);
        along = expr_binary(ctx, OP_QUOT, along, from->dims[d]);
    }
    return expr_load(ctx, from, subscripts, checked);
}

static void add_interleaving(const Packer *packer, const PackedPart *part, int column)
{
    Context *ctx = packer->ctx;
    Tensor *from = source_view(packer, part->logical);
    Stmt *stmt =
        add_filling(packer, part->physical, part->physical->field->offset, part->logical->name);
    stmt->value = source_element(ctx, from, part, column, stmt->target, 0);
    for (int place = 1; place < part->run; place++) {
        Expr *element = source_element(ctx, from, part, column, stmt->target, place);
        Expr *shift = expr_number(ctx, TYPE_I32, 8 * type_info[from->type].bytes * place);
        stmt->value =
            expr_binary(ctx, OP_OR, stmt->value, expr_binary(ctx, OP_SHL, element, shift));
    }
}

static bool uses_only(Context *ctx, Expr *expr, const Map *allowed)
{
    Exprs vars = expr_find(ctx, expr, OP_VAR);
    EACH (var, vars)
        if (!map_get(allowed, *var))
            return false;
    return true;
}

/* The scalars and sizes that the tensor's type names, and the requirements on those alone. */
static void add_sizes(const Packer *packer, const Kernel *original)
{
    Context *ctx = packer->ctx;
    Kernel *kernel = packer->kernel;
    Map named = {0};
    Exprs nodes = {0};
    for (int d = 0; d < packer->source->rank; d++) {
        expr_collect(ctx, packer->source->dims[d], &named, &nodes);
        expr_collect(ctx, packer->source->strides[d], &named, &nodes);
    }
    EACH (param, original->params)
        if (param->scalar && map_get(&named, expr_var(ctx, param->scalar)))
            PUSH(ctx, kernel->params, *param);
    EACH (size, original->sizes)
        if (map_get(&named, expr_var(ctx, *size)))
            PUSH(ctx, kernel->sizes, *size);
    EACH (requirement, original->requirements)
        if (uses_only(ctx, requirement->condition, &named))
            PUSH(ctx, kernel->requirements, *requirement);
}

const Kernel *packer_new(Context *ctx, const Kernel *kernel, const Tensor *tensor,
                         const PackedLayout *layout)
{
    Expr *bytes = layout->bytes;
    const char *name = same_text(tensor->name, "packed") ? "packed_bytes" : "packed";
    Packer packer = {ctx, NEW(ctx, Kernel), duplicate(ctx, tensor, sizeof *tensor),
                     tensor_new(ctx, name, ROLE_OUTPUT, TYPE_U8, 1, &bytes)};
    *packer.kernel = (Kernel){format_text(ctx, "%s_%s_pack", kernel->name, tensor->name),
                              .position = kernel->position};
    packer.source->is_opaque = packer.packed->is_opaque = true;
    PUSH(ctx, packer.kernel->params, (Param){packer.source});
    PUSH(ctx, packer.kernel->params, (Param){packer.packed});
    add_sizes(&packer, kernel);
    if (layout->column < 0)
        add_dense_copy(&packer, tensor);
    else
        EACH (part, layout->parts)
            add_interleaving(&packer, part, layout->column);
    return packer.kernel;
}
