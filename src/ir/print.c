/* Statements, functions, kernels and plans as text. */
#include "ir/print.h"

#include "ir/index.h"
#include "ir/print_expr.h"

enum { INDENT = 4 };

static const char *const store_operators[] = {
    [STORE_SET] = " = ",         [STORE_ADD] = " += ",      [STORE_ATOMIC] = " += atomic ",
    [STORE_ASYNC] = " = async ", [STORE_BULK] = " = bulk ", [STORE_STREAM] = " = stream ",
};

static void add(Writer *writer, const char *text)
{
    text_add(&writer->text, text);
}

static void start_line(Writer *writer, const char *text)
{
    text_format(&writer->text, "%*s%s", INDENT * writer->indent, "", text);
    map_clear(writer->ctx, &writer->defined);
    map_clear(writer->ctx, &writer->uses);
}

static const char *var_name(Writer *writer, const Var *var)
{
    return writer_name(writer, var, var->name);
}

static void write_list(Writer *writer, int count, Expr *const *exprs)
{
    add(writer, "[");
    for (int i = 0; i < count; i++) {
        add(writer, i ? ", " : "");
        write_expr(writer, exprs[i]);
    }
    add(writer, "]");
}

static void write_structs(Writer *writer, const Tensor *tensor)
{
    text_format(&writer->text, "%s: %s", writer_name(writer, tensor, tensor->name),
                naming_get(writer->ctx, &writer->globals, tensor->layout, tensor->layout->name));
    write_list(writer, tensor->rank - 1, tensor->dims);
    if (tensor_is_dense(writer->ctx, tensor))
        return;
    Expr *strides[MAX_RANK];
    for (int d = 0; d < tensor->rank - 1; d++)
        strides[d] = index_divided(writer->ctx, tensor->strides[d], tensor->layout->bytes);
    add(writer, " strides ");
    write_list(writer, tensor->rank - 1, strides);
}

/* A complex tensor is shown as its pairs, which is the same memory. */
static void write_tensor(Writer *writer, const Tensor *tensor)
{
    if (tensor->layout) {
        write_structs(writer, tensor);
        return;
    }
    text_format(&writer->text, "%s: %s", writer_name(writer, tensor, tensor->name),
                type_name(tensor->type));
    if (has_brackets(tensor))
        write_list(writer, tensor->rank, tensor->dims);
    if (!tensor_is_dense(writer->ctx, tensor)) {
        add(writer, " strides ");
        write_list(writer, tensor->rank, tensor->strides);
    }
}

static void declare(Writer *writer, const char *keyword, Tensors tensors)
{
    EACH (tensor, tensors) {
        start_line(writer, keyword);
        write_tensor(writer, *tensor);
        add(writer, "\n");
    }
}

static Tensors tensors_in(Context *ctx, Block block, Role role)
{
    Map seen = {0};
    Exprs nodes = block_nodes(ctx, block);
    Tensors tensors = {0};
    EACH (node, nodes) {
        Tensor *tensor = (*node)->tensor;
        if (tensor && tensor->role == role && map_add(ctx, &seen, tensor))
            PUSH(ctx, tensors, tensor);
    }
    return tensors;
}

static void write_ranges(Writer *writer, const char *before, Ranges ranges)
{
    EACH (range, ranges) {
        add(writer, range == ranges.items ? before : ", ");
        write_range(writer, range);
    }
}

/* The range of a subscript that is an index alone, if the target can carry it. */
static const Range *own_range(const Stmt *stmt, int d)
{
    const Expr *target = stmt->target;
    for (int earlier = 0; earlier < d; earlier++)
        if (target->args[earlier] == target->args[d])
            return NULL;
    EACH (range, stmt->ranges)
        if (target->args[d]->op == OP_VAR && target->args[d]->var == range->index)
            return target->detail >> d & 1 ? NULL : range;
    return NULL;
}

