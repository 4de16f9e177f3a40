/* Random expressions. Inputs are made as loads come to need them. */
#include "inventor.h"

int roll(Inventor *inventor, int limit)
{
    return (int)random_below(inventor->random, limit);
}

bool one_in(Inventor *inventor, int count)
{
    return roll(inventor, count) == 0;
}

const char *fresh_name(Inventor *inventor, const char *prefix)
{
    return format_text(inventor->ctx, "%s%d", prefix, inventor->next_name++);
}

Type any_float(Inventor *inventor)
{
    static const Type types[] = {TYPE_F32,  TYPE_F32,    TYPE_F32,   TYPE_F32, TYPE_F32,
                                 TYPE_F64,  TYPE_F64,    TYPE_F16,   TYPE_F16, TYPE_BF16,
                                 TYPE_BF16, TYPE_F8E4M3, TYPE_F8E5M2};
    return PICK(inventor, types);
}

Type type_of_kind(Inventor *inventor, Kind kind)
{
    if (kind == KIND_FLOAT)
        return one_in(inventor, 5) ? any_float(inventor) : inventor->real;
    return kind == KIND_INTEGER ? inventor->integer : TYPE_BOOL;
}

Kind any_kind(Inventor *inventor)
{
    return one_in(inventor, 4) ? KIND_INTEGER : one_in(inventor, 8) ? KIND_BOOL : KIND_FLOAT;
}

/* ---- Tensors ---- */

/* Dimensions in any order, with gaps, backwards, or for an input, overlapping. */
static const char *invent_strides(Inventor *inventor, const Store *store, bool is_input)
{
    Context *ctx = inventor->ctx;
    const char *strides[MAX_DIMS], *reach = one_in(inventor, 4) ? "3" : "1";
    int innermost = one_in(inventor, 3) ? roll(inventor, store->rank) : store->rank - 1;
    for (int step = 0; step < store->rank; step++) {
        int d = (innermost + store->rank - step) % store->rank;
        strides[d] = one_in(inventor, 6) ? format_text(ctx, "-%s", reach) : reach;
        if (is_input && one_in(inventor, 8)) {
            strides[d] = "0";
        } else if (is_input && one_in(inventor, 4)) {
            strides[d] = fresh_name(inventor, "ld");
        }
        reach = format_text(ctx, "%s * (%s + %d)", reach, inventor->sizes[store->axes[d]],
                            roll(inventor, 3));
    }
    return format_text(ctx, " strides [%s]", join_names(ctx, (Names){strides, store->rank}, ", "));
}

void declare_store(Inventor *inventor, const Store *store, Type type, Role role)
{
    Context *ctx = inventor->ctx;
    Names dims = {0};
    for (int d = 0; d < store->rank; d++)
        PUSH(ctx, dims, inventor->sizes[store->axes[d]]);
    const char *strides = store->rank > 0 && one_in(inventor, 5)
                              ? invent_strides(inventor, store, role == ROLE_INPUT)
                              : "";
    const char *text =
        format_text(ctx, "%s%s: %s[%s]%s", role == ROLE_INOUT ? "inout " : "", store->name,
                    type_name(type), join_names(ctx, dims, ", "), strides);
    Names *list = role == ROLE_OUTPUT ? &inventor->outputs : &inventor->params;
    PUSH(ctx, *list, text);
}

const char *store_element(Inventor *inventor, const Store *store, const char **subscripts)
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
    Store store = {fresh_name(inventor, is_readable ? "x" : "at"), type_info[type].kind, rank};
    const char *subscripts[MAX_DIMS];
    int turn = one_in(inventor, 5) ? 1 : 0;
    for (int d = 0; d < rank; d++) {
        subscripts[d] = indices[(d + turn) % rank].name;
        store.axes[d] = indices[(d + turn) % rank].axis;
    }
    declare_store(inventor, &store, type, ROLE_INPUT);
    if (is_readable)
        PUSH(inventor->ctx, inventor->readable, store);
    return store_element(inventor, &store, subscripts);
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

