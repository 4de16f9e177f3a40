/* Prints statements. */
#include "emit/printer/expression.h"
#include "emit/printer/names.h"
#include "emit/printer/operation.h"
#include "emit/printer/pattern.h"
#include "emit/printer/write.h"

#include "ir/access.h"
#include "ir/runs.h"
#include <stdlib.h>
#include <string.h>

/* The names that a block declares are free again after it. */
static void print_nested(Printer *printer, Text *out, Block block, int depth, int declared)
{
    Scope *scope = printer->scope;
    int counters = scope->counters.count;
    print_block(printer, out, block, depth + 1);
    scope->counters.count = counters;
    while (scope->declared.count > declared)
        map_put_named(printer->ctx, &scope->in_use, scope->declared.items[--scope->declared.count],
                      NULL);
}

/* Whether it is one statement, with no line before it and no braces of its own. */
static bool needs_no_braces(Block block, const char *text)
{
    if (block.count != 1 || block.items[0]->kind == STMT_LET ||
        block.items[0]->kind == STMT_COMMENT)
        return false;
    const char *end = strstr(text, ";\n");
    return end && !end[2];
}

/* A body that turns out to need no braces is printed again without them. */
static void print_compound(Printer *printer, Text *out, int depth, const char *head, Block block,
                           int declared)
{
    size_t start = out->length;
    print_line(out, depth, "%s {", head);
    size_t body = out->length;
    print_nested(printer, out, block, depth, declared);
    if (!needs_no_braces(block, out->bytes + body)) {
        print_line(out, depth, "}");
        return;
    }
    const char *line = copy_text(out->ctx, out->bytes + body, out->length - body);
    out->length = start;
    print_line(out, depth, "%s", head);
    text_add(out, line);
}

static const char *statement_value(Printer *printer, Text *out, int depth, const char *name,
                                   Expr *value, Form form)
{
    const char *part = name ? format_text(printer->ctx, "%s_part", name) : "part";
    begin_statement(printer, out, depth, part, value, NULL);
    return form_text(printer, value, form);
}

/* The number of a counter like `var` whose loops have ended, or -1. */
static int spare_counter(const Scope *scope, const Var *var)
{
    EACH (counter, scope->counters)
        if (!counter->is_busy && counter->var->type == var->type &&
            same_text(counter->var->name, var->name))
            return (int)(counter - scope->counters.items);
    return -1;
}

/* The same, and `var` then stands for that counter. */
static int take_counter(Printer *printer, const Var *var)
{
    Scope *scope = printer->scope;
    int number = spare_counter(scope, var);
    if (number >= 0) {
        Counter *counter = &scope->counters.items[number];
        counter->is_busy = true;
        map_put(printer->ctx, &scope->names, var, (void *)printer_var_name(printer, counter->var));
    }
    return number;
}

static void print_let(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    const Var *var = stmt->var;
    if (!stmt->value) {
        const char *type = type_text(printer, (Site){var->type, var->lanes});
        print_line(out, depth, "%s %s%s;", type, declare_var(printer, var, var->type),
                   var->length ? format_text(printer->ctx, "[%d]", var->length) : "");
        return;
    }
    Expr *value = expr_splat(printer->ctx, stmt->value, var->lanes);
    Form form = natural_form(printer, value);
    const char *text = statement_value(printer, out, depth, var->name, value, form);
    const char *type = type_text(printer, (Site){form, var->lanes});
    print_line(out, depth, "%s%s %s = %s;", var->is_mutable ? "" : "const ", type,
               declare_var(printer, var, form), text);
}

/* As "x += y" where the value is "x + y". */
static const char *assignment_text(Context *ctx, const char *name, const char *value)
{
    size_t length = strlen(name);
    if (strncmp(value, name, length) == 0) {
        const char *rest = value + length;
        int separator;
        Precedence precedence = separator_at(rest, &separator);
        if (separator == 3 && strchr("+-*", rest[1]) && precedence_of(rest + 3) > precedence)
            return format_text(ctx, "%s %c= %s", name, rest[1], unparenthesised(ctx, rest + 3));
    }
    return format_text(ctx, "%s = %s", name, value);
}

