/* Vectorises a function. What is the same in every lane stays scalar. Where a condition varies,
 * both ways are taken under masks, and a costly way is skipped if no lane takes it. */
#include "lower/vectorise.h"

#include "lower/table.h"

/* In simple instructions: a branch up to this cost is cheaper to run than to test for. The test
 * for a rare one is never mispredicted. */
enum { CHEAP_BRANCH = 12, CHEAP_RARE_BRANCH = 4, LOOP_COST = 1000 };

typedef struct Local {
    int depth; /* how many varying conditions its declaration stands under */
    bool varies;
} Local;

typedef struct Vectoriser {
    Context *ctx;
    Map *guarded;
    int lanes;
    bool can_shuffle;
    Map locals;
    bool has_changed;
    Map renamed;        /* the nodes of the old variables, to those of the new */
    Var *pending;       /* the lanes that have not returned; NULL if they all return together */
    Var *result;        /* of those that have */
    bool some_returned; /* may have, by the time that the next statement runs */
    const Function *function;
} Vectoriser;

/* Where statements go, and for which lanes. */
typedef struct Place {
    Block *block;
    Expr *mask; /* may include lanes that have returned */
    int depth;
} Place;

static Local *local_of(Vectoriser *v, const Var *var)
{
    Local *local = map_get(&v->locals, var);
    if (!local) {
        local = NEW(v->ctx, Local);
        map_put(v->ctx, &v->locals, var, local);
    }
    return local;
}

static bool varies(Vectoriser *v, Expr *expr)
{
    Exprs vars = expr_find(v->ctx, expr, OP_VAR);
    EACH (var, vars)
        if (local_of(v, (*var)->var)->varies)
            return true;
    return false;
}

static bool control_varies(Vectoriser *v, const Stmt *stmt)
{
    if (stmt->kind == STMT_FOR)
        return varies(v, stmt->ranges.items[0].start) || varies(v, stmt->ranges.items[0].end);
    return (stmt->kind == STMT_IF || stmt->kind == STMT_WHILE) && varies(v, stmt->value);
}

static void find_varying(Vectoriser *v, Block block, int depth)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        const Range *range = stmt->kind == STMT_FOR ? stmt->ranges.items : NULL;
        const Var *var = range ? range->index : stmt->var;
        if (var) {
            Local *local = local_of(v, var);
            local->depth = stmt->kind == STMT_SET ? local->depth : depth;
            bool is_varying = local->depth < depth || varies(v, range ? range->start : stmt->value);
            v->has_changed |= is_varying && !local->varies;
            local->varies |= is_varying;
        }
        int inner = depth + control_varies(v, stmt);
        find_varying(v, stmt->body, inner);
        find_varying(v, stmt->otherwise, inner);
    }
}

static bool has_stmt(Block block, StmtKind kind)
{
    EACH (stmt, block)
        if ((*stmt)->kind == kind || has_stmt((*stmt)->body, kind) ||
            has_stmt((*stmt)->otherwise, kind))
            return true;
    return false;
}

/* Counts no further than is needed to see that it is over `limit`. */
static int block_cost(Context *ctx, Block block, int limit)
{
    if (has_stmt(block, STMT_FOR) || has_stmt(block, STMT_WHILE))
        return LOOP_COST;
    Exprs nodes = block_nodes(ctx, block);
    int cost = 0;
    for (int i = 0; i < nodes.count && cost <= limit; i++) {
        const Expr *node = nodes.items[i];
        cost += op_info[node->op].cost;
        if (node->op == OP_CALL)
            cost += 1 + block_cost(ctx, node->function->body, limit - cost - 1);
    }
    return cost;
}

static bool is_cheap(Context *ctx, Block block, int limit)
{
    return block_cost(ctx, block, limit) <= limit;
}

static bool has_open_loop(Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_WHILE ||
            (stmt->kind == STMT_FOR && stmt->ranges.items[0].end->op != OP_CONST))
            return true;
        if (has_open_loop(stmt->body) || has_open_loop(stmt->otherwise))
            return true;
    }
    return false;
}

/* The function with one more parameter, and an early return where that is false. Gives the function
 * itself if its arguments cannot keep a loop going. */
