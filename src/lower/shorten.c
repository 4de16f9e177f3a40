/* Does a GPU's index arithmetic in 32 bits, wherever interval arithmetic proves that it fits.
 *
 * An i64 that fits becomes the widening of an i32, and an operation on such values moves inside the
 * widening. A product of two sizes never fits, so offsets into large tensors keep their 64 bits. */
#include "lower/lowering.h"

#include <ctype.h>
#include <string.h>

/* What a size is assumed not to exceed; and a loop's counter, which may overshoot its end. */
enum { LARGEST_SIZE = 1 << 30, LARGEST_COUNTER = 3 << 29 };

typedef struct Shortener {
    Rewriter rewriter;
    const Pass *pass;
    Map *long_counters; /* those that turned out not to fit */
    Map vars;           /* variable -> its replacement */
} Shortener;

static bool fits(const Expr *expr)
{
    return expr->lanes == 1 && expr->low > INT32_MIN && expr->high < INT32_MAX;
}

static Expr *shorten_node(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    bool compares = expr->op >= OP_EQ && expr->op <= OP_LE && expr->args[0]->type == TYPE_I64;
    bool computes = expr->is_index && expr->op >= OP_ADD && expr->op <= OP_SELECT;
    if (!(compares || computes) || !fits(expr))
        return expr;
    Expr *args[3];
    for (int i = 0; i < expr->count; i++) {
        Expr *arg = expr->args[i];
        if (!fits(arg))
            return expr;
        args[i] = arg->type == TYPE_I64 ? expr_convert(ctx, TYPE_I32, arg) : arg;
    }
    Expr shape = *expr;
    shape.type = compares ? TYPE_BOOL : TYPE_I32;
    shape.args = args;
    return expr_convert(ctx, expr->type, expr_make(ctx, shape));
}

static Expr *shortened(Shortener *shortener, Expr *expr)
{
    return expr ? rewrite(&shortener->rewriter, expr) : NULL;
}

/* Replaces an i64 variable by one of `type` that is known to lie within these bounds. */
static Var *replace_var(Shortener *shortener, Var *old, Type type, int64_t low, int64_t high)
{
    Context *ctx = shortener->rewriter.ctx;
    Var *var = var_new(ctx, old->kind, old->name, type);
    var->is_mutable = old->is_mutable;
    var->low = low;
    var->high = high < low ? low : high;
    map_put(ctx, &shortener->vars, old, var);
    map_put(ctx, &shortener->rewriter.done, expr_var(ctx, old),
            expr_convert(ctx, TYPE_I64, expr_var(ctx, var)));
    return var;
}

static void shorten_declaration(Shortener *shortener, Stmt *let)
{
    const Expr *value = let->value;
    if (let->var->kind == VAR_LOCAL || value->type != TYPE_I64 || value->lanes > 1)
        return;
    if (let->var->is_mutable) {
        if (!map_get(shortener->long_counters, let->var))
            replace_var(shortener, let->var, TYPE_I32, 0, LARGEST_COUNTER);
        return;
    }
    int64_t high = value->high;
    if (let->var == shortener->pass->slowest.index) {
        int64_t count = shortened(shortener, shortener->pass->slowest.end)->high;
        high = count <= high ? count - 1 : high;
    }
    replace_var(shortener, let->var, fits(value) ? TYPE_I32 : TYPE_I64, value->low, high);
}

/* A loop's condition starts with its counter, plus some constant, below an end. */
static bool stays_short(Shortener *shortener, const Stmt *stmt)
{
    if (stmt->kind != STMT_LOOP) {
        const Expr *start = shortened(shortener, stmt->value);
        return fits(start) && start->high <= LARGEST_COUNTER;
    }
    const Expr *test = stmt->value;
    while (test->op == OP_AND)
        test = test->args[0];
    if (test->op != OP_LT && test->op != OP_LE)
        return false;
    const Expr *counter = test->args[0];
    if (counter->op == OP_ADD && counter->args[1]->low >= 0)
        counter = counter->args[0];
    const Expr *step = shortened(shortener, stmt->step);
    return counter->var == stmt->var && step->low >= 0 && fits(step) &&
           shortened(shortener, test->args[1])->high <= LARGEST_COUNTER - step->high;
}

static Range shorten_range(Shortener *shortener, Range range, Expr **step)
{
    Context *ctx = shortener->rewriter.ctx;
    Expr *start = shortened(shortener, range.start);
    Expr *end = shortened(shortener, range.end);
    if (!fits(start) || !fits(end) || !fits(expr_add(ctx, end, *step)))
        return (Range){range.index, start, end};
    *step = expr_convert(ctx, TYPE_I32, *step);
    return (Range){replace_var(shortener, range.index, TYPE_I32, start->low, end->high - 1),
                   expr_convert(ctx, TYPE_I32, start), expr_convert(ctx, TYPE_I32, end)};
}

/* A statement that sets or steps a variable takes that variable's new type. */
static void follow_variable(Shortener *shortener, Stmt *stmt, const Stmt *old)
{
    Context *ctx = shortener->rewriter.ctx;
    Var *var = map_get(&shortener->vars, old->var);
    if (!var)
        return;
    if (var->is_mutable && !stays_short(shortener, old))
        map_put(ctx, shortener->long_counters, old->var, old->var);
    Expr **part = stmt->kind == STMT_LOOP ? &stmt->step : &stmt->value;
    *part = expr_convert(ctx, var->type, *part);
    stmt->var = var;
}

