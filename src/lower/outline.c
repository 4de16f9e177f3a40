/* Chooses the parts of a pass that print as functions of their own: the loops that the scheduler
 * has named, such as a micro-kernel, and then the longest others until every function is short. */
#include "lower/readable.h"

#include "base/text.h"
#include "ir/access.h"

#include <string.h>

/* In lines, as estimated here. */
enum {
    LONGEST_FUNCTION = 120,
    LONGEST_RUN = 100,
    SHORTEST_PART = 8,
    CALL_LINES = 2,
    LINES_A_LEVEL = 6
};

/* The statements from `start` up to `end`: the loops that share one counter, or any other one
 * statement that has a body. */
typedef struct Group {
    int start, end;
    int lines;
} Group;

static int characters(const Expr *expr)
{
    enum { NUMBER = 3, OPERATOR = 3, INTRINSIC = 19, MOST_NODES = 200 };
    if (!expr || expr->tree_size > MOST_NODES)
        return expr ? MOST_NODES * INTRINSIC : 0;
    if (!expr->count)
        return expr->var ? (int)strlen(expr->var->name) + 1 : NUMBER;
    bool is_call = expr->lanes > 1 || expr->op == OP_CALL || expr->op == OP_FOLD ||
                   expr->op == OP_MIN || expr->op == OP_MAX || expr->op == OP_MAD;
    int count = is_call && expr->op != OP_ELEMENT ? INTRINSIC : OPERATOR;
    count += expr->tensor ? (int)strlen(expr->tensor->name) : 0;
    for (int i = 0; i < expr->count; i++)
        count += characters(expr->args[i]);
    return count;
}

static int block_lines(Block block);

static int stmt_lines(const Stmt *stmt)
{
    enum { CHARACTERS_A_LINE = 64, DECLARATION = 24 };
    if (stmt->kind == STMT_PART)
        return CALL_LINES;
    int width = characters(stmt->target) + characters(stmt->value) +
                (stmt->kind == STMT_LET ? DECLARATION : 0);
    int own = 1 + width / CHARACTERS_A_LINE;
    return own + (stmt->body.count > 0) + block_lines(stmt->body) + block_lines(stmt->otherwise);
}

static int block_lines(Block block)
{
    int lines = 0;
    EACH (stmt, block)
        lines += stmt_lines(*stmt);
    return lines;
}

static Block slice(Block block, int start, int end)
{
    return (Block){block.items + start, end - start, end - start};
}

/* Whether it leaves or steps a loop that began outside. A function could do neither. */
static bool is_tied(Block block, bool is_in_loop, const Var *counter)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        bool loops = stmt->kind == STMT_LOOP || stmt->kind == STMT_FOR;
        if ((stmt->kind == STMT_BREAK && !is_in_loop) || (counter && stmt->var == counter) ||
            is_tied(stmt->body, is_in_loop || loops, counter) ||
            is_tied(stmt->otherwise, is_in_loop, counter))
            return true;
    }
    return false;
}

/* One with no name gets it from name_parts(). */
static Stmt *part_of(Context *ctx, Block body, const char *name)
{
    Stmt *part = NEW(ctx, Stmt);
    *part = (Stmt){STMT_PART, .text = name};
    APPEND(ctx, part->body, body);
    return part;
}

/* Whether a declaration, or a rolled one, concerns nothing that `later` mentions. */
static bool is_only_before(const Stmt *stmt, const Map *later, Context *ctx)
{
    while (stmt->is_unrolled)
        stmt = stmt->body.items[stmt->body.count - 1];
    bool declares = stmt->kind == STMT_LET || (stmt->kind == STMT_SET && stmt->target);
    return declares && !map_get(later, expr_var(ctx, stmt->var)) && !map_get(later, stmt->var);
}

static void note_set_variables(Context *ctx, Block block, Map *set, void *note)
{
    EACH (stmt, block) {
        if ((*stmt)->var)
            map_put(ctx, set, (*stmt)->var, note);
        note_set_variables(ctx, (*stmt)->body, set, note);
        note_set_variables(ctx, (*stmt)->otherwise, set, note);
    }
}

/* Makes a part of a group, with the declarations before it that only it needs. Declarations inside
 * the group that are needed later go first. Gives the part's place in the block. */