const char *load_subscript(Inventor *inventor, int needed)
{
    return load_new(inventor, one_in(inventor, 2) ? TYPE_I32 : TYPE_I64, needed, false);
}

const char *index_over(Inventor *inventor, int axis)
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
    const char *index = index_over(inventor, axis), *size = inventor->sizes[axis];
    int shift = 1 + roll(inventor, 3);
    static const char *const strays[] = {"%s // 3", "%s %% 5", "%s + 1", "2 * %s - 3"};
    switch (index ? roll(inventor, 32) : roll(inventor, 2)) {
    case 0:
        return load_subscript(inventor, 0);
    case 1:
        return format_text(ctx, PICK(inventor, strays), load_subscript(inventor, 0));
    case 7:
        return format_text(ctx, "%s %% (%s + 1)", invent_form(inventor, "$h", 0), size);
    case 11:
        PUSH(ctx, *guards, invent_form(inventor, "$m", 0));
        return invent_form(inventor, "$k", 0);
    case 8:
        PUSH(ctx, *guards, invent_form(inventor, "$m", 0));
        return format_text(ctx, "%s %s %d", index, one_in(inventor, 2) ? "+" : "-", shift);
    case 9:
        PUSH(ctx, *guards, invent_form(inventor, "$m", 0));
        return format_text(ctx, "%s + %s", index, invent_form(inventor, "$s", 0));
    case 10:
        return format_text(ctx, "%s - 1 - %s", size, index);
    case 2:
        return format_text(ctx, "%s %s %d", index, one_in(inventor, 2) ? "//" : "^", shift + 1);
    case 3:
        PUSH(ctx, *guards, format_text(ctx, "%s >= %d", index, shift));
        return format_text(ctx, "%s - %d", index, shift);
    case 4:
        PUSH(ctx, *guards, format_text(ctx, "%d * %s + 1 < %s", shift, index, size));
        return format_text(ctx, "%d * %s + 1", shift, index);
    case 5:
        return format_text(ctx, "clamp(%s + %d, 0, %s - 1)", index, 3 * shift - 7, size);
    case 6:
        return format_text(ctx, "(%s + %d) %% %s", index, 3 * shift - 7, size);
    default:
        return index;
    }
}

const char *load_old(Inventor *inventor, Store store)
{
    Names guards = {0};
    const char *subscripts[MAX_DIMS];
    for (int d = 0; d < store.rank; d++)
        subscripts[d] = invent_subscript(inventor, store.axes[d], &guards);
    const char *load = store_element(inventor, &store, subscripts);
    if (guards.count == 0)
        return load;
    return format_text(inventor->ctx, "where(%s, %s, %s)",
                       join_names(inventor->ctx, guards, " and "), load,
                       store.kind == KIND_BOOL ? "true" : "2");
}

static const char *add_operand(Inventor *inventor, Kind kind)
{
    Context *ctx = inventor->ctx;
    Store store = {fresh_name(inventor, "x"), kind};
    Shape shape = {store.name};
    for (int axis = one_in(inventor, 2) ? 0 : roll(inventor, AXES); axis < AXES; axis++) {
        const char *dim = one_in(inventor, 4) ? "1" : inventor->sizes[axis];
        PUSH(ctx, shape.dims, dim);
    }
    Binding binding = {store.name, type_name(type_of_kind(inventor, kind))};
    PUSH(ctx, inventor->invention.shapes, shape);
    PUSH(ctx, inventor->invention.bindings, binding);
    PUSH(ctx, inventor->params, store.name);
    PUSH(ctx, inventor->readable, store);
    return store.name;
}

const char *invent_leaf(Inventor *inventor, Kind kind)
{
    int count = inventor->readable.count, start = count ? roll(inventor, count) : 0;
    bool reuses = count >= MAX_OPERANDS || !one_in(inventor, 3);
    for (int i = 0; reuses && i < count; i++) {
        Store store = inventor->readable.items[(start + i) % count];
        if (store.kind == kind)
            return inventor->is_scalar ? store.name : load_old(inventor, store);
    }
    if (inventor->is_scalar)
        return add_operand(inventor, kind);
    Type type = type_of_kind(inventor, kind);
    if (inventor->depth > 0 && kind != KIND_BOOL && one_in(inventor, 5))
        return invent_access(inventor, kind);
    return one_in(inventor, 8) ? new_scalar_of(inventor, type) : load_new(inventor, type, 0, true);
}

