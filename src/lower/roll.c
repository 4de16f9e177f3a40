/* Writes the unrolled copies of a statement as a loop that the C compiler unrolls again:
 *
 *     a0 = a[k]                                float sum[4]
 *     sum0 = fma(a0, b0, sum0)                 unrolled for u < 2
 *     sum1 = fma(a0, b1, sum1)         ->          unrolled for v < 2
 *     a1 = a[k + K]                                    sum[2 * u + v] = fma(a[k + u * K], b[v],
 * ...) sum2 = fma(a1, b0, sum2) ...
 *
 * Stores and changes to variables keep their order. A block is taken from its end, so that a list
 * of variables has become an array by the time that its declarations are reached. */
#include "lower/readable.h"

#include "ir/access.h"
#include "lower/template.h"

enum { MOST_STATEMENTS = 128, LONGEST_PERIOD = 4, DEEPEST_NEST = 3 };

typedef struct Roller {
    Context *ctx;
    Map declared; /* variable -> its STMT_LET */
    Map uses;     /* variable -> an int: how many statements mention it */
    Map elements; /* variable -> Element */
} Roller;

/* Neighbouring statements that may become one loop. */
typedef struct Window {
    Block members;    /* `period` statements for each turn */
    Block passengers; /* the other declarations among and before them, which can all go first */
    int period;
} Window;

static Exprs nodes_of(Context *ctx, const Stmt *stmt)
{
    Stmt head = *stmt, *only = &head;
    head.body = head.otherwise = (Block){0};
    return block_nodes(ctx, (Block){&only, 1, 1});
}

static int *tally(Context *ctx, Map *counts, const Var *var)
{
    if (!map_get(counts, var))
        map_put(ctx, counts, var, NEW(ctx, int));
    return map_get(counts, var);
}

static void count_uses(Context *ctx, Map *uses, Block block)
{
    EACH (stmt, block) {
        Exprs nodes = nodes_of(ctx, *stmt);
        EACH (node, nodes)
            if ((*node)->op == OP_VAR)
                ++*tally(ctx, uses, (*node)->var);
        count_uses(ctx, uses, (*stmt)->body);
        count_uses(ctx, uses, (*stmt)->otherwise);
    }
}

static void note_declarations(Roller *roller, Block block)
{
    EACH (stmt, block) {
        if ((*stmt)->kind == STMT_LET)
            map_put(roller->ctx, &roller->declared, (*stmt)->var, *stmt);
        note_declarations(roller, (*stmt)->body);
        note_declarations(roller, (*stmt)->otherwise);
    }
}

static const Element *element_of(const Roller *roller, const Stmt *stmt)
{
    return stmt->var ? map_get(&roller->elements, stmt->var) : NULL;
}

/* Parameters may be the same memory. */
static bool may_overlap(const Tensor *a, const Tensor *b)
{
    return a == b || (a->role != ROLE_LOCAL && b->role != ROLE_LOCAL);
}

/* Whether a read of the tensor that `write` stores to is of the same elements, or of others. */
static bool is_same_or_apart(Context *ctx, const Expr *read, const Expr *write, bool *is_same)
{
    if (read->tensor != write->tensor || read->stored != write->stored ||
        read->lanes != write->lanes || read->detail > ACCESS_ALIGNED ||
        write->detail > ACCESS_ALIGNED)
        return false;
    const Expr *gap = index_simplify(ctx, expr_sub(ctx, read->args[0], write->args[0]));
    *is_same = expr_is_int(gap, 0);
    return *is_same || gap->low >= read->lanes || gap->high <= -read->lanes;
}

/* Whether `effect` may change what `user` computes. */
static bool affects(Context *ctx, const Stmt *effect, const Stmt *user)
{
    const Tensor *written = effect->kind == STMT_WRITE ? effect->target->tensor : NULL;
    Exprs nodes = nodes_of(ctx, user);
    EACH (item, nodes) {
        const Expr *node = *item;
        bool is_same = false;
        if (node->op == OP_VAR && node->var == effect->var)
            return true;
        if (node->op == OP_READ && written && may_overlap(node->tensor, written) &&
            (!is_same_or_apart(ctx, node, effect->target, &is_same) || is_same))
            return true;
    }
    return false;
}

