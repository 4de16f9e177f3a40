/* Building and sharing expressions. */
#include "ir/fold.h"

Var *var_new(Context *ctx, VarKind kind, const char *name, Type type)
{
    Var *var = NEW(ctx, Var);
    *var = (Var){name, kind, type, type, .lanes = 1, .id = ++ctx->next_id, .spread = {1, 1, 1}};
    bool is_bounded = !type_is_float(type) && type != TYPE_U64;
    var->low = is_bounded ? type_lowest(type).integer : INT64_MIN;
    var->high = is_bounded ? type_highest(type).integer : INT64_MAX;
    return var;
}

Var *var_holding(Context *ctx, const char *name, const Expr *value)
{
    VarKind kind = VAR_LOCAL;
    if (value->is_index && value->lanes == 1)
        kind = value->indices.count || value->reads ? VAR_INDEX : VAR_SIZE;
    Var *var = var_new(ctx, kind, name, value->type);
    var->lanes = value->lanes;
    var->low = value->low;
    var->high = value->high;
    return var;
}

Var *var_array(Context *ctx, const char *name, const Expr *like, int length)
{
    Var *array = var_new(ctx, VAR_LOCAL, name, like->type);
    array->lanes = like->lanes;
    array->length = length;
    array->is_mutable = true;
    return array;
}

static uint64_t hash_node(const Expr *expr)
{
    uint64_t hash = hash_word(HASH_SEED, expr->op | expr->type << 8 | (uint64_t)expr->lanes << 16);
    hash = hash_word(hash, expr->value.bits + (uint64_t)expr->detail);
    hash = hash_word(hash, (uintptr_t)expr->var + (uintptr_t)expr->tensor);
    hash = hash_word(hash, (uintptr_t)expr->function);
    for (int i = 0; i < expr->count; i++)
        hash = hash_word(hash, (uintptr_t)expr->args[i]);
    return hash;
}

static bool same_node(const Expr *a, const Expr *b)
{
    if (a->op != b->op || a->type != b->type || a->lanes != b->lanes || a->count != b->count ||
        a->detail != b->detail || a->stored != b->stored || a->value.bits != b->value.bits ||
        a->var != b->var || a->tensor != b->tensor || a->function != b->function ||
        a->is_verbatim != b->is_verbatim)
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i])
            return false;
    return same_text(a->name, b->name);
}

/* With no node to look for, gives the first empty slot. */
static ExprSlot *find_slot(const ExprTable *table, const Expr *expr, uint64_t hash)
{
    for (uint64_t i = hash;; i++) {
        ExprSlot *slot = &table->slots[i & (uint64_t)(table->capacity - 1)];
        if (!slot->expr || (expr && slot->hash == hash && same_node(slot->expr, expr)))
            return slot;
    }
}

static Expr *find_node(const ExprTable *table, const Expr *shape, uint64_t hash)
{
    Expr *known = NULL;
    for (; table && !known; table = table->outer)
        known = table->count ? find_slot(table, shape, hash)->expr : NULL;
    return known;
}

static ExprTable *table_of(Context *ctx)
{
    if (!ctx->exprs)
        ctx->exprs = NEW(ctx, ExprTable);
    return ctx->exprs;
}

static void add_node(Context *ctx, Expr *expr, uint64_t hash)
{
    enum { LEAST_CAPACITY = 1024 };
    ExprTable *table = table_of(ctx);
    if (2 * table->count >= table->capacity) {
        ExprTable old = *table;
        int capacity = old.capacity ? 2 * old.capacity : LEAST_CAPACITY;
        table->slots = NEW_ARRAY(ctx, ExprSlot, capacity);
        table->capacity = capacity;
        for (int i = 0; i < old.capacity; i++)
            if (old.slots[i].expr)
                *find_slot(table, NULL, old.slots[i].hash) = old.slots[i];
    }
    *find_slot(table, NULL, hash) = (ExprSlot){expr, hash};
    table->count++;
}

typedef struct Scoped {
    const Context *outer;
    void (*body)(Context *, void *);
    void *data;
} Scoped;

static void run_scoped(Context *ctx, void *data)
{
    const Scoped *scoped = data;
    ctx->exprs = NEW(ctx, ExprTable);
    ctx->exprs->outer = scoped->outer->exprs;
    ctx->next_id = scoped->outer->next_id;
    scoped->body(ctx, scoped->data);
}

void expr_scoped(Context *ctx, void (*body)(Context *, void *), void *data)
{
    context_scoped(ctx, run_scoped, &(Scoped){ctx, body, data});
}

