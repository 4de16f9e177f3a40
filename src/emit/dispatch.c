/* The host functions of one routine in one section: one for each plan, and the chooser that picks
 * among them by device, sizes and alignment. */
#include "emit/dispatch.h"

#include "emit/checks.h"
#include "emit/gather.h"
#include "emit/pass.h"
#include "emit/signature.h"
#include "emit/workspace.h"

#include <string.h>

/* A plan, as its chooser sees it. */
typedef struct Candidate {
    const char *function;
    Expr *when;
    Names conditions;
    const char *guard; /* without which it is not compiled, or NULL */
    const Plan *plan;
    Launches launches;
} Candidate;

typedef LIST(Candidate) Candidates;

typedef struct Dispatcher {
    Context *ctx;
    Unit *unit;
    Section *section;
    Routine *routine;
    const char *callee; /* the result */
} Dispatcher;

Names pointer_conditions(Context *ctx, const Routine *routine, const Plan *plan, Launches launches)
{
    (void)launches;
    Names conditions = {0};
    EACH (tensor, plan->aligned) {
        if (!tensor_is_param(*tensor))
            continue;
        const char *pointer = field_text(ctx, routine, (Param){*tensor});
        PUSH(ctx, conditions, format_text(ctx, "(uintptr_t)%s %% 16 == 0", pointer));
    }
    return conditions;
}

/* Begins a host function that works out `exprs`. */
static Text begin_host_function(Dispatcher *dispatcher, Exprs exprs)
{
    Context *ctx = dispatcher->ctx;
    Printer *host = dispatcher->unit->host;
    Text body = {ctx};
    printer_begin_function(host);
    printer_fresh_name(host, "args");
    Map seen = {0};
    Exprs nodes = {0};
    EACH (expr, exprs)
        expr_collect(ctx, *expr, &seen, &nodes);
    EACH (field, dispatcher->routine->fields)
        EACH (node, nodes)
            if ((*node)->op == OP_VAR && (*node)->var == field->var)
                add_unpacking(&body, host, dispatcher->routine, (*node)->var);
    return body;
}

static const char *define_host_function(Dispatcher *dispatcher, const char *role, const Text *body,
                                        unsigned features)
{
    Context *ctx = dispatcher->ctx;
    Definition definition = {
        .name = function_name(ctx, dispatcher->section, dispatcher->routine,
                              featured_role(ctx, role, features)),
        .head = "static int ",
        .parameters = format_text(ctx, "%s *args", dispatcher->routine->args_type),
        .body = text_string(body),
        .guard = feature_guard(ctx, features),
    };
    return unit_define(dispatcher->unit, dispatcher->routine, &dispatcher->section->plans,
                       definition);
}

/* What the host works out to run a plan. */
static Exprs plan_sizes(Context *ctx, const Plan *plan)
{
    Exprs sizes = {0};
    EACH (pass, plan->passes) {
        PUSH(ctx, sizes, pass->programs);
        for (int depth = 0; depth < pass->loops.count; depth++) {
            PUSH(ctx, sizes, pass_loop(pass, depth).start);
            PUSH(ctx, sizes, pass_loop(pass, depth).end);
        }
    }
    EACH (scratch, plan->scratch)
        PUSH(ctx, sizes, scratch_elements(ctx, *scratch));
    return sizes;
}

/* Gives the name of what each thread of a team runs, or NULL. */
static const char *add_team_plan(Dispatcher *dispatcher, const Plan *plan, Launches launches)
{
    Unit *unit = dispatcher->unit;
    if (!dispatcher->routine->twin_name || !unit->backend->add_team_launches || !launches.count)
        return NULL;
    Text body = begin_host_function(dispatcher, plan_sizes(dispatcher->ctx, plan));
    unit->backend->add_team_launches(unit, &body, dispatcher->routine, plan, launches);
    return define_host_function(dispatcher, "team_plan", &body, plan_features(plan));
}

