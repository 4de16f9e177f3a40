/* Sizes and takes the workspace that a caller lends. It is laid out as
 *
 *     C's flag for a bad rank | a checked kernel's record | the plan's scratch | each thread's own
 *
 * and each part starts at a multiple of 64 bytes. */
#include "emit/workspace.h"

#include "emit/checks.h"

enum { RECORD_BYTES = RECORD_LENGTH * sizeof(int64_t) };

static const Loan loans[TARGET_COUNT] = {
    [TARGET_C] = {"_part", "const kiln_team *", "team", "kiln_member", "c/team_declarations.h"},
    [TARGET_CUDA] = {"_with", "void *", "workspace", "char *", "cuda/workspace_declarations.h"},
    [TARGET_OPENCL] = {"_with", "cl_mem", "workspace", "kiln_room",
                       "opencl/workspace_declarations.h"},
};

const Loan *target_loan(Target target)
{
    return loans[target].suffix ? &loans[target] : NULL;
}

/* ---- Signatures ---- */

static void add_vars(Context *ctx, Map *vars, Expr *expr)
{
    Exprs uses = expr_find(ctx, expr, OP_VAR);
    EACH (use, uses)
        map_add(ctx, vars, (*use)->var);
}

static void add_dimension_vars(Context *ctx, Map *vars, const Tensor *tensor)
{
    for (int d = 0; tensor && d < tensor->rank; d++)
        add_vars(ctx, vars, tensor->dims[d]);
}

static void add_range_vars(Context *ctx, Map *vars, Block block)
{
    EACH (stmt, block) {
        EACH (range, (*stmt)->ranges)
            add_vars(ctx, vars, range->end);
        add_range_vars(ctx, vars, (*stmt)->body);
    }
}

/* A range counts as a dimension, since a schedule may store whatever is computed over it. */
static Map dimension_vars(Context *ctx, const Kernel *kernel)
{
    Map vars = {0};
    EACH (param, kernel->params)
        add_dimension_vars(ctx, &vars, param->tensor);
    add_range_vars(ctx, &vars, kernel->body);
    Exprs nodes = block_nodes(ctx, kernel->body);
    EACH (node, nodes) {
        if ((*node)->op == OP_LOAD)
            add_dimension_vars(ctx, &vars, (*node)->tensor);
        else if ((*node)->op == OP_REDUCE)
            add_vars(ctx, &vars, (*node)->args[2]);
    }
    return vars;
}

Fields workspace_arguments(Context *ctx, const Kernel *kernel, Fields arguments)
{
    Map used = dimension_vars(ctx, kernel);
    Fields sizes = {0};
    EACH (argument, arguments)
        if (argument->var && (argument->var->kind == VAR_SIZE || map_get(&used, argument->var)))
            PUSH(ctx, sizes, *argument);
    return sizes;
}

static const char *spare_name(Context *ctx, Fields arguments, const char *wanted)
{
    Map taken = {0};
    EACH (argument, arguments)
        map_put_named(ctx, &taken, argument->name, argument);
    return vacant_name(ctx, wanted, "_", &taken, NULL);
}

Fields workspace_parameters(Unit *unit, const Routine *routine, Fields arguments)
{
    Context *ctx = unit->ctx;
    Fields own = workspace_arguments(ctx, routine->kernel, arguments);
    if (unit->backend->target == TARGET_C)
        PUSH(ctx, own, (Field){"int", spare_name(ctx, arguments, "threads")});
    return own;
}

Field loan_parameter(Unit *unit, Fields arguments)
{
    const Loan *loan = &loans[unit->backend->target];
    return (Field){loan->type, spare_name(unit->ctx, arguments, loan->name)};
}

/* ---- NAME_workspace ---- */

static const Var *unknown_var(Context *ctx, const Routine *routine, Expr *expr)
{
    Map known = {0};
    EACH (field, routine->workspace_fields)
        map_add(ctx, &known, field->var);
    Exprs uses = expr_find(ctx, expr, OP_VAR);
    EACH (use, uses)
        if (!map_get(&known, (*use)->var))
            return (*use)->var;
    return NULL;
}

bool workspace_knows(Context *ctx, const Routine *routine, Expr *expr)
{
    return !unknown_var(ctx, routine, expr);
}

int64_t thread_workspace_bytes(Launches launches)
{
    int64_t most = 0;
    EACH (launch, launches)
        most = launch->workspace_bytes > most ? launch->workspace_bytes : most;
    return most ? most + LINE_BYTES : 0;
}

/* Its lines are printed plan by plan, and each time the host's printer must give the same names. */
static Fields begin_workspace_function(Unit *unit, const Routine *routine)
{
    return name_arguments(unit->ctx, unit->host, routine->kernel, unit->backend->target,
                          unit->set->name);
}