bool expr_set_verbatim(Context *ctx, bool is_verbatim)
{
    bool was_verbatim = expr_is_verbatim(ctx);
    table_of(ctx)->is_verbatim = is_verbatim;
    return was_verbatim;
}

bool expr_is_verbatim(const Context *ctx)
{
    return ctx->exprs && ctx->exprs->is_verbatim;
}

static Expr *build_again(Rewriter *rewriter, Expr *expr)
{
    return expr_make(rewriter->ctx, *expr);
}

Expr *expr_simplified(Context *ctx, Expr *expr)
{
    if (!expr_is_verbatim(ctx))
        return expr;
    expr_set_verbatim(ctx, false);
    expr = expr_rewrite(ctx, expr, build_again, NULL);
    expr_set_verbatim(ctx, true);
    return expr;
}

/* Both lists are sorted by id. Gives one of them where it holds all that is wanted. */
static Vars merge_indices(Context *ctx, Vars a, Vars b, const Var *bound)
{
    if (!bound && (a.count == 0 || b.count == 0 || a.items == b.items))
        return a.count ? a : b;
    if (!bound && a.count == 1 && b.count == 1 && a.items[0] == b.items[0])
        return a;
    Vars both = {0};
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        bool from_a = j == b.count || (i < a.count && a.items[i]->id <= b.items[j]->id);
        Var *next = from_a ? a.items[i++] : b.items[j++];
        if (next != bound && (both.count == 0 || both.items[both.count - 1] != next))
            PUSH(ctx, both, next);
    }
    return both;
}

static void summarise(Context *ctx, Expr *expr)
{
    expr->reads = expr->op == OP_LOAD || expr->op == OP_READ;
    expr->reduces = expr->op == OP_REDUCE;
    expr->indices = (Vars){0};
    expr->depth = expr->op == OP_CALL ? expr->function->bulk.depth + 1 : 0;
    expr->tree_size = expr->count > 0;
    if (expr->op == OP_VAR && expr->var->kind == VAR_INDEX)
        PUSH(ctx, expr->indices, expr->var);
    for (int i = 0; i < expr->count; i++) {
        const Expr *arg = expr->args[i];
        const Var *bound = expr->op == OP_REDUCE && i == 0 ? expr->var : NULL;
        expr->depth = arg->depth >= expr->depth ? arg->depth + 1 : expr->depth;
        expr->tree_size += arg->tree_size;
        expr->tree_size = expr->tree_size > LARGEST_TREE_SIZE ? LARGEST_TREE_SIZE : expr->tree_size;
        expr->reads |= arg->reads;
        expr->reduces |= arg->reduces;
        expr->indices = merge_indices(ctx, expr->indices, arg->indices, bound);
    }
}

static bool is_lanewise(Op op)
{
    return (op >= OP_CALL && op <= OP_DECODE) || (op >= OP_NAMED && op <= OP_LOOK_UP_BYTES);
}

static void splat_operands(Context *ctx, Expr *shape)
{
    shape->lanes = 1;
    for (int i = 0; i < shape->count; i++)
        if (shape->args[i]->lanes > shape->lanes)
            shape->lanes = shape->args[i]->lanes;
    bool has_scalars = false;
    for (int i = 0; i < shape->count; i++)
        has_scalars |= shape->args[i]->lanes < shape->lanes;
    if (!has_scalars)
        return;
    Expr **args = NEW_ARRAY(ctx, Expr *, shape->count);
    for (int i = 0; i < shape->count; i++)
        args[i] = expr_splat(ctx, shape->args[i], shape->lanes);
    shape->args = args;
}

/* Work on nothing but splats is done once, on the scalars. */
static Expr *as_splat(Context *ctx, Expr shape)
{
    for (int i = 0; i < shape.count; i++)
        if (shape.args[i]->op != OP_SPLAT)
            return NULL;
    Expr **scalars = NEW_ARRAY(ctx, Expr *, shape.count);
    for (int i = 0; i < shape.count; i++)
        scalars[i] = shape.args[i]->args[0];
    return expr_splat(ctx, expr_rebuild(ctx, &shape, scalars), shape.lanes);
}