static Candidate add_plan(Dispatcher *dispatcher, const Plan *plan)
{
    Context *ctx = dispatcher->ctx;
    Unit *unit = dispatcher->unit;
    Routine *routine = dispatcher->routine;
    Launches launches = add_passes(unit, dispatcher->section, routine, plan);
    const char *team_plan = add_team_plan(dispatcher, plan, launches);
    Text body = begin_host_function(dispatcher, plan_sizes(ctx, plan));
    if (team_plan)
        add_refusal(&body, "args->kiln_loan", format_text(ctx, "%s(args)", team_plan));
    unit->backend->add_launches(unit, &body, routine, plan, launches);
    return (Candidate){define_host_function(dispatcher, "plan", &body, plan_features(plan)),
                       plan->when,
                       unit->backend->conditions(ctx, routine, plan, launches),
                       feature_guard(ctx, plan_features(plan)),
                       plan,
                       launches};
}

static bool always_runs(const Candidate *candidate)
{
    return expr_is_int(candidate->when, 1) && !candidate->conditions.count;
}

static bool is_covered(Candidates earlier, const Candidate *candidate)
{
    EACH (other, earlier)
        if (other->function == candidate->function && other->when == candidate->when &&
            other->conditions.count == candidate->conditions.count)
            return true;
    return false;
}

static Candidates add_plans(Dispatcher *dispatcher, Plans plans)
{
    Candidates candidates = {0};
    EACH (plan, plans) {
        if (candidates.count && always_runs(&candidates.items[candidates.count - 1]))
            break;
        if (expr_is_int(plan->when, 0))
            continue;
        Candidate candidate = add_plan(dispatcher, plan);
        if (!is_covered(candidates, &candidate))
            PUSH(dispatcher->ctx, candidates, candidate);
    }
    return candidates;
}

/* A plan's memory counts wherever the sizes do not rule the plan out. */
static void note_workspaces(Dispatcher *dispatcher, Candidates candidates)
{
    Context *ctx = dispatcher->ctx;
    Routine *routine = dispatcher->routine;
    Expr *is_reached = expr_bool(ctx, true);
    EACH (candidate, candidates) {
        bool is_tested = candidate < candidates.items + candidates.count - 1 &&
                         workspace_knows(ctx, routine, candidate->when);
        note_workspace(dispatcher->unit, routine, candidate->plan, candidate->launches,
                       is_tested ? expr_and(ctx, is_reached, candidate->when) : is_reached);
        if (is_tested && !candidate->conditions.count)
            is_reached = expr_and(ctx, is_reached, expr_not(ctx, candidate->when));
    }
}

/* The last candidate is taken untested, unless something follows to fall back on. */
static const char *candidates_text(Dispatcher *dispatcher, Candidates candidates, int depth,
                                   bool falls_back)
{
    Context *ctx = dispatcher->ctx;
    Text out = {ctx};
    for (int i = 0; i < candidates.count; i++) {
        const Candidate *candidate = &candidates.items[i];
        bool is_last = i == candidates.count - 1 && (!falls_back || always_runs(candidate));
        Names tests = {0};
        if (!is_last && !expr_is_int(candidate->when, 1)) {
            Printer *host = dispatcher->unit->host;
            Op op = candidate->when->op;
            bool is_bare = !candidate->conditions.count || (op >= OP_EQ && op <= OP_LE);
            PUSH(ctx, tests, (is_bare ? print_expr : print_operand)(host, candidate->when));
        }
        APPEND(ctx, tests, candidate->conditions);
        if (candidate->guard)
            text_format(&out, "#if %s\n", candidate->guard);
        if (!is_last)
            print_line(&out, depth, "if (%s)", join_names(ctx, tests, " && "));
        print_line(&out, depth + !is_last, "return %s(args);", candidate->function);
        if (candidate->guard)
            text_add(&out, "#endif\n");
    }
    return text_string(&out);
}

