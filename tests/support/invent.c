/* Random but valid kernels and functions. Inputs are made as loads come to need them. */
#include "invent.h"

#include <string.h>

#include "base/text.h"

enum { MAX_INDICES = 4, MAX_DIMS = 3, MAX_OPERANDS = 4 };

const char *const axis_names[AXES] = {"M", "N", "K"};

typedef struct Index {
    const char *name;
    int axis;
} Index;

typedef struct Store {
    const char *name;
    Kind kind;
    int rank;
    int axes[MAX_DIMS];
    bool is_temporary;
} Store;

typedef struct Inventor {
    Context *ctx;
    Random *random;
    Invention invention;
    bool is_scalar; /* expressions have no reductions, and their leaves are the names of `readable`
                     */
    Type real, integer; /* most floats' type, and every integer's */
    Index indices[MAX_INDICES];
    int depth; /* how many indices are in scope */
    LIST(Store) readable;
    Names params, outputs, statements;
    int next_name;
} Inventor;

static int below(Inventor *inventor, int limit)
{
    return (int)random_below(inventor->random, limit);
}

static bool one_in(Inventor *inventor, int count)
{
    return below(inventor, count) == 0;
}

#define PICK(inventor, choices) ((choices)[below(inventor, COUNT_OF(choices))])

static const char *fresh(Inventor *inventor, const char *prefix)
{
    return format_text(inventor->ctx, "%s%d", prefix, inventor->next_name++);
}

static Type any_float(Inventor *inventor)
{
    static const Type types[] = {TYPE_F32,  TYPE_F32,    TYPE_F32,   TYPE_F32, TYPE_F32,
                                 TYPE_F64,  TYPE_F64,    TYPE_F16,   TYPE_F16, TYPE_BF16,
                                 TYPE_BF16, TYPE_F8E4M3, TYPE_F8E5M2};
    return PICK(inventor, types);
}

static Type type_of_kind(Inventor *inventor, Kind kind)
{
    if (kind == KIND_FLOAT)
        return one_in(inventor, 5) ? any_float(inventor) : inventor->real;
    return kind == KIND_INTEGER ? inventor->integer : TYPE_BOOL;
}

static Kind any_kind(Inventor *inventor)
{
    return one_in(inventor, 4) ? KIND_INTEGER : one_in(inventor, 8) ? KIND_BOOL : KIND_FLOAT;
}

/* ---- Tensors ---- */

/* Dimensions in any order, with gaps, backwards, or for an input, overlapping. */
static const char *invent_strides(Inventor *inventor, const Store *store, bool is_input)
{
    Context *ctx = inventor->ctx;
    const char *strides[MAX_DIMS], *reach = one_in(inventor, 4) ? "3" : "1";
    int innermost = one_in(inventor, 3) ? below(inventor, store->rank) : store->rank - 1;
    for (int step = 0; step < store->rank; step++) {
        int d = (innermost + store->rank - step) % store->rank;
        strides[d] = one_in(inventor, 6) ? format_text(ctx, "-%s", reach) : reach;
        if (is_input && one_in(inventor, 8)) {
            strides[d] = "0";
        } else if (is_input && one_in(inventor, 4)) {
            strides[d] = fresh(inventor, "ld");
        }
        reach = format_text(ctx, "%s * (%s + %d)", reach, axis_names[store->axes[d]],
                            below(inventor, 3));
    }
    return format_text(ctx, " strides [%s]", join_names(ctx, (Names){strides, store->rank}, ", "));
}

static void declare(Inventor *inventor, const Store *store, Type type, Role role)
{
    Context *ctx = inventor->ctx;
    Names dims = {0};
    for (int d = 0; d < store->rank; d++)
        PUSH(ctx, dims, axis_names[store->axes[d]]);
    const char *strides = store->rank > 0 && one_in(inventor, 5)
                              ? invent_strides(inventor, store, role == ROLE_INPUT)
                              : "";
    const char *text =
        format_text(ctx, "%s%s: %s[%s]%s", role == ROLE_INOUT ? "inout " : "", store->name,
                    type_name(type), join_names(ctx, dims, ", "), strides);
    Names *list = role == ROLE_OUTPUT ? &inventor->outputs : &inventor->params;
    PUSH(ctx, *list, text);
}