static bool affects_any(Context *ctx, const Stmt *effect, Block users)
{
    EACH (user, users)
        if (affects(ctx, effect, *user))
            return true;
    return false;
}

static bool is_member(const Roller *roller, const Stmt *stmt, const Stmt *last)
{
    if (last->kind != STMT_LET)
        return stmt->kind == STMT_SET || stmt->kind == STMT_WRITE || stmt->kind == STMT_PREFETCH;
    const Element *own = element_of(roller, stmt), *other = element_of(roller, last);
    return stmt->kind == STMT_LET && own && other && own->array == other->array;
}

static bool are_alike(const Roller *roller, const Stmt *a, const Stmt *b)
{
    if (a->kind != b->kind || a->mode != b->mode || !a->target != !b->target)
        return false;
    if (a->target)
        return a->target->tensor == b->target->tensor && a->var == b->var;
    const Element *first = element_of(roller, a), *second = element_of(roller, b);
    if (first || second)
        return first && second && first->array == second->array;
    return a->var != b->var && a->value->op == b->value->op;
}

static void reverse(Block block)
{
    for (int i = 0, j = block.count - 1; i < j; i++, j--) {
        Stmt *first = block.items[i];
        block.items[i] = block.items[j];
        block.items[j] = first;
    }
}

/* Takes up to `most` members from the end of a block. */
static Window gather(const Roller *roller, Block block, int period, int most)
{
    Context *ctx = roller->ctx;
    Window window = {.period = period};
    const Stmt *last = block.items[block.count - 1];
    for (int at = block.count - 1; at >= 0 && window.passengers.count < 4 * MOST_STATEMENTS; at--) {
        Stmt *stmt = block.items[at];
        int count = window.members.count;
        if (!is_member(roller, stmt, last)) {
            if (stmt->kind != STMT_LET || !count)
                break;
            PUSH(ctx, window.passengers, stmt);
            continue;
        }
        if (count == most ||
            (count >= period && !are_alike(roller, stmt, window.members.items[count - period])) ||
            affects_any(ctx, stmt, window.passengers) ||
            (stmt->kind == STMT_LET && affects_any(ctx, stmt, window.members)))
            break;
        PUSH(ctx, window.members, stmt);
    }
    reverse(window.members);
    reverse(window.passengers);
    return window;
}

/* Declarations do not depend on each other, so they may go in the order of their places. */
static void sort_by_position(const Roller *roller, Block lets)
{
    for (int i = 1; i < lets.count; i++)
        for (int j = i; j > 0 && element_of(roller, lets.items[j - 1])->position >
                                     element_of(roller, lets.items[j])->position;
             j--)
            reverse((Block){lets.items + j - 1, 2, 2});
}

/* Whether a passenger has the same value in the turn that needs it. One member may overwrite what
 * it reads, if that member is its only user. */
static bool is_movable(Roller *roller, const Window *window, const Stmt *let)
{
    Context *ctx = roller->ctx;
    if (let->var->is_mutable)
        return false;
    EACH (member, window->members)
        if (affects(ctx, *member, let) &&
            !(*tally(ctx, &roller->uses, let->var) == 1 && affects(ctx, let, *member)))
            return false;
    return true;
}

static void note_user(Context *ctx, Map *users, const Stmt *stmt, void *user)
{
    Exprs nodes = nodes_of(ctx, stmt);
    EACH (node, nodes) {
        const void *known = (*node)->op == OP_VAR ? map_get(users, (*node)->var) : user;
        if (known != user)
            map_put(ctx, users, (*node)->var, known ? users : user);
    }
}