/* As the generated code takes it: a magnitude, and at least 1. No size means the threads. */
static double coordinate(const Choice *choice, const Var *size)
{
    double value = size ? (double)config_get(choice->sizes, size->name, 1) : choice->threads;
    return value < 0 ? -value : value == 0 ? 1 : value;
}

static int distinct_coordinates(const Variants *variants, const Var *size)
{
    int count = 0;
    EACH (tuned, variants->tuned) {
        const Tuned *first = variants->tuned.items;
        while (coordinate(first->choice, size) != coordinate(tuned->choice, size))
            first++;
        count += first == tuned;
    }
    return count;
}

/* The sizes in which the choices differ; NULL stands for the threads. The generated code bisects by
 * the first, so that is the one with most values. */
static Vars telling_sizes(Context *ctx, const Kernel *kernel, const Variants *variants)
{
    Vars telling = {0};
    bool has_threads = variants->tuned.items[0].choice->machine.target == TARGET_C;
    for (int i = 0, most = 0; i < kernel->sizes.count + has_threads; i++) {
        Var *size = i < kernel->sizes.count ? kernel->sizes.items[i] : NULL;
        int values = distinct_coordinates(variants, size);
        if (values < 2)
            continue;
        PUSH(ctx, telling, size);
        if (values > most) {
            telling.items[telling.count - 1] = telling.items[0];
            telling.items[0] = size;
            most = values;
        }
    }
    return telling;
}

/* Of the table of choices. */
typedef struct Row {
    int device, place;
    double first_size;
    const Tuned *tuned;
} Row;

typedef LIST(Row) Rows;

static int compare_rows(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    if (a->device != b->device)
        return a->device - b->device;
    return a->first_size != b->first_size ? (a->first_size < b->first_size ? -1 : 1)
                                          : a->place - b->place;
}

/* A family with no choices of its own is given its members'. A lone member then needs none. */
static Rows choice_rows(Unit *unit, const Variants *variants, Vars sizes)
{
    Rows rows = {0};
    EACH (tuned, variants->tuned) {
        DeviceKey own = tuned->choice->device;
        bool has_family = false, has_relative = false;
        EACH (other, variants->tuned) {
            DeviceKey key = other->choice->device;
            has_family |= same_text(key.family, own.family) && !key.key;
            has_relative |= same_text(key.family, own.family) && !same_text(key.key, own.key);
        }
        Row row = {device_number(unit, own), (int)(tuned - variants->tuned.items),
                   sizes.count ? coordinate(tuned->choice, sizes.items[0]) : 1, tuned};
        if (has_family || has_relative)
            PUSH(unit->ctx, rows, row);
        row.device = device_number(unit, (DeviceKey){NULL, own.family});
        if (!has_family)
            PUSH(unit->ctx, rows, row);
    }
    SORT(rows, compare_rows);
    return rows;
}

static void add_choice_row(Context *ctx, Text *out, const Row *row, Vars sizes)
{
    const Choice *choice = row->tuned->choice;
    Names values = {0};
    EACH (size, sizes)
        PUSH(ctx, values, format_text(ctx, "%.17g", coordinate(choice, *size)));
    text_format(out, "        /* %s */\n", comment_text(ctx, choice_note(choice)));
    print_line(out, 2, "{%d, %d, %d, {%s}},", row->device, row->tuned->variant, row->place,
               sizes.count ? join_names(ctx, values, ", ") : "1");
}