static const char *element(Inventor *inventor, const Store *store, const char **subscripts)
{
    if (store->rank == 0 && store->is_temporary)
        return store->name;
    return format_text(inventor->ctx, "%s[%s]", store->name,
                       join_names(inventor->ctx, (Names){subscripts, store->rank}, ", "));
}

/* A load of a new input, which has a dimension for each of these indices. */
static const char *load_over(Inventor *inventor, Type type, int rank, const Index *indices,
                             bool is_readable)
{
    Store store = {fresh(inventor, is_readable ? "x" : "at"), type_info[type].kind, rank};
    const char *subscripts[MAX_DIMS];
    int turn = one_in(inventor, 5) ? 1 : 0;
    for (int d = 0; d < rank; d++) {
        subscripts[d] = indices[(d + turn) % rank].name;
        store.axes[d] = indices[(d + turn) % rank].axis;
    }
    declare(inventor, &store, type, ROLE_INPUT);
    if (is_readable)
        PUSH(inventor->ctx, inventor->readable, store);
    return element(inventor, &store, subscripts);
}

/* The same over the last `needed` indices and some of the others. */
static const char *load_new(Inventor *inventor, Type type, int needed, bool is_readable)
{
    Index chosen[MAX_DIMS];
    int rank = 0;
    for (int i = 0; i < inventor->depth; i++)
        if (i >= inventor->depth - needed ||
            (rank + needed < MAX_DIMS && !one_in(inventor, is_readable ? 4 : 2)))
            chosen[rank++] = inventor->indices[i];
    return load_over(inventor, type, rank, chosen, is_readable);
}

static const char *load_subscript(Inventor *inventor, int needed)
{
    return load_new(inventor, one_in(inventor, 2) ? TYPE_I32 : TYPE_I64, needed, false);
}

/* The innermost index over an axis, or sometimes an outer one; NULL if there is none. */
static const char *index_over(Inventor *inventor, int axis)
{
    const char *found = NULL;
    for (int i = 0; i < inventor->depth; i++)
        if (inventor->indices[i].axis == axis && (!found || !one_in(inventor, 4)))
            found = inventor->indices[i].name;
    return found;
}

/* Adds to `guards` whatever must hold for an affine subscript to be in range. */
static const char *invent_subscript(Inventor *inventor, int axis, Names *guards)
{
    Context *ctx = inventor->ctx;
    const char *index = index_over(inventor, axis), *size = axis_names[axis];
    int shift = 1 + below(inventor, 3);
    switch (index ? below(inventor, 24) : 0) {
    case 0:
        return load_subscript(inventor, 0);
    case 1:
        return format_text(ctx, "%s - 1 - %s", size, index);
    case 2:
        return format_text(ctx, "%s %s %d", index, one_in(inventor, 2) ? "//" : "^", shift + 1);
    case 3:
        PUSH(ctx, *guards, format_text(ctx, "%s >= %d", index, shift));
        return format_text(ctx, "%s - %d", index, shift);
    case 4:
        PUSH(ctx, *guards, format_text(ctx, "%d * %s + 1 < %s", shift, index, size));
        return format_text(ctx, "%d * %s + 1", shift, index);
    default:
        return index;
    }
}

static const char *load_old(Inventor *inventor, Store store)
{
    Names guards = {0};
    const char *subscripts[MAX_DIMS];
    for (int d = 0; d < store.rank; d++)
        subscripts[d] = invent_subscript(inventor, store.axes[d], &guards);
    const char *load = element(inventor, &store, subscripts);
    if (guards.count == 0)
        return load;
    return format_text(inventor->ctx, "where(%s, %s, %s)",
                       join_names(inventor->ctx, guards, " and "), load,
                       store.kind == KIND_BOOL ? "true" : "2");
}

