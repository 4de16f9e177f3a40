/* Decides where each value is computed and which get names.
 *
 * A value's home is the outermost scope that has all its variables. A scope's statements are added
 * in order, and a loop only once its body is complete, so a declaration added to an outer scope
 * lands just before the loop: that is all there is to hoisting. A read holds a variable that stands
 * for its tensor's contents, which keeps it inside any loop that writes the tensor. */
#include "lower/lowering.h"

/* Trees larger than these are cut up with names, for the reader. */
enum { LARGEST_INDEX_TREE = 2, LARGEST_TREE = 12 };

typedef struct Placer {
    Lowering *lowering;
    Scope *scope;
    Map uses; /* expression -> itself once used twice */
    Map seen;
    Map placed;
    bool is_several;
    const Tensor *addressed; /* whose read holds the present node */
} Placer;

Scope *scope_open(Lowering *lowering, Scope *parent, Block *block)
{
    Scope *scope = NEW(lowering->ctx, Scope);
    *scope = (Scope){parent, parent ? parent->depth + 1 : 0, block};
    return scope;
}

void scope_own(Lowering *lowering, Scope *scope, Var *var)
{
    map_put(lowering->ctx, &lowering->var_scopes, var, scope);
}

Expr *declare(Lowering *lowering, Scope *scope, const char *name, Expr *value, bool is_mutable)
{
    Context *ctx = lowering->ctx;
    Var *var =
        is_mutable ? var_new(ctx, VAR_LOCAL, name, value->type) : var_holding(ctx, name, value);
    var->lanes = value->lanes;
    var->is_mutable = is_mutable;
    scope_own(lowering, scope, var);
    block_add(ctx, scope->block, (Stmt){STMT_LET, .var = var, .value = value});
    return expr_var(ctx, var);
}

void emit(const Frame *frame, Stmt stmt)
{
    block_add(frame->lowering->ctx, frame->scope->block, stmt);
}

/* Neighbours with one condition, or with opposite ones, share their `if`. */
void emit_if(const Frame *frame, Expr *condition, Stmt stmt)
{
    Context *ctx = frame->lowering->ctx;
    Block *block = frame->scope->block;
    if (expr_is_int(condition, false))
        return;
    if (!expr_is_int(condition, true)) {
        Stmt *last = block->count ? block->items[block->count - 1] : NULL;
        bool may_join = last && last->kind == STMT_IF && !last->text && !condition->reads;
        bool is_opposite = may_join && last->value == expr_not(ctx, condition);
        if (!is_opposite && !(may_join && last->value == condition))
            last = block_add(ctx, block, (Stmt){STMT_IF, .value = condition});
        block = is_opposite ? &last->otherwise : &last->body;
    }
    block_add(ctx, block, stmt);
}

void emit_set(const Frame *frame, Expr *variable, Expr *value)
{
    value = expr_splat(frame->lowering->ctx, value, variable->lanes);
    emit(frame, (Stmt){STMT_SET, .var = variable->var, .value = value});
}

Expr *memory_read(Lowering *lowering, Expr shape)
{
    shape.var = map_get(&lowering->versions, shape.tensor);
    return expr_make(lowering->ctx, shape);
}

void memory_changes(Lowering *lowering, Scope *scope, Tensor *tensor)
{
    Var *version = var_new(lowering->ctx, VAR_LOCAL, tensor->name, TYPE_BOOL);
    scope_own(lowering, scope, version);
    map_put(lowering->ctx, &lowering->versions, tensor, version);
}

void memory_changes_in(Lowering *lowering, Scope *scope, Exprs writes)
{
    EACH (write, writes)
        memory_changes(lowering, scope, (*write)->tensor);
}

static bool divides_by_variable(const Expr *expr)
{
    return expr->op >= OP_FLOORDIV && expr->op <= OP_REM && expr->args[1]->op != OP_CONST;
}

/* It may be unsafe outside, or there is no loop to leave and it has no name there yet. */
static bool stays_in_branch(const Expr *expr, const Scope *branch, const Scope *home)
{
    if (!expr->count || map_get(&home->names, expr))
        return false;
    return expr->op == OP_READ || divides_by_variable(expr) || home == branch->parent;
}