static int make_part(Context *ctx, Block *block, Group group, const char *name)
{
    Map later = {0};
    Block rest = slice(*block, group.end, block->count);
    block_collect(ctx, rest, &later, &(Exprs){0});
    note_set_variables(ctx, rest, &later, block);
    for (int i = group.start; i < group.end; i++)
        if (block->items[i]->kind == STMT_LET && !is_only_before(block->items[i], &later, ctx))
            return -1;
    while (group.start > 0 && is_only_before(block->items[group.start - 1], &later, ctx))
        group.start--;
    block->items[group.start] = part_of(ctx, slice(*block, group.start, group.end), name);
    for (int i = 0; i < rest.count; i++)
        block->items[group.start + 1 + i] = rest.items[i];
    block->count = group.start + 1 + rest.count;
    map_clear(ctx, &later);
    return group.start;
}

static Group group_at(Block block, int start)
{
    Group group = {start, counter_end(block, start)};
    group.lines = block_lines(slice(block, group.start, group.end));
    return group;
}

/* The name that the scheduler gave a statement stands on each loop that it became. */
static const char *given_name(Block block, Group group)
{
    const Stmt *last = block.items[group.end - 1];
    return last->body.count && last->kind != STMT_PART ? last->text : NULL;
}

static void enclose(Context *ctx, Block *block, const char *name)
{
    Stmt *part = part_of(ctx, *block, name);
    *block = (Block){0};
    PUSH(ctx, *block, part);
}

/* A part that is one `if`, after declarations which its test does not need, changes places with it.
 * A long `else` is the edge of what the first branch does, and becomes a second part. */
static void move_test_out(Context *ctx, Stmt **place)
{
    enum { SHORTEST_EDGE = 16 };
    const Stmt *part = *place;
    if (!part->body.count)
        return;
    Block lets = slice(part->body, 0, part->body.count - 1);
    Stmt *branch = part->body.items[lets.count];
    if (branch->kind != STMT_IF || branch->value->reads ||
        uses_results(ctx, block_of(ctx, branch->value), lets))
        return;
    if (branch->otherwise.count) {
        if (lets.count || block_lines(branch->otherwise) < SHORTEST_EDGE)
            return;
        enclose(ctx, &branch->otherwise, format_text(ctx, "%s_edge", part->text));
    }
    APPEND(ctx, lets, branch->body);
    branch->body = lets;
    enclose(ctx, &branch->body, part->text);
    *place = branch;
}

static void outline_named(Context *ctx, Block *block)
{
    for (int at = 0; at < block->count;) {
        Group group = group_at(*block, at);
        for (int i = group.start; i < group.end; i++) {
            outline_named(ctx, &block->items[i]->body);
            outline_named(ctx, &block->items[i]->otherwise);
        }
        const char *name = given_name(*block, group);
        int place = name ? make_part(ctx, block, group, name) : -1;
        if (place >= 0)
            move_test_out(ctx, &block->items[place]);
        at = place < 0 ? group.end : place + 1;
    }
}

/* Where loops are too long together, their bodies become parts. */
static void outline_bodies(Context *ctx, Block loops, const Var *counter)
{
    EACH (item, loops) {
        Stmt *stmt = *item;
        if (stmt->kind == STMT_PART || block_lines(stmt->body) < SHORTEST_PART)
            continue;
        if (is_tied(stmt->body, false, counter))
            outline_bodies(ctx, stmt->body, counter);
        else
            enclose(ctx, &stmt->body, NULL);
        if (block_lines(stmt->otherwise) >= SHORTEST_PART &&
            !is_tied(stmt->otherwise, false, counter))
            enclose(ctx, &stmt->otherwise, NULL);
    }
}

/* Of those that have not been tried; it is empty if none is worth a function. */
static Group longest_group(Block block, const Map *tried)
{
    Group longest = {.lines = SHORTEST_PART};
    for (int at = 0; at < block.count;) {
        Group group = group_at(block, at);
        const Stmt *last = block.items[group.end - 1];
        if (last->body.count && group.lines > longest.lines && !map_get(tried, last))
            longest = group;
        at = group.end;
    }
    return longest;
}