static Function *guarded_function(Context *ctx, Map *guarded, Function *function)
{
    Function *guard = map_get(guarded, function);
    if (guard)
        return guard;
    bool may_spin = has_open_loop(function->body);
    Exprs nodes = block_nodes(ctx, function->body);
    EACH (node, nodes)
        if ((*node)->op == OP_CALL && !may_spin)
            may_spin = guarded_function(ctx, guarded, (*node)->function) != (*node)->function;
    /* The library's loops end for any argument. */
    guard = function;
    if (may_spin && !function->is_library) {
        guard = duplicate(ctx, function, sizeof *function);
        guard->source = NULL;
        guard->params = (Vars){0};
        guard->body = (Block){0};
        Var *live = var_new(ctx, VAR_LOCAL, "live", TYPE_BOOL);
        APPEND(ctx, guard->params, function->params);
        PUSH(ctx, guard->params, live);
        Stmt *idle = block_add(ctx, &guard->body, (Stmt){STMT_IF});
        idle->value = expr_unary(ctx, OP_NOT, expr_var(ctx, live));
        block_add(ctx, &idle->body,
                  (Stmt){STMT_RETURN, .value = expr_number(ctx, function->result, 0)});
        APPEND(ctx, guard->body, function->body);
    }
    map_put(ctx, guarded, function, guard);
    return guard;
}

Expr *call_where(Context *ctx, Map *guarded, Expr *call, Expr *mask)
{
    if (call->op != OP_CALL || expr_is_int(mask, true))
        return call;
    Function *guard = guarded_function(ctx, guarded, call->function);
    if (guard == call->function)
        return call;
    Expr **args = NEW_ARRAY(ctx, Expr *, call->count + 1);
    for (int i = 0; i < call->count; i++)
        args[i] = call->args[i];
    args[call->count] = mask;
    return expr_call(ctx, guard, args);
}

static Expr *live_lanes(Vectoriser *v, Place place)
{
    return v->some_returned ? expr_and(v->ctx, place.mask, expr_var(v->ctx, v->pending))
                            : place.mask;
}

typedef struct Conversion {
    Vectoriser *vectoriser;
    Expr *live;
} Conversion;

static Expr *convert_node(Rewriter *rewriter, Expr *expr)
{
    const Conversion *conversion = rewriter->data;
    Vectoriser *v = conversion->vectoriser;
    Expr *renamed = map_get(&v->renamed, expr);
    if (renamed)
        return renamed;
    if (expr->op == OP_LOAD)
        return table_read(v->ctx, expr, v->can_shuffle);
    return expr->lanes > 1 ? call_where(v->ctx, v->guarded, expr, conversion->live) : expr;
}

static Expr *convert(Vectoriser *v, Place place, Expr *expr)
{
    Conversion conversion = {v, live_lanes(v, place)};
    return expr_rewrite(v->ctx, expr, convert_node, &conversion);
}

static Var *rename_var(Vectoriser *v, Var *old)
{
    Var *var = duplicate(v->ctx, old, sizeof *old);
    var->id = ++v->ctx->next_id;
    var->lanes = local_of(v, old)->varies ? v->lanes : 1;
    map_put(v->ctx, &v->renamed, expr_var(v->ctx, old), expr_var(v->ctx, var));
    return var;
}

static void add_stmt(Vectoriser *v, Block *block, StmtKind kind, Var *var, Expr *value)
{
    value = expr_splat(v->ctx, value, var ? var->lanes : v->lanes);
    block_add(v->ctx, block, (Stmt){kind, .var = var, .value = value});
}

static Var *add_let(Vectoriser *v, Block *block, const char *name, Expr *value, bool is_mutable)
{
    Var *var = var_new(v->ctx, VAR_LOCAL, name, value->type);
    var->lanes = is_mutable ? v->lanes : value->lanes;
    var->is_mutable = is_mutable;
    if (!is_mutable) {
        var->low = value->low;
        var->high = value->high;
    }
    add_stmt(v, block, STMT_LET, var, value);
    return var;
}

/* A value that later assignments cannot change. */
static Expr *hold(Vectoriser *v, Block *block, const char *name, Expr *value)
{
    if (value->op == OP_CONVERT)
        return expr_convert(v->ctx, value->type, hold(v, block, name, value->args[0]));
    if (value->op == OP_CONST || (value->op == OP_VAR && !value->var->is_mutable))
        return value;
    return expr_var(v->ctx, add_let(v, block, name, value, false));
}

static Expr *any(Context *ctx, Expr *mask)
{
    return expr_unary(ctx, OP_ANY, mask);
}

static Stmt *add_unless_any(Vectoriser *v, Block *block, Expr *mask)
{
    return block_add(v->ctx, block,
                     (Stmt){STMT_IF, .value = expr_unary(v->ctx, OP_NOT, any(v->ctx, mask))});
}

static void convert_block(Vectoriser *v, Place place, Block block);

static void convert_set(Vectoriser *v, Place place, const Stmt *stmt)
{
    Expr *old = map_get(&v->renamed, expr_var(v->ctx, stmt->var));
    Expr *value = convert(v, place, stmt->value);
    if (local_of(v, stmt->var)->depth < place.depth)
        value = expr_select(v->ctx, place.mask, value, old);
    add_stmt(v, place.block, STMT_SET, old->var, value);
}