static const char *add_operand(Inventor *inventor, Kind kind)
{
    Context *ctx = inventor->ctx;
    Store store = {fresh(inventor, "x"), kind};
    Shape shape = {store.name};
    for (int axis = one_in(inventor, 2) ? 0 : below(inventor, AXES); axis < AXES; axis++) {
        const char *dim = one_in(inventor, 4) ? "1" : axis_names[axis];
        PUSH(ctx, shape.dims, dim);
    }
    Binding binding = {store.name, type_name(type_of_kind(inventor, kind))};
    PUSH(ctx, inventor->invention.shapes, shape);
    PUSH(ctx, inventor->invention.bindings, binding);
    PUSH(ctx, inventor->params, store.name);
    PUSH(ctx, inventor->readable, store);
    return store.name;
}

static const char *invent_leaf(Inventor *inventor, Kind kind)
{
    int count = inventor->readable.count, start = count ? below(inventor, count) : 0;
    bool reuses = count >= MAX_OPERANDS || !one_in(inventor, 3);
    for (int i = 0; reuses && i < count; i++) {
        Store store = inventor->readable.items[(start + i) % count];
        if (store.kind == kind)
            return inventor->is_scalar ? store.name : load_old(inventor, store);
    }
    if (inventor->is_scalar)
        return add_operand(inventor, kind);
    Type type = type_of_kind(inventor, kind);
    if (!one_in(inventor, 8))
        return load_new(inventor, type, 0, true);
    const char *scalar = fresh(inventor, "s");
    PUSH(inventor->ctx, inventor->params,
         format_text(inventor->ctx, "%s: %s", scalar, type_name(type)));
    return scalar;
}

/* ---- Expressions ---- */

/* $f, $i and $b stand for a float, an integer and a bool; $F and $I for their types; $n for a small
 * number and $x for an index. */
static const char *const float_forms[] = {
    "($f + $f)",
    "($f + $f)",
    "($f - $f)",
    "($f * $f)",
    "($f * $f)",
    "($f / $f)",
    "($f * 0.$n)",
    "($n - $f)",
    "(-$f)",
    "abs($f)",
    "sqrt(abs($f))",
    "fma($f, $f, $f)",
    "maximum($f, $f)",
    "minimum($f, 0.5)",
    "where($b, $f, $f)",
    "where($b, $f, -inf)",
    "floor($f)",
    "round($f * $n)",
    "square($f)",
    "relu($f)",
    "$F($f)",
    "$F($i)",
    "f32($b)",
    "($f + $x)",
    "exp($f)",
    "tanh($f)",
    "log(abs($f))",
    "sigmoid($f)",
    "silu($f)",
    "gelu($f)",
    "sin($f)",
    "rsqrt(1 + square($f))",
    "copysign($f, $f)",
    "halve($f)",
};
static const char *const integer_forms[] = {
    "($i + $i)",    "($i - $i)", "($i * $i)",       "($i // $i)",      "($i % $i)",
    "($i // $n)",   "($i % $n)", "($i & $i)",       "($i | $i)",       "($i ^ $i)",
    "(~$i)",        "(-$i)",     "($i << $n)",      "($i >> $n)",      "($i << $i)",
    "($i >> $i)",   "abs($i)",   "maximum($i, $i)", "minimum($i, $n)", "where($b, $i, $i)",
    "$I($f * 2$n)", "$I($b)",    "$I($i)",          "($i + $I($x))",
};
static const char *const bool_forms[] = {
    "($f < $f)", "($f >= 0)",   "($f == $f)", "($i < $i)", "($i != $i)", "($i >= $n)",
    "isnan($f)", "($b and $b)", "($b or $b)", "(not $b)",  "($b != $b)", "($x % 3 == 1)",
};

/* Lanes leave its loop at different times. */
static const char helper[] = "fn halve(x) { y = x + 0; for k < 4 { if abs(y) < 0.25 { return y }; "
                             "y = y * 0.5 }; return -y }; ";

static const char *invent_value(Inventor *inventor, Kind kind, int budget);

