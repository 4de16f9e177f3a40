/* Finds the subscripts, divisions and assertions that may fail, and the conditions that they are
 * under. */
#include "transform/faults.h"

#include "ir/access.h"

/* A value that is shared among branches is visited once for each way to reach it. */
enum { MOST_VISITS = 20000 };

typedef struct Search {
    FaultFinder *finder;
    Position position;
    Faults found;
    int visits;
} Search;

/* Takes the same steps as a function, and looks for one kind of fault in them. It gives 0 if there
 * is none; else the first subscript that is out of range, or true for a division. */
typedef struct Watcher {
    Function *function;
    Fault fault; /* the first of that kind in the source */
} Watcher;

typedef LIST(Watcher) Watchers;

/* Where an expression stands. */
typedef struct Place {
    Ranges ranges;
    Expr *guard; /* it is only evaluated if this holds */
    Map seen;
} Place;

static Expr *is_within(Context *ctx, const Expr *load, int d)
{
    return expr_within(ctx, load->args[d], load->tensor->dims[d]);
}

static bool may_overhang(const Expr *load, int d)
{
    return load->detail >> (OVERHANG_SHIFT + d) & 1;
}

/* That no view in `expr` is past its tensor's edge. What a tile computes there is not a fault. */
static Expr *is_on_tensors(Context *ctx, Expr *expr)
{
    Expr *inside = expr_bool(ctx, true);
    Exprs loads = expr->reduces ? (Exprs){0} : expr_find(ctx, expr, OP_LOAD);
    EACH (load, loads)
        for (int d = 0; d < (*load)->count; d++)
            if (may_overhang(*load, d) && (*load)->args[d]->op != OP_SELECT)
                inside = expr_and(ctx, inside, is_within(ctx, *load, d));
    return inside;
}

static Expr *divides_by_zero(Context *ctx, const Expr *expr)
{
    if (expr->op != OP_FLOORDIV && expr->op != OP_MOD)
        return expr_bool(ctx, false);
    return expr_binary(ctx, OP_EQ, expr->args[1], expr_number(ctx, expr->type, 0));
}

static bool is_risky(FaultFinder *finder, Expr *expr);

/* What the library's floating-point functions do with integers is not the user's division. */
static bool is_risky_function(FaultFinder *finder, const Function *function)
{
    if (function->is_library && type_is_float(function->result))
        return false;
    if (!map_get(&finder->risky, function)) {
        Exprs nodes = block_nodes(finder->ctx, function->body);
        bool risky = false;
        EACH (node, nodes)
            risky = risky || is_risky(finder, *node);
        map_put(finder->ctx, &finder->risky, function, expr_bool(finder->ctx, risky));
    }
    return expr_is_int(map_get(&finder->risky, function), true);
}

static bool is_risky(FaultFinder *finder, Expr *expr)
{
    Context *ctx = finder->ctx;
    const Expr *known = map_get(&finder->risky, expr);
    if (known)
        return expr_is_int(known, true);
    bool risky = (expr->op == OP_LOAD && expr->detail) ||
                 !expr_is_int(divides_by_zero(ctx, expr), false) ||
                 (expr->op == OP_CALL && is_risky_function(finder, expr->function));
    for (int i = 0; i < expr->count && !risky; i++)
        risky = is_risky(finder, expr->args[i]);
    map_put(ctx, &finder->risky, expr, expr_bool(ctx, risky));
    return risky;
}

static void add_fault(Search *search, const Place *place, Fault fault)
{
    Context *ctx = search->finder->ctx;
    fault.ranges = place->ranges;
    fault.happens = expr_and(ctx, place->guard, fault.happens);
    fault.value = fault.value ? fault.value : expr_int(ctx, 0);
    fault.limit = fault.limit ? fault.limit : expr_int(ctx, 0);
    EACH (earlier, search->found)
        if (earlier->happens == fault.happens && earlier->ranges.items == fault.ranges.items)
            return;
    if (!expr_is_int(fault.happens, false))
        PUSH(ctx, search->found, fault);
}

/* A view may reach past its tensor, but a subscript may not reach past the view. The front end
 * turns such a one into -1, and one past a declared edge never. */
