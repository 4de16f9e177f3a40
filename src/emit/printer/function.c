/* Prints the functions that a kernel calls, once for each lane count. */
#include "emit/printer/function.h"

#include "emit/printer/expression.h"
#include "emit/printer/names.h"
#include "emit/printer/operation.h"
#include "emit/printer/pattern.h"
#include "lower/table.h"
#include "lower/vectorise.h"

#include <string.h>

/* In simple instructions: what a function may cost and still be forced inline, and what it counts
 * for in its callers otherwise. */
enum { INLINE_LIMIT = 300, CALL_COST = 20 };

enum { LONGEST_QUOTED_SOURCE = 94 };

static int inlined_cost(Printer *printer, const Function *function)
{
    int *cost = map_get(&printer->costs, function);
    if (cost)
        return *cost;
    cost = NEW(printer->ctx, int);
    Exprs nodes = block_nodes(printer->ctx, function->body);
    EACH (node, nodes) {
        int own =
            (*node)->op == OP_CALL ? inlined_cost(printer, (*node)->function) : (*node)->count > 0;
        *cost += own > INLINE_LIMIT ? CALL_COST : own;
    }
    map_put(printer->ctx, &printer->costs, function, cost);
    return *cost;
}

static const char *parameters_text(Printer *printer, const Function *function)
{
    Names parameters = {0};
    for (int i = 0; i < function->params.count; i++) {
        const Var *var = function->params.items[i];
        Form form = parameter_form(printer, function, i, var->lanes);
        const char *type = type_text(printer, (Site){form, var->lanes});
        const char *text =
            format_text(printer->ctx, "%s %s", type, declare_var(printer, var, form));
        PUSH(printer->ctx, parameters, text);
    }
    return parameters.count ? join_names(printer->ctx, parameters, ", ") : "void";
}

static const char *lane_by_lane_body(Printer *printer, Function *scalar, const Function *vector,
                                     int lanes)
{
    Names args = {0};
    EACH (var, vector->params) {
        const char *text = format_text(printer->ctx, "%s%s", printer_var_name(printer, *var),
                                       (*var)->lanes > 1 ? ".lane[k]" : "");
        PUSH(printer->ctx, args, text);
    }
    const char *callee = function_helper(printer, scalar, 1, 0);
    return lane_loop(printer, type_text(printer, (Site){scalar->result, lanes}), lanes,
                     call_text(printer->ctx, callee, args.count, args.items));
}

/* A value that is named only to be returned needs no name. */
static void return_directly(Block *body)
{
    if (body->count < 2)
        return;
    Stmt *named = body->items[body->count - 2];
    const Stmt *last = body->items[body->count - 1];
    if (named->kind == STMT_LET && last->kind == STMT_RETURN && last->value->op == OP_VAR &&
        last->value->var == named->var) {
        named->kind = STMT_RETURN;
        body->count--;
    }
}

static const char *body_text(Printer *printer, const Function *function)
{
    Text text = {printer->ctx};
    Block body = block_pruned(printer->ctx, with_table_reads(printer->ctx, function->body));
    return_directly(&body);
    Map used = {0};
    Exprs nodes = {0};
    block_collect(printer->ctx, body, &used, &nodes);
    EACH (var, function->params)
        if (!map_get(&used, expr_var(printer->ctx, *var)))
            print_line(&text, 1, "(void)%s;", printer_var_name(printer, *var));
    map_clear(printer->ctx, &used);
    print_block(printer, &text, body, 1);
    return text_string(&text);
}

static const char *name_stem(Context *ctx, const Function *function)
{
    Text stem = {ctx};
    /* Compilers keep the names that begin with an underscore. */
    text_format(&stem, "%s%s", function->name[0] == '_' ? "fn" : "", function->name);
    if (function->part)
        text_format(&stem, "_%s", function->part);
    bool has_suffix = function->suffix && *function->suffix;
    text_format(&stem, "_%s", has_suffix ? function->suffix : type_name(function->result));
    return text_string(&stem);
}

static const char *definition_text(Printer *printer, const Function *function,
                                   const char *signature, const char *body)
{
    Text out = {printer->ctx};
    const char *source = function->source;
    if (source && !strchr(source, '\n') && strlen(source) <= LONGEST_QUOTED_SOURCE)
        print_line(&out, 0, "/* %s */", comment_text(printer->ctx, source));
    bool is_forced = inlined_cost(printer, function) <= INLINE_LIMIT;
    print_line(&out, 0, "%s %s", is_forced ? printer->dialect->forced : printer->dialect->plain,
               signature);
    text_format(&out, "{\n%s}\n", body);
    return text_string(&out);
}

/* Each export has Functions of its own, so equal ones are found by their text. */
static const char *print_function(Printer *printer, Function *scalar, int lanes, unsigned uniform)
{
    Context *ctx = printer->ctx;
    const Dialect *dialect = printer->dialect;
    Scope *scope = printer->scope;
    bool is_loop = lanes > 1 && dialect->layout == LAYOUT_ARRAYS;
    const Function *function = scalar;
    if (lanes > 1)
        function = vectorise_function(ctx, &printer->guarded, scalar, lanes, uniform,
                                      printer->dialect->layout == LAYOUT_REGISTERS);
    scope->result = function_result_form(printer, function, lanes);
    scope->usual_mask = mask_form_for(printer, scope->result, lanes);
    if (is_loop) {
        declare_name(printer, "k");
        declare_name(printer, "result");
    }
    const char *parameters = parameters_text(printer, function);
    const char *body = is_loop ? lane_by_lane_body(printer, scalar, function, lanes)
                               : body_text(printer, function);
    const char *type = type_text(printer, (Site){scope->result, lanes});
    const char *stem = name_stem(ctx, function);
    const char *key = format_text(ctx, "%s %s %d(%s)%s", type, stem, lanes, parameters, body);
    const char *name = helpers_find(&printer->helpers, key);
    if (name)
        return name;
    name = helper_name(printer, stem, lanes, 1, "");
    const char *signature = format_text(ctx, "%s %s(%s)", type, name, parameters);
    helpers_add(&printer->helpers, key, name,
                is_loop ? helper_text(printer, dialect->forced, signature, body)
                        : definition_text(printer, scalar, signature, body));
    return name;
}

const char *function_helper(Printer *printer, Function *function, int lanes, unsigned uniform)
{
    const char *key = format_text(printer->ctx, "%p %d %u", (void *)function, lanes, uniform);
    const char *name = map_get_named(&printer->functions, key);
    if (name)
        return name;
    Scope *caller = printer->scope;
    printer_begin_function(printer);
    name = print_function(printer, function, lanes, uniform);
    printer->scope = caller;
    map_put_named(printer->ctx, &printer->functions, key, (void *)name);
    return name;
}
