/* Prints stores, each by the operation that suits its lanes and its mode. */
#include "emit/printer/write.h"

#include "emit/printer/expression.h"

static const char *const write_operations[] = {
    [ACCESS_SCALAR] = "store",          [ACCESS_CONTIGUOUS] = "store",
    [ACCESS_ALIGNED] = "store_aligned", [ACCESS_STRIDED] = "store_strided",
    [ACCESS_GATHERED] = "scatter",      [ACCESS_WORDS] = "store_words",
    [ACCESS_TESTED] = "store_tested",
};

/* The same lanes, with an offset for each. */
static Expr *as_gather(Context *ctx, Expr *read)
{
    if (access_of(read) == ACCESS_GATHERED)
        return read;
    Expr *steps = expr_make(ctx, (Expr){OP_IOTA, TYPE_I64, read->lanes});
    if (access_of(read) == ACCESS_STRIDED)
        steps = expr_mul(ctx, steps, read->args[1]);
    Expr shape = *read;
    shape.detail = ACCESS_GATHERED;
    shape.args = (Expr *[]){expr_add(ctx, read->args[0], steps), read->args[1], read->args[2]};
    return expr_make(ctx, shape);
}

void print_write(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    Context *ctx = printer->ctx;
    Expr *target = stmt->target;
    Expr *value = expr_splat(ctx, stmt->value, target->lanes);
    Access access = access_of(target);
    const char *operation = write_operations[access];
    bool may_collide = access == ACCESS_STRIDED || access == ACCESS_GATHERED;
    if (stmt->mode == STORE_STREAM && !may_collide) {
        operation = access == ACCESS_WORDS ? "stream_words" : "stream";
    } else if (stmt->mode == STORE_ATOMIC && access == ACCESS_SCALAR) {
        operation = "atomic_add";
    } else if (stmt->mode == STORE_ATOMIC || (stmt->mode == STORE_ADD && may_collide)) {
        operation = stmt->mode == STORE_ADD ? "scatter_add" : "scatter_atomic";
        target = as_gather(ctx, target);
    } else if (stmt->mode == STORE_ADD) {
        value = expr_add(ctx, target, value);
    }
    if (is_punned(target))
        value = expr_bitcast(ctx, target->tensor->type, value);

    const char *name = format_text(ctx, "%s_part", target->tensor->name);
    begin_statement(printer, out, depth, name, value, target->args[2]);
    const char *text = access_text(printer, operation, target, plain_text(printer, value));
    print_line(out, depth, "%s;", text);
}
