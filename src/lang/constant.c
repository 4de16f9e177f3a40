/* Constants: scalars and tables, worked out in f64 when they are first used. */
#include <inttypes.h>
#include <math.h>

#include "ir/evaluate.h"
#include "lang/elaborate.h"

/* A formula, or one item of a list. */
typedef struct Item {
    const Node *node;
    Expr *value;
} Item;

typedef struct Constant {
    Elaborator *el;
    const Parameter *declared;
    Evaluator evaluator;
    int rank;
    int64_t starts[MAX_RANK], dims[MAX_RANK], length;
    Ranges ranges; /* of a formula's indices */
    LIST(Item) items;
} Constant;

static int64_t integer_of(Constant *constant, const Node *node, const char *what)
{
    return evaluate_constant(&constant->evaluator, elaborate_integer(constant->el, node, what))
        .integer;
}

static void add_dimension(Constant *constant, const Node *node, int64_t start, int64_t end)
{
    Context *ctx = constant->el->ctx;
    if (constant->rank == MAX_SOURCE_RANK)
        fail(ctx, node->position, "rank is limited to %d", MAX_SOURCE_RANK);
    if (end <= start)
        fail(ctx, node->position, "a table cannot be empty");
    if (((double)end - (double)start) * (double)constant->length > MAX_TABLE_LENGTH)
        fail_with_note(ctx, node->position, "pass a larger one as a tensor",
                       "a table is limited to 1Mi elements");
    constant->starts[constant->rank] = start;
    constant->dims[constant->rank++] = end - start;
    constant->length *= end - start;
}

static void add_items(Constant *constant, const Node *node)
{
    Elaborator *el = constant->el;
    if (node->kind == NODE_LIST) {
        EACH (item, node->args)
            add_items(constant, *item);
        return;
    }
    el->operations = 0;
    Term term = elaborate(el, node);
    if (term.im)
        fail(el->ctx, node->position, "a constant must be real");
    PUSH(el->ctx, constant->items, (Item){node, term.re});
}

static void open_indices(Constant *constant)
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
    el->target_ranges = constant->ranges = open_ranges(el, indices, (Nodes){0});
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
    EACH (item, constant->items) {
        Type own = item->value->type;
        if (own != TYPE_BOOL)
            common =
                type_promote(common, type_promote(own, type_is_float(own) ? TYPE_F64 : TYPE_I64));
    }
    return common;
}

static Value stored_as(Constant *constant, const Item *item, Type type)
{
    Context *ctx = constant->el->ctx;
    Type own = item->value->type;
    Value value = evaluate_constant(&constant->evaluator, item->value);
    Value real = value_convert(value, own, TYPE_F64);
    bool is_exact = !type_is_float(own) && type_info[type].compute == type;
    Value stored = type_is_float(type) && !is_exact
                       ? value_decode(value_encode(real, type), type)
                       : value_convert(value, own, type_info[type].compute);
    bool fits = type_is_float(type)
                    ? number_fits_real(real.real, type)
                    : number_fits_integer(value, type_is_float(own) ? TYPE_F64 : own, type);
    if (!fits && constant->declared->annotation.form != FORM_NONE)
        fail_with_note(ctx, item->node->position,
                       type_is_integer(type) && real.real != trunc(real.real) ? "round it" : NULL,
                       "%s does not fit in %s", value_text(ctx, value, own), type_name(type));
    return stored;
}

static Value *all_values(Constant *constant, Type type)
{
    Context *ctx = constant->el->ctx;
    struct Library *library = library_of(ctx, NULL);
    if (library->table_elements + constant->length > MAX_TABLES_LENGTH)
        fail_with_note(ctx, constant->declared->name->position, "pass some of them as tensors",
                       "tables are limited to 4Mi elements in all");
    Value *values = NEW_ARRAY(ctx, Value, constant->length);
    constant->evaluator.steps += library->constant_steps;
    for (int64_t i = 0; i < constant->length; i++) {
        int64_t rest = i;
        for (int d = constant->ranges.count - 1; d >= 0; rest /= constant->dims[d--])
            evaluator_set(&constant->evaluator, constant->ranges.items[d].index,
                          (Value){.integer = rest % constant->dims[d]});
        values[i] =
            stored_as(constant, &constant->items.items[constant->ranges.count ? 0 : i], type);
    }
    library->table_elements += constant->length;
    library->constant_steps = constant->evaluator.steps;
    return values;
}

static void define(Constant *constant, Symbol *symbol)
{
    Context *ctx = constant->el->ctx;
    Annotation stated = constant->declared->annotation;
    Type type = stated.form ? stated.type : literal_type(constant);
    if (kind_of(type) == KIND_COMPLEX)
        fail(ctx, constant->declared->name->position, "a constant must be real");
    bool is_weak = !stated.form && type != TYPE_BOOL;
    Value *values = all_values(constant, type);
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
    Constant constant = {&el, declared, {ctx, definition->name, definition->position}, .length = 1};
    open_indices(&constant);
    for (const Node *row = declared->fallback; row->kind == NODE_LIST; row = row->args.items[0])
        add_dimension(&constant, row, 0, row->args.count);
    add_items(&constant, declared->fallback);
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