/* Whether the ranges, in their order, can all be given inside the target. */
static bool target_has_ranges(const Stmt *stmt)
{
    int found = 0;
    for (int d = 0; d < stmt->target->count; d++)
        found += found < stmt->ranges.count && own_range(stmt, d) == &stmt->ranges.items[found];
    return found == stmt->ranges.count;
}

static void write_plain_assignment(Writer *writer, const Stmt *stmt, const char *cast)
{
    const Tensor *tensor = stmt->target->tensor;
    bool has_ranges = target_has_ranges(stmt);
    for (int d = 0; d < tensor->rank; d++) {
        write_before_subscript(writer, tensor, d);
        if (has_ranges && own_range(stmt, d))
            write_range(writer, own_range(stmt, d));
        else
            write_subscript(writer, stmt->target, d);
    }
    write_before_subscript(writer, tensor, tensor->rank);
    add(writer, store_operators[stmt->mode]);
    if (cast)
        text_format(&writer->text, "%s(", cast);
    write_expr(writer, stmt->value);
    add(writer, cast ? ")" : "");
    if (!has_ranges)
        write_ranges(writer, " for ", stmt->ranges);
}

/* A call's result is narrowed when it is stored. In source a `local` is not, so it gets a cast. */
static void write_assignment(Writer *writer, const Stmt *stmt)
{
    const Tensor *tensor = stmt->target->tensor;
    bool narrows = writer->is_source && type_is_narrow(tensor->type) &&
                   (tensor->role == ROLE_TEMPORARY || tensor->role == ROLE_LOCAL);
    Stmt last = *stmt;
    if (narrows && stmt->mode == STORE_ADD) {
        write_plain_assignment(writer, stmt, NULL);
        add(writer, "\n");
        start_line(writer, "");
        last.mode = STORE_SET;
        last.value = stmt->target;
    }
    write_plain_assignment(writer, &last, narrows ? type_name(tensor->type) : NULL);
}

