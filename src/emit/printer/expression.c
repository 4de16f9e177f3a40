/* Prints expressions, gives each mask a width, and names the parts of a long statement. */
#include "emit/printer/expression.h"

#include "emit/printer/choice.h"
#include "emit/printer/function.h"
#include "emit/printer/names.h"
#include "emit/printer/operation.h"
#include "emit/printer/pattern.h"

#include <string.h>

#include "ir/access.h"
#include "ir/runs.h"
#include "lower/table.h"

/* The lengths of text at which a part gets a name: if it is used again, and in any case. */
enum { SHARED_PART = 24, LONG_PART = 110 };

enum { NARROW = 1, WIDE = 2 };

enum { MOST_UNIFORM = 32 };

static const char *const read_operations[] = {
    [ACCESS_SCALAR] = "load",          [ACCESS_CONTIGUOUS] = "load",
    [ACCESS_ALIGNED] = "load_aligned", [ACCESS_STRIDED] = "load_strided",
    [ACCESS_GATHERED] = "gather",      [ACCESS_PAIRS] = "load_pairs",
    [ACCESS_WORDS] = "load_words",     [ACCESS_INDEXED] = "load_indexed",
    [ACCESS_NEARBY] = "load_nearby",   [ACCESS_LOOKUP] = "look_up",
    [ACCESS_QUADS] = "load_quads",     [ACCESS_TESTED] = "load_tested",
};

typedef struct Part {
    const char *name;
    Form form;
} Part;

static Expr *cheapest(Context *ctx, Expr *expr)
{
    for (Expr *next; (next = cheaper_equivalent(ctx, expr)) != expr;)
        expr = next;
    return expr;
}

static bool is_logic(const Expr *expr)
{
    return expr->type == TYPE_BOOL && expr->op >= OP_AND && expr->op <= OP_NOT;
}

/* A mask that a function gives is as wide as its first parameter. */
Form function_result_form(Printer *printer, const Function *function, int lanes)
{
    if (function->result != TYPE_BOOL || function->params.count == 0)
        return function->result;
    return mask_form_for(printer, function->params.items[0]->type, lanes);
}

/* And those that it takes are as wide as its result. */
Form parameter_form(Printer *printer, const Function *function, int index, int lanes)
{
    Type type = function->params.items[index]->type;
    return type == TYPE_BOOL ? mask_form_for(printer, function->result, lanes) : (Form)type;
}

static int width_of(Form form)
{
    return form == FORM_WIDE_MASK ? WIDE : NARROW;
}

/* The widths in which the masks that `mask` is made of arise. A splat comes in either. */
static int source_widths(Printer *printer, Expr *mask, int depth)
{
    mask = cheapest(printer->ctx, mask);
    const Part *part = map_get(&printer->scope->parts, mask);
    if (part)
        return width_of(part->form);
    if (mask->op == OP_SPLAT || depth == 0)
        return 0;
    if (mask->op == OP_VAR)
        return width_of(form_of_var(printer, mask->var));
    if (mask->op == OP_CALL)
        return width_of(function_result_form(printer, mask->function, mask->lanes));
    if (mask->op >= OP_EQ && mask->op <= OP_LE)
        return width_of(mask_form_for(printer, mask->args[0]->type, mask->lanes));
    if (!is_logic(mask))
        return NARROW;
    int widths = 0;
    for (int i = 0; i < mask->count; i++)
        widths |= source_widths(printer, mask->args[i], depth - 1);
    return widths;
}

/* The form that needs the fewest conversions on the way to `wanted`. */
static Form form_towards(Printer *printer, Expr *expr, Form wanted)
{
    enum { FARTHEST = 8 };
    if (expr->type != TYPE_BOOL || expr->lanes == 1)
        return expr->type;
    int widths = source_widths(printer, expr, FARTHEST);
    return widths == WIDE ? FORM_WIDE_MASK : widths == NARROW ? TYPE_BOOL : wanted;
}

Form natural_form(Printer *printer, Expr *expr)
{
    return form_towards(printer, expr, printer->scope->usual_mask);
}

static void count_uses(Context *ctx, Map *reached, Expr *expr)
{
    bool is_again = map_get(reached, expr);
    map_put(ctx, reached, expr, is_again ? (void *)expr : reached);
    for (int i = 0; i < expr->count && !is_again; i++)
        count_uses(ctx, reached, expr->args[i]);
}