static void print_set(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    const Var *var = stmt->var;
    Expr *value = expr_splat(printer->ctx, stmt->value, var->lanes);
    const char *text =
        statement_value(printer, out, depth, var->name, value, form_of_var(printer, var));
    const char *target =
        stmt->target ? print_expr(printer, stmt->target) : printer_var_name(printer, var);
    print_line(out, depth, "%s;", assignment_text(printer->ctx, target, text));
}

static void print_if(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    Context *ctx = printer->ctx;
    const char *condition = statement_value(printer, out, depth, NULL, stmt->value, TYPE_BOOL);
    if (stmt->is_rare)
        condition = APPLY(printer, "rarely", ((Site){TYPE_BOOL, 1}), condition);
    int declared = printer->scope->declared.count;
    if (stmt->otherwise.count == 0) {
        print_compound(printer, out, depth, format_text(ctx, "if (%s)", condition), stmt->body,
                       declared);
        return;
    }
    print_line(out, depth, "if (%s) {", condition);
    print_nested(printer, out, stmt->body, depth, declared);
    Block rest = stmt->otherwise;
    for (; rest.count == 1 && rest.items[0]->kind == STMT_IF; rest = rest.items[0]->otherwise) {
        print_line(out, depth, "} else if (%s) {", print_expr(printer, rest.items[0]->value));
        print_nested(printer, out, rest.items[0]->body, depth, declared);
    }
    if (rest.count > 0) {
        print_line(out, depth, "} else {");
        print_nested(printer, out, rest, depth, declared);
    }
    print_line(out, depth, "}");
}

/* A scalar has no masked store, so its mask becomes an `if`. */
static void print_store(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    Context *ctx = printer->ctx;
    Expr *target = stmt->target;
    if (target->lanes > 1 || expr_is_int(target->args[2], true)) {
        print_write(printer, out, stmt, depth);
        return;
    }
    Stmt write = *stmt, guard = {STMT_IF, .value = target->args[2]};
    write.target = expr_rebuild(ctx, target,
                                (Expr *[]){target->args[0], target->args[1], expr_bool(ctx, true)});
    block_add(ctx, &guard.body, write);
    print_if(printer, out, &guard, depth);
}

static const char *step_text(Printer *printer, const Var *var, Expr *step)
{
    const char *name = printer_var_name(printer, var);
    if (!step || expr_is_int(step, 1))
        return format_text(printer->ctx, "%s++", name);
    return format_text(printer->ctx, "%s += %s", name, print_expr(printer, step));
}

/* Whether a loop's body can neither change it nor make it costly to repeat. */
static bool is_steady(Context *ctx, Expr *expr)
{
    return !uses_mutable(ctx, expr) && !expr->reads && expr_find(ctx, expr, OP_CALL).count == 0;
}

/* With no `end`, the loop has a condition of its own. */
static void print_counted_for(Printer *printer, Text *out, int depth, const Stmt *loop,
                              const Var *var, const char *start, const char *end)
{
    Context *ctx = printer->ctx;
    int declared = printer->scope->declared.count;
    int counter = take_counter(printer, var);
    const char *name =
        counter < 0 ? declare_var(printer, var, var->type) : printer_var_name(printer, var);
    const char *first =
        counter < 0 ? declaration(ctx, printer_scalar_type(printer, var->type), name) : name;
    const char *test =
        end ? format_text(ctx, "%s < %s", name, end) : print_expr(printer, loop->value);
    bool unrolls = loop->is_unrolled || loop->asks_unrolling;
    bool has_pragma = printer->dialect->has_unroll_pragma;
    if (unrolls && has_pragma)
        text_add(out, "#pragma unroll\n");
    const char *head =
        format_text(ctx, "%sfor (%s = %s; %s; %s)", unrolls && !has_pragma ? "KILN_UNROLL " : "",
                    first, start, test, step_text(printer, var, loop->step));
    print_compound(printer, out, depth, head, loop->body, declared);
    if (counter >= 0)
        printer->scope->counters.items[counter].is_busy = false;
}