Expr *expr_make(Context *ctx, Expr shape)
{
    if (is_lanewise(shape.op)) {
        splat_operands(ctx, &shape);
        Expr *splat = shape.lanes > 1 ? as_splat(ctx, shape) : NULL;
        if (splat)
            return splat;
    }
    shape.lanes = shape.lanes ? shape.lanes : 1;
    shape.is_verbatim = expr_is_verbatim(ctx) && shape.op != OP_CONST;
    uint64_t hash = hash_node(&shape);
    Expr *known = find_node(ctx->exprs, &shape, hash);
    if (known)
        return known;
    set_bounds(&shape);
    Expr *simpler = shape.is_verbatim ? fold_verbatim(ctx, &shape) : fold(ctx, &shape);
    if (simpler)
        return simpler;

    Expr *expr = duplicate(ctx, &shape, sizeof shape);
    expr->args = duplicate(ctx, shape.args, (size_t)shape.count * sizeof(Expr *));
    expr->id = ++ctx->next_id;
    summarise(ctx, expr);
    add_node(ctx, expr, hash);
    return expr;
}

Expr *expr_rebuild(Context *ctx, Expr *expr, Expr **args)
{
    Expr shape = *expr;
    shape.args = args;
    return expr_make(ctx, shape);
}

Expr *expr_const(Context *ctx, Type type, Value value)
{
    return expr_make(ctx, (Expr){OP_CONST, type, .value = value});
}

Expr *expr_number(Context *ctx, Type type, double number)
{
    return expr_const(ctx, type, value_convert((Value){.real = number}, TYPE_F64, type));
}

Expr *expr_int(Context *ctx, int64_t integer)
{
    return expr_const(ctx, TYPE_I64, (Value){.integer = integer});
}

Expr *expr_bool(Context *ctx, bool truth)
{
    return expr_const(ctx, TYPE_BOOL, (Value){.bits = truth});
}

Expr *expr_var(Context *ctx, Var *var)
{
    return expr_make(ctx, (Expr){OP_VAR, var->type, var->lanes, .var = var});
}

Expr *expr_unary(Context *ctx, Op op, Expr *x)
{
    Type type = op == OP_FIRST_TRUE ? TYPE_I64 : x->type;
    return expr_make(ctx, (Expr){op, type, .count = 1, .args = &x});
}

Expr *expr_binary(Context *ctx, Op op, Expr *a, Expr *b)
{
    Type type = op >= OP_EQ && op <= OP_LE ? TYPE_BOOL : a->type;
    return expr_make(ctx, (Expr){op, type, .count = 2, .args = (Expr *[]){a, b}});
}

Expr *expr_arithmetic(Context *ctx, Op op, Expr *a, Expr *b, Wrapping wrapping)
{
    return expr_make(
        ctx, (Expr){op, a->type, .count = 2, .args = (Expr *[]){a, b}, .detail = (int)wrapping});
}

Expr *expr_ternary(Context *ctx, Op op, Expr *a, Expr *b, Expr *c)
{
    return expr_make(ctx, (Expr){op, c->type, .count = 3, .args = (Expr *[]){a, b, c}});
}

Expr *expr_convert(Context *ctx, Type type, Expr *x)
{
    return expr_make(ctx, (Expr){OP_CONVERT, type, .count = 1, .args = &x});
}

Expr *expr_bitcast(Context *ctx, Type type, Expr *x)
{
    return expr_make(ctx, (Expr){OP_BITCAST, type, .count = 1, .args = &x});
}

Expr *expr_encode(Context *ctx, Type stored, Expr *x)
{
    return expr_make(ctx, (Expr){OP_ENCODE, TYPE_U32, .count = 1, .args = &x, .stored = stored});
}

Expr *expr_decode(Context *ctx, Type stored, Expr *bits)
{
    return expr_make(ctx, (Expr){OP_DECODE, TYPE_F32, .count = 1, .args = &bits, .stored = stored});
}

Expr *expr_call(Context *ctx, Function *function, Expr **args)
{
    return expr_make(ctx, (Expr){OP_CALL, function->result, .count = function->params.count,
                                 .args = args, .function = function});
}

Expr *expr_named(Context *ctx, const char *name, Expr *x)
{
    return expr_make(ctx, (Expr){OP_NAMED, x->type, .count = 1, .args = &x, .name = name});
}

Expr *expr_splat(Context *ctx, Expr *x, int lanes)
{
    if (x->lanes >= lanes)
        return x;
    return expr_make(ctx, (Expr){OP_SPLAT, x->type, lanes, .count = 1, .args = &x});
}

Expr *expr_element(Context *ctx, Var *array, Expr *position)
{
    Expr *args[] = {expr_var(ctx, array), position};
    return expr_make(ctx, (Expr){OP_ELEMENT, array->type, array->lanes, COUNT_OF(args), args});
}