static void start_returning(Vectoriser *v, Block *block, Expr *result, Expr *pending)
{
    v->result = add_let(v, block, "result", result, true);
    v->pending = add_let(v, block, "pending", pending, true);
}

static void convert_return(Vectoriser *v, Place place, const Stmt *stmt)
{
    Context *ctx = v->ctx;
    Expr *value = convert(v, place, stmt->value);
    if (v->some_returned)
        value = expr_select(ctx, expr_var(ctx, v->pending), value, expr_var(ctx, v->result));
    if (place.depth == 0) {
        add_stmt(v, place.block, STMT_RETURN, NULL, value);
        return;
    }
    place.mask = expr_unary(ctx, OP_NOT, place.mask);
    if (!v->pending) {
        start_returning(v, place.block, value, place.mask);
        v->some_returned = true;
        return;
    }
    add_stmt(v, place.block, STMT_SET, v->result, value);
    add_stmt(v, place.block, STMT_SET, v->pending, live_lanes(v, place));
    v->some_returned = true;
}

static void convert_branch(Vectoriser *v, Place place, Block body, bool is_rare)
{
    int limit = is_rare && !has_stmt(body, STMT_RETURN) ? CHEAP_RARE_BRANCH : CHEAP_BRANCH;
    if (is_cheap(v->ctx, body, limit)) {
        convert_block(v, place, body);
        return;
    }
    Stmt *test =
        block_add(v->ctx, place.block, (Stmt){STMT_IF, .value = any(v->ctx, live_lanes(v, place))});
    test->is_rare = is_rare;
    place.block = &test->body;
    convert_block(v, place, body);
    if (place.depth == 1 && has_stmt(body, STMT_RETURN)) {
        Stmt *finished = add_unless_any(v, place.block, expr_var(v->ctx, v->pending));
        add_stmt(v, &finished->body, STMT_RETURN, NULL, expr_var(v->ctx, v->result));
    }
}

static void convert_if(Vectoriser *v, Place place, const Stmt *stmt)
{
    Context *ctx = v->ctx;
    Expr *condition = convert(v, place, stmt->value);
    if (!control_varies(v, stmt)) {
        Stmt *copy = block_add(ctx, place.block, (Stmt){STMT_IF, .value = condition});
        convert_block(v, (Place){&copy->body, place.mask, place.depth}, stmt->body);
        convert_block(v, (Place){&copy->otherwise, place.mask, place.depth}, stmt->otherwise);
        return;
    }
    condition = expr_splat(ctx, condition, v->lanes);
    Expr *taken = hold(v, place.block, "taken", expr_and(ctx, place.mask, condition));
    /* The library puts its slow paths under an `if` with no `else`. */
    bool is_rare = v->function->is_library && stmt->otherwise.count == 0;
    convert_branch(v, (Place){place.block, taken, place.depth + 1}, stmt->body, is_rare);
    if (stmt->otherwise.count == 0)
        return;
    Expr *others = expr_and(ctx, place.mask, expr_unary(ctx, OP_NOT, taken));
    others = hold(v, place.block, "others", others);
    convert_branch(v, (Place){place.block, others, place.depth + 1}, stmt->otherwise, false);
}

/* All lanes go round together, until none is left to return. */
static void convert_uniform_loop(Vectoriser *v, Place place, const Stmt *stmt)
{
    Stmt *loop = block_add(v->ctx, place.block, (Stmt){stmt->kind});
    if (stmt->kind == STMT_WHILE)
        loop->value = convert(v, place, stmt->value);
    EACH (range, stmt->ranges) {
        Expr *start = convert(v, place, range->start);
        Expr *end = convert(v, place, range->end);
        PUSH(v->ctx, loop->ranges, (Range){rename_var(v, range->index), start, end});
    }
    place.block = &loop->body;
    if (v->some_returned && (stmt->kind == STMT_WHILE || has_stmt(stmt->body, STMT_RETURN)))
        block_add(v->ctx, &add_unless_any(v, place.block, live_lanes(v, place))->body,
                  (Stmt){STMT_BREAK});
    convert_block(v, place, stmt->body);
}

/* Whether a counter, which only gets as far as `end`, is still below it. */
static Expr *counts_on(Context *ctx, Var *counter, Expr *end)
{
    if (end->op == OP_CONVERT && end->args[0]->type == TYPE_I32 && counter->low >= 0)
        return expr_less(ctx, expr_convert(ctx, TYPE_I32, expr_var(ctx, counter)), end->args[0]);
    return expr_less(ctx, expr_var(ctx, counter), end);
}

