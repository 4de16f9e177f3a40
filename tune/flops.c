/* Counts float operations by value numbering. Between them, kiln and the C compiler hoist what does
 * not change in a loop, share what is written twice and drop what nothing reads. In
 *
 *     y[f, k] = sum(n: x[f, n] * cos(f32(k * n)))
 *
 * the product and the sum count F * K * N times, and the operations of `cos` K * N times. */
#include "tune/flops.h"

#include <math.h>
#include <stdlib.h>

#include "ir/scan.h"
#include "tune/typical.h"

/* Each `for` doubles the passes over its body, so only the outer ones are revisited. */
enum { MOST_LOOPS = 64, DEEPEST_REVISITED = 8 };

/* What is known of an expression where it stands. */
typedef struct Numbered {
    uint64_t hash;  /* equal for expressions that take the same values */
    uint64_t loops; /* bit d: it changes in the open loop at depth d */
    double values;  /* the most that it takes */
} Numbered;

typedef struct Operation {
    uint64_t hash;
    double flops;
} Operation;

/* What the statements so far have stored in a tensor. */
typedef struct Contents {
    uint64_t hash;
    unsigned varying; /* bit d: the elements differ along dimension d */
    double wanted;    /* how many of them later statements read */
} Contents;

typedef struct Read {
    Contents *contents;
    double elements;
} Read;

/* One of the kernel's own statements. Its operations and reads run up to the next one's. */
typedef struct Step {
    Contents *temporary; /* that it assigns, or NULL */
    double elements;     /* of that, which differ */
    int first_operation, first_read;
} Step;

typedef struct Counter {
    Context *ctx;
    Typical typical;
    double extents[MOST_LOOPS];
    int depth;
    uint64_t ordered; /* the loops that carry variables and locals from one turn to the next */
    bool is_narrow;   /* the statement's result is stored as a narrow float */
    Map carried;      /* the tensors that the outermost loop in hand writes */
    Map contents;     /* by tensor */
    LIST(Operation) operations;
    LIST(Read) reads;
} Counter;

/* The kernel's body, or one call's. */
typedef struct Frame {
    Map vars; /* a Numbered for each */
    Numbered result;
} Frame;

int operation_flops(Op op, Type type)
{
    if (op < OP_ADD || op > OP_ROUND || op == OP_NEG || op == OP_ABS || !type_is_float(type))
        return 0;
    return op == OP_FMA || op == OP_MAD ? 2 : 1;
}

static double turns(const Counter *counter, uint64_t loops)
{
    double count = 1;
    for (int d = 0; d < counter->depth && d < MOST_LOOPS; d++)
        count *= loops >> d & 1 ? counter->extents[d] : counter->extents[d] > 0;
    return count;
}

static Numbered combined(const Counter *counter, Numbered a, Numbered b)
{
    uint64_t loops = a.loops | b.loops;
    return (Numbered){hash_word(a.hash, b.hash), loops,
                      fmin(a.values * b.values, turns(counter, loops))};
}

static Numbered constant(const void *key)
{
    return (Numbered){hash_word(HASH_SEED, (uintptr_t)key), 0, 1};
}

/* As something that differs in every turn of these loops too. */
static Numbered varied(const Counter *counter, Numbered value, uint64_t loops)
{
    return combined(counter, value, (Numbered){0, loops, turns(counter, loops)});
}

static void remember(Counter *counter, Map *map, const void *key, Numbered value)
{
    map_put(counter->ctx, map, key, duplicate(counter->ctx, &value, sizeof value));
}

static void count_operation(Counter *counter, Op op, Type type, Numbered value)
{
    int flops = operation_flops(op, type);
    if (flops)
        PUSH(counter->ctx, counter->operations, (Operation){value.hash, flops * value.values});
}