/* A GPU's block seldom runs a second program, so a vector that it read before the first would only
 * take up registers until it is used. */
static bool stays_in_program(const Lowering *lowering, const Expr *expr, const Scope *scope)
{
    return expr->op == OP_READ && expr->lanes > 1 && lowering->pass->workers > 1 &&
           scope->parent == lowering->setup;
}

static Scope *home_of(Placer *placer, Expr *expr)
{
    Lowering *lowering = placer->lowering;
    Scope *home = map_get(&placer->scope->homes, expr);
    if (home)
        return home;
    home = expr->var ? map_get(&lowering->var_scopes, expr->var) : NULL;
    if (!home)
        home = lowering->setup;
    for (int i = 0; i < expr->count; i++) {
        Scope *inner = home_of(placer, expr->args[i]);
        home = inner->depth > home->depth ? inner : home;
    }
    for (Scope *scope = placer->scope; scope->depth > home->depth; scope = scope->parent)
        if ((scope->is_branch && stays_in_branch(expr, scope, home)) ||
            stays_in_program(lowering, expr, scope))
            home = scope;
    map_put(lowering->ctx, &placer->scope->homes, expr, home);
    return home;
}

static void count_uses(Placer *placer, Expr *expr)
{
    Context *ctx = placer->lowering->ctx;
    if (!map_add(ctx, &placer->seen, expr)) {
        map_add(ctx, &placer->uses, expr);
        return;
    }
    for (int i = 0; i < expr->count; i++)
        count_uses(placer, expr->args[i]);
}

static int tree_size(const Expr *expr)
{
    bool is_splat =
        expr->op == OP_SPLAT || (expr->op == OP_INTRINSIC && same_text(expr->name, "splat"));
    int size = expr->count > 0 && !is_splat && !(expr->op == OP_ADDRESS && !expr->args[0]->count);
    for (int i = 0; i < expr->count; i++)
        size += tree_size(expr->args[i]);
    return size;
}

static bool is_plain_index(const Expr *expr)
{
    bool is_sum = expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_MUL ||
                  expr->op == OP_NEG || expr->op == OP_CONVERT;
    return is_sum && expr->type == TYPE_I64 && expr->lanes == 1;
}

/* A test of sizes or indices, or a bound on one, which any compiler hoists and shares by itself. */
static bool is_cheap_scalar(const Expr *expr)
{
    if (expr->lanes > 1 || expr->reads || divides_by_variable(expr) ||
        !(expr->is_index || expr->type == TYPE_BOOL))
        return false;
    for (int i = 0; i < expr->count; i++)
        if (!is_cheap_scalar(expr->args[i]))
            return false;
    return expr->op != OP_CALL;
}

/* `expr` has had its operands placed. */
static bool deserves_name(const Placer *placer, const Expr *expr, bool is_reused, bool has_hint)
{
    int size = tree_size(expr);
    if (size == 0)
        return false;
    if (is_plain_index(expr) || (is_cheap_scalar(expr) && !has_hint))
        return size > (is_reused ? LARGEST_INDEX_TREE : LARGEST_TREE);
    /* A name lets a later statement find a vector or a quotient in registers, which no compiler
     * would do across a barrier. */
    bool is_team = placer->lowering->pass->workers > 1;
    bool is_held = expr->lanes > 1 ? expr->op == OP_READ : expr->op == OP_DIV;
    return is_reused || size > LARGEST_TREE || (is_team && is_held) ||
           (expr->op == OP_READ && placer->is_several);
}

/* x0, x1 and so on, counted in each scope. */
static const char *next_name(Context *ctx, Scope *scope, const char *stem)
{
    int *count = map_get_named(&scope->stems, stem);
    if (!count) {
        count = NEW(ctx, int);
        map_put_named(ctx, &scope->stems, stem, count);
    }
    return format_text(ctx, "%s%d", stem, (*count)++);
}