static void print_for(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    Context *ctx = printer->ctx;
    Range range = stmt->ranges.items[0];
    const char *type = printer_scalar_type(printer, range.index->type);
    const char *start = statement_value(printer, out, depth, NULL, range.start, TYPE_BOOL);
    const char *end = statement_value(printer, out, depth, NULL, range.end, TYPE_BOOL);
    if (!is_steady(ctx, range.end)) {
        const char *name = declare_name(printer, format_text(ctx, "%s_end", range.index->name));
        print_line(out, depth, "const %s %s = %s;", type, name, end);
        end = name;
    }
    print_counted_for(printer, out, depth, stmt, range.index, start,
                      parenthesise(ctx, end, BINDS_SUM));
}

/* The loop starts its counter, and declares it unless it is an earlier one. */
static void print_first_loop(Printer *printer, Text *out, const Stmt *start, const Stmt *loop,
                             int depth)
{
    const char *first = statement_value(printer, out, depth, NULL, start->value, TYPE_BOOL);
    print_counted_for(printer, out, depth, loop, start->var, first, NULL);
}

static void print_loop(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    const char *head = print_expr(printer, stmt->value);
    if (stmt->kind == STMT_WHILE)
        head = format_text(printer->ctx, "while (%s)", head);
    else
        head = format_text(printer->ctx, "for (; %s; %s)", head,
                           step_text(printer, stmt->var, stmt->step));
    print_compound(printer, out, depth, head, stmt->body, printer->scope->declared.count);
}

static int compare_ages(const void *a, const void *b)
{
    return (*(const Var *const *)a)->id - (*(const Var *const *)b)->id;
}

/* Declares a part's parameter, and gives its argument in the `caller`. Arrays and the variables
 * that the part sets are passed by address. */
static const char *pass_variable(Printer *printer, Scope *caller, const Uses *uses, const Var *var,
                                 Names *parameters)
{
    Context *ctx = printer->ctx;
    Scope *own = printer->scope;
    printer->scope = caller;
    Form form = form_of_var(printer, var);
    const char *argument = printer_var_name(printer, var);
    printer->scope = own;

    bool is_set = map_get(&uses->written, var);
    const char *type = type_text(printer, (Site){form, var->lanes});
    const char *name = declare_var(printer, var, form);
    PUSH(ctx, *parameters,
         format_text(ctx, "%s%s %s%s", var->length && !is_set ? "const " : "", type,
                     var->length || is_set ? "*" : "", name));
    if (var->length || !is_set)
        return argument;
    map_put(ctx, &own->names, var, format_text(ctx, "*%s", name));
    return *argument == '*' ? argument + 1 : format_text(ctx, "&%s", argument);
}

/* The most turns of an unrolled nest that is inside at least `depth` other loops. */
static int64_t unrolled_turns(Block block, int depth)
{
    int64_t most = depth <= 0;
    EACH (item, block) {
        const Stmt *stmt = *item;
        bool loops = stmt->kind == STMT_LOOP || (stmt->kind == STMT_FOR && !stmt->is_unrolled);
        int64_t turns = unrolled_turns(stmt->body, depth - loops);
        turns *= stmt->is_unrolled ? stmt->ranges.items[0].end->low : 1;
        most = turns > most ? turns : most;
    }
    return most;
}

/* A compiler finds registers for a large tile more surely in a function of its own, and a profiler
 * then shows it. One tile alone is too short to repay a call. Vectors and changing variables would
 * have to pass through memory. */