/* Indices of one length hash alike, since the same function of either has the same values. */
static uint64_t open_loop(Counter *counter, Frame *frame, Range range)
{
    double extent = typical_enter(&counter->typical, range);
    uint64_t loop = counter->depth < MOST_LOOPS ? UINT64_C(1) << counter->depth : 0;
    if (loop)
        counter->extents[counter->depth] = extent;
    counter->depth++;
    remember(counter, &frame->vars, range.index,
             (Numbered){hash_bytes(HASH_SEED, &extent, sizeof extent), loop, extent});
    return loop;
}

static Contents *contents_of(Counter *counter, const Tensor *tensor)
{
    Contents *contents = map_get(&counter->contents, tensor);
    if (!contents) {
        contents = NEW(counter->ctx, Contents);
        *contents = (Contents){constant(tensor).hash, tensor->role == ROLE_TEMPORARY ? 0 : ~0U};
        map_put(counter->ctx, &counter->contents, tensor, contents);
    }
    return contents;
}

static Numbered number(Counter *counter, Frame *frame, Map *seen, const Expr *expr);
static void count_block(Counter *counter, Frame *frame, Block block);

static Numbered number_load(Counter *counter, Frame *frame, Map *seen, const Expr *load)
{
    const Tensor *tensor = load->tensor;
    Contents *contents = contents_of(counter, tensor);
    Numbered value = {contents->hash, 0, 1};
    double elements = 1;
    for (int d = 0; d < load->count; d++) {
        Numbered subscript = number(counter, frame, seen, load->args[d]);
        if (contents->varying >> d & 1) {
            value = combined(counter, value, subscript);
            elements *= (double)typical_value(&counter->typical, tensor->dims[d]).integer;
        }
    }
    value.values = fmin(value.values, elements);
    PUSH(counter->ctx, counter->reads, (Read){contents, value.values});
    bool changes = tensor->role == ROLE_LOCAL || map_get(&counter->carried, tensor);
    return changes ? varied(counter, value, counter->ordered) : value;
}

/* It takes one more term for each value of the index that it runs along. */
static Numbered number_scan(Counter *counter, Frame *frame, const Expr *expr, Numbered along)
{
    typical_enter(&counter->typical, reduction_range(expr));
    remember(counter, &frame->vars, expr->var, along);
    Numbered total = combined(counter, along, number(counter, frame, &(Map){0}, expr->args[0]));
    total.hash = hash_word(hash_word(total.hash, OP_REDUCE), (uint64_t)expr->detail);
    count_operation(counter, reduction_info[expr->detail].combine, expr->type, total);
    return total;
}

/* A reduction over several indices is several, nested. They need only one running total, so only
 * the innermost adds to it. */
static bool shares_inner_total(Context *ctx, const Expr *reduction)
{
    const Expr *term = reduction->args[0];
    return term->op == OP_REDUCE && term->detail == reduction->detail &&
           expr_uses(term, reduction->var) && !scan_index(ctx, term, &(bool){false});
}

static Numbered number_reduction(Counter *counter, Frame *frame, Map *seen, const Expr *expr)
{
    const Var *index = scan_index(counter->ctx, expr, &(bool){false});
    const Numbered *along = index ? map_get(&frame->vars, index) : NULL;
    if (along && !(along->loops & counter->ordered))
        return number_scan(counter, frame, expr, *along);
    Numbered bounds = combined(counter, number(counter, frame, seen, expr->args[1]),
                               number(counter, frame, seen, expr->args[2]));
    uint64_t loop = open_loop(counter, frame, (Range){expr->var, expr->args[1], expr->args[2]});
    Numbered term = combined(counter, bounds, number(counter, frame, &(Map){0}, expr->args[0]));
    term.hash = hash_word(hash_word(term.hash, OP_REDUCE), (uint64_t)expr->detail);
    term.loops |= loop;
    term.values = turns(counter, term.loops);
    if (!shares_inner_total(counter->ctx, expr))
        count_operation(counter, reduction_info[expr->detail].combine, expr->type, term);
    counter->depth--;
    term.loops &= ~loop;
    term.values = turns(counter, term.loops);
    return term;
}