/* Maps each variable to the first member of the one turn that needs it, or else to the table. */
static void find_users(Context *ctx, const Window *window, Map *users)
{
    for (int i = 0; i < window->members.count; i++)
        note_user(ctx, users, window->members.items[i],
                  window->members.items[i - i % window->period]);
    for (int i = window->passengers.count - 1; i >= 0; i--) {
        void *user = map_get(users, window->passengers.items[i]->var);
        note_user(ctx, users, window->passengers.items[i], user ? user : users);
    }
}

/* A compiler merges the turns' equal reads only if they are plain, and no store comes between. */
static bool may_repeat(const Window *window, const Expr *value)
{
    if (value->op != OP_READ)
        return value->lanes == 1 && !value->reads && value->op != OP_CALL;
    for (int p = 0; p < window->period; p++)
        if (window->members.items[p]->kind == STMT_WRITE)
            return false;
    return value->detail <= ACCESS_ALIGNED && expr_is_int(value->args[2], true);
}

static Map movable_passengers(Roller *roller, const Window *window)
{
    Context *ctx = roller->ctx;
    Map uses = {0}, users = {0}, movable = {0};
    count_uses(ctx, &uses, window->members);
    count_uses(ctx, &uses, window->passengers);
    find_users(ctx, window, &users);
    Block held = {0};
    EACH (item, window->passengers) {
        Stmt *let = *item;
        bool is_shared = map_get(&users, let->var) == &users;
        /* What follows from a read that must stay before the stores stays with it. Otherwise all
         * the turns' reads would come first, and need a register each. */
        if (!is_movable(roller, window, let) ||
            (held.count && uses_results(ctx, (Block){item, 1, 1}, held))) {
            if (!is_shared && !let->var->is_mutable)
                PUSH(ctx, held, let);
        } else if (*tally(ctx, &uses, let->var) == *tally(ctx, &roller->uses, let->var) &&
                   (!is_shared || may_repeat(window, let->value))) {
            map_add(ctx, &movable, let->var);
        }
    }
    map_clear(ctx, &uses);
    map_clear(ctx, &users);
    return movable;
}

/* The statement for every `period`th member from `first` on; false if there is none. */
static bool add_template(Matcher *matcher, const Window *window, int first)
{
    Context *ctx = matcher->ctx;
    Stmt stmt = *window->members.items[first];
    Expr **targets = NEW_ARRAY(ctx, Expr *, matcher->count);
    Expr **values = NEW_ARRAY(ctx, Expr *, matcher->count);
    for (int i = 0; i < matcher->count; i++) {
        const Stmt *member = window->members.items[first + i * window->period];
        targets[i] = member->target ? member->target : expr_var(ctx, member->var);
        values[i] = member->value;
    }
    stmt.target = find_template(matcher, targets);
    if (!stmt.target || (stmt.value && !(stmt.value = find_template(matcher, values))))
        return false;
    if (stmt.var && stmt.target->op != OP_ELEMENT)
        return false;
    if (stmt.var)
        stmt = (Stmt){STMT_SET, .var = stmt.target->args[0]->var, .target = stmt.target,
                      .value = stmt.value};
    block_add(ctx, &matcher->lets, stmt);
    return true;
}

static Block in_loops(Context *ctx, Ranges loops, Block body)
{
    for (int d = loops.count - 1; d >= 0; d--) {
        Stmt loop = {STMT_FOR, .body = body, .is_unrolled = true};
        PUSH(ctx, loop.ranges, loops.items[d]);
        body = (Block){0};
        block_add(ctx, &body, loop);
    }
    return body;
}