void begin_statement(Printer *printer, Text *out, int depth, const char *name, Expr *a, Expr *b)
{
    Scope *scope = printer->scope;
    scope->out = out;
    scope->depth = depth;
    scope->part_name = name;
    scope->root = a;
    scope->reached = scope->parts = (Map){0};
    if (out && a)
        count_uses(printer->ctx, &scope->reached, a);
    if (out && b)
        count_uses(printer->ctx, &scope->reached, b);
}

static const char *constant_text(Printer *printer, Expr *expr, LiteralStyle style)
{
    style.is_opencl = printer->target == TARGET_OPENCL;
    Expr *scalar = expr->op == OP_SPLAT ? expr->args[0] : expr;
    const char *text = literal_text(printer->ctx, expr->type, scalar->value, style);
    return expr->lanes == 1 ? text
                            : APPLY(printer, "splat", ((Site){expr->type, expr->lanes}), text);
}

/* C gives the result the type of its widest operand, or of the left one in a shift. */
static bool takes_type_from_literal(const Expr *expr)
{
    if (expr->lanes > 1)
        return false;
    if (expr->op == OP_SELECT)
        return expr->args[1]->op == OP_CONST && expr->args[2]->op == OP_CONST;
    return expr->op == OP_SHL || expr->op == OP_SHR;
}

static Expr *without_widening(Expr *expr)
{
    bool widens = expr->op == OP_CONVERT && expr->type == TYPE_I64 && expr->lanes == 1 &&
                  expr->args[0]->type == TYPE_I32;
    return widens ? expr->args[0] : expr;
}

/* For where C would widen an i32 itself. */
static const char *index_text(Printer *printer, Expr *expr)
{
    return plain_text(printer, printer->target == TARGET_C ? expr : without_widening(expr));
}

static bool is_index_sum(const Expr *expr)
{
    return expr->is_index && expr->op >= OP_ADD && expr->op <= OP_MUL;
}

/* C itself widens one operand of index arithmetic where the other has 64 bits. OpenCL's table has
 * its own way to widen what is compared. */
static void drop_implied_widening(Printer *printer, const Expr *expr, Choice *choice)
{
    bool compares = expr->op >= OP_EQ && expr->op <= OP_LE;
    if (!is_index_sum(expr) && (!compares || printer->target == TARGET_OPENCL))
        return;
    for (int i = 0; i < 2; i++) {
        Op other = choice->args[i]->op;
        if (other == OP_VAR || other == OP_CONVERT || (other >= OP_ADD && other <= OP_MUL)) {
            choice->args[!i] = without_widening(choice->args[!i]);
            return;
        }
    }
}

static const char *arithmetic_text(Printer *printer, Expr *expr, Form form)
{
    Choice choice = choose_operation(printer->ctx, expr);
    drop_implied_widening(printer, expr, &choice);
    Form mask = is_logic(expr) ? form : mask_form_for(printer, expr->type, expr->lanes);
    LiteralStyle style = {.is_bits = expr->op >= OP_AND && expr->op <= OP_XOR,
                          .is_typed = takes_type_from_literal(expr)};
    const char *args[3];
    for (int i = 0; i < choice.count; i++) {
        Expr *arg = choice.args[i];
        Expr *scalar = arg->op == OP_SPLAT ? arg->args[0] : arg;
        if (scalar->op == OP_CONST && arg->type != TYPE_BOOL)
            args[i] = constant_text(printer, arg, style);
        else if (printer->target == TARGET_OPENCL && is_index_sum(expr) &&
                 without_widening(arg) != arg)
            args[i] =
                APPLY(printer, "to_term", ((Site){TYPE_I32, 1}), plain_text(printer, arg->args[0]));
        else
            args[i] = form_text(printer, arg, mask);
    }
    Site site = {choice.type == TYPE_BOOL ? mask : (Form)choice.type, expr->lanes};
    return apply(printer, choice.operation, site, args);
}

static const char *across_lanes_text(Printer *printer, Expr *expr)
{
    Expr *vector = expr->args[0];
    Form form = expr->op == OP_FIRST_TRUE ? TYPE_BOOL : natural_form(printer, vector);
    Site site = {form, vector->lanes};
    const char *text = form_text(printer, vector, form);
    if (expr->op == OP_FOLD)
        return apply_fold(printer, op_info[expr->detail].name, site, text);
    return APPLY(printer, op_info[expr->op].name, site, text);
}