/* Maps each variable to the place in the block of the last statement that mentions it. */
static Map last_mentions(Context *ctx, Block block)
{
    Map last = {0};
    for (int i = 0; i < block.count; i++) {
        Exprs nodes = block_nodes(ctx, slice(block, i, i + 1));
        note_set_variables(ctx, slice(block, i, i + 1), &last, block.items + i);
        EACH (node, nodes)
            if ((*node)->op == OP_VAR)
                map_put(ctx, &last, (*node)->var, block.items + i);
    }
    return last;
}

/* What a run declares for later statements is declared before it, and set through a pointer. */
static void add_run(Context *ctx, Block *out, Block run, const Map *last)
{
    Block body = {0};
    EACH (item, run) {
        Stmt *stmt = *item;
        if (stmt->kind == STMT_LET && (Stmt **)map_get(last, stmt->var) >= run.items + run.count) {
            stmt->var->is_mutable = true;
            block_add(ctx, out, (Stmt){STMT_LET, .var = stmt->var});
            stmt->kind = STMT_SET;
        }
        if (stmt->kind != STMT_SET || stmt->value)
            PUSH(ctx, body, stmt);
    }
    PUSH(ctx, *out, part_of(ctx, body, NULL));
}

/* The last resort, for a block that is long with no long loop in it. */
static void cut_into_runs(Context *ctx, Block *block, const Var *counter)
{
    Map last = last_mentions(ctx, *block);
    Block out = {0};
    for (int start = 0, end = 0; start < block->count; start = end) {
        int lines = 0;
        for (Group next; end < block->count; end = next.end) {
            next = group_at(*block, end);
            if (lines + next.lines > LONGEST_RUN ||
                is_tied(slice(*block, end, next.end), false, counter))
                break;
            lines += next.lines;
        }
        end = end > start ? end : counter_end(*block, start);
        if (lines >= LONGEST_RUN / 2)
            add_run(ctx, &out, slice(*block, start, end), &last);
        for (int i = start; lines < LONGEST_RUN / 2 && i < end; i++)
            PUSH(ctx, out, block->items[i]);
    }
    *block = out;
    map_clear(ctx, &last);
}

/* `counter` is that of the loops which this block may be one branch of. */
static void shorten_block(Context *ctx, Block *block, int budget, const Var *counter)
{
    if (budget < LONGEST_FUNCTION / 2)
        budget = LONGEST_FUNCTION / 2;
    for (int at = 0; at < block->count;) {
        Group group = group_at(*block, at);
        const Var *own = group.end > at + 1 ? block->items[at]->var : counter;
        for (; at < group.end; at++) {
            Stmt *stmt = block->items[at];
            shorten_block(ctx, &stmt->body,
                          stmt->kind == STMT_PART ? LONGEST_FUNCTION : budget - LINES_A_LEVEL, own);
            shorten_block(ctx, &stmt->otherwise, budget - LINES_A_LEVEL, own);
        }
    }
    Map tried = {0};
    while (block_lines(*block) > budget) {
        Group group = longest_group(*block, &tried);
        if (group.start == group.end)
            break;
        map_add(ctx, &tried, block->items[group.end - 1]);
        Block loops = slice(*block, group.start, group.end);
        const Var *own = loops.count > 1 ? loops.items[0]->var : counter;
        if (group.lines > LONGEST_FUNCTION || is_tied(loops, false, counter) ||
            make_part(ctx, block, group, NULL) < 0)
            outline_bodies(ctx, loops, own);
    }
    if (block_lines(*block) > LONGEST_FUNCTION)
        cut_into_runs(ctx, block, counter);
}

void make_readable(Context *ctx, Pass *pass)
{
    Block blocks[] = {pass->setup, gather_squares(ctx, pass->body), pass->finish};
    prune_blocks(ctx, blocks, COUNT_OF(blocks));
    /* Scalar code is for the compiler to make vectors of, which it does less well from loops. */
    if (pass->width > 1)
        roll_copies(ctx, blocks, COUNT_OF(blocks));
    prune_blocks(ctx, blocks, COUNT_OF(blocks));
    pass->setup = blocks[0];
    pass->body = blocks[1];
    pass->finish = blocks[2];
    fold_single_uses(ctx, &pass->body);
    outline_named(ctx, &pass->body);
    shorten_block(ctx, &pass->body, LONGEST_FUNCTION - block_lines(pass->setup), NULL);
    name_parts(ctx, pass->body);
}