static const char *expand_mark(Inventor *inventor, char mark, int budget)
{
    switch (mark) {
    case 'F':
    case 'I':
        return type_name(mark == 'F' ? any_float(inventor) : inventor->integer);
    case 'n':
        return format_text(inventor->ctx, "%d", 1 + below(inventor, 9));
    case 'x':
        return inventor->depth ? inventor->indices[below(inventor, inventor->depth)].name : "1";
    default:
        return invent_value(inventor,
                            mark == 'f'   ? KIND_FLOAT
                            : mark == 'i' ? KIND_INTEGER
                                          : KIND_BOOL,
                            budget);
    }
}

static const char *expand(Inventor *inventor, const char *form, int budget)
{
    Text text = {inventor->ctx};
    for (; *form; form++) {
        if (*form == '$')
            text_add(&text, expand_mark(inventor, *++form, budget));
        else
            text_add_bytes(&text, form, 1);
    }
    return text_string(&text);
}

static const char *open_index(Inventor *inventor, int axis)
{
    static const char *const names[MAX_INDICES] = {"i", "j", "k", "l"};
    inventor->indices[inventor->depth] = (Index){names[inventor->depth], axis};
    inventor->depth++;
    Nesting nesting = {{0}};
    for (int i = 0; i < inventor->depth; i++)
        nesting.loops[inventor->indices[i].axis]++;
    PUSH(inventor->ctx, inventor->invention.nestings, nesting);
    return names[inventor->depth - 1];
}

static const char *combine(Inventor *inventor, Kind kind, const char *a, const char *b)
{
    const char *sign = kind == KIND_BOOL ? "!=" : one_in(inventor, 2) ? "+" : "*";
    return format_text(inventor->ctx, "(%s %s %s)", a, sign, b);
}

/* A value that is sure to use the last `needed` indices, and so gives them their ranges. */
static const char *invent_anchored(Inventor *inventor, Kind kind, int needed, int budget)
{
    const char *anchor = load_new(inventor, type_of_kind(inventor, kind), needed, true);
    if (one_in(inventor, 3))
        return anchor;
    return combine(inventor, kind, anchor, invent_value(inventor, kind, budget));
}

static const char *invent_range(Inventor *inventor, int axis)
{
    Context *ctx = inventor->ctx;
    int form = below(inventor, 16);
    const char *end = NULL, *size = axis_names[axis];
    if (form == 0)
        end = format_text(ctx, "%s // 2", size);
    else if (form == 1)
        end = format_text(ctx, "minimum(%s, %s)", load_subscript(inventor, 0), size);
    else if (form == 2)
        end = format_text(ctx, "minimum(%s + 1, %s)", expand_mark(inventor, 'x', 0), size);
    const char *index = open_index(inventor, axis);
    return end ? format_text(ctx, "%s < %s", index, end) : index;
}

static const char *invent_reduction(Inventor *inventor, Kind kind, int budget)
{
    static const char *const floats[] = {"sum", "sum",  "sum", "sum", "max",
                                         "min", "mean", "var", "prod"};
    static const char *const integers[] = {"sum",     "prod",   "max",   "min",
                                           "xor_sum", "argmax", "argmin"};
    static const char *const bools[] = {"any", "all"};
    const char *name = kind == KIND_FLOAT  ? PICK(inventor, floats)
                       : kind == KIND_BOOL ? PICK(inventor, bools)
                                           : PICK(inventor, integers);
    bool wants_position = strncmp(name, "arg", 3) == 0;
    int count = !wants_position && inventor->depth + 2 <= MAX_DIMS && one_in(inventor, 4) ? 2 : 1;
    Names ranges = {0};
    while (ranges.count < count) {
        const char *range = invent_range(inventor, below(inventor, AXES));
        PUSH(inventor->ctx, ranges, range);
    }
    Kind body_kind = wants_position && !one_in(inventor, 3) ? KIND_FLOAT : kind;
    const char *body = invent_anchored(inventor, body_kind, count, budget);
    inventor->depth -= count;
    const char *text = format_text(inventor->ctx, "%s(%s: %s)", name,
                                   join_names(inventor->ctx, ranges, ", "), body);
    return kind == KIND_INTEGER
               ? format_text(inventor->ctx, "%s(%s)", type_name(inventor->integer), text)
               : text;
}