static const char *shuffled_text(Printer *printer, Expr *expr)
{
    const char *operation = op_info[expr->op].name;
    if (expr->detail)
        operation = format_text(printer->ctx, "%s%d", operation, expr->detail);
    const char *first = plain_text(printer, expr->args[0]);
    return APPLY(printer, operation, ((Site){expr->type, expr->lanes}), first,
                 expr->count > 1 ? plain_text(printer, expr->args[1]) : NULL);
}

static const char *dot_text(Printer *printer, Expr *dot)
{
    const char *total = plain_text(printer, dot->args[2]), *a = plain_text(printer, dot->args[0]);
    return APPLY(printer, dot->name, ((Site){dot->type, dot->lanes}), a,
                 plain_text(printer, dot->args[1]), total);
}

static const char *intrinsic_text(Printer *printer, Expr *expr)
{
    const char **args = NEW_ARRAY(printer->ctx, const char *, expr->count);
    for (int i = 0; i < expr->count; i++)
        args[i] = plain_text(printer, expr->args[i]);
    return apply(printer, expr->name, (Site){expr->stored, expr->detail}, args);
}

Access access_of(const Expr *read)
{
    return read->lanes == 1 ? ACCESS_SCALAR : (Access)read->detail;
}

bool is_punned(const Expr *read)
{
    return read->stored != read->tensor->type && type_is_float(read->tensor->type) &&
           !type_is_narrow(read->tensor->type);
}

/* A table is one of the file's arrays, unless the function has it as a parameter. */
static bool is_in_file(const Printer *printer, const Tensor *tensor)
{
    return tensor->values && !map_get(&printer->scope->names, tensor);
}

static const char *base_text(Printer *printer, const Expr *read)
{
    const Tensor *tensor = read->tensor;
    if (!is_in_file(printer, tensor))
        return printer_tensor_name(printer, tensor);
    bool is_lookup = read->op == OP_READ && access_of(read) == ACCESS_LOOKUP;
    int length = is_lookup ? table_vectors(tensor, read->lanes) * read->lanes : 0;
    return printer->define_table(printer->table_data, tensor, length);
}

static Site site_of(Printer *printer, const Expr *read)
{
    const Tensor *tensor = read->tensor;
    Site site = {read->op == OP_READ && !is_punned(read) ? read->stored : tensor->type,
                 read->lanes};
    if (is_run(read))
        site.form = tensor->type;
    if (printer->target == TARGET_OPENCL)
        site.space = tensor->role == ROLE_LOCAL    ? "local"
                     : is_in_file(printer, tensor) ? "constant"
                                                   : "global";
    return site;
}

/* A difference stays in parentheses, so that no pointer on the way lies outside the tensor. */
static const char *pointer_text(Printer *printer, const Expr *read, Expr *offset, bool is_written)
{
    Context *ctx = printer->ctx;
    Site site = site_of(printer, read);
    const char *base = base_text(printer, read);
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

const char *access_text(Printer *printer, const char *operation, Expr *read, const char *value)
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
    if (is_run(read))
        operation = format_text(ctx, "%s_runs", operation);
    else if (access_of(read) == ACCESS_STRIDED && is_close_step(read->args[1]))
        operation = value ? "store_spaced" : "load_spaced";
    if (access_of(read) == ACCESS_LOOKUP)
        operation = format_text(ctx, "%s%d", operation, table_vectors(read->tensor, read->lanes));
    if (access_of(read) == ACCESS_STRIDED || access_of(read) == ACCESS_QUADS)
        args[count++] = index_text(printer, read->args[1]);
    else if (access_of(read) >= ACCESS_INDEXED && access_of(read) <= ACCESS_LOOKUP)
        args[count++] = plain_text(printer, read->args[1]);
    if (read->lanes > 1 && access_of(read) < ACCESS_WORDS && !expr_is_int(mask, true)) {
        operation = format_text(ctx, "%s_masked", operation);
        args[count++] = plain_text(printer, expr_splat(ctx, mask, read->lanes));
    }
    args[count] = value;
    return apply(printer, operation, site_of(printer, read), args);
}