/* Adds, last first, the loop and the passengers that are still needed. */
static void add_reversed(Context *ctx, Block *out, const Matcher *matcher, const Window *window)
{
    Block loop = in_loops(ctx, matcher->loops, matcher->lets);
    APPEND(ctx, *out, loop);
    Map needed = {0};
    count_uses(ctx, &needed, loop);
    for (int i = window->passengers.count - 1; i >= 0; i--) {
        Stmt *let = window->passengers.items[i];
        if (map_get(&matcher->moved, let->var) && !map_get(&needed, let->var) &&
            !map_get(matcher->elements, let->var))
            continue;
        count_uses(ctx, &needed, (Block){&let, 1, 1});
        PUSH(ctx, *out, let);
    }
}

typedef struct Trial {
    Roller *roller;
    const Window *window;
    Map movable;
    Block *out;
    int extents[DEEPEST_NEST];
    bool is_hopeless;
} Trial;

/* Two short statements are plainer than a loop, and than a new array. */
static bool saves_lines(const Matcher *matcher, const Window *window)
{
    enum { OPERATIONS_A_LINE = 7 };
    const Stmt *member = window->members.items[0];
    bool is_long = member->value && member->value->tree_size > OPERATIONS_A_LINE;
    return matcher->count > 2 || member->kind == STMT_LET || is_long ||
           (matcher->moved.count && !matcher->bound.count);
}

static bool try_loops(Trial *trial, int depth)
{
    static const char *const names[DEEPEST_NEST] = {"u", "v", "w"};
    Roller *roller = trial->roller;
    Context *ctx = roller->ctx;
    const Window *window = trial->window;
    Matcher matcher = {ctx, &roller->declared, &roller->elements, &trial->movable,
                       .count = window->members.count / window->period};
    for (int d = 0; d < depth; d++) {
        Var *counter = var_new(ctx, VAR_SIZE, names[d], TYPE_I64);
        counter->low = 0;
        counter->high = trial->extents[d] - 1;
        PUSH(ctx, matcher.loops,
             (Range){counter, expr_int(ctx, 0), expr_int(ctx, trial->extents[d])});
    }
    for (int p = 0; p < window->period; p++) {
        if (!add_template(&matcher, window, p)) {
            matcher_undo(&matcher);
            trial->is_hopeless = !matcher.misfits;
            return false;
        }
    }
    if (!saves_lines(&matcher, window)) {
        matcher_undo(&matcher);
        return false;
    }
    add_reversed(ctx, trial->out, &matcher, window);
    return true;
}

/* Tries each way to deal `turns` out to the loops from number `next` to `depth`. */
static bool try_extents(Trial *trial, int turns, int next, int depth)
{
    if (next == depth - 1) {
        trial->extents[next] = turns;
        return try_loops(trial, depth);
    }
    for (int extent = turns / 2; extent >= 2 && !trial->is_hopeless; extent--) {
        trial->extents[next] = extent;
        if (turns % extent == 0 && try_extents(trial, turns / extent, next + 1, depth))
            return true;
    }
    return false;
}

/* Replaces the end of `block` by its passengers and a loop; false if it cannot. */
static bool roll_end(Roller *roller, Block *block, int period, int most)
{
    Window window = gather(roller, *block, period, most);
    int turns = window.members.count / period;
    bool declares = block->items[block->count - 1]->kind == STMT_LET;
    if (turns < 2 || (declares && period > 1))
        return false;
    if (window.members.count > turns * period)
        window = gather(roller, *block, period, turns * period);
    if (declares)
        sort_by_position(roller, window.members);
    Block reversed = {0};
    Trial trial = {roller, &window, movable_passengers(roller, &window), &reversed};
    for (int depth = 1; depth <= DEEPEST_NEST && !trial.is_hopeless && !reversed.count; depth++)
        try_extents(&trial, turns, 0, depth);
    /* Unpacked integers may be of two kinds, as the low and the high halves of bytes are. */
    if (!reversed.count)
        return declares && window.members.items[0]->var->type == TYPE_I32 && turns >= 8 &&
               turns % 2 == 0 && most == MOST_STATEMENTS &&
               roll_end(roller, block, period, turns / 2);
    block->count -= window.members.count + window.passengers.count;
    for (int i = reversed.count - 1; i >= 0; i--)
        block->items[block->count++] = reversed.items[i];
    return true;
}