/* As in a matrix product, of the two innermost indices. */
static const char *invent_contraction(Inventor *inventor, Kind kind)
{
    const char *range =
        invent_range(inventor, one_in(inventor, 4) ? below(inventor, AXES) : AXES - 1);
    const Index *last = &inventor->indices[--inventor->depth];
    const char *a =
        load_over(inventor, type_of_kind(inventor, kind), 2, (Index[]){last[-2], *last}, true);
    const char *b =
        load_over(inventor, type_of_kind(inventor, kind), 2, (Index[]){*last, last[-1]}, true);
    const char *sum = format_text(inventor->ctx, "sum(%s: %s(%s) * %s)", range,
                                  one_in(inventor, 4) ? "abs" : "", a, b);
    return kind == KIND_FLOAT
               ? sum
               : format_text(inventor->ctx, "%s(%s)", type_name(inventor->integer), sum);
}

static const char *invent_value(Inventor *inventor, Kind kind, int budget)
{
    if (budget <= 0 || (kind != KIND_BOOL && one_in(inventor, 5)))
        return kind == KIND_BOOL && !one_in(inventor, 4) ? expand(inventor, "($f > 0)", 0)
                                                         : invent_leaf(inventor, kind);
    if (!inventor->is_scalar && inventor->depth == 2 && kind != KIND_BOOL && one_in(inventor, 5))
        return invent_contraction(inventor, kind);
    if (!inventor->is_scalar && inventor->depth < MAX_DIMS && one_in(inventor, 3))
        return invent_reduction(inventor, kind, budget - 1);
    const char *form = kind == KIND_FLOAT  ? PICK(inventor, float_forms)
                       : kind == KIND_BOOL ? PICK(inventor, bool_forms)
                                           : PICK(inventor, integer_forms);
    return expand(inventor, form, budget - 1);
}

/* ---- Statements ---- */

/* A load of `store`, reduced over the axes that have no index in scope. */
static const char *invent_use(Inventor *inventor, Store store, Kind kind)
{
    Context *ctx = inventor->ctx;
    Names opened = {0};
    const char *subscripts[MAX_DIMS];
    bool is_plain = true;
    for (int d = 0; d < store.rank; d++) {
        subscripts[d] = index_over(inventor, store.axes[d]);
        if (!subscripts[d] && inventor->depth < MAX_INDICES) {
            subscripts[d] = open_index(inventor, store.axes[d]);
            PUSH(ctx, opened, subscripts[d]);
        }
        is_plain &= subscripts[d] != NULL;
        subscripts[d] = subscripts[d] ? subscripts[d] : "0";
    }
    const char *use = opened.count || !is_plain ? element(inventor, &store, subscripts)
                                                : load_old(inventor, store);
    if (opened.count)
        use = format_text(ctx, "sum(%s: %s)", join_names(ctx, opened, ", "), use);
    inventor->depth -= opened.count;
    if (kind == store.kind && (kind == KIND_FLOAT || opened.count == 0))
        return use;
    return format_text(ctx, "%s(%s)", type_name(type_of_kind(inventor, kind)), use);
}

/* Mostly in the order of the axes, as real kernels are, so that statements can fuse. */
static Store invent_target(Inventor *inventor, const char *prefix, const char **subscripts)
{
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 3};
    Store store = {fresh(inventor, prefix), any_kind(inventor), PICK(inventor, ranks)};
    inventor->depth = 0;
    for (int d = 0; d < store.rank; d++) {
        store.axes[d] = one_in(inventor, 5) ? below(inventor, AXES) : d;
        subscripts[d] = open_index(inventor, store.axes[d]);
    }
    return store;
}

static void add_statement(Inventor *inventor, const char *target, const char *sign,
                          const char *value)
{
    PUSH(inventor->ctx, inventor->statements,
         format_text(inventor->ctx, "%s %s %s", target, sign, value));
}

/* `unused`, unless it has no name, is a temporary that the value must read. */
static const char *invent_right_side(Inventor *inventor, const Store *target, bool needs_ranges,
                                     Store unused)
{
    int budget = 1 + below(inventor, 3);
    const char *value = needs_ranges ? invent_anchored(inventor, target->kind, target->rank, budget)
                                     : invent_value(inventor, target->kind, budget);
    return unused.name
               ? combine(inventor, target->kind, value, invent_use(inventor, unused, target->kind))
               : value;
}