/* A test that all lanes share. A processor may take a hundred cycles over a mask with none set. */
static Expr *shared_test(const Printer *printer, const Expr *read)
{
    Expr *mask = read->args[2];
    bool is_masked = read->lanes > 1 && access_of(read) < ACCESS_WORDS;
    return is_masked && printer->target == TARGET_C && mask->op == OP_SPLAT ? mask->args[0] : NULL;
}

static const char *read_text(Printer *printer, Expr *read)
{
    Context *ctx = printer->ctx;
    Expr *test = shared_test(printer, read);
    if (test)
        read =
            expr_rebuild(ctx, read, (Expr *[]){read->args[0], read->args[1], expr_bool(ctx, true)});
    const char *text = access_text(printer, read_operations[access_of(read)], read, NULL);
    if (is_punned(read))
        text = APPLY(printer, format_text(ctx, "as_%s", type_name(read->type)),
                     ((Site){read->tensor->type, read->lanes}), text);
    if (!test && (read->lanes == 1 || access_of(read) >= ACCESS_WORDS))
        test = read->args[2];
    if (!test || expr_is_int(test, true))
        return text;
    const char *mask = plain_text(printer, test);
    return APPLY(
        printer, "select", ((Site){read->type, 1}), mask, text,
        plain_text(printer, expr_splat(ctx, expr_number(ctx, read->type, 0), read->lanes)));
}

static const char *address_text(Printer *printer, Expr *address)
{
    return pointer_text(printer, address, address->args[0], true);
}

static const char *misaligned_text(Printer *printer, Expr *expr)
{
    return APPLY(printer, "misaligned", site_of(printer, expr),
                 pointer_text(printer, expr, expr->args[0], false),
                 format_text(printer->ctx, "%d", expr->detail));
}

const char *prefetch_text(Printer *printer, Expr *read, bool is_far)
{
    return APPLY(printer, is_far ? "prefetch_far" : "prefetch", site_of(printer, read),
                 pointer_text(printer, read, read->args[0], false));
}

/* An integer that is the same in all lanes may count a loop, so it is passed as a scalar. */
static const char *function_call_text(Printer *printer, Expr *call)
{
    Context *ctx = printer->ctx;
    Function *function = call->function;
    const char **args = NEW_ARRAY(ctx, const char *, call->count);
    unsigned uniform = 0;
    for (int i = 0; i < call->count; i++) {
        Expr *arg = call->args[i];
        if (arg->op == OP_SPLAT && type_is_integer(arg->type) && i < MOST_UNIFORM) {
            uniform |= 1u << i;
            arg = arg->args[0];
        }
        args[i] = form_text(printer, arg, parameter_form(printer, function, i, arg->lanes));
    }
    if (function->is_library && call->count == 1 && !uniform) {
        const char *operation = format_text(ctx, "_%s", function->name);
        Site site = {call->args[0]->type, call->lanes};
        if (can_apply(printer, operation, site))
            return apply(printer, operation, site, args);
    }
    return call_text(ctx, printer->function_helper(printer, function, call->lanes, uniform),
                     call->count, args);
}