static void add_subscript_fault(Search *search, const Place *place, const Expr *load, int d)
{
    Context *ctx = search->finder->ctx;
    const Tensor *tensor = load->tensor, *whole = tensor->whole ? tensor->whole : tensor;
    int in_field = tensor->field ? d - (whole->rank - 1) : -1, number = in_field < 0 ? d : in_field;
    const char *name =
        in_field < 0 ? whole->name : format_text(ctx, "%s.%s", whole->name, tensor->field->name);
    Expr *subscript = load->args[d];
    Fault fault = {{SITE_SUBSCRIPT, .tensor = name, .type = TYPE_I64},
                   .limit = tensor->dims[d],
                   .dimension = &tensor->dims[d],
                   .is_in_scratch = !tensor_is_param(tensor)};
    if (!may_overhang(load, d)) {
        fault.site.text = format_text(ctx, "subscript %d of '%s' is out of range", number, name);
        fault.happens = expr_not(ctx, is_within(ctx, load, d));
        fault.value = subscript;
    } else if (subscript->op == OP_SELECT && expr_is_int(subscript->args[2], -1)) {
        fault.site.text =
            format_text(ctx, "subscript %d of '%s' is outside its view", number, name);
        fault.happens = expr_not(ctx, subscript->args[0]);
        fault.value = subscript->args[1];
    } else {
        return;
    }
    fault.happens = expr_and(ctx, is_on_tensors(ctx, subscript), fault.happens);
    add_fault(search, place, fault);
}

static Watchers watchers_of(FaultFinder *finder, const Function *function);

static void add_call_faults(Search *search, const Place *place, const Expr *call)
{
    Context *ctx = search->finder->ctx;
    Watchers watchers = watchers_of(search->finder, call->function);
    EACH (watcher, watchers) {
        Fault fault = watcher->fault;
        Expr *found = expr_call(ctx, watcher->function, call->args);
        fault.value = fault.dimension ? found : NULL;
        fault.happens =
            expr_and(ctx, is_on_tensors(ctx, found), expr_convert(ctx, TYPE_BOOL, found));
        fault.cause = fault.cause ? fault.cause : fault.site.text;
        fault.site.text = format_text(ctx, "%s in '%s'", fault.cause, call->function->name);
        add_fault(search, place, fault);
    }
}

static void add_own_faults(Search *search, const Place *place, Expr *expr)
{
    Context *ctx = search->finder->ctx;
    for (int d = 0; expr->op == OP_LOAD && d < expr->count; d++)
        if (expr->detail >> d & 1)
            add_subscript_fault(search, place, expr, d);
    if (expr->op == OP_CALL && is_risky_function(search->finder, expr->function))
        add_call_faults(search, place, expr);
    Fault fault = {{SITE_DIVISION, "integer division by zero", .type = TYPE_I64},
                   .happens = divides_by_zero(ctx, expr)};
    if (expr_is_int(fault.happens, false))
        return;
    Exprs loads = expr_find(ctx, fault.happens, OP_LOAD);
    if (loads.count)
        fault.site.tensor = loads.items[loads.count - 1]->tensor->name;
    fault.happens = expr_and(ctx, is_on_tensors(ctx, fault.happens), fault.happens);
    add_fault(search, place, fault);
}

static void visit(Search *search, Place *place, Expr *expr);

static void visit_if(Search *search, const Place *place, Expr *condition, Expr *expr)
{
    Expr *guard = expr_and(search->finder->ctx, place->guard, condition);
    visit(search, &(Place){place->ranges, guard}, expr);
}

static Place inside_range(Context *ctx, const Place *place, Range range)
{
    Place inner = {.guard = place->guard};
    APPEND(ctx, inner.ranges, place->ranges);
    PUSH(ctx, inner.ranges, range);
    return inner;
}

/* The same reduction may stand in the guard, so this visit gets an index of its own. */
static void visit_reduction(Search *search, Place *place, const Expr *reduction)
{
    Context *ctx = search->finder->ctx;
    visit(search, place, reduction->args[2]);
    Range range = range_like(ctx, reduction_range(reduction), reduction->args[2]);
    Place inner = inside_range(ctx, place, range);
    visit(search, &inner,
          expr_substitute(ctx, reduction->args[0], reduction->var, expr_var(ctx, range.index)));
}

