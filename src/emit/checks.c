/* The tests that an entry point makes of its arguments, in arithmetic that cannot overflow. */
#include "emit/checks.h"

#include "ir/access.h"

typedef struct Checker {
    Context *ctx;
    Printer *printer;
    Text *out;
    const char *result;
    Map tested;  /* expressions whose arithmetic has been tested */
    Map shapes;  /* from an array's values to its name */
    Map bounded; /* tensors that fit if their one size is in bounds */
} Checker;

static bool can_overflow(const Expr *expr)
{
    bool is_arithmetic =
        expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_MUL || expr->op == OP_NEG;
    return is_arithmetic && expr->type == TYPE_I64;
}

/* Sums and products pass KILN_OVERFLOW on. Anything else prints as usual. */
static const char *checked_text(Context *ctx, Printer *printer, Expr *expr)
{
    if (!can_overflow(expr))
        return print_expr(printer, expr);
    const char *a = checked_text(ctx, printer, expr->args[0]);
    if (expr->op == OP_NEG)
        return format_text(ctx, "kiln_mul(%s, -1)", a);
    Expr *right = expr->op == OP_SUB ? expr_unary(ctx, OP_NEG, expr->args[1]) : expr->args[1];
    const char *b = checked_text(ctx, printer, right);
    return format_text(ctx, "kiln_%s(%s, %s)", expr->op == OP_MUL ? "mul" : "add", a, b);
}

void add_refusal(Text *out, const char *condition, const char *result)
{
    print_line(out, 1, "if (%s)", condition);
    print_line(out, 2, "return %s;", result);
}

static void refuse_any(Checker *checker, Names conditions)
{
    if (conditions.count)
        add_refusal(checker->out, join_names(checker->ctx, conditions, " || "), checker->result);
}

/* A quotient or a comparison would hide an overflow in its operands, so those are tested first. */
static void test_hidden_arithmetic(Checker *checker, Expr *expr, Map *seen, Names *conditions)
{
    Context *ctx = checker->ctx;
    if (map_get(seen, expr))
        return;
    map_put(ctx, seen, expr, expr);
    for (int i = 0; i < expr->count; i++) {
        Expr *operand = expr->args[i];
        test_hidden_arithmetic(checker, operand, seen, conditions);
        if (can_overflow(expr) || !can_overflow(operand) || map_get(&checker->tested, operand))
            continue;
        map_put(ctx, &checker->tested, operand, operand);
        const char *value = checked_text(ctx, checker->printer, operand);
        PUSH(ctx, *conditions, format_text(ctx, "%s == KILN_OVERFLOW", value));
    }
}

static void test_operands(Checker *checker, Expr *const *exprs, int count)
{
    Names conditions = {0};
    Map seen = {0};
    for (int i = 0; i < count; i++)
        test_hidden_arithmetic(checker, exprs[i], &seen, &conditions);
    refuse_any(checker, conditions);
}

/* The bytes that each step of `size` adds to a dense tensor whose other dimensions are constants;
 * 0 for any other tensor. A bound on that size is all the testing that it needs. */
static int64_t bytes_per_step(Context *ctx, const Tensor *tensor, const Var *size)
{
    int64_t bytes = type_info[tensor->type].bytes;
    int uses = 0;
    for (int d = 0; d < tensor->rank; d++) {
        const Expr *dim = tensor->dims[d];
        if (dim->op == OP_VAR && dim->var == size)
            uses++;
        else if (dim->op != OP_CONST || dim->value.integer <= 0 ||
                 __builtin_mul_overflow(bytes, dim->value.integer, &bytes))
            return 0;
    }
    return uses == 1 && size->low >= 0 && tensor_is_dense(ctx, tensor) ? bytes : 0;
}

static int64_t most_bytes_per_step(Checker *checker, const Kernel *kernel, const Var *size)
{
    int64_t most = 0;
    EACH (param, kernel->params) {
        int64_t bytes = param->tensor ? bytes_per_step(checker->ctx, param->tensor, size) : 0;
        if (bytes)
            map_put(checker->ctx, &checker->bounded, param->tensor, checker);
        most = bytes > most ? bytes : most;
    }
    return most;
}

/* The kernel's code may rely on these bounds. */
static void check_sizes(Checker *checker, const Kernel *kernel)
{
    Context *ctx = checker->ctx;
    Names conditions = {0};
    EACH (size, kernel->sizes) {
        const char *name = printer_var_name(checker->printer, *size);
        long long low = (*size)->low, high = (*size)->high;
        if (low > INT64_MIN)
            PUSH(ctx, conditions, format_text(ctx, "%s < %lld", name, low));
        if (high < INT64_MAX)
            PUSH(ctx, conditions, format_text(ctx, "%s > %lld", name, high));
        long long bytes = most_bytes_per_step(checker, kernel, *size);
        if (bytes)
            PUSH(ctx, conditions, format_text(ctx, "%s > (INT64_C(1) << 62) / %lld", name, bytes));
    }
    refuse_any(checker, conditions);
}

