/* Prints reads and writes of tensors. */
#include "emit/printer/state.h"

#include <string.h>

#include "ir/access.h"

static const char *const read_operations[] = {
    [ACCESS_SCALAR] = "load",          [ACCESS_CONTIGUOUS] = "load",
    [ACCESS_ALIGNED] = "load_aligned", [ACCESS_STRIDED] = "load_strided",
    [ACCESS_GATHERED] = "gather",      [ACCESS_PAIRS] = "load_pairs",
    [ACCESS_WORDS] = "load_words",
};

static const char *const write_operations[] = {
    [ACCESS_SCALAR] = "store",          [ACCESS_CONTIGUOUS] = "store",
    [ACCESS_ALIGNED] = "store_aligned", [ACCESS_STRIDED] = "store_strided",
    [ACCESS_GATHERED] = "scatter",      [ACCESS_WORDS] = "store_words",
};

static Access access_of(const Expr *read)
{
    return read->lanes == 1 ? ACCESS_SCALAR : (Access)read->detail;
}

/* Whether it moves the bits of an f32 or f64, which C lets it reach only as a float. */
static bool is_punned(const Expr *read)
{
    return read->stored != read->tensor->type && type_is_float(read->tensor->type) &&
           !type_is_narrow(read->tensor->type);
}

static Site site_of(Printer *printer, const Expr *read)
{
    const Tensor *tensor = read->tensor;
    Site site = {read->op == OP_READ && !is_punned(read) ? read->stored : tensor->type,
                 read->lanes};
    if (printer->target == TARGET_OPENCL)
        site.space = tensor->role == ROLE_LOCAL ? "local" : "global";
    return site;
}

/* A difference stays in parentheses, so that no pointer on the way lies outside the tensor. */
static const char *pointer_text(Printer *printer, const Expr *read, Expr *offset, bool is_written)
{
    Context *ctx = printer->ctx;
    Site site = site_of(printer, read);
    const char *base = printer_tensor_name(printer, read->tensor);
    const char *element = macro_text(printer, 'E', site);
    if (!same_text(element, printer_element_type(printer, read->tensor->type)))
        base = format_text(ctx, "(%s%s%s *)%s", is_written ? "" : "const ",
                           macro_text(printer, 'P', site), element, base);
    if (!offset || expr_is_int(offset, 0))
        return base;
    const char *text = index_text(printer, offset);
    bool may_go_back = strchr(text, '-');
    return format_text(ctx, "%s + %s", base,
                       parenthesise(ctx, text, may_go_back ? BINDS_PRODUCT : BINDS_SUM));
}

/* Applies an operation on memory to the address and mask of `read`, and to `value` if it is given.
 */
static const char *access_text(Printer *printer, const char *operation, Expr *read,
                               const char *value)
{
    Context *ctx = printer->ctx;
    Expr *offset = read->args[0];
    Expr *mask = read->args[2];
    const char *args[4];
    int count = 1;
    if (access_of(read) == ACCESS_GATHERED) {
        args[0] = pointer_text(printer, read, NULL, value);
        Expr *offsets = expr_splat(ctx, expr_convert(ctx, TYPE_I64, offset), read->lanes);
        args[count++] = plain_text(printer, offsets);
    } else {
        args[0] = pointer_text(printer, read, offset, value);
    }
    if (access_of(read) == ACCESS_STRIDED && is_close_step(read->args[1]))
        operation = value ? "store_spaced" : "load_spaced";
    if (access_of(read) == ACCESS_STRIDED)
        args[count++] = index_text(printer, read->args[1]);
    if (read->lanes > 1 && !expr_is_int(mask, true)) {
        operation = format_text(ctx, "%s_masked", operation);
        args[count++] = plain_text(printer, expr_splat(ctx, mask, read->lanes));
    }
    args[count] = value;
    return apply(printer, operation, site_of(printer, read), args);
}

const char *read_text(Printer *printer, Expr *read)
{
    Context *ctx = printer->ctx;
    const char *text = access_text(printer, read_operations[access_of(read)], read, NULL);
    if (is_punned(read))
        text = APPLY(printer, format_text(ctx, "as_%s", type_name(read->type)),
                     ((Site){read->tensor->type, read->lanes}), text);
    if (read->lanes > 1 || expr_is_int(read->args[2], true))
        return text;
    const char *mask = plain_text(printer, read->args[2]);
    return APPLY(printer, "select", ((Site){read->type, 1}), mask, text,
                 plain_text(printer, expr_number(ctx, read->type, 0)));
}

const char *address_text(Printer *printer, Expr *address)
{
    return pointer_text(printer, address, address->args[0], true);
}

const char *misaligned_text(Printer *printer, Expr *expr)
{
    return APPLY(printer, "misaligned", site_of(printer, expr),
                 pointer_text(printer, expr, expr->args[0], false),
                 format_text(printer->ctx, "%d", expr->detail));
}

const char *prefetch_text(Printer *printer, Expr *read)
{
    return APPLY(printer, "prefetch", site_of(printer, read),
                 pointer_text(printer, read, read->args[0], false));
}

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

static Expr *without_mask(Context *ctx, Expr *read)
{
    return expr_rebuild(ctx, read, (Expr *[]){read->args[0], read->args[1], expr_bool(ctx, true)});
}

void print_write(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    Context *ctx = printer->ctx;
    Expr *target = stmt->target;
    Expr *value = expr_splat(ctx, stmt->value, target->lanes);
    if (target->lanes == 1 && !expr_is_int(target->args[2], true)) {
        Stmt write = *stmt;
        write.target = without_mask(ctx, target);
        Stmt guard = {STMT_IF, .value = target->args[2]};
        Block block = {0};
        block_add(ctx, &guard.body, write);
        block_add(ctx, &block, guard);
        print_block(printer, out, block, depth);
        return;
    }

    Access access = access_of(target);
    const char *operation = write_operations[access];
    bool may_collide = access == ACCESS_STRIDED || access == ACCESS_GATHERED;
    if (stmt->mode == STORE_STREAM && !may_collide) {
        operation = "stream";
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