static bool is_worth_calling(const Stmt *part, const Uses *uses)
{
    enum { LARGE_TILE = 8, DEEP_NEST = 3 };
    EACH (var, uses->vars)
        if ((*var)->lanes > 1 || map_get(&uses->written, *var))
            return false;
    return unrolled_turns(part->body, DEEP_NEST) >= LARGE_TILE;
}

static bool only_prefetches(Block block)
{
    EACH (stmt, block)
        if ((*stmt)->is_unrolled ? !only_prefetches((*stmt)->body) : (*stmt)->kind != STMT_PREFETCH)
            return false;
    return true;
}

/* A variable from outside that turns a part's prefetching on, or NULL. The caller tests it, and
 * passes a constant, so that each inlined copy's loop has no test. */
static const Var *prefetch_flag(Block block, const Uses *uses)
{
    const Var *flag = NULL;
    for (int i = 0; i < block.count && !flag; i++) {
        const Stmt *stmt = block.items[i];
        bool prefetches = stmt->kind == STMT_IF && stmt->value->op == OP_VAR &&
                          !stmt->value->var->is_mutable && uses_var(uses, stmt->value->var) &&
                          only_prefetches(stmt->body);
        flag = prefetches ? stmt->value->var : prefetch_flag(stmt->body, uses);
    }
    return flag;
}

/* Among the part's arguments, or -1. */
static int flag_position(const Stmt *part, const Uses *uses, bool is_called)
{
    const Var *flag = is_called ? NULL : prefetch_flag(part->body, uses);
    for (int i = 0; i < uses->vars.count; i++)
        if (uses->vars.items[i] == flag)
            return uses->tensors.count + i;
    return -1;
}

static void print_call(Text *out, int depth, const char *name, Names arguments, int flag)
{
    if (flag < 0) {
        print_line(out, depth, "%s;", call_text(out->ctx, name, arguments.count, arguments.items));
        return;
    }
    print_line(out, depth, "if (%s)", arguments.items[flag]);
    arguments.items[flag] = "true";
    print_call(out, depth + 1, name, arguments, -1);
    print_line(out, depth, "else");
    arguments.items[flag] = "false";
    print_call(out, depth + 1, name, arguments, -1);
}

static bool calls_a_part(Context *ctx, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        Uses uses = stmt->kind == STMT_PART ? block_uses(ctx, stmt->body) : (Uses){0};
        if ((stmt->kind == STMT_PART && is_worth_calling(stmt, &uses)) ||
            calls_a_part(ctx, stmt->body) || calls_a_part(ctx, stmt->otherwise))
            return true;
    }
    return false;
}

/* In a call, gcc warns of const memory that it has not seen written. */
static const char *buffer_parameter(Printer *printer, const Uses *uses, const Tensor *tensor,
                                    bool reaches_a_call)
{
    bool is_const = !uses_for_writing(uses, tensor) && (tensor_is_param(tensor) || !reaches_a_call);
    return format_text(printer->ctx, "%s%s *%s%s", is_const ? "const " : "",
                       printer_element_type(printer, tensor->type),
                       tensor->role == ROLE_LOCAL ? "__restrict " : "",
                       printer_tensor_name(printer, tensor));
}