static bool roll_any_period(Roller *roller, Block *block)
{
    for (int period = 1; period <= LONGEST_PERIOD; period++)
        if (roll_end(roller, block, period, MOST_STATEMENTS))
            return true;
    return false;
}

/* A long run of statements that only look alike is tried less and less often. */
static bool is_worth_trying(int misses)
{
    enum { PATIENCE = 8 };
    return misses < PATIENCE || (misses & (misses - 1)) == 0;
}

/* With `only_sets`, inner blocks go first, in their own order. Accumulators thus get their places
 * from the loop that adds to all of them. */
static void roll_block(Roller *roller, Block *block, bool only_sets)
{
    for (int i = 0; only_sets && i < block->count; i++) {
        roll_block(roller, &block->items[i]->body, true);
        roll_block(roller, &block->items[i]->otherwise, true);
    }
    Block done = {0};
    int misses = 0;
    while (block->count) {
        Stmt *last = block->items[block->count - 1];
        if (!only_sets && !last->is_unrolled) {
            roll_block(roller, &last->body, false);
            roll_block(roller, &last->otherwise, false);
        }
        if (is_member(roller, last, last) && (!only_sets || last->kind == STMT_SET))
            misses = is_worth_trying(misses) && roll_any_period(roller, block) ? 0 : misses + 1;
        else if (last->kind != STMT_LET)
            misses = 0;
        Stmt *finished = block->items[--block->count];
        PUSH(roller->ctx, done, finished);
    }
    reverse(done);
    *block = done;
}

static Expr *as_element(Rewriter *rewriter, Expr *expr)
{
    const Roller *roller = rewriter->data;
    const Element *element = expr->op == OP_VAR ? map_get(&roller->elements, expr->var) : NULL;
    if (!element)
        return expr;
    return expr_element(rewriter->ctx, element->array, expr_int(rewriter->ctx, element->position));
}

/* An array is declared before the first statement that sets an element. */
static void declare_set_arrays(Roller *roller, const Stmt *stmt, Block *out)
{
    if (stmt->kind == STMT_SET && stmt->target && !map_get(&roller->declared, stmt->var)) {
        Stmt *let = block_add(roller->ctx, out, (Stmt){STMT_LET, .var = stmt->var});
        map_put(roller->ctx, &roller->declared, stmt->var, let);
    }
    for (int i = 0; stmt->is_unrolled && i < stmt->body.count; i++)
        declare_set_arrays(roller, stmt->body.items[i], out);
}

static Block with_arrays(Roller *roller, Block block)
{
    Context *ctx = roller->ctx;
    Block out = {0};
    EACH (item, block) {
        Stmt *stmt = *item;
        const Element *element = element_of(roller, stmt);
        if (element)
            *stmt = (Stmt){STMT_SET, .var = element->array, .value = stmt->value,
                           .target =
                               expr_element(ctx, element->array, expr_int(ctx, element->position))};
        declare_set_arrays(roller, stmt, &out);
        stmt->body = with_arrays(roller, stmt->body);
        stmt->otherwise = with_arrays(roller, stmt->otherwise);
        PUSH(ctx, out, stmt);
    }
    return out;
}

void roll_copies(Context *ctx, Block *blocks, int count)
{
    Roller roller = {ctx};
    for (int i = 0; i < count; i++) {
        note_declarations(&roller, blocks[i]);
        count_uses(ctx, &roller.uses, blocks[i]);
    }
    for (int i = 0; i < count; i++)
        roll_block(&roller, &blocks[i], true);
    for (int i = count - 1; i >= 0; i--)
        roll_block(&roller, &blocks[i], false);
    Rewriter rewriter = {ctx, as_element, &roller};
    for (int i = 0; i < count; i++)
        blocks[i] = with_arrays(&roller, block_rewrite(&rewriter, blocks[i]));
}