static void shorten_block(Shortener *shortener, Block *out, Block block)
{
    Context *ctx = shortener->rewriter.ctx;
    EACH (item, block) {
        const Stmt *old = *item;
        Stmt stmt = *old;
        stmt.target = shortened(shortener, old->target);
        stmt.value = shortened(shortener, old->value);
        stmt.step = shortened(shortener, old->step);
        stmt.ranges = (Ranges){0};
        stmt.body = stmt.otherwise = (Block){0};
        EACH (range, old->ranges)
            PUSH(ctx, stmt.ranges, shorten_range(shortener, *range, &stmt.step));
        if (stmt.kind == STMT_LET)
            shorten_declaration(shortener, &stmt);
        if (stmt.var)
            follow_variable(shortener, &stmt, old);
        shorten_block(shortener, &stmt.body, old->body);
        shorten_block(shortener, &stmt.otherwise, old->otherwise);
        block_add(ctx, out, stmt);
    }
}

/* Gives a size or a turn a copy in 32 bits. */
static void declare_short(Shortener *shortener, Block *setup, Var *old, int64_t high)
{
    Context *ctx = shortener->rewriter.ctx;
    Var *var = replace_var(shortener, old, TYPE_I32, old->low, high);
    var->name = format_text(ctx, "%s%s32", var->name,
                            isalpha((unsigned char)var->name[strlen(var->name) - 1]) ? "" : "_i");
    block_add(
        ctx, setup,
        (Stmt){STMT_LET, .var = var, .value = expr_convert(ctx, TYPE_I32, expr_var(ctx, old))});
}

/* `assumed` holds the sizes, and perhaps the count of programs, that are at most LARGEST_SIZE. */
static Pass try_shortening(Shortener *shortener, Exprs assumed, const Map *used)
{
    Context *ctx = shortener->rewriter.ctx;
    const Pass *old = shortener->pass;
    Pass pass = *old;
    pass.setup = pass.body = pass.finish = (Block){0};
    bool has_few_programs = exprs_have(assumed, old->programs);
    EACH (size, assumed)
        if ((*size)->op == OP_VAR && map_get(used, *size))
            declare_short(shortener, &pass.setup, (*size)->var, LARGEST_SIZE);
    for (int depth = 0; depth < old->loops.count; depth++) {
        Range loop = pass_loop(old, depth);
        int64_t end = shortened(shortener, loop.end)->high;
        if (end > 0 && end <= LARGEST_COUNTER && map_get(used, expr_var(ctx, loop.index)))
            declare_short(shortener, &pass.setup, loop.index, end - 1);
    }
    int64_t programs = shortened(shortener, old->programs)->high;
    programs = has_few_programs && programs > LARGEST_SIZE ? LARGEST_SIZE : programs;
    if (programs <= LARGEST_SIZE)
        pass.program = replace_var(shortener, old->program, TYPE_I32, 0, programs - 1);
    pass.worker = replace_var(shortener, old->worker, TYPE_I32, 0, old->workers - 1);
    shorten_block(shortener, &pass.setup, old->setup);
    shorten_block(shortener, &pass.body, old->body);
    shorten_block(shortener, &pass.finish, old->finish);
    return pass;
}

static void note_nodes(Context *ctx, const Pass *pass, Map *used)
{
    Exprs nodes = {0};
    block_collect(ctx, pass->setup, used, &nodes);
    block_collect(ctx, pass->body, used, &nodes);
    expr_collect(ctx, pass->programs, used, &nodes);
    for (int depth = pass->loops.count - 1; depth >= 0; depth--)
        if (map_get(used, expr_var(ctx, pass_loop(pass, depth).index)))
            expr_collect(ctx, pass_loop(pass, depth).end, used, &nodes);
}

/* Each counter is taken to fit, and the pass is done again without those that may not. */
static Pass shorten_pass(Context *ctx, const Pass *pass, Exprs assumed)
{
    Map long_counters = {0};
    Map used = {0};
    note_nodes(ctx, pass, &used);
    for (;;) {
        int known = long_counters.count;
        Pass result =
            try_shortening(&(Shortener){{ctx, shorten_node}, pass, &long_counters}, assumed, &used);
        if (long_counters.count == known) {
            map_clear(ctx, &used);
            return result;
        }
    }
}

/* The sizes that the passes use, and each count of programs that is not bounded by those. */
static Exprs worth_assuming(Context *ctx, const Kernel *kernel, const Plan *plan)
{
    Map used = {0};
    EACH (pass, plan->passes)
        if (!pass->repeats)
            note_nodes(ctx, pass, &used);
    Exprs assumed = {0};
    EACH (size, kernel->sizes)
        if ((*size)->low >= 0 && (*size)->high > LARGEST_SIZE &&
            map_get(&used, expr_var(ctx, *size)))
            PUSH(ctx, assumed, expr_var(ctx, *size));
    EACH (pass, plan->passes)
        if (!pass->repeats && shorten_pass(ctx, pass, assumed).program->type == TYPE_I64 &&
            !exprs_have(assumed, pass->programs) && !uses_turns(ctx, pass->programs))
            PUSH(ctx, assumed, pass->programs);
    return assumed;
}

Plan shorten_plan(Context *ctx, const Kernel *kernel, const Plan *plan, bool may_assume)
{
    Exprs assumed = may_assume ? worth_assuming(ctx, kernel, plan) : (Exprs){0};
    Plan result = *plan;
    result.passes.items = NULL;
    result.passes.count = result.passes.capacity = 0;
    EACH (pass, plan->passes)
        PUSH(ctx, result.passes, pass->repeats ? *pass : shorten_pass(ctx, pass, assumed));
    EACH (size, assumed)
        result.when = index_also(ctx, result.when,
                                 expr_binary(ctx, OP_LE, *size, expr_int(ctx, LARGEST_SIZE)));
    return result;
}