static void write_assertion(Writer *writer, const Stmt *stmt)
{
    add(writer, "assert ");
    write_expr(writer, stmt->value);
    add(writer, ", \"");
    for (const char *at = stmt->text; at && *at; at++)
        text_format(&writer->text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    add(writer, "\"");
    write_ranges(writer, " for ", stmt->ranges);
}

static void write_block(Writer *writer, Block block);

static void write_braces(Writer *writer, Block block, Tensors locals)
{
    add(writer, " {\n");
    writer->indent++;
    declare(writer, "local ", locals);
    write_block(writer, block);
    writer->indent--;
    start_line(writer, "}");
}

static void write_body(Writer *writer, Block block)
{
    write_braces(writer, block, (Tensors){0});
}

static void write_grid(Writer *writer, const Stmt *stmt)
{
    add(writer, "grid");
    write_ranges(writer, " ", stmt->ranges);
    if (stmt->workers > 1)
        text_format(&writer->text, " with %d workers", stmt->workers);
    writer->guards++;
    write_braces(writer, stmt->body, tensors_in(writer->ctx, stmt->body, ROLE_LOCAL));
    writer->guards--;
}

static void write_loop(Writer *writer, const Stmt *stmt)
{
    add(writer, stmt->kind == STMT_NEST ? "nest" : "for");
    write_ranges(writer, " ", stmt->ranges);
    if (stmt->step && !expr_is_int(stmt->step, 1)) {
        add(writer, " step ");
        write_expr(writer, stmt->step);
    }
    write_body(writer, stmt->body);
}

static void write_binding(Writer *writer, const Stmt *stmt)
{
    add(writer, var_name(writer, stmt->var));
    if (stmt->kind == STMT_LET)
        text_format(&writer->text, ": %s", type_name(stmt->var->type));
    if (stmt->kind == STMT_LET && stmt->var->lanes > 1)
        text_format(&writer->text, "x%d", stmt->var->lanes);
    add(writer, " = ");
    write_untyped(writer, stmt->value);
}

static void write_branch(Writer *writer, const Stmt *stmt)
{
    add(writer, stmt->kind == STMT_IF ? "if " : "while ");
    write_expr(writer, stmt->value);
    if (stmt->kind == STMT_LOOP && stmt->var) {
        text_format(&writer->text, " step %s += ", var_name(writer, stmt->var));
        write_expr(writer, stmt->step);
    }
    write_body(writer, stmt->body);
    if (stmt->otherwise.count) {
        add(writer, " else");
        write_body(writer, stmt->otherwise);
    }
}

static void write_return(Writer *writer, const Stmt *stmt)
{
    add(writer, "return ");
    write_expr(writer, stmt->value);
}

static void write_store(Writer *writer, const Stmt *stmt)
{
    write_expr(writer, stmt->target);
    add(writer, store_operators[stmt->mode]);
    write_expr(writer, stmt->value);
}

static void write_prefetch(Writer *writer, const Stmt *stmt)
{
    add(writer, "prefetch ");
    write_expr(writer, stmt->target);
}

static void write_await(Writer *writer, const Stmt *stmt)
{
    add(writer, "await all but ");
    write_expr(writer, stmt->step);
}

static void write_effect(Writer *writer, const Stmt *stmt)
{
    write_expr(writer, stmt->value);
}

static void write_word(Writer *writer, const Stmt *stmt)
{
    if (stmt->kind == STMT_COMMENT)
        text_format(&writer->text, "# %s", stmt->text);
    else
        add(writer, stmt->kind == STMT_BREAK   ? "break"
                    : stmt->kind == STMT_FENCE ? "fence"
                                               : "barrier");
}

static void write_block(Writer *writer, Block block)
{
    static void (*const writers[])(Writer *, const Stmt *) = {
        [STMT_ASSIGN] = write_assignment, [STMT_ASSERT] = write_assertion,
        [STMT_GRID] = write_grid,         [STMT_NEST] = write_loop,
        [STMT_FOR] = write_loop,          [STMT_LET] = write_binding,
        [STMT_SET] = write_binding,       [STMT_IF] = write_branch,
        [STMT_WHILE] = write_branch,      [STMT_RETURN] = write_return,
        [STMT_LOOP] = write_branch,       [STMT_BREAK] = write_word,
        [STMT_WRITE] = write_store,       [STMT_BARRIER] = write_word,
        [STMT_PREFETCH] = write_prefetch, [STMT_FENCE] = write_word,
        [STMT_COMMENT] = write_word,      [STMT_AWAIT] = write_await,
        [STMT_CALL] = write_effect,
    };
    EACH (stmt, block) {
        start_line(writer, (*stmt)->overlaps ? "meanwhile " : "");
        writers[(*stmt)->kind](writer, *stmt);
        add(writer, "\n");
        EACH (range, (*stmt)->ranges)
            writer_release(writer, range->index);
    }
}

static void write_function(Writer *writer, const Function *function)
{
    writer->values = (Naming){0};
    text_format(&writer->text, "fn %s(", writer_function_name(writer, function));
    EACH (param, function->params)
        text_format(&writer->text, "%s%s: %s", param == function->params.items ? "" : ", ",
                    var_name(writer, *param), type_name((*param)->type));
    add(writer, ")");
    write_body(writer, function->body);
    add(writer, "\n\n");
}

static void write_param(Writer *writer, const Param *param)
{
    if (param->tensor) {
        add(writer, param->tensor->role == ROLE_INOUT ? "inout " : "");
        write_tensor(writer, param->tensor);
        return;
    }
    const Var *scalar = param->scalar;
    text_format(&writer->text, "%s: %s", var_name(writer, scalar), type_name(scalar->declared));
    if (scalar->fallback) {
        add(writer, " = ");
        write_untyped(writer, scalar->fallback);
    }
}

static void write_signature(Writer *writer, const Kernel *kernel)
{
    text_format(&writer->text, "kernel %s(", kernel->name);
    bool in_outputs = false;
    EACH (param, kernel->params) {
        bool is_output = param->tensor && param->tensor->role == ROLE_OUTPUT;
        if (is_output && !in_outputs)
            add(writer, ") -> (");
        else if (param != kernel->params.items)
            add(writer, ", ");
        in_outputs = is_output;
        write_param(writer, param);
    }
    add(writer, ")");
}

static void write_tune(Writer *writer, const Var *tune)
{
    start_line(writer, "tune ");
    text_format(&writer->text, "%s in {", var_name(writer, tune));
    EACH (choice, tune->choices)
        text_format(&writer->text, "%s%lld", choice == tune->choices.items ? "" : ", ",
                    (long long)*choice);
    add(writer, "}\n");
}

/* The signature's names come first, so that nothing else can take them. */
static void write_kernel(Writer *writer, const Kernel *kernel)
{
    EACH (param, kernel->params) {
        if (param->tensor)
            writer_name(writer, param->tensor, param->tensor->name);
        else
            var_name(writer, param->scalar);
    }
    EACH (size, kernel->sizes)
        var_name(writer, *size);

    write_signature(writer, kernel);
    add(writer, " {\n");
    writer->indent++;
    EACH (tune, kernel->tunes)
        write_tune(writer, *tune);
    EACH (requirement, kernel->requirements) {
        start_line(writer, "require ");
        write_expr(writer, requirement->condition);
        add(writer, "\n");
    }
    declare(writer, writer->is_source ? "local " : "scratch ",
            tensors_in(writer->ctx, kernel->body, ROLE_TEMPORARY));
    write_block(writer, kernel->body);
    writer->indent--;
    add(writer, "}\n");
}

static void write_layout(Writer *writer, const StructType *layout)
{
    text_format(&writer->text, "struct %s {",
                naming_get(writer->ctx, &writer->globals, layout, layout->name));
    EACH (field, layout->fields) {
        text_format(&writer->text, "%s %s: %s", field == layout->fields.items ? "" : ",",
                    field->name, type_name(field->type));
        for (int d = 0; d < field->rank; d++)
            text_format(&writer->text, "%s%lld", d ? ", " : "[", (long long)field->dims[d]);
        add(writer, field->rank ? "]" : "");
    }
    add(writer, " }\n\n");
}

/* Gives the values after those that it has written. */
static const Value *write_values(Writer *writer, const Tensor *table, int d, const Value *values)
{
    enum { VALUES_A_LINE = 8 };
    if (d == table->rank) {
        add(writer, value_text(writer->ctx, *values, table->type));
        return values + 1;
    }
    add(writer, "[");
    for (int64_t i = 0; i < table->dims[d]->value.integer; i++) {
        if (i)
            add(writer, d + 1 < table->rank || i % VALUES_A_LINE == 0 ? ",\n    " : ", ");
        values = write_values(writer, table, d + 1, values);
    }
    add(writer, "]");
    return values;
}

/* The structs and tables that the writer has not written yet. */
static void write_globals(Writer *writer, const Kernel *kernel)
{
    Context *ctx = writer->ctx;
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->layout &&
            map_add(ctx, &writer->declared, param->tensor->layout))
            write_layout(writer, param->tensor->layout);
    Tensors tables = block_tables(ctx, kernel->body);
    EACH (table, tables) {
        if (!map_add(ctx, &writer->declared, *table))
            continue;
        text_format(&writer->text, "const %s: %s", writer_tensor_name(writer, *table),
                    type_name((*table)->type));
        write_list(writer, (*table)->rank, (*table)->dims);
        add(writer, " = ");
        write_values(writer, *table, 0, (*table)->values);
        add(writer, "\n\n");
    }
}