/* A `where` of bools may have become `and` or `or`, so one operand guards the other: the one that
 * cannot fail, or else the first. */
static void visit_logic(Search *search, Place *place, const Expr *expr)
{
    int first = !is_risky(search->finder, expr->args[1]);
    Expr *condition = expr->args[first];
    visit(search, place, condition);
    visit_if(search, place,
             expr->op == OP_AND ? condition : expr_not(search->finder->ctx, condition),
             expr->args[!first]);
}

static void visit(Search *search, Place *place, Expr *expr)
{
    Context *ctx = search->finder->ctx;
    if (!is_risky(search->finder, expr) || !map_add(ctx, &place->seen, expr))
        return;
    if (search->found.count > MOST_SITES)
        fail(ctx, search->position, "a kernel is limited to %d checks", MOST_SITES);
    if (++search->visits > MOST_VISITS)
        fail_with_note(ctx, search->position, "give parts of it to temporaries",
                       "this statement is too large to check");
    if (expr->op == OP_REDUCE) {
        visit_reduction(search, place, expr);
    } else if (expr->op == OP_SELECT) {
        visit(search, place, expr->args[0]);
        visit_if(search, place, expr->args[0], expr->args[1]);
        visit_if(search, place, expr_not(ctx, expr->args[0]), expr->args[2]);
    } else if (expr->type == TYPE_BOOL && (expr->op == OP_AND || expr->op == OP_OR)) {
        visit_logic(search, place, expr);
    } else {
        for (int i = 0; i < expr->count; i++)
            visit(search, place, expr->args[i]);
        add_own_faults(search, place, expr);
    }
}

/* A float goes as its bits, and every NaN as the same ones, so that all devices agree. */
static Expr *as_integer(Context *ctx, Expr *value)
{
    if (!type_is_float(value->type))
        return expr_convert(ctx, TYPE_I64, value);
    Type raw = type_info[value->type].raw;
    Expr *nan = expr_const(ctx, raw, (Value){.bits = type_highest(raw).bits >> 1});
    Expr *bits =
        expr_select(ctx, expr_binary(ctx, OP_NE, value, value), nan, expr_bitcast(ctx, raw, value));
    return expr_convert(ctx, TYPE_I64, bits);
}

/* The record gets the last element of a parameter that the condition reads at the assertion's own
 * indices. */
static void add_assertion(Search *search, const Place *place, const Stmt *stmt)
{
    Context *ctx = search->finder->ctx;
    const char *text = format_text(ctx, "an assertion failed%s%s", stmt->text ? ": " : "",
                                   stmt->text ? stmt->text : "");
    Fault fault = {{SITE_ASSERTION, text, .type = TYPE_I64},
                   .happens =
                       expr_and(ctx, is_on_tensors(ctx, stmt->value), expr_not(ctx, stmt->value))};
    Exprs loads = stmt->value->reduces ? (Exprs){0} : expr_find(ctx, stmt->value, OP_LOAD);
    EACH (load, loads) {
        if (!tensor_is_param((*load)->tensor))
            continue;
        fault.site.tensor = (*load)->tensor->name;
        fault.site.type = (*load)->type;
        fault.value = as_integer(ctx, *load);
    }
    add_fault(search, place, fault);
}

Faults statement_faults(FaultFinder *finder, const Stmt *stmt)
{
    Context *ctx = finder->ctx;
    Search search = {finder, stmt->position};
    Place place = {.guard = expr_bool(ctx, true)};
    EACH (range, stmt->ranges) {
        visit(&search, &place, with_fresh_indices(ctx, range->end));
        place = inside_range(ctx, &place, *range);
    }
    if (stmt->target)
        place.guard = is_on_tensors(ctx, stmt->target);
    if (stmt->value)
        visit(&search, &place, with_fresh_indices(ctx, stmt->value));
    if (stmt->target)
        visit(&search, &place, with_fresh_indices(ctx, stmt->target));
    if (stmt->kind == STMT_ASSERT && stmt->value)
        add_assertion(&search, &place, stmt);
    return search.found;
}