Expr *expr_reduce(Context *ctx, Reduction reduction, Var *index, Expr *start, Expr *end, Expr *body)
{
    Type type = reduction >= REDUCE_ARGMAX ? TYPE_I64 : body->type;
    return expr_make(ctx, (Expr){OP_REDUCE, type, .count = 3, .args = (Expr *[]){body, start, end},
                                 .detail = (int)reduction, .var = index});
}

Expr *expr_narrow(Context *ctx, Type stored, Expr *x)
{
    if (!type_is_narrow(stored))
        return x;
    if (type_is_float(stored)) {
        bool is_exact = (x->op == OP_LOAD || x->op == OP_DECODE) && x->stored == stored;
        return is_exact ? x : expr_decode(ctx, stored, expr_encode(ctx, stored, x));
    }
    Value highest = type_highest(stored);
    if (x->low >= type_lowest(stored).integer && x->high <= highest.integer)
        return x;
    if (!type_info[stored].is_signed)
        return expr_and(ctx, x, expr_const(ctx, x->type, highest));
    Expr *spare = expr_number(ctx, x->type, 32 - 8 * type_info[stored].bytes);
    return expr_binary(ctx, OP_SHR, expr_binary(ctx, OP_SHL, x, spare), spare);
}

Expr *expr_load(Context *ctx, Tensor *tensor, Expr **subscripts, int checked)
{
    return expr_make(ctx, (Expr){OP_LOAD, type_info[tensor->type].compute, .count = tensor->rank,
                                 .args = subscripts, .detail = checked, .stored = tensor->type,
                                 .tensor = tensor});
}

Expr *load_moved(Context *ctx, const Expr *load, Tensor *tensor)
{
    Expr shape = *load;
    shape.tensor = tensor;
    return expr_make(ctx, shape);
}

Expr *load_checked(Context *ctx, const Expr *load, int checked)
{
    Expr shape = *load;
    shape.detail = checked;
    return expr_make(ctx, shape);
}

Expr *expr_add(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_ADD, a, b);
}

Expr *expr_sub(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_SUB, a, b);
}

Expr *expr_mul(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_MUL, a, b);
}

Expr *expr_and(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_AND, a, b);
}

Expr *expr_not(Context *ctx, Expr *x)
{
    return expr_unary(ctx, OP_NOT, x);
}

Expr *expr_less(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_LT, a, b);
}

Expr *expr_select(Context *ctx, Expr *condition, Expr *a, Expr *b)
{
    return expr_ternary(ctx, OP_SELECT, condition, a, b);
}

Expr *expr_within(Context *ctx, Expr *x, Expr *extent)
{
    Expr *from_zero = expr_binary(ctx, OP_LE, expr_int(ctx, 0), x);
    return expr_and(ctx, from_zero, expr_less(ctx, x, extent));
}

Expr *expr_ceil_div(Context *ctx, Expr *a, Expr *b)
{
    Expr *rounding = expr_sub(ctx, b, expr_number(ctx, b->type, 1));
    return expr_binary(ctx, OP_FLOORDIV, expr_add(ctx, a, rounding), b);
}

bool expr_is_int(const Expr *expr, int64_t integer)
{
    if (expr->op == OP_SPLAT)
        expr = expr->args[0];
    return expr->op == OP_CONST && !type_is_float(expr->type) && expr->value.integer == integer;
}

bool expr_uses(const Expr *expr, const Var *index)
{
    EACH (var, expr->indices)
        if (*var == index)
            return true;
    return false;
}

static bool has_own_index(const Expr *a, const Expr *b)
{
    EACH (index, a->indices)
        if (!expr_uses(b, *index))
            return true;
    return false;
}

bool expr_is_outer_pair(const Expr *a, const Expr *b)
{
    return has_own_index(a, b) && has_own_index(b, a);
}

bool expr_is_narrowing(const Expr *expr)
{
    return expr->op == OP_DECODE && expr->args[0]->op == OP_ENCODE &&
           expr->args[0]->stored == expr->stored;
}

Wrapping expr_wrapping(const Expr *expr)
{
    return expr->op >= OP_ADD && expr->op <= OP_MUL ? (Wrapping)expr->detail : WRAPS_NEVER;
}

bool exprs_have(Exprs list, const Expr *expr)
{
    EACH (item, list)
        if (*item == expr)
            return true;
    return false;
}

Expr *expr_identity(Context *ctx, Reduction reduction, Type type)
{
    return expr_const(ctx, type, reduction_identity(reduction, type));
}