/* The kernel, after those of its functions that the writer has not written yet. */
static void write_source(Writer *writer, const Kernel *kernel)
{
    Context *ctx = writer->ctx;
    Text before = writer->text;
    Kernel live = *kernel; /* an unused temporary is an error in source */
    live.body = block_pruned(ctx, kernel->body);
    writer->text = (Text){ctx};
    writer->values = (Naming){0};
    writer->functions.count = 0;
    write_kernel(writer, &live);
    const char *definition = text_string(&writer->text);
    writer->text = before;
    write_globals(writer, &live);
    for (int i = 0; i < writer->functions.count; i++)
        write_function(writer, writer->functions.items[i]);
    add(writer, definition);
}

const char *kernels_source_text(Context *ctx, Kernels kernels)
{
    Writer writer = {ctx, {ctx}, .is_source = true};
    EACH (kernel, kernels)
        naming_get(ctx, &writer.callees, *kernel, (*kernel)->name);
    EACH (kernel, kernels) {
        add(&writer, kernel == kernels.items ? "" : "\n");
        write_source(&writer, *kernel);
    }
    return text_string(&writer.text);
}

const char *kernel_source_text(Context *ctx, const Kernel *kernel)
{
    return kernels_source_text(ctx, (Kernels){&kernel, 1, 1});
}