static Numbered number_call(Counter *counter, Frame *frame, Map *seen, const Expr *call)
{
    const Function *function = call->function;
    if (counter->is_narrow && function->cheaper)
        function = function->cheaper;
    Frame callee = {.result = constant(NULL)};
    for (int i = 0; i < call->count; i++)
        remember(counter, &callee.vars, function->params.items[i],
                 number(counter, frame, seen, call->args[i]));
    uint64_t ordered = counter->ordered;
    counter->ordered = 0;
    count_block(counter, &callee, function->body);
    counter->ordered = ordered;
    return callee.result;
}

static Numbered number_primitive(Counter *counter, Frame *frame, Map *seen, const Expr *expr)
{
    Numbered value = {hash_word(hash_word(HASH_SEED, expr->op), expr->type), 0, 1};
    for (int i = 0; i < expr->count; i++)
        value = combined(counter, value, number(counter, frame, seen, expr->args[i]));
    count_operation(counter, expr->op, expr->type, value);
    return value;
}

static Numbered number(Counter *counter, Frame *frame, Map *seen, const Expr *expr)
{
    if (expr->op == OP_NAMED)
        return number(counter, frame, seen, expr->args[0]);
    const Numbered *known =
        expr->op == OP_VAR ? map_get(&frame->vars, expr->var) : map_get(seen, expr);
    if (known && expr->op == OP_VAR && expr->var->is_mutable)
        return varied(counter, *known, counter->ordered);
    if (known)
        return *known;
    if (expr->op == OP_CONST || expr->op == OP_VAR)
        return constant(expr);
    Numbered value = expr->op == OP_LOAD     ? number_load(counter, frame, seen, expr)
                     : expr->op == OP_REDUCE ? number_reduction(counter, frame, seen, expr)
                     : expr->op == OP_CALL   ? number_call(counter, frame, seen, expr)
                                             : number_primitive(counter, frame, seen, expr);
    remember(counter, seen, expr, value);
    return value;
}

/* Gives how many of the stored values differ. */
static double count_store(Counter *counter, Frame *frame, const Stmt *stmt, Numbered value)
{
    const Expr *target = stmt->target;
    Contents *contents = contents_of(counter, target->tensor);
    bool is_first = contents->hash == constant(target->tensor).hash;
    contents->hash = hash_word(contents->hash, value.hash);
    if (stmt->mode == STORE_ADD) {
        value = varied(counter, (Numbered){contents->hash, 0, 1}, ~UINT64_C(0));
        count_operation(counter, OP_ADD, stmt->value->type, value);
    }
    for (int d = 0; d < target->count; d++) {
        Numbered subscript = number(counter, frame, &(Map){0}, target->args[d]);
        if (!is_first || target->args[d]->op != OP_VAR || subscript.loops & value.loops)
            contents->varying |= 1U << d;
    }
    return value.values;
}

static double flops_since(const Counter *counter, int first)
{
    double flops = 0;
    for (int i = first; i < counter->operations.count; i++)
        flops += counter->operations.items[i].flops;
    return flops;
}

/* A branch counts as its cheaper side, since a function keeps its rare cases in branches. */
static void count_branch(Counter *counter, Frame *frame, const Stmt *stmt)
{
    int first = counter->operations.count;
    count_block(counter, frame, stmt->body);
    int second = counter->operations.count;
    double body = flops_since(counter, first);
    count_block(counter, frame, stmt->otherwise);
    int end = counter->operations.count;
    bool takes_body = body < flops_since(counter, second);
    for (int i = takes_body ? second : first; i < (takes_body ? end : second); i++)
        counter->operations.items[i].flops = 0;
}

/* A first pass, which is not counted, finds what the variables carry in from the turn before. */
static void count_loop(Counter *counter, Frame *frame, Block body)
{
    int operations = counter->operations.count, reads = counter->reads.count;
    count_block(counter, frame, body);
    counter->operations.count = operations;
    counter->reads.count = reads;
    count_block(counter, frame, body);
}

