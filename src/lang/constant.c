/* Constants: scalars and tables, worked out in f64 when they are first used. */
#include <inttypes.h>
#include <math.h>

#include "ir/evaluate.h"
#include "lang/elaborate.h"

typedef struct Constant {
    Elaborator *el;
    const Parameter *declared;
    Evaluator evaluator;
    int rank;
    int64_t starts[MAX_RANK], dims[MAX_RANK];
    LIST(Value) values;
    LIST(Type) types; /* of each value as it was worked out */
    Nodes origins;    /* and where it was written */
} Constant;

static Expr *elaborate_real(Constant *constant, const Node *node)
{
    constant->el->operations = 0;
    Term term = elaborate(constant->el, node);
    if (term.im)
        fail(constant->el->ctx, node->position, "a constant must be real");
    return term.re;
}

static int64_t integer_of(Constant *constant, const Node *node, const char *what)
{
    return evaluate_constant(&constant->evaluator, elaborate_integer(constant->el, node, what))
        .integer;
}

static void add_value(Constant *constant, const Expr *expr, const Node *node)
{
    Context *ctx = constant->el->ctx;
    PUSH(ctx, constant->values, evaluate_constant(&constant->evaluator, expr));
    PUSH(ctx, constant->types, expr->type);
    PUSH(ctx, constant->origins, (Node *)node);
}

static void add_dimension(Constant *constant, const Node *node, int64_t start, int64_t end)
{
    Context *ctx = constant->el->ctx;
    if (constant->rank == MAX_SOURCE_RANK)
        fail(ctx, node->position, "rank is limited to %d", MAX_SOURCE_RANK);
    if (end <= start)
        fail(ctx, node->position, "a table cannot be empty");
    double length = (double)end - (double)start;
    for (int d = 0; d < constant->rank; d++)
        length *= (double)constant->dims[d];
    if (length > MAX_TABLE_LENGTH)
        fail_with_note(ctx, node->position, "pass a larger one as a tensor",
                       "a table is limited to %d elements", MAX_TABLE_LENGTH);
    constant->starts[constant->rank] = start;
    constant->dims[constant->rank++] = end - start;
}

static void add_list(Constant *constant, const Node *node, int d)
{
    Context *ctx = constant->el->ctx;
    if ((node->kind == NODE_LIST) != (d < constant->rank))
        fail(ctx, node->position, "this table is ragged: its first item here is a %s",
             d < constant->rank ? "row" : "number");
    if (d == constant->rank) {
        add_value(constant, elaborate_real(constant, node), node);
        return;
    }
    if (node->args.count != constant->dims[d])
        fail_with_note(ctx, node->position, "pad it with zeros, or mend the first",
                       "this table is ragged: the first row has %" PRId64 " items, and this has %d",
                       constant->dims[d], node->args.count);
    EACH (item, node->args)
        add_list(constant, *item, d + 1);
}

static void add_each(Constant *constant, Ranges ranges, int d, const Expr *formula)
{
    if (d == constant->rank)
        add_value(constant, formula, constant->declared->fallback);
    for (int64_t i = 0; d < constant->rank && i < constant->dims[d]; i++) {
        evaluator_set(&constant->evaluator, ranges.items[d].index, (Value){.integer = i});
        add_each(constant, ranges, d + 1, formula);
    }
}

static void add_formula(Constant *constant)
{
    Elaborator *el = constant->el;
    Nodes indices = el->definition->indices;
    check_indices(el, indices);
    EACH (index, indices) {
        Nodes bounds = (*index)->args;
        int64_t start =
            bounds.count > 1 ? integer_of(constant, bounds.items[1], "the start of a range") : 0;
        add_dimension(constant, *index, start,
                      integer_of(constant, bounds.items[0], "the end of a range"));
    }
    Ranges ranges = open_ranges(el, indices, (Nodes){0});
    add_each(constant, ranges, 0, elaborate_real(constant, constant->declared->fallback));
}

static const char *shape_of(Context *ctx, int rank, const int64_t *dims)
{
    Names names = {0};
    for (int d = 0; d < rank; d++)
        PUSH(ctx, names, format_text(ctx, "%" PRId64, dims[d]));
    return rank ? format_text(ctx, "[%s]", join_names(ctx, names, ", ")) : "one number";
}

static void check_stated_shape(Constant *constant)
{
    Context *ctx = constant->el->ctx;
    const Parameter *declared = constant->declared;
    int64_t dims[MAX_RANK] = {0};
    bool agrees = declared->dims.count == constant->rank;
    for (int d = 0; d < declared->dims.count; d++) {
        dims[d] = integer_of(constant, declared->dims.items[d], "a dimension");
        agrees &= dims[d] == constant->dims[d];
    }
    if (declared->is_tensor && !agrees)
        fail(ctx, declared->fallback->position, "'%s' is declared as %s, but this is %s",
             declared->name->name, shape_of(ctx, declared->dims.count, dims),
             shape_of(ctx, constant->rank, constant->dims));
}

/* The type that a literal of the same kind has. */
static Type literal_type(const Constant *constant)
{
    Type common = TYPE_BOOL;
    EACH (type, constant->types)
        common = type_promote(common, type_is_float(*type) ? TYPE_F64
                                      : *type == TYPE_BOOL ? TYPE_BOOL
                                                           : type_promote(*type, TYPE_I64));
    return common;
}