static void convert_varying_loop(Vectoriser *v, Place place, const Stmt *stmt)
{
    Context *ctx = v->ctx;
    Var *counter = NULL;
    Expr *condition = stmt->value;
    if (stmt->kind == STMT_FOR) {
        const Range *range = stmt->ranges.items;
        Expr *start = convert(v, place, range->start);
        Expr *end = hold(v, place.block, "end", convert(v, place, range->end));
        counter = rename_var(v, range->index);
        counter->is_mutable = true;
        counter->high = type_highest(counter->type).integer;
        add_stmt(v, place.block, STMT_LET, counter, start);
        condition = counts_on(ctx, counter, end);
    }
    Expr *first = expr_and(ctx, live_lanes(v, place), convert(v, place, condition));
    Var *active = add_let(v, place.block, "active", first, true);
    Stmt *loop =
        block_add(ctx, place.block, (Stmt){STMT_WHILE, .value = any(ctx, expr_var(ctx, active))});
    Place inside = {&loop->body, expr_var(ctx, active), place.depth + 1};
    convert_block(v, inside, stmt->body);
    if (counter)
        add_stmt(v, inside.block, STMT_SET, counter,
                 expr_add(ctx, expr_var(ctx, counter), expr_number(ctx, counter->type, 1)));
    Expr *staying = has_stmt(stmt->body, STMT_RETURN) ? live_lanes(v, inside) : inside.mask;
    add_stmt(v, inside.block, STMT_SET, active,
             expr_and(ctx, staying, convert(v, inside, condition)));
}

static bool returns_in_some_lanes(Vectoriser *v, const Stmt *stmt)
{
    if (control_varies(v, stmt))
        return has_stmt(stmt->body, STMT_RETURN) || has_stmt(stmt->otherwise, STMT_RETURN);
    Block blocks[] = {stmt->body, stmt->otherwise};
    for (int i = 0; i < COUNT_OF(blocks); i++)
        EACH (inner, blocks[i])
            if (returns_in_some_lanes(v, *inner))
                return true;
    return false;
}

/* Its return will stand in the same block as itself, and so can declare the result. */
static bool is_cheap_exit(Vectoriser *v, const Stmt *stmt)
{
    return stmt->kind == STMT_IF && control_varies(v, stmt) &&
           is_cheap(v->ctx, stmt->body, CHEAP_BRANCH) && stmt->body.count == 1 &&
           stmt->body.items[0]->kind == STMT_RETURN;
}

static void convert_block(Vectoriser *v, Place place, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (!v->pending && returns_in_some_lanes(v, stmt) && !is_cheap_exit(v, stmt))
            start_returning(v, place.block, expr_number(v->ctx, v->function->result, 0),
                            expr_bool(v->ctx, true));
        bool is_loop = stmt->kind == STMT_FOR || stmt->kind == STMT_WHILE;
        v->some_returned |= v->pending && is_loop && has_stmt(stmt->body, STMT_RETURN);
        if (stmt->kind == STMT_LET) {
            Expr *value = convert(v, place, stmt->value);
            add_stmt(v, place.block, STMT_LET, rename_var(v, stmt->var), value);
        } else if (stmt->kind == STMT_SET) {
            convert_set(v, place, stmt);
        } else if (stmt->kind == STMT_RETURN) {
            convert_return(v, place, stmt);
        } else if (stmt->kind == STMT_IF) {
            convert_if(v, place, stmt);
        } else if (control_varies(v, stmt)) {
            convert_varying_loop(v, place, stmt);
        } else {
            convert_uniform_loop(v, place, stmt);
        }
    }
}

Function *vectorise_function(Context *ctx, Map *guarded, const Function *function, int lanes,
                             unsigned uniform, bool can_shuffle)
{
    Vectoriser v = {ctx, guarded, lanes, can_shuffle, .function = function};
    for (int i = 0; i < function->params.count; i++)
        local_of(&v, function->params.items[i])->varies = !(i < 32 && uniform >> i & 1);
    do {
        v.has_changed = false;
        find_varying(&v, function->body, 0);
    } while (v.has_changed);

    Function *vector = duplicate(ctx, function, sizeof *function);
    vector->params = (Vars){0};
    vector->body = (Block){0};
    for (int i = 0; i < function->params.count; i++) {
        Var *param = rename_var(&v, function->params.items[i]);
        /* It arrives as a scalar, but is then given values that vary. */
        if (i < 32 && uniform >> i & 1 && param->lanes > 1) {
            Var *local = param;
            param = var_new(ctx, VAR_LOCAL, local->name, local->type);
            add_stmt(&v, &vector->body, STMT_LET, local, expr_var(ctx, param));
        }
        PUSH(ctx, vector->params, param);
    }
    convert_block(&v, (Place){&vector->body, expr_bool(ctx, true)}, function->body);
    if (v.pending && vector->body.items[vector->body.count - 1]->kind != STMT_RETURN)
        add_stmt(&v, &vector->body, STMT_RETURN, NULL, expr_var(ctx, v.result));
    return vector;
}