/* Gives what count_store() does, or 0. */
static double count_statement(Counter *counter, Frame *frame, const Stmt *stmt)
{
    int depth = counter->depth;
    uint64_t ordered = counter->ordered, loops = 0;
    double stored = 0;
    EACH (range, stmt->ranges)
        loops |= open_loop(counter, frame, *range);
    counter->ordered |= stmt->body.count ? loops : 0;
    if (stmt->target)
        counter->is_narrow =
            type_is_float(stmt->target->stored) && type_is_narrow(stmt->target->stored);
    Numbered value = stmt->value ? number(counter, frame, &(Map){0}, stmt->value) : constant(NULL);
    const Numbered *before = stmt->kind == STMT_SET ? map_get(&frame->vars, stmt->var) : NULL;
    if (stmt->kind == STMT_LET && stmt->value)
        typical_assume(&counter->typical, stmt->var, typical_value(&counter->typical, stmt->value));
    if (stmt->kind == STMT_LET || stmt->kind == STMT_SET)
        remember(counter, &frame->vars, stmt->var,
                 before ? combined(counter, *before, value) : value);
    else if (stmt->kind == STMT_RETURN)
        frame->result = combined(counter, frame->result, value);
    else if (stmt->kind == STMT_ASSIGN && stmt->value)
        stored = count_store(counter, frame, stmt, value);
    else if (stmt->kind == STMT_IF)
        count_branch(counter, frame, stmt);
    else if (stmt->kind == STMT_FOR && counter->depth <= DEEPEST_REVISITED)
        count_loop(counter, frame, stmt->body);
    else
        count_block(counter, frame, stmt->body);
    counter->depth = depth;
    counter->ordered = ordered;
    return stored;
}

static void count_block(Counter *counter, Frame *frame, Block block)
{
    EACH (stmt, block)
        if ((*stmt)->kind != STMT_ASSERT)
            count_statement(counter, frame, *stmt);
}

/* Last to first, so that a temporary counts only for the share of its elements that is read. */
static void drop_unread(Counter *counter, const Step *steps, int count)
{
    int operation = counter->operations.count, read = counter->reads.count;
    for (const Step *step = steps + count; step-- > steps;) {
        double share = step->temporary && step->elements > 0
                           ? fmin(1, step->temporary->wanted / step->elements)
                           : 1;
        while (operation > step->first_operation)
            counter->operations.items[--operation].flops *= share;
        while (read > step->first_read) {
            Read *item = &counter->reads.items[--read];
            item->contents->wanted += share * item->elements;
        }
    }
}

static int compare_operations(const void *first, const void *second)
{
    const Operation *a = first, *b = second;
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash)
                              : (a->flops < b->flops) - (a->flops > b->flops);
}

static double total_flops(Counter *counter)
{
    SORT(counter->operations, compare_operations);
    const Operation *operations = counter->operations.items;
    double flops = 0;
    for (int i = 0; i < counter->operations.count; i++)
        flops += i && operations[i - 1].hash == operations[i].hash ? 0 : operations[i].flops;
    return round(flops);
}

double distinct_flops(Context *ctx, const Arguments *arguments)
{
    Counter counter = {ctx, typical_new(ctx, arguments)};
    Frame frame = {0};
    LIST(Step) steps = {0};
    EACH (item, arguments->kernel->body) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_ASSERT)
            continue;
        Step step = {NULL, 0, counter.operations.count, counter.reads.count};
        counter.carried = written_in_loop(ctx, *item);
        step.elements = count_statement(&counter, &frame, stmt);
        if (stmt->target && stmt->mode == STORE_SET && stmt->target->tensor->role == ROLE_TEMPORARY)
            step.temporary = contents_of(&counter, stmt->target->tensor);
        PUSH(ctx, steps, step);
    }
    if (steps.count)
        drop_unread(&counter, steps.items, steps.count);
    return total_flops(&counter);
}