static Value stored_as(const Constant *constant, int i, Type type)
{
    Context *ctx = constant->el->ctx;
    Type own = constant->types.items[i];
    Value value = constant->values.items[i];
    Value real = value_convert(value, own, TYPE_F64);
    bool is_exact = !type_is_float(own) && type_info[type].compute == type;
    Value stored = type_is_float(type) && !is_exact
                       ? value_decode(value_encode(real, type), type)
                       : value_convert(value, own, type_info[type].compute);
    bool fits = type_is_float(type)
                    ? number_fits_real(real.real, type)
                    : number_fits_integer(value, type_is_float(own) ? TYPE_F64 : own, type);
    if (!fits && constant->declared->annotation.form != FORM_NONE)
        fail_with_note(ctx, constant->origins.items[i]->position,
                       type_is_integer(type) && real.real != trunc(real.real) ? "round it" : NULL,
                       "%s does not fit in %s", value_text(ctx, value, own), type_name(type));
    return stored;
}

static void define(Constant *constant, Symbol *symbol)
{
    Context *ctx = constant->el->ctx;
    Annotation stated = constant->declared->annotation;
    Type type = stated.form ? stated.type : literal_type(constant);
    if (kind_of(type) == KIND_COMPLEX)
        fail(ctx, constant->declared->name->position, "a constant must be real");
    bool is_weak = !stated.form && type != TYPE_BOOL;
    Value *values = constant->values.items;
    for (int i = 0; i < constant->values.count; i++)
        values[i] = stored_as(constant, i, type);
    if (constant->rank == 0) {
        symbol->term =
            (Term){type, expr_const(ctx, type_info[type].compute, values[0]), .is_weak = is_weak};
        return;
    }
    Expr *dims[MAX_RANK];
    for (int d = 0; d < constant->rank; d++)
        dims[d] = expr_int(ctx, constant->dims[d]);
    Tensor *table =
        table_new(ctx, symbol->name + (symbol->name[0] == '_'), type, constant->rank, dims, values);
    symbol->space = SPACE_TENSORS;
    symbol->view = view_of_tensor(ctx, table);
    symbol->view->is_weak = is_weak;
    for (int d = 0; d < constant->rank; d++)
        symbol->view->starts[d] = constant->starts[d] ? expr_int(ctx, constant->starts[d]) : NULL;
}

/* It has an empty kernel of its own, so that it may hold reductions. */
static Symbol *work_out(Elaborator *user, const Definition *definition, Position position)
{
    Context *ctx = user->ctx;
    for (const Elaborator *open = user; open; open = open->caller)
        if (open->definition == definition)
            fail(ctx, position, "the value of '%s' depends on itself", definition->name);
    if (user->calls >= MAX_NESTING)
        fail(ctx, position, "nesting of calls is limited to %d deep", MAX_NESTING);
    Elaborator el = {ctx,
                     definition,
                     .caller = user,
                     .assumed.real = TYPE_F64,
                     .depth = user->depth,
                     .calls = user->calls + 1,
                     .kernel = NEW(ctx, Kernel)};
    const Parameter *declared = definition->params.items;
    Constant constant = {&el, declared, {ctx, definition->name, definition->position}};
    if (definition->indices.count) {
        add_formula(&constant);
    } else {
        for (const Node *row = declared->fallback; row->kind == NODE_LIST; row = row->args.items[0])
            add_dimension(&constant, row, 0, row->args.count);
        add_list(&constant, declared->fallback, 0);
    }
    check_stated_shape(&constant);
    Symbol *symbol = NEW(ctx, Symbol);
    *symbol = (Symbol){definition->name, SPACE_VALUES, .position = definition->position};
    define(&constant, symbol);
    return symbol;
}

bool is_constant_name(const Definition *user, const char *name)
{
    return module_find_in(user->module, SECTION_CONSTANTS, name) != NULL;
}

Symbol *constant_symbol(Elaborator *el, Space space, const char *name, Position position)
{
    const Definition *definition = module_find_in(el->definition->module, SECTION_CONSTANTS, name);
    if (!definition)
        return NULL;
    Map *known = &library_of(el->ctx, definition->module)->globals;
    Symbol *symbol = map_get(known, definition);
    if (!symbol) {
        symbol = work_out(el, definition, position);
        map_put(el->ctx, known, definition, symbol);
    }
    return symbol->space == space ? symbol : NULL;
}

Expr *table_load_as(Context *ctx, Expr *load, Type type)
{
    Tensor *table = load->tensor;
    if (type == table->type)
        return load;
    Map *retyped = &library_of(ctx, NULL)->retyped;
    if (!map_get(retyped, table))
        map_put(ctx, retyped, table, NEW_ARRAY(ctx, Tensor *, TYPE_COUNT));
    Tensor **copy = (Tensor **)map_get(retyped, table) + type;
    if (!*copy) {
        Value *values = NEW_ARRAY(ctx, Value, table_length(table));
        for (int64_t i = table_length(table) - 1; i >= 0; i--)
            values[i] = value_convert(table->values[i], table->type, type);
        *copy = table_new(ctx, table->name, type, table->rank, table->dims, values);
    }
    return expr_load(ctx, *copy, load->args, load->detail);
}