static const char *array_of(Checker *checker, const Tensor *tensor, Expr *const *values,
                            const char *kind)
{
    Context *ctx = checker->ctx;
    test_operands(checker, values, tensor->rank);
    Names parts = {0};
    for (int d = 0; d < tensor->rank; d++)
        PUSH(ctx, parts, checked_text(ctx, checker->printer, values[d]));
    const char *list = join_names(ctx, parts, ", ");
    const char *name = map_get_named(&checker->shapes, list);
    if (name)
        return name;
    name = printer_fresh_name(checker->printer, format_text(ctx, "%s_%s", tensor->name, kind));
    map_put_named(ctx, &checker->shapes, list, (void *)name);
    print_line(checker->out, 1, "const int64_t %s[] = {%s};", name, list);
    return name;
}

static bool has_constant_layout(const Tensor *tensor)
{
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->dims[d]->op != OP_CONST || tensor->strides[d]->op != OP_CONST)
            return false;
    return true;
}

static const char *misfit_condition(Checker *checker, const Tensor *tensor)
{
    Context *ctx = checker->ctx;
    int bytes = type_info[tensor->type].bytes;
    const char *shape = array_of(checker, tensor, tensor->dims, "shape");
    if (tensor_is_dense(ctx, tensor))
        return format_text(ctx, "!kiln_fits(%s, %d, %d)", shape, tensor->rank, bytes);
    const char *strides = array_of(checker, tensor, tensor->strides, "strides");
    return format_text(ctx, "!kiln_fits_strided(%s, %s, %d, %d)", shape, strides, tensor->rank,
                       bytes);
}

static void check_tensors(Checker *checker, const Kernel *kernel)
{
    Names conditions = {0};
    Map listed = {0};
    EACH (param, kernel->params) {
        if (!param->tensor || has_constant_layout(param->tensor) ||
            map_get(&checker->bounded, param->tensor))
            continue;
        const char *condition = misfit_condition(checker, param->tensor);
        if (!map_get_named(&listed, condition))
            PUSH(checker->ctx, conditions, condition);
        map_put_named(checker->ctx, &listed, condition, checker);
    }
    refuse_any(checker, conditions);
}

Requirements entry_requirements(Context *ctx, const Kernel *kernel)
{
    Requirements tested = {0};
    EACH (requirement, kernel->requirements)
        if (!expr_is_int(requirement->condition, 1) && !uses_tunes(ctx, requirement->condition))
            PUSH(ctx, tested, *requirement);
    return tested;
}

void add_checks(Unit *unit, Text *out, const Kernel *kernel, const char *result)
{
    Context *ctx = unit->ctx;
    Checker checker = {ctx, unit->host, out, result};
    check_sizes(&checker, kernel);
    check_tensors(&checker, kernel);
    Requirements requirements = entry_requirements(ctx, kernel);
    EACH (requirement, requirements) {
        test_operands(&checker, &requirement->condition, 1);
        add_refusal(out, format_text(ctx, "!%s", print_operand(unit->host, requirement->condition)),
                    result);
    }
}

Expr *scratch_elements(Context *ctx, const Tensor *scratch)
{
    Expr *elements = expr_int(ctx, 1);
    for (int d = 0; d < scratch->rank; d++) {
        /* A range that ends before it starts is empty. */
        Expr *dim = scratch->dims[d];
        if (dim->low < 0)
            dim = expr_binary(ctx, OP_MAX, dim, expr_int(ctx, 0));
        elements = expr_mul(ctx, elements, dim);
    }
    return elements;
}

const char *scratch_bytes_text(Unit *unit, const Tensor *scratch)
{
    Context *ctx = unit->ctx;
    Expr *bytes = expr_int(ctx, type_info[scratch->type].bytes);
    return checked_text(ctx, unit->host, expr_mul(ctx, scratch_elements(ctx, scratch), bytes));
}

const char *add_scratch_sizes(Unit *unit, Text *out, const Plan *plan)
{
    Names sizes = {0};
    EACH (scratch, plan->scratch)
        PUSH(unit->ctx, sizes, scratch_bytes_text(unit, *scratch));
    const char *name = printer_fresh_name(unit->host, "bytes");
    print_line(out, 1, "const int64_t %s[] = {%s};", name, join_names(unit->ctx, sizes, ", "));
    return name;
}