/* ---- Expressions ---- */

/* $f, $i and $b stand for a float, an integer and a bool; $F and $I for their types; $n for a small
 * number, $x for an index, $z for a size and $s for an i64 scalar; $k for index arithmetic, $h for
 * some that wraps, and $m for a mask of indices. */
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
    "where($m, $f, 0)",
    "where($m, $f * $f, 0)",
    "where(isnan($f), 0, $f)",
    "($f * $k)",
    "real(complex($f, $f) * complex($f, 2))",
};
static const char *const integer_forms[] = {
    "($i + $i)",     "($i - $i)",     "($i * $i)",       "($i // $i)",       "($i % $i)",
    "($i // $n)",    "($i % $n)",     "($i & $i)",       "($i | $i)",        "($i ^ $i)",
    "(~$i)",         "(-$i)",         "($i << $n)",      "($i >> $n)",       "($i << $i)",
    "($i >> $i)",    "abs($i)",       "maximum($i, $i)", "minimum($i, $n)",  "where($b, $i, $i)",
    "$I($f * 2$n)",  "$I($b)",        "$I($i)",          "($i + $I($x))",    "$I($k)",
    "$I($h % 1000)", "$I($h >> 4$n)", "($i * 1000003)",  "where($m, $i, 0)", "cdiv($i, $n)",
};
static const char *const bool_forms[] = {
    "($f < $f)",  "($f >= 0)",     "($f == $f)",  "($i < $i)",  "($i != $i)",
    "($i >= $n)", "isnan($f)",     "($b and $b)", "($b or $b)", "(not $b)",
    "($b != $b)", "($x % 3 == 1)", "$m",          "($h < 0)",   "($h // 7 > $k)",
};
static const char *const index_forms[] = {
    "($x // $n)",        "($x % $n)",         "(($x - $n) // $n)", "(($x - $x) % $n)",
    "(9$n // ($x + 1))", "($x * $z + $x)",    "minimum($x, $n)",   "abs($x - $n)",
    "(7$n % ($z - $x))", "cdiv($x + $z, $n)", "($x + $s)",
};
static const char *const hash_forms[] = {
    "(((($x + 1) * 1000003 + $n) * 1000003 + $x) * 1000003 * 1000003)",
    "(($x + $z + $n) * 60013 * 60013 * 60013 * 60013)",
    "(($x + $n) * ($z + 7000) * ($z + 7000) * ($z + 7000) * ($z + 7000) * ($z + 7000))",
    "($x * 6364136223846793005 + $n)",
    "($x + 9223372036854775800)",
    "($k * 16777213 * 16777213 * 16777213)",
    "($x * $s + $s)",
};
static const char *const mask_forms[] = {
    "($x <= $x)",     "($x < $z - $n)", "($x >= $n)", "($x + $x < $z)", "($x <= $x + $s)",
    "($x + $s < $z)", "($x > $s)",      "($x <= $s)", "($k < $n)",
};

static const char *expand_mark(Inventor *inventor, char mark, int budget)
{
    switch (mark) {
    case 'F':
    case 'I':
        return type_name(mark == 'F' ? any_float(inventor) : inventor->integer);
    case 'n':
        return format_text(inventor->ctx, "%d", 1 + roll(inventor, 9));
    case 'x':
        return inventor->depth ? inventor->indices[roll(inventor, inventor->depth)].name : "i64(1)";
    case 'z':
        return inventor->depth
                   ? inventor->sizes[inventor->indices[roll(inventor, inventor->depth)].axis]
                   : "5";
    case 's':
        return inventor->is_scalar ? "i64(3)" : new_scalar_of(inventor, TYPE_I64);
    case 'k':
        return invent_form(inventor, PICK(inventor, index_forms), 0);
    case 'h':
        return invent_form(inventor, PICK(inventor, hash_forms), 0);
    case 'm':
        return invent_form(inventor, PICK(inventor, mask_forms), 0);
    default:
        return invent_value(inventor,
                            mark == 'f'   ? KIND_FLOAT
                            : mark == 'i' ? KIND_INTEGER
                                          : KIND_BOOL,
                            budget);
    }
}