static Store add_temporary(Inventor *inventor, Store unused)
{
    const char *subscripts[MAX_DIMS];
    Store store = invent_target(inventor, "t", subscripts);
    store.is_temporary = true;
    add_statement(inventor, element(inventor, &store, subscripts), "=",
                  invent_right_side(inventor, &store, true, unused));
    PUSH(inventor->ctx, inventor->readable, store);
    return store;
}

/* A subscript in place of index `d`, which may repeat its values. */
static const char *invent_scatter(Inventor *inventor, int d)
{
    if (one_in(inventor, 4))
        return format_text(inventor->ctx, "%s // 2", inventor->indices[d].name);
    int depth = inventor->depth;
    inventor->depth = d + 1;
    const char *subscript = load_subscript(inventor, 1);
    inventor->depth = depth;
    return subscript;
}

static void add_output(Inventor *inventor, Store unused)
{
    const char *subscripts[MAX_DIMS];
    Store store = invent_target(inventor, "y", subscripts);
    Role role = one_in(inventor, 3) ? ROLE_INOUT : ROLE_OUTPUT;
    bool scatters = store.rank > 0 && one_in(inventor, 5);
    declare(inventor, &store, type_of_kind(inventor, store.kind), role);
    if (role == ROLE_OUTPUT && scatters)
        add_statement(inventor, element(inventor, &store, subscripts), "=",
                      store.kind == KIND_BOOL ? "false" : "0");
    bool has_contents = role == ROLE_INOUT || scatters;
    if (has_contents)
        PUSH(inventor->ctx, inventor->readable, store);

    int d = store.rank ? below(inventor, store.rank) : 0;
    if (scatters)
        subscripts[d] = invent_scatter(inventor, d);
    else if (store.rank > 0 && role == ROLE_INOUT && one_in(inventor, 5))
        subscripts[d] =
            format_text(inventor->ctx, "%s < %s - 2", subscripts[d], axis_names[store.axes[d]]);
    const char *sign = has_contents && store.kind != KIND_BOOL && !one_in(inventor, 3) ? "+=" : "=";
    add_statement(inventor, element(inventor, &store, subscripts), sign,
                  invent_right_side(inventor, &store, scatters, unused));
    if (!has_contents)
        PUSH(inventor->ctx, inventor->readable, store);
}

static Inventor inventor_new(Context *ctx, Random *random)
{
    static const Type integers[] = {TYPE_I32, TYPE_I32, TYPE_I64, TYPE_I64, TYPE_U32,
                                    TYPE_U64, TYPE_I8,  TYPE_U8,  TYPE_I16, TYPE_U16};
    Inventor inventor = {ctx, random};
    inventor.real = any_float(&inventor);
    inventor.integer = PICK(&inventor, integers);
    return inventor;
}

static Invention finish(Inventor *inventor, const char *definition)
{
    inventor->invention.source =
        format_text(inventor->ctx, "%s%s", strstr(definition, "halve") ? helper : "", definition);
    return inventor->invention;
}

static Invention invent_function(Context *ctx, Random *random)
{
    Inventor inventor = inventor_new(ctx, random);
    inventor.is_scalar = true;
    PUSH(ctx, inventor.invention.nestings, (Nesting){{1, 1, 1}});
    Kind kind = any_kind(&inventor);
    const char *first = invent_leaf(&inventor, kind);
    const char *value = combine(&inventor, kind, first, invent_value(&inventor, kind, 3));
    return finish(&inventor, format_text(ctx, "fn invented(%s) = %s",
                                         join_names(ctx, inventor.params, ", "), value));
}