/* Its buffers come first, then its values from the outermost in. */
static void print_part(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    Context *ctx = printer->ctx;
    Scope *caller = printer->scope;
    Uses uses = block_uses(ctx, stmt->body);
    SORT(uses.vars, compare_ages);
    Names arguments = {0}, parameters = {0};
    EACH (tensor, uses.tensors)
        PUSH(ctx, arguments, printer_tensor_name(printer, *tensor));

    printer_begin_function(printer);
    bool is_called = is_worth_calling(stmt, &uses);
    bool reaches_a_call = is_called || calls_a_part(ctx, stmt->body);
    EACH (tensor, uses.tensors)
        PUSH(ctx, parameters, buffer_parameter(printer, &uses, *tensor, reaches_a_call));
    EACH (var, uses.vars)
        PUSH(ctx, arguments, pass_variable(printer, caller, &uses, *var, &parameters));
    Text body = {ctx};
    print_block(printer, &body, stmt->body, 1);
    printer->scope = caller;

    PartText part = {stmt->text, join_names(ctx, parameters, ", "), text_string(&body), is_called,
                     features_used(ctx, stmt->body)};
    const char *name = printer->define_part(printer->part_data, part);
    print_call(out, depth, name, arguments, flag_position(stmt, &uses, is_called));
}

static void print_statement(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    switch (stmt->kind) {
    case STMT_LET:
        print_let(printer, out, stmt, depth);
        break;
    case STMT_SET:
        print_set(printer, out, stmt, depth);
        break;
    case STMT_IF:
        print_if(printer, out, stmt, depth);
        break;
    case STMT_FOR:
        print_for(printer, out, stmt, depth);
        break;
    case STMT_WHILE:
    case STMT_LOOP:
        print_loop(printer, out, stmt, depth);
        break;
    case STMT_RETURN:
        print_line(out, depth, "return %s;",
                   statement_value(printer, out, depth, NULL, stmt->value, printer->scope->result));
        break;
    case STMT_CALL:
        print_line(out, depth, "%s;",
                   statement_value(printer, out, depth, NULL, stmt->value, TYPE_BOOL));
        break;
    case STMT_PART:
        print_part(printer, out, stmt, depth);
        break;
    case STMT_BREAK:
        print_line(out, depth, "break;");
        break;
    case STMT_WRITE:
        print_store(printer, out, stmt, depth);
        break;
    case STMT_PREFETCH:
        begin_statement(printer, NULL, 0, NULL, NULL, NULL);
        print_line(out, depth, "%s;", prefetch_text(printer, stmt->target, stmt->is_far));
        break;
    case STMT_BARRIER:
    case STMT_FENCE: {
        const char *operation = stmt->kind == STMT_FENCE ? "fence" : "barrier";
        const char *text = apply(printer, operation, (Site){TYPE_BOOL, 1}, NULL);
        if (*text)
            print_line(out, depth, "%s;", text);
        break;
    }
    case STMT_COMMENT:
        print_line(out, depth, "/* %s */", comment_text(printer->ctx, stmt->text));
        break;
    default:
        fail(printer->ctx, stmt->position, "internal: a statement was not lowered");
    }
}

/* Prints a counter's start, and the statements up to `end`, which step it. */
static void print_counted(Printer *printer, Text *out, Block block, int at, int end, int depth)
{
    Scope *scope = printer->scope;
    const Stmt *start = block.items[at];
    if (spare_counter(scope, start->var) >= 0 && block.items[at + 1]->kind == STMT_LOOP)
        print_first_loop(printer, out, start, block.items[++at], depth);
    int counter = take_counter(printer, start->var);
    if (counter < 0) {
        print_let(printer, out, start, depth);
        counter = scope->counters.count;
        PUSH(printer->ctx, scope->counters, (Counter){start->var, true});
    } else if (block.items[at] == start) {
        print_set(printer, out, start, depth);
    }
    while (++at < end)
        print_statement(printer, out, block.items[at], depth);
    scope->counters.items[counter].is_busy = false;
}

void print_block(Printer *printer, Text *out, Block block, int depth)
{
    for (int at = 0, end; at < block.count; at = end) {
        end = counter_end(block, at);
        if (end == at + 2 && block.items[at + 1]->kind == STMT_LOOP)
            print_first_loop(printer, out, block.items[at], block.items[at + 1], depth);
        else if (end > at + 1)
            print_counted(printer, out, block, at, end, depth);
        else
            print_statement(printer, out, block.items[at], depth);
    }
}