const char *kernel_block_text(Context *ctx, const Kernel *kernel)
{
    Writer writer = {ctx, {ctx}};
    write_kernel(&writer, kernel);
    return text_string(&writer.text);
}

static void write_phase(Writer *writer, const char *name, Block block)
{
    if (block.count == 0)
        return;
    start_line(writer, name);
    write_body(writer, block);
    add(writer, "\n");
}

static void write_pass(Writer *writer, const Pass *pass)
{
    start_line(writer, "launch ");
    text_format(&writer->text, "%s < ", var_name(writer, pass->program));
    write_expr(writer, pass->programs);
    if (pass->workers > 1)
        text_format(&writer->text, ", %s < %d", var_name(writer, pass->worker), pass->workers);
    text_format(&writer->text, ", width %d {\n", pass->width);
    writer->indent++;
    declare(writer, "local ", pass->locals);
    write_phase(writer, "setup", pass->setup);
    write_block(writer, pass->body);
    write_phase(writer, "finish", pass->finish);
    writer->indent--;
    start_line(writer, "}\n");
}

static void write_repeat(Writer *writer, const Pass *pass)
{
    start_line(writer, "launch ");
    text_format(&writer->text, "number %d again", pass->repeats);
    EACH (tensor, pass->scratch)
        text_format(&writer->text, "%s%s", tensor == pass->scratch.items ? ", on " : ", ",
                    writer_name(writer, *tensor, (*tensor)->name));
    add(writer, "\n");
}

static void write_in_loops(Writer *writer, const Plan *plan, int at)
{
    const Pass *pass = &plan->passes.items[at];
    for (int depth = loops_kept(plan, at); depth < pass->loops.count; depth++) {
        start_line(writer, "for");
        write_ranges(writer, " ", pass->loops.items[depth]->ranges);
        add(writer, " {\n");
        writer->indent++;
    }
    (pass->repeats ? write_repeat : write_pass)(writer, pass);
    for (int depth = pass->loops.count; depth > loops_kept(plan, at + 1); depth--) {
        writer->indent--;
        start_line(writer, "}\n");
    }
}

static void write_plan(Writer *writer, const Plan *plan)
{
    text_format(&writer->text, "plan %s", config_text(writer->ctx, plan->config));
    if (!expr_is_int(plan->when, true)) {
        add(writer, " when ");
        write_expr(writer, plan->when);
    }
    EACH (tensor, plan->aligned)
        text_format(&writer->text, "%s%s", tensor == plan->aligned.items ? " aligned " : ", ",
                    (*tensor)->name);
    add(writer, " {\n");
    writer->indent++;
    declare(writer, "scratch ", plan->scratch);
    for (int at = 0; at < plan->passes.count; at++)
        write_in_loops(writer, plan, at);
    writer->indent--;
    add(writer, "}\n");
}

const char *plans_text(Context *ctx, Plans plans)
{
    Text text = {ctx};
    EACH (plan, plans) {
        Writer writer = {ctx, text};
        add(&writer, plan == plans.items ? "" : "\n");
        write_plan(&writer, plan);
        text = writer.text;
    }
    return text_string(&text);
}

const char *expr_text(Context *ctx, const Expr *expr)
{
    Writer writer = {ctx, {ctx}};
    write_expr(&writer, expr);
    return text_string(&writer.text);
}