/* ---- Functions ---- */

/* One watcher's body. */
typedef struct Watch {
    FaultFinder *finder;
    Expr *const *dimension;
    Var *found;
} Watch;

static void add_watch(const Watch *watch, Block *out, const Stmt *stmt)
{
    Context *ctx = watch->finder->ctx;
    Faults faults = statement_faults(watch->finder, stmt);
    Expr *before = expr_var(ctx, watch->found), *value = before;
    EACH (fault, faults) {
        if (fault->dimension != watch->dimension)
            continue;
        Expr *is_first =
            expr_and(ctx, expr_not(ctx, expr_convert(ctx, TYPE_BOOL, value)), fault->happens);
        value = fault->dimension ? expr_select(ctx, is_first, fault->value, value)
                                 : expr_binary(ctx, OP_OR, value, fault->happens);
    }
    if (value != before)
        block_add(ctx, out, (Stmt){STMT_SET, stmt->position, .var = watch->found, .value = value});
}

static void add_watched(const Watch *watch, Block *out, Block block)
{
    Context *ctx = watch->finder->ctx;
    EACH (item, block) {
        Stmt stmt = **item;
        add_watch(watch, out, *item);
        stmt.body = stmt.otherwise = (Block){0};
        add_watched(watch, &stmt.body, (*item)->body);
        add_watched(watch, &stmt.otherwise, (*item)->otherwise);
        if (stmt.kind == STMT_WHILE)
            add_watch(watch, &stmt.body, *item);
        if (stmt.kind == STMT_RETURN)
            stmt.value = expr_var(ctx, watch->found);
        block_add(ctx, out, stmt);
    }
}

static Function *watcher_new(FaultFinder *finder, const Function *function, const Fault *fault)
{
    Context *ctx = finder->ctx;
    Function *watcher = NEW(ctx, Function);
    *watcher = (Function){
        .name = format_text(ctx, "%s_%s", function->name, fault->dimension ? "strays" : "fails"),
        .part = function->part,
        .suffix = function->suffix,
        .source =
            fault->dimension
                ? format_text(ctx, "# the first subscript of %s that %s has out of range, or 0",
                              fault->site.tensor, function->name)
                : format_text(ctx, "# whether %s divides by zero", function->name),
        .params = function->params,
        .result = fault->dimension ? TYPE_I64 : TYPE_BOOL,
        .position = function->position,
    };
    Watch watch = {finder, fault->dimension,
                   var_new(ctx, VAR_LOCAL, fault->dimension ? "stray" : "fails", watcher->result)};
    watch.found->is_mutable = true;
    block_add(ctx, &watcher->body,
              (Stmt){STMT_LET, function->position, .var = watch.found,
                     .value = expr_number(ctx, watcher->result, 0)});
    add_watched(&watch, &watcher->body, function->body);
    watcher->body = block_pruned(ctx, watcher->body);
    watcher->bulk = block_bulk(ctx, watcher->body);
    return watcher;
}

static void add_watchers(FaultFinder *finder, const Function *function, Block block,
                         Watchers *watchers)
{
    EACH (stmt, block) {
        Faults faults = statement_faults(finder, *stmt);
        EACH (fault, faults) {
            bool is_watched = false;
            EACH (watcher, *watchers)
                is_watched |= watcher->fault.dimension == fault->dimension;
            fault->site.tensor = fault->dimension ? fault->site.tensor : NULL;
            if (!is_watched)
                PUSH(finder->ctx, *watchers,
                     (Watcher){watcher_new(finder, function, fault), *fault});
        }
        add_watchers(finder, function, (*stmt)->body, watchers);
        add_watchers(finder, function, (*stmt)->otherwise, watchers);
    }
}

static Watchers watchers_of(FaultFinder *finder, const Function *function)
{
    Watchers *watchers = map_get(&finder->watchers, function);
    if (!watchers) {
        watchers = NEW(finder->ctx, Watchers);
        add_watchers(finder, function, function->body, watchers);
        map_put(finder->ctx, &finder->watchers, function, watchers);
    }
    return *watchers;
}