void note_workspace(Unit *unit, Routine *routine, const Plan *plan, Launches launches, Expr *when)
{
    Context *ctx = unit->ctx;
    Fields arguments = begin_workspace_function(unit, routine);
    Names parts = {0};
    EACH (scratch, plan->scratch) {
        const Var *stranger = unknown_var(ctx, routine, scratch_elements(ctx, *scratch));
        if (stranger)
            fail_with_note(ctx, routine->kernel->position, "bind it with -D, or leave out --team",
                           "the scratch of '%s' depends on '%s', which no dimension uses",
                           routine->entry->name, stranger->name);
        PUSH(ctx, parts, scratch_bytes_text(unit, *scratch));
    }
    long long each = thread_workspace_bytes(launches);
    if (each)
        PUSH(ctx, parts,
             format_text(ctx, "kiln_mul(%s, %lld)", spare_name(ctx, arguments, "threads"), each));
    if (!parts.count || expr_is_int(when, 0))
        return;

    Text lines = {ctx};
    if (expr_is_int(when, 1))
        print_line(&lines, 1, "{");
    else
        print_line(&lines, 1, "if (%s) {", print_expr(unit->host, when));
    print_line(&lines, 2, "const int64_t kiln_parts[] = {%s};", join_names(ctx, parts, ", "));
    print_line(&lines, 2, "kiln_bytes = kiln_enough(kiln_bytes, kiln_parts, %d);", parts.count);
    print_line(&lines, 1, "}");
    if (!names_have(routine->workspace_lines, text_string(&lines)))
        PUSH(unit->lasting, routine->workspace_lines,
             copy_string(unit->lasting, text_string(&lines)));
}

/* The checks that need nothing but its own arguments. */
static Kernel sizes_only(Context *ctx, const Routine *routine)
{
    Kernel kernel = *routine->kernel;
    kernel.requirements = (Requirements){0};
    EACH (requirement, routine->kernel->requirements)
        if (workspace_knows(ctx, routine, requirement->condition))
            PUSH(ctx, kernel.requirements, *requirement);
    return kernel;
}

void add_workspace_function(Unit *unit, Text *out, const Routine *routine)
{
    Context *ctx = unit->ctx;
    bool is_c = unit->backend->target == TARGET_C;
    Fields arguments = begin_workspace_function(unit, routine);
    print_line(out, 0, "int64_t %s(%s)", routine->workspace_name,
               parameters_text(ctx, workspace_parameters(unit, routine, arguments)));
    text_add(out, "{\n");
    Fields own = workspace_arguments(ctx, routine->kernel, arguments);
    EACH (argument, own)
        if (argument->var->kind != VAR_SIZE || argument->var->low < 0)
            print_line(out, 1, "(void)%s;", argument->name);
    if (is_c)
        add_refusal(out, format_text(ctx, "%s < 1", spare_name(ctx, arguments, "threads")), "-1");
    Kernel checked = sizes_only(ctx, routine);
    add_checks(unit, out, &checked, "-1");

    int head =
        (is_c ? 2 * LINE_BYTES : 0) + (routine->kernel->record ? RECORD_BYTES + LINE_BYTES : 0);
    if (!routine->workspace_lines.count) {
        text_format(out, "    return %d;\n}\n\n", head);
        return;
    }
    text_format(out, "    int64_t kiln_bytes = 0;\n%s",
                join_names(ctx, routine->workspace_lines, ""));
    if (head)
        print_line(out, 1, "return kiln_bytes < 0 ? -1 : kiln_bytes + %d;", head);
    else
        print_line(out, 1, "return kiln_bytes;");
    text_add(out, "}\n\n");
}

/* ---- The twin ---- */

void add_loan_opening(Unit *unit, Text *out, const Routine *routine, Fields arguments)
{
    Context *ctx = unit->ctx;
    Target target = unit->backend->target;
    const char *lent = loan_parameter(unit, arguments).name;
    Names values = {0};
    Fields sizes = workspace_arguments(ctx, routine->kernel, arguments);
    EACH (size, sizes)
        PUSH(ctx, values, size->name);
    if (target == TARGET_C)
        PUSH(ctx, values, format_text(ctx, "%s ? %s->size : 0", lent, lent));
    print_line(out, 1, "%s;", declaration(ctx, loans[target].kept_type, "kiln_loan"));
    add_refusal(out,
                format_text(ctx, "!kiln_accept(&kiln_loan, %s, %s(%s))", lent,
                            routine->workspace_name, join_names(ctx, values, ", ")),
                "KILN_BAD_ARGUMENT");
}