/* Declares what it needs in `out`, and gives the expression for the variant's number. */
static const char *add_selection(Dispatcher *dispatcher, Text *out, const Variants *variants)
{
    Context *ctx = dispatcher->ctx;
    Unit *unit = dispatcher->unit;
    Vars sizes = telling_sizes(ctx, dispatcher->routine->kernel, variants);
    unit->most_sizes = sizes.count > unit->most_sizes ? sizes.count : unit->most_sizes;
    const char *choices = printer_fresh_name(unit->host, "choices");
    text_format(out, "    static const kiln_choice %s[] = {\n", choices);
    Rows rows = choice_rows(unit, variants, sizes);
    EACH (row, rows)
        add_choice_row(ctx, out, row, sizes);
    text_add(out, "    };\n");

    const char *threads =
        dispatcher->routine->twin_name
            ? "(args->kiln_loan ? args->kiln_loan->team->size : (KILN_THREAD_COUNT))"
            : "(KILN_THREAD_COUNT)";
    Names values = {0};
    EACH (size, sizes) {
        const char *value =
            *size ? field_text(ctx, dispatcher->routine, (Param){.scalar = *size}) : threads;
        PUSH(ctx, values, format_text(ctx, "(double)%s", value));
    }
    const char *array = sizes.count ? printer_fresh_name(unit->host, "sizes") : "NULL";
    if (sizes.count)
        print_line(out, 1, "const double %s[] = {%s};", array, join_names(ctx, values, ", "));
    return format_text(ctx, "kiln_choose(%s, %d, %s, %s, %d)", choices, rows.count,
                       unit->backend->device, array, sizes.count);
}

static void add_cases(Dispatcher *dispatcher, Text *out, const Variants *variants,
                      const Candidates *candidates)
{
    Context *ctx = dispatcher->ctx;
    const char *usual = candidates_text(dispatcher, candidates[0], 2, false);
    bool falls_back = variants->falls_back;
    Text cases = {ctx};
    for (int i = 1; i < variants->all.count; i++) {
        const char *text = candidates_text(dispatcher, candidates[i], 2, falls_back);
        if (!same_text(text, usual))
            text_format(&cases, "    case %d:\n%s%s", i, text,
                        falls_back ? "        break;\n" : "");
    }
    if (cases.length) {
        const char *selection = add_selection(dispatcher, out, variants);
        print_line(out, 1, "switch (%s) {", selection);
        text_format(out, "%s    default:\n%s    }\n", text_string(&cases),
                    falls_back ? "        break;\n" : usual);
    }
    if (!cases.length || falls_back)
        text_add(out, candidates_text(dispatcher, candidates[0], 1, false));
}

static const char *add_variants(Dispatcher dispatcher)
{
    Context *ctx = dispatcher.ctx;
    Variants variants = gather_variants(dispatcher.unit, dispatcher.section, dispatcher.routine);
    Candidates *candidates = NEW_ARRAY(ctx, Candidates, variants.all.count);
    for (int i = 0; i < variants.all.count; i++)
        candidates[i] = add_plans(&dispatcher, variants.all.items[i]);

    Exprs tests = {0};
    Names functions = {0};
    for (int i = 0; i < variants.all.count; i++) {
        if (dispatcher.routine->twin_name)
            note_workspaces(&dispatcher, candidates[i]);
        int untested = i == 0 || !variants.falls_back;
        EACH (candidate, candidates[i]) {
            if (candidate < candidates[i].items + candidates[i].count - untested)
                PUSH(ctx, tests, candidate->when);
            if (!functions.count || candidate->function != functions.items[0])
                PUSH(ctx, functions, candidate->function);
        }
    }
    if (functions.count == 1)
        return functions.items[0];
    Text body = begin_host_function(&dispatcher, tests);
    add_cases(&dispatcher, &body, &variants, candidates);
    return define_host_function(&dispatcher, "choose", &body, 0);
}

static void add_routine_here(Unit *unit, void *data)
{
    Dispatcher *dispatcher = data;
    dispatcher->ctx = unit->ctx;
    dispatcher->callee = add_variants(*dispatcher);
}

const char *add_routine(Unit *unit, Section *section, Routine *routine)
{
    Dispatcher dispatcher = {NULL, unit, section, routine};
    unit_scoped(unit, add_routine_here, &dispatcher);
    return dispatcher.callee;
}
