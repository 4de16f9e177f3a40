/* Adds outputs that hold copies of temporaries. With `t` shown:
 *
 *     t[i] = x[i] * 2                  t[i] = x[i] * 2
 *     y[i] = t[i] + 1         ->       y[i] = t[i] + 1
 *                                      shown_t[i] = t[i]
 *
 * The copy is made where the temporary's name goes out of scope: at the end of the kernel, or of
 * each turn of the loop that declares it. */
#include "transform/derivative.h"

#include "base/text.h"

typedef struct Copy {
    const Var *loop;
    Stmt stmt;
} Copy;

typedef LIST(Copy) Copies;

static _Noreturn void refuse_name(Context *ctx, const Kernel *kernel, const char *name)
{
    Names names = {0};
    EACH (temporary, kernel->temporaries)
        if (!temporary->in_grid)
            names_add_once(ctx, &names, temporary->name);
    const char *note = names.count ? format_text(ctx, "it has %s%s", join_names(ctx, names, ", "),
                                                 suggestion(ctx, name, names))
                                   : "it has none that can be shown";
    fail_with_note(ctx, NOWHERE, note, "%s has no temporary called '%s'", kernel->name, name);
}

/* Those outside any grid. Two loops, or two calls, may each declare one of a name. */
static Temporaries find_temporaries(Context *ctx, const Kernel *kernel, const char *name)
{
    Temporaries found = {0};
    const Temporary *in_grid = NULL;
    EACH (temporary, kernel->temporaries) {
        if (same_text(temporary->name, name) && temporary->in_grid)
            in_grid = temporary;
        else if (same_text(temporary->name, name))
            PUSH(ctx, found, *temporary);
    }
    if (!found.count && in_grid)
        fail_with_note(ctx, in_grid->position,
                       "copy it to a 'local' that is declared before the grid, and show that",
                       "'%s' cannot be shown, since each program of its grid has its own", name);
    if (!found.count)
        refuse_name(ctx, kernel, name);
    return found;
}

/* The caller allocates an output, and knows nothing of `tune` constants. */
static void refuse_tuned(Context *ctx, const Temporary *temporary, Expr *expr)
{
    Exprs variables = expr ? expr_find(ctx, expr, OP_VAR) : (Exprs){0};
    EACH (variable, variables) {
        const Var *var = (*variable)->var;
        if (var->kind == VAR_TUNE)
            fail_with_note(ctx, temporary->position,
                           format_text(ctx, "bind it with -D %s=%lld", var->name,
                                       (long long)var->choices.items[0]),
                           "'%s' cannot be shown, since its range depends on the tuning of %s",
                           temporary->name, var->name);
    }
}

static Tensor scalar_like(Context *ctx, const Temporary *temporary)
{
    Type type = temporary->value->type;
    if (!temporary->imaginary)
        return (Tensor){temporary->name, .type = type, .declared = type};
    return (Tensor){temporary->name, .type = type,
                    .declared = type == TYPE_F64 ? TYPE_C128 : TYPE_C64, .rank = 1,
                    .dims = {expr_int(ctx, 2)}};
}

static Tensor *output_for(Context *ctx, const Temporary *temporary, Map *taken)
{
    Tensor like = temporary->tensor ? *temporary->tensor : scalar_like(ctx, temporary);
    const char *name = vacant_name(ctx, like.name, "_", taken, NULL);
    map_put_named(ctx, taken, name, ctx);
    Tensor *output = tensor_new(ctx, name, ROLE_OUTPUT, like.type, like.rank, like.dims);
    output->declared = like.declared;
    output->position = temporary->position;
    for (int d = 0; d < output->rank; d++) {
        refuse_tuned(ctx, temporary, output->dims[d]);
        refuse_tuned(ctx, temporary, temporary->starts[d]);
    }
    return output;
}

/* Of one half, if it is complex: statements never range over the pair. */
static Copy copy_of(Context *ctx, const Temporary *temporary, Tensor *output, int half)
{
    Stmt stmt = {STMT_ASSIGN, temporary->position};
    int rank = tensor_declared_rank(output);
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < rank; d++) {
        Range range = range_new(ctx, format_text(ctx, "i%d", d), expr_int(ctx, 0), output->dims[d]);
        PUSH(ctx, stmt.ranges, range);
        subscripts[d] = expr_var(ctx, range.index);
    }
    subscripts[rank] = expr_int(ctx, half);
    stmt.target = expr_load(ctx, output, subscripts, 0);
    stmt.value = temporary->tensor ? expr_load(ctx, temporary->tensor, subscripts, 0)
                 : half            ? temporary->imaginary
                                   : temporary->value;
    return (Copy){temporary->loop, stmt};
}

static Block with_copies(Context *ctx, Block block, const Var *loop, Copies copies)
{
    Block result = {0};
    EACH (item, block) {
        Stmt *stmt = block_add(ctx, &result, **item);
        if (stmt->kind == STMT_FOR)
            stmt->body = with_copies(ctx, stmt->body, stmt->ranges.items[0].index, copies);
    }
    EACH (copy, copies)
        if (copy->loop == loop)
            block_add(ctx, &result, copy->stmt);
    return result;
}

Kernel *transform_show(Context *ctx, const Kernel *kernel, Names names)
{
    Kernel *result = duplicate(ctx, kernel, sizeof *kernel);
    result->params = (Params){0};
    result->temporaries = (Temporaries){0};
    APPEND(ctx, result->params, kernel->params);
    Map taken = signature_names(ctx, kernel, true);
    Copies copies = {0};
    EACH (name, names) {
        Temporaries found = find_temporaries(ctx, kernel, *name);
        EACH (temporary, found) {
            Tensor *output = output_for(ctx, temporary, &taken);
            PUSH(ctx, result->params, (Param){output});
            for (int half = 0; half <= (output->declared != output->type); half++)
                PUSH(ctx, copies, copy_of(ctx, temporary, output, half));
            temporary->tensor = output;
            PUSH(ctx, result->temporaries, *temporary);
        }
    }
    result->body = with_copies(ctx, kernel->body, NULL, copies);
    return result;
}