static const char *first_variable(const Expr *expr)
{
    const char *name = expr->op == OP_VAR ? expr->var->name
                       : expr->tensor     ? expr->tensor->name
                                          : NULL;
    for (int i = 0; i < expr->count && !name; i++)
        name = first_variable(expr->args[i]);
    return name;
}

/* What a scalar integer or a test says of the first variable in it, as in "K_blocks". */
static const char *described(Context *ctx, const Expr *expr)
{
    static const char *const roles[OP_COUNT] = {
        [OP_SUB] = "left",
        [OP_MIN] = "capped",
        [OP_MAX] = "floored",
        [OP_FLOORDIV] = "blocks",
        [OP_QUOT] = "blocks",
        [OP_SHR] = "blocks",
        [OP_MOD] = "rest",
        [OP_REM] = "rest",
        [OP_SELECT] = "chosen",
        [OP_EQ] = "matches",
        [OP_NE] = "differs",
        [OP_NOT] = "fails",
        [OP_MISALIGNED] = "misalignment",
    };
    const char *subject = first_variable(
        expr->op == OP_SELECT && expr->args[2]->op != OP_CONST ? expr->args[2] : expr);
    const char *role = roles[expr->op];
    if (!role)
        role = expr->type == TYPE_BOOL ? "in_range"
               : is_plain_index(expr)  ? "offset"
                                       : op_info[expr->op].name;
    return subject ? format_text(ctx, "%s_%s", subject, role) : role;
}

/* taps[4] is called taps4, whichever element comes first. */
static const char *read_name(Context *ctx, Scope *scope, const Expr *read)
{
    if (read->lanes == 1 && read->args[0]->op == OP_CONST && read->args[0]->low >= 0)
        return format_text(ctx, "%s%lld", read->tensor->name, (long long)read->args[0]->low);
    return next_name(ctx, scope, read->tensor->name);
}

static const char *name_for(Placer *placer, Expr *source, const Expr *placed)
{
    Context *ctx = placer->lowering->ctx;
    Scope *home = home_of(placer, source);
    const char *hint = map_get(&placer->lowering->hints, source);
    if (hint)
        return hint;
    if (source->op == OP_NAMED)
        return placer->is_several && home == placer->scope ? next_name(ctx, home, source->name)
                                                           : source->name;
    if (source->op == OP_READ)
        return read_name(ctx, home, source);
    if (source->op == OP_CALL)
        return next_name(ctx, home, source->function->name);
    if (source->op == OP_INTRINSIC && placer->lowering->machine->is_cpu)
        return next_name(ctx, home, source->name);
    if (is_plain_index(placed) && placer->addressed)
        return home->index
                   ? format_text(ctx, "%s_at_%s", placer->addressed->name, home->index->name)
                   : format_text(ctx, "%s_offset", placer->addressed->name);
    if ((placed->type == TYPE_I64 || placed->type == TYPE_BOOL) && placed->lanes == 1)
        return described(ctx, placed);
    const Expr *origin = placed;
    while (origin->op == OP_SPLAT || origin->op == OP_CONVERT)
        origin = origin->args[0];
    if (origin->op == OP_READ)
        return read_name(ctx, home, origin);
    if (origin->op == OP_VAR)
        return format_text(ctx, "%s_%s", origin->var->name,
                           placed->op == OP_SPLAT ? "lanes" : type_name(placed->type));
    return next_name(ctx, home, placed->type == TYPE_BOOL ? "inside" : op_info[placed->op].name);
}

static Expr *place_within(Placer *placer, Expr *expr, const Scope *user, bool may_name);

/* A size rounded up to blocks is named, and not its multiples, so that tiles' offsets look alike.
 */
static Expr *place_factor(Placer *placer, Expr *factor, const Scope *user)
{
    Lowering *lowering = placer->lowering;
    Expr *placed = place_within(placer, factor, user, true);
    bool counts_blocks = (placed->op == OP_QUOT || placed->op == OP_FLOORDIV) &&
                         placed->args[0]->op == OP_ADD && is_cheap_scalar(placed);
    if (!counts_blocks || home_of(placer, factor) != lowering->setup || !lowering->setup->block)
        return placed;
    placed = declare(lowering, lowering->setup, described(lowering->ctx, placed), placed, false);
    map_put(lowering->ctx, &lowering->setup->names, factor, placed);
    return placed;
}

