/* Evaluates Loop IR one lane at a time. */
#include "printer/rig.h"

typedef struct Evaluator {
    const Rig *rig;
    uint8_t *memory;
    Arithmetic arithmetic;
    struct {
        const Var *var;
        Value value;
    } slots[256];
    int slot_count;
    Value returned;
} Evaluator;

enum { MOST_LANES = 16 };

static Value evaluate(Evaluator *e, const Expr *expr, int lane);

static Value *slot_of(Evaluator *e, const Var *var)
{
    int i = 0;
    while (i < e->slot_count && e->slots[i].var != var)
        i++;
    if (i == COUNT_OF(e->slots))
        fail(e->rig->ctx, NOWHERE, "the cases have too many variables");
    e->slot_count += i == e->slot_count;
    e->slots[i].var = var;
    return &e->slots[i].value;
}

static int64_t offset_of(Evaluator *e, const Expr *read, int lane)
{
    int64_t offset = evaluate(e, read->args[0], lane).integer;
    if (read->detail == ACCESS_GATHERED)
        return offset;
    if (read->detail >= ACCESS_INDEXED && read->detail <= ACCESS_LOOKUP)
        return offset + evaluate(e, read->args[1], lane).integer;
    return offset +
           lane * (read->detail == ACCESS_STRIDED ? evaluate(e, read->args[1], 0).integer : 1);
}

static Value combine(Op op, Type type, Value a, Value b)
{
    Expr operand = {.type = type};
    Expr node = {op, type, .count = 2, .args = (Expr *[]){&operand, &operand}};
    return op_evaluate(&node, (Value[]){a, b});
}

/* Gives whether the block returned. */
static bool run_scalar(Evaluator *e, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        bool has_returned = stmt->kind == STMT_RETURN;
        if (stmt->kind == STMT_RETURN) {
            e->returned = evaluate(e, stmt->value, 0);
        } else if (stmt->kind == STMT_IF) {
            has_returned =
                run_scalar(e, evaluate(e, stmt->value, 0).bits ? stmt->body : stmt->otherwise);
        } else if (stmt->kind == STMT_WHILE) {
            while (!has_returned && evaluate(e, stmt->value, 0).bits)
                has_returned = run_scalar(e, stmt->body);
        } else if (stmt->kind == STMT_FOR) {
            const Range *range = stmt->ranges.items;
            int64_t end = evaluate(e, range->end, 0).integer;
            for (int64_t k = evaluate(e, range->start, 0).integer; k < end && !has_returned; k++) {
                slot_of(e, range->index)->integer = k;
                has_returned = run_scalar(e, stmt->body);
            }
        } else {
            Value value = evaluate(e, stmt->value, 0);
            *slot_of(e, stmt->var) = value;
        }
        if (has_returned)
            return true;
    }
    return false;
}

static Value across_lanes(Evaluator *e, const Expr *expr)
{
    const Expr *vector = expr->args[0];
    Value items[MOST_LANES] = {{0}};
    for (int k = 0; k < vector->lanes; k++) {
        items[k] = evaluate(e, vector, k);
        if (expr->op == OP_FIRST_TRUE && items[k].bits)
            return (Value){.integer = k};
    }
    Op op = expr->op == OP_FOLD ? (Op)expr->detail : OP_OR;
    for (int distance = vector->lanes / 2; distance > 0; distance /= 2)
        for (int k = 0; k < distance; k++)
            items[k] = combine(op, vector->type, items[k], items[k + distance]);
    return items[0];
}

/* The cases scan only values that give the same result in any order. */
static Value scanned(Evaluator *e, const Expr *scan, int lane)
{
    Value total = evaluate(e, scan->args[0], 0);
    for (int k = 1; k <= lane; k++)
        total = combine((Op)scan->detail, scan->type, total, evaluate(e, scan->args[0], k));
    return total;
}

static void misread_as_bochs(const Expr *expr, Value *operands)
{
    if (expr->op == OP_CONVERT && expr->type == TYPE_U64 && type_is_float(expr->args[0]->type) &&
        operands[0].real == 0x1p63)
        operands[0].real = 0x1p64;
}

static Value evaluate(Evaluator *e, const Expr *expr, int lane)
{
    switch (expr->op) {
    case OP_CONST:
        return expr->value;
    case OP_VAR:
        return *slot_of(e, expr->var);
    case OP_IOTA:
        return (Value){.integer = lane};
    case OP_SPLAT:
        return evaluate(e, expr->args[0], 0);
    case OP_NAMED:
        return evaluate(e, expr->args[0], lane);
    case OP_FIRST_LANES:
        return (Value){.bits = lane < evaluate(e, expr->args[0], 0).integer};
    case OP_MISALIGNED:
        return (Value){.integer = evaluate(e, expr->args[0], 0).integer % expr->detail};
    case OP_ANY:
    case OP_FIRST_TRUE:
    case OP_FOLD:
        return across_lanes(e, expr);
    case OP_SCAN:
        return scanned(e, expr, lane);
    case OP_LAST_LANE:
        return evaluate(e, expr->args[0], expr->lanes - 1);
    case OP_READ:
        if (!evaluate(e, expr->args[2], lane).bits)
            return (Value){.bits = 0};
        return value_decode(rig_bits(e->rig, e->memory, expr->tensor, offset_of(e, expr, lane)),
                            expr->stored);
    default:
        break;
    }
    Value operands[4] = {{0}};
    for (int i = 0; i < expr->count; i++)
        operands[i] = evaluate(e, expr->args[i], lane);
    if (expr->op == OP_CALL) {
        for (int i = 0; i < expr->count; i++)
            *slot_of(e, expr->function->params.items[i]) = operands[i];
        run_scalar(e, expr->function->body);
        return e->returned;
    }
    if (expr->op == OP_MAD && e->arithmetic == ARITHMETIC_UNFUSED)
        return combine(OP_ADD, expr->type, combine(OP_MUL, expr->type, operands[0], operands[1]),
                       operands[2]);
    if (e->arithmetic == ARITHMETIC_BOCHS)
        misread_as_bochs(expr, operands);
    Expr node = *expr;
    node.op = expr->op == OP_MAD ? OP_FMA : expr->op;
    return op_evaluate(&node, operands);
}

static void run_write(Evaluator *e, const Stmt *stmt)
{
    const Expr *target = stmt->target;
    for (int lane = 0; lane < target->lanes; lane++) {
        if (!evaluate(e, target->args[2], lane).bits)
            continue;
        Value value = evaluate(e, stmt->value, lane);
        if (stmt->mode == STORE_ADD || stmt->mode == STORE_ATOMIC)
            value = combine(target->type == TYPE_BOOL ? OP_OR : OP_ADD, target->type,
                            evaluate(e, target, lane), value);
        rig_put_bits(e->rig, e->memory, target->tensor, offset_of(e, target, lane),
                     value_encode(value, target->stored));
    }
}

const uint8_t *rig_evaluate(const Rig *rig, Arithmetic arithmetic)
{
    Evaluator e = {rig, duplicate(rig->ctx, rig->memory, rig->size), arithmetic};
    EACH (item, rig->cases) {
        e.slot_count = 0;
        for (int row = 0; row < ROWS; row += rig->lanes) {
            slot_of(&e, rig->index)->integer = row;
            EACH (stmt, item->body)
                if ((*stmt)->kind == STMT_WRITE)
                    run_write(&e, *stmt);
        }
    }
    return e.memory;
}