static Invention invent_kernel(Context *ctx, Random *random)
{
    Inventor inventor = inventor_new(ctx, random);
    for (int outputs = one_in(&inventor, 3) ? 2 : 1; outputs > 0; outputs--) {
        Store unused = {0};
        for (int temporaries = below(&inventor, 3); temporaries > 0; temporaries--)
            unused = add_temporary(&inventor, unused);
        add_output(&inventor, unused);
    }
    const char *outputs = join_names(ctx, inventor.outputs, ", ");
    return finish(&inventor, format_text(ctx, "kernel invented(%s)%s { %s }",
                                         join_names(ctx, inventor.params, ", "),
                                         *outputs ? format_text(ctx, " -> (%s)", outputs) : "",
                                         join_names(ctx, inventor.statements, "; ")));
}

/* A float made of these elements of tiles. */
static const char *invent_from(Inventor *inventor, const char *first, const char *second)
{
    Context *ctx = inventor->ctx;
    const Store leaves[MAX_OPERANDS] = {
        {first, KIND_FLOAT},
        {second, KIND_FLOAT},
        {format_text(ctx, "%s(%s * 9)", type_name(inventor->integer), first), KIND_INTEGER},
        {format_text(ctx, "(%s < 1)", second), KIND_BOOL},
    };
    inventor->readable.count = 0;
    for (int i = 0; i < MAX_OPERANDS; i++)
        PUSH(ctx, inventor->readable, leaves[i]);
    const char *value = invent_value(inventor, KIND_FLOAT, below(inventor, 3));
    return format_text(ctx, "(%s * %s + %s)", first, second, value);
}

/* Tiles of rows, each of which carries state along the tiles of its columns, as attention does. */
static Invention invent_block_kernel(Context *ctx, Random *random)
{
    static const int lengths[] = {1, 3, 4, 8, 16, 20, 32, 64};
    static const char *const folds[] = {"sum", "max", "min"};
    static const char *const neighbours[] = {"s[i, j]", "s[i, C - 1 - j]", "s[i // 2, j]",
                                             "s[i, j + 1]"};
    Inventor inventor = inventor_new(ctx, random);
    inventor.is_scalar = true;
    PUSH(ctx, inventor.invention.nestings, (Nesting){{2, 1, 0}});
    const char *real = type_name(inventor.real);
    Text text = {ctx};
    text_format(&text, "kernel invented(x: %s[M, N], w: %s[N, K]) -> (y: %s[M, N], z: %s[M, K]) { ",
                real, real, real, real);
    for (const char *name = "BCD"; *name; name++)
        text_format(&text, "tune %c in {%d}; ", *name, PICK(&inventor, lengths));
    text_format(&text,
                "grid p < cdiv(M, B) { view zt = z[p * B :+ B, 0 :+ D]; local acc: %s[B, D] = 0; "
                "for q < cdiv(N, C) { view xt = x[p * B :+ B, q * C :+ C]; "
                "view yt = y[p * B :+ B, q * C :+ C]; view wt = w[q * C :+ C, 0 :+ D]; ",
                real);
    text_format(&text, "s[i, j] = %s; ", invent_from(&inventor, "xt[i, j]", "wt[j, 0]"));
    text_format(&text, "r[i] = %s(j: s[i, j]); ", PICK(&inventor, folds));
    const char *neighbour = PICK(&inventor, neighbours);
    text_format(&text, "e[i, j < C] = %s; yt[i, j] = e[i, j]; ",
                invent_from(&inventor, neighbour, "r[i]"));
    text_format(&text, "acc[i, d] %s sum(j: e[i, j] * wt[j, d]) }; zt[i, d] = acc[i, d] } }",
                one_in(&inventor, 2) ? "+=" : "= acc[i, d] * r[i] +");
    return finish(&inventor, text_string(&text));
}

Invention invent(Context *ctx, Random *random)
{
    int64_t family = random_below(random, 10);
    if (family == 0)
        return invent_block_kernel(ctx, random);
    return family < 3 ? invent_function(ctx, random) : invent_kernel(ctx, random);
}

Request invention_request(Context *ctx, const Invention *invention)
{
    Source *source = NEW(ctx, Source);
    *source = (Source){"invented.kiln", invention->source, strlen(invention->source)};
    return (Request){module_load(ctx, source), "invented", .bindings = invention->bindings,
                     .shapes = invention->shapes};
}