/* A test that all of a read's lanes share stays a scalar, for a CPU to branch on. */
static Expr *place_mask(Placer *placer, Expr *mask, const Scope *user)
{
    if (mask->op != OP_SPLAT || !placer->lowering->machine->is_cpu)
        return place_within(placer, mask, user, true);
    Expr *test = place_within(placer, mask->args[0], user, true);
    return expr_splat(placer->lowering->ctx, test, mask->lanes);
}

static Expr *place_operands(Placer *placer, Expr *expr, const Scope *home)
{
    Context *ctx = placer->lowering->ctx;
    if (expr->op == OP_NAMED)
        return place_within(placer, expr->args[0], home, false);
    Expr shape = *expr;
    shape.var = NULL;
    shape.args = NEW_ARRAY(ctx, Expr *, expr->count);
    const Tensor *outer = placer->addressed;
    for (int i = 0; i < expr->count; i++) {
        if (expr->op == OP_READ)
            placer->addressed = i == 0 ? expr->tensor : NULL;
        if (expr->op == OP_READ && i == 2)
            shape.args[i] = place_mask(placer, expr->args[i], home);
        else if (expr->op == OP_MUL && placer->addressed)
            shape.args[i] = place_factor(placer, expr->args[i], home);
        else
            shape.args[i] = place_within(placer, expr->args[i], home, true);
    }
    placer->addressed = outer;
    if (expr->op == OP_READ && !expr->tensor->is_private && expr_is_int(shape.args[2], false))
        return expr_splat(ctx, expr_number(ctx, expr->type, 0), expr->lanes);
    /* A private element is a variable, and its read only marks the time. */
    return expr->op == OP_READ && expr->tensor->is_private ? shape.args[0] : expr_make(ctx, shape);
}

static Expr *place_within(Placer *placer, Expr *expr, const Scope *user, bool may_name)
{
    if (expr->count == 0)
        return expr;
    Context *ctx = placer->lowering->ctx;
    Scope *home = home_of(placer, expr);
    Expr *result = map_get(&home->names, expr);
    if (result)
        return result;
    result = map_get(&placer->placed, expr);
    if (!result) {
        result = place_operands(placer, expr, home);
        map_put(ctx, &placer->placed, expr, result);
    }
    bool is_reused = home != user || map_get(&placer->uses, expr);
    bool is_named = expr->op == OP_NAMED
                        ? tree_size(result) > 0
                        : may_name && deserves_name(placer, result, is_reused,
                                                    map_get(&placer->lowering->hints, expr));
    if (is_named && home->block) {
        result = declare(placer->lowering, home, name_for(placer, expr, result), result, false);
        map_put(ctx, &home->names, expr, result);
        if (expr->op == OP_NAMED)
            map_put(ctx, &home->names, expr->args[0], result);
    }
    return result;
}

static void place_each(Placer placer, Exprs exprs)
{
    Context *ctx = placer.lowering->ctx;
    EACH (expr, exprs)
        count_uses(&placer, *expr);
    EACH (expr, exprs)
        *expr = place_within(&placer, *expr, placer.scope, true);
    map_clear(ctx, &placer.uses);
    map_clear(ctx, &placer.seen);
    map_clear(ctx, &placer.placed);
}

/* With several values, every read is done before any of them is stored. */
void place_all(Lowering *lowering, Scope *scope, Exprs exprs)
{
    place_each((Placer){lowering, scope, .is_several = exprs.count > 1}, exprs);
}

Expr *place(Lowering *lowering, Scope *scope, Expr *expr)
{
    place_all(lowering, scope, (Exprs){&expr, 1, 1});
    return expr;
}

Expr *place_offset(Lowering *lowering, Scope *scope, const Tensor *tensor, Expr *offset)
{
    place_each((Placer){lowering, scope, .addressed = tensor}, (Exprs){&offset, 1, 1});
    return offset;
}
