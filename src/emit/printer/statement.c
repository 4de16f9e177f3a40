/* Prints statements. */
#include "emit/printer/state.h"

#include <string.h>

/* The names that a block declares are free again after it. */
static void print_nested(Printer *printer, Text *out, Block block, int depth, int declared)
{
    Scope *scope = printer->scope;
    print_block(printer, out, block, depth + 1);
    while (scope->declared.count > declared)
        map_put_named(printer->ctx, &scope->in_use, scope->declared.items[--scope->declared.count],
                      NULL);
}

static bool is_one_line(Block block, const char *text)
{
    const char *newline = strchr(text, '\n');
    return block.count == 1 && block.items[0]->kind != STMT_LET &&
           block.items[0]->kind != STMT_COMMENT && newline && !newline[1];
}

/* A body that turns out to be one line is printed again, without the braces. */
static void print_compound(Printer *printer, Text *out, int depth, const char *head, Block block,
                           int declared)
{
    size_t start = out->length;
    print_line(out, depth, "%s {", head);
    size_t body = out->length;
    print_nested(printer, out, block, depth, declared);
    if (!is_one_line(block, out->bytes + body)) {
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

static void print_let(Printer *printer, Text *out, const Stmt *stmt, int depth)
{
    const Var *var = stmt->var;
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
    print_line(out, depth, "%s;",
               assignment_text(printer->ctx, printer_var_name(printer, var), text));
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
    Exprs vars = expr_find(ctx, expr, OP_VAR);
    EACH (var, vars)
        if ((*var)->var->is_mutable)
            return false;
    return !expr->reads && expr_find(ctx, expr, OP_CALL).count == 0;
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
    int declared = printer->scope->declared.count;
    const char *index = declare_var(printer, range.index, range.index->type);
    const char *head =
        format_text(ctx, "for (%s %s = %s; %s < %s; %s)", type, index, start, index,
                    parenthesise(ctx, end, BINDS_SUM), step_text(printer, range.index, stmt->step));
    print_compound(printer, out, depth, head, stmt->body, declared);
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
    case STMT_BREAK:
        print_line(out, depth, "break;");
        break;
    case STMT_WRITE:
        print_write(printer, out, stmt, depth);
        break;
    case STMT_PREFETCH:
        begin_statement(printer, NULL, 0, NULL, NULL, NULL);
        print_line(out, depth, "%s;", prefetch_text(printer, stmt->target));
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

void print_block(Printer *printer, Text *out, Block block, int depth)
{
    EACH (stmt, block)
        print_statement(printer, out, *stmt, depth);
}