/* `form` is the one that form_towards() gave. */
static const char *node_text(Printer *printer, Expr *expr, Form form)
{
    Site site = {form, expr->lanes};
    switch (expr->op) {
    case OP_CONST:
        return constant_text(printer, expr, (LiteralStyle){0});
    case OP_VAR:
        return printer_var_name(printer, expr->var);
    case OP_ELEMENT:
        return format_text(printer->ctx, "%s[%s]", plain_text(printer, expr->args[0]),
                           plain_text(printer, expr->args[1]));
    case OP_TRANSPOSE:
        return apply_transpose(printer, site, plain_text(printer, expr->args[0]),
                               plain_text(printer, expr->args[1]));
    case OP_CALL:
        return function_call_text(printer, expr);
    case OP_READ:
        return read_text(printer, expr);
    case OP_MISALIGNED:
        return misaligned_text(printer, expr);
    case OP_ADDRESS:
        return address_text(printer, expr);
    case OP_INTRINSIC:
        return intrinsic_text(printer, expr);
    case OP_IOTA:
        return expr->lanes == 1 ? "0" : apply(printer, "iota", site, NULL);
    case OP_SPLAT:
        return APPLY(printer, "splat", site, plain_text(printer, expr->args[0]));
    case OP_FIRST_LANES:
        return APPLY(printer, "first_lanes", site, index_text(printer, expr->args[0]));
    case OP_ANY:
    case OP_FIRST_TRUE:
    case OP_FOLD:
        return across_lanes_text(printer, expr);
    case OP_EVENS:
    case OP_ODDS:
    case OP_LAST_LANE:
        return shuffled_text(printer, expr);
    case OP_DOT:
        return dot_text(printer, expr);
    case OP_LOOK_UP_BYTES:
        return APPLY(printer, "look_up_bytes", site_of(printer, expr), base_text(printer, expr),
                     plain_text(printer, expr->args[0]));
    case OP_SCAN:
        return apply_scan(printer, op_info[expr->detail].name, site,
                          (const char *const[]){plain_text(printer, expr->args[0]),
                                                plain_text(printer, expr->args[1])});
    case OP_SHUFFLE:
        return APPLY(printer, "shuffle", site, plain_text(printer, expr->args[0]),
                     format_text(printer->ctx, "%d", expr->detail));
    case OP_LOAD:
    case OP_REDUCE:
        fail(printer->ctx, expr->position, "internal: a %s was not lowered",
             op_info[expr->op].name);
    default:
        return arithmetic_text(printer, expr, form);
    }
}

static const char *as_form(Printer *printer, Part part, Form form, int lanes)
{
    if (part.form == form)
        return part.name;
    const char *operation = form == FORM_WIDE_MASK ? "widen_mask" : "narrow_mask";
    return APPLY(printer, operation, ((Site){part.form, lanes}), part.name);
}

static bool always_evaluates(const Expr *root, const Expr *operand)
{
    return root && root->count == 2 && root->type != TYPE_BOOL && root->args[1] == operand;
}

/* Every worker must reach a shuffle, so one is named wherever && or ?: might skip it. */
static bool deserves_name(const Scope *scope, const Expr *expr, const char *text)
{
    if (!scope->out || expr->op == OP_VAR || expr->op == OP_ELEMENT || expr->op == OP_ADDRESS)
        return false;
    bool is_shared = map_get(&scope->reached, expr) == expr;
    if (expr->op == OP_SHUFFLE)
        return !always_evaluates(scope->root, expr);
    return strlen(text) > (is_shared ? SHARED_PART : LONG_PART);
}

static const char *name_for_part(Printer *printer, const Expr *expr)
{
    if (expr->op == OP_READ)
        return format_text(printer->ctx, "%s_value", expr->tensor->name);
    return expr->op == OP_FIRST_LANES ? "live" : printer->scope->part_name;
}

const char *form_text(Printer *printer, Expr *expr, Form form)
{
    Scope *scope = printer->scope;
    bool is_root = expr == scope->root;
    expr = cheapest(printer->ctx, expr);
    /* A cast may print as nothing at all. */
    if (is_root && (expr->op == OP_CONVERT || expr->op == OP_BITCAST))
        scope->root = expr->args[0];
    form = expr->type == TYPE_BOOL && expr->lanes > 1 ? form : (Form)expr->type;
    const Part *known = map_get(&scope->parts, expr);
    if (known)
        return as_form(printer, *known, form, expr->lanes);

    Part part = {.form = form_towards(printer, expr, form)};
    part.name = node_text(printer, expr, part.form);
    if (!is_root && deserves_name(scope, expr, part.name)) {
        const char *type = type_text(printer, (Site){part.form, expr->lanes});
        const char *name = declare_name(printer, name_for_part(printer, expr));
        print_line(scope->out, scope->depth, "const %s %s = %s;", type, name, part.name);
        part.name = name;
        map_put(printer->ctx, &scope->parts, expr, duplicate(printer->ctx, &part, sizeof part));
    }
    return as_form(printer, part, form, expr->lanes);
}

const char *plain_text(Printer *printer, Expr *expr)
{
    return form_text(printer, expr, expr->type);
}

const char *print_expr(Printer *printer, Expr *expr)
{
    begin_statement(printer, NULL, 0, NULL, NULL, NULL);
    return plain_text(printer, expr);
}

const char *print_operand(Printer *printer, Expr *expr)
{
    return parenthesise(printer->ctx, print_expr(printer, expr), BINDS_PREFIX);
}