const char *invent_form(Inventor *inventor, const char *form, int budget)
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

const char *open_index(Inventor *inventor, int axis)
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

const char *invent_combination(Inventor *inventor, Kind kind, const char *a, const char *b)
{
    const char *sign = kind == KIND_BOOL ? "!=" : one_in(inventor, 2) ? "+" : "*";
    return format_text(inventor->ctx, "(%s %s %s)", a, sign, b);
}

const char *invent_anchored(Inventor *inventor, Kind kind, int needed, int budget)
{
    const char *anchor = load_new(inventor, type_of_kind(inventor, kind), needed, true);
    if (one_in(inventor, 3))
        return anchor;
    return invent_combination(inventor, kind, anchor, invent_value(inventor, kind, budget));
}

static const char *invent_range(Inventor *inventor, int axis)
{
    Context *ctx = inventor->ctx;
    int form = roll(inventor, 16);
    const char *end = NULL, *size = inventor->sizes[axis];
    if (form == 0)
        end = format_text(ctx, "%s // 2", size);
    else if (form == 1)
        end = format_text(ctx, "minimum(%s, %s)", load_subscript(inventor, 0), size);
    else if (form == 2)
        end = format_text(ctx, "minimum(%s + 1, %s)", expand_mark(inventor, 'x', 0), size);
    else if (form == 3)
        end = format_text(ctx, "minimum(%d, %s)", 2 + roll(inventor, 3), size);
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
    bool wants_position = starts_with(name, "arg");
    int count = !wants_position && inventor->depth + 2 <= MAX_DIMS && one_in(inventor, 4) ? 2 : 1;
    Names ranges = {0};
    while (ranges.count < count) {
        const char *range = invent_range(inventor, roll(inventor, AXES));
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
        invent_range(inventor, one_in(inventor, 4) ? roll(inventor, AXES) : AXES - 1);
    const Index *last = &inventor->indices[--inventor->depth];
    const char *a =
        load_over(inventor, type_of_kind(inventor, kind), 2, (Index[]){last[-2], *last}, true);
    const char *b =
        load_over(inventor, type_of_kind(inventor, kind), 2, (Index[]){*last, last[-1]}, true);
    const char *term =
        format_text(inventor->ctx, "%s(%s) * %s", one_in(inventor, 4) ? "abs" : "", a, b);
    if (one_in(inventor, 6))
        term =
            format_text(inventor->ctx, "where(%s <= %s, %s, 0)", last->name, last[-2].name, term);
    const char *sum = format_text(inventor->ctx, "sum(%s: %s)", range, term);
    return kind == KIND_FLOAT
               ? sum
               : format_text(inventor->ctx, "%s(%s)", type_name(inventor->integer), sum);
}

const char *invent_value(Inventor *inventor, Kind kind, int budget)
{
    if (budget <= 0 || (kind != KIND_BOOL && one_in(inventor, 5)))
        return kind == KIND_BOOL && !one_in(inventor, 4) ? invent_form(inventor, "($f > 0)", 0)
                                                         : invent_leaf(inventor, kind);
    if (!inventor->is_scalar && inventor->depth >= 2 && inventor->depth < MAX_INDICES &&
        kind != KIND_BOOL && one_in(inventor, 4))
        return invent_contraction(inventor, kind);
    if (!inventor->is_scalar && inventor->depth < MAX_DIMS && one_in(inventor, 3))
        return invent_reduction(inventor, kind, budget - 1);
    const char *form = kind == KIND_FLOAT  ? PICK(inventor, float_forms)
                       : kind == KIND_BOOL ? PICK(inventor, bool_forms)
                                           : PICK(inventor, integer_forms);
    return invent_form(inventor, form, budget - 1);
}
