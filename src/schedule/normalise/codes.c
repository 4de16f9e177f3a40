/* Follows each bit of an integer expression back to the bit that it was loaded as. */
#include "schedule/normalise/codes.h"

#include "ir/runs.h"

enum { BITS = COUNT_OF(((Code *)0)->bits), WIDEST = 16, TABLE_LENGTH = 16, UNKNOWN = -1 };

typedef struct Tracer {
    Context *ctx;
    Map runs; /* narrow load -> the load of the run that holds it */
    Map codes;
    bool has_runs;
} Tracer;

static const Bit zero = {0}, one = {.is_flipped = true};

static bool is_constant(Bit bit)
{
    return !bit.source && bit.at != UNKNOWN;
}

static bool is_zero(Bit bit)
{
    return is_constant(bit) && !bit.is_flipped;
}

static bool are_same(Bit a, Bit b)
{
    return a.source == b.source && a.at == b.at && a.is_flipped == b.is_flipped && a.at != UNKNOWN;
}

static Bit flipped(Bit bit, bool flips)
{
    return (Bit){bit.source, bit.at, bit.is_flipped != flips};
}

/* How many bits there are below those that only repeat the highest. */
static int width_of(const Code *code)
{
    int width = BITS;
    while (width > 0 && are_same(code->bits[width - 1], code->bits[BITS - 1]))
        width--;
    return width;
}

static void extend(Code *code, int width, bool is_signed)
{
    for (int p = width; p < BITS; p++)
        code->bits[p] = is_signed ? code->bits[width - 1] : zero;
}

/* The same number with no constant bits but zeros, and so with no sign. False if it is too wide. */
static bool make_unsigned(Code *code)
{
    int width = width_of(code);
    Bit sign = code->bits[BITS - 1];
    if (width > 2 * WIDEST)
        return false;
    extend(code, width, false);
    if (!is_zero(sign))
        code->offset -= INT64_C(1) << width;
    if (!is_constant(sign))
        code->bits[width] = flipped(sign, true);
    for (int p = 0; p < width; p++) {
        if (code->bits[p].at == UNKNOWN)
            return false;
        if (is_constant(code->bits[p])) {
            code->offset += (int64_t)code->bits[p].is_flipped << p;
            code->bits[p] = zero;
        }
    }
    return true;
}

/* Of an unsigned code, less its offset. */
static int64_t largest_of(const Code *code)
{
    int64_t largest = 0;
    for (int p = 0; p < BITS - 1; p++)
        largest |= (int64_t)!is_zero(code->bits[p]) << p;
    return largest;
}

/* The bits of a value that is not taken apart any further. */
static Code opaque(Context *ctx, Expr *value, Bounds bounds)
{
    Code code = {0};
    Expr *words[] = {expr_convert(ctx, TYPE_I32, value), NULL};
    int size = 8 * type_info[value->type].bytes;
    if (size == BITS)
        words[1] = expr_convert(ctx, TYPE_I32,
                                expr_binary(ctx, OP_SHR, value, expr_number(ctx, value->type, 32)));
    uint64_t magnitude = (uint64_t)(bounds.high > ~bounds.low ? bounds.high : ~bounds.low);
    int width = (magnitude ? BITS - __builtin_clzll(magnitude) : 0) + (bounds.low < 0);
    for (int p = 0; p < width; p++)
        code.bits[p] = (Bit){words[p / 32], p % 32};
    extend(&code, width, bounds.low < 0);
    return code;
}

static const Code *code_of(Tracer *tracer, Expr *expr);

static void shift_by(Code *code, const Code *from, int64_t left, bool is_signed)
{
    for (int p = 0; p < BITS; p++) {
        Bit beyond = left < 0 && is_signed ? from->bits[BITS - 1] : zero;
        code->bits[p] = p - left >= 0 && p - left < BITS ? from->bits[p - left] : beyond;
    }
}

/* A bit is known where all that may move into its place are neighbours in one source. */
static void shift_right(Context *ctx, Code *code, const Code *from, Expr *count)
{
    for (int p = 0; p < BITS; p++) {
        Bit first = from->bits[p];
        bool is_known = first.at != UNKNOWN;
        for (int by = 1; by <= count->high; by++)
            is_known &=
                are_same(from->bits[p + by < BITS ? p + by : BITS - 1],
                         (Bit){first.source, first.source ? first.at + by : 0, first.is_flipped});
        if (is_known && first.source)
            first.source =
                expr_binary(ctx, OP_SHR, first.source, expr_convert(ctx, TYPE_I32, count));
        code->bits[p] = is_known ? first : (Bit){.at = UNKNOWN};
    }
}

static Bit combined(Op op, Bit a, Bit b)
{
    if (is_constant(a) && !is_constant(b))
        return combined(op, b, a);
    if (!is_constant(b))
        return are_same(a, b) && op != OP_XOR ? a : (Bit){.at = UNKNOWN};
    if (op == OP_XOR)
        return flipped(a, b.is_flipped);
    return b.is_flipped == (op == OP_AND) ? a : b;
}

/* Only where no place has a bit of both, so that nothing is carried. */
static bool add_codes(Code *sum, Code a, Code b, bool subtracts)
{
    if (!make_unsigned(&a) || !make_unsigned(&b) || (largest_of(&a) & largest_of(&b)))
        return false;
    sum->offset = a.offset + (subtracts ? -b.offset - largest_of(&b) : b.offset);
    for (int p = 0; p < BITS; p++)
        sum->bits[p] = is_zero(b.bits[p]) ? a.bits[p] : flipped(b.bits[p], subtracts);
    return true;
}

/* The bit that a test of a single bit gives. */
static Bit bit_of_test(Tracer *tracer, Expr *test)
{
    Bit found = {.at = UNKNOWN};
    test = unnamed(test);
    if ((test->op != OP_EQ && test->op != OP_NE) || !type_is_integer(test->args[0]->type) ||
        test->args[1]->op != OP_CONST)
        return found;
    Code code = *code_of(tracer, test->args[0]);
    if (!make_unsigned(&code) || __builtin_popcountll((uint64_t)largest_of(&code)) != 1)
        return found;
    bool wants_one = expr_is_int(test->args[1], code.offset + largest_of(&code));
    if (!wants_one && !expr_is_int(test->args[1], code.offset))
        return found;
    return flipped(code.bits[width_of(&code) - 1], wants_one != (test->op == OP_EQ));
}

static bool choice_of_constants(Tracer *tracer, Code *code, Expr *test, int64_t if_true,
                                int64_t if_false)
{
    Bit chosen = bit_of_test(tracer, test);
    for (int p = 0; p < BITS; p++) {
        bool a = (uint64_t)if_true >> p & 1, b = (uint64_t)if_false >> p & 1;
        code->bits[p] = a == b ? flipped(zero, a) : flipped(chosen, b);
    }
    return chosen.at != UNKNOWN;
}

/* log2 of a constant that is a power of two, or else -1. */
static int exponent_of(const Expr *expr)
{
    int64_t value = expr->op == OP_CONST ? expr->value.integer : 0;
    return value > 0 && !(value & (value - 1)) ? __builtin_ctzll((uint64_t)value) : -1;
}

static bool trace_pair(Tracer *tracer, const Expr *expr, Code *code)
{
    int side = expr->op == OP_MUL && exponent_of(expr->args[0]) >= 0;
    Expr *second = expr->args[!side];
    const Code *a = code_of(tracer, expr->args[side]), *b = code_of(tracer, second);
    bool is_signed = type_info[expr->type].is_signed;
    int exponent = exponent_of(second);
    if (expr->op == OP_ADD || expr->op == OP_SUB)
        return add_codes(code, *a, *b, expr->op == OP_SUB);
    if (a->offset)
        return false;
    switch (expr->op) {
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        for (int p = 0; p < BITS; p++)
            code->bits[p] = combined(expr->op, a->bits[p], b->bits[p]);
        return !b->offset;
    case OP_SHL:
    case OP_SHR:
        if (second->low < 0 || second->high >= 32)
            return false;
        if (second->op == OP_CONST)
            shift_by(code, a, expr->op == OP_SHL ? second->low : -second->low, is_signed);
        else if (expr->op == OP_SHR && expr->type != TYPE_U64)
            shift_right(tracer->ctx, code, a, second);
        else
            return false;
        return true;
    case OP_MUL:
    case OP_FLOORDIV:
    case OP_QUOT:
        shift_by(code, a, expr->op == OP_MUL ? exponent : -exponent, is_signed);
        return exponent >= 0;
    case OP_MOD:
    case OP_REM:
        *code = *a;
        extend(code, exponent < 0 ? BITS : exponent, false);
        return exponent >= 0;
    default:
        return false;
    }
}

static bool trace_load(Tracer *tracer, Expr *load, Code *code)
{
    Context *ctx = tracer->ctx;
    Expr *run = map_get(&tracer->runs, load);
    if (!run)
        return false;
    int width = 8 * type_info[load->stored].bytes, last = load->count - 1;
    int64_t place = index_constant(ctx, expr_sub(ctx, load->args[last], run->args[last]));
    for (int p = 0; p < width; p++)
        code->bits[p] = (Bit){run, (int)place * width + p};
    extend(code, width, type_info[load->stored].is_signed);
    return tracer->has_runs = true;
}

static bool trace(Tracer *tracer, Expr *expr, Code *code)
{
    Expr *const *args = expr->args;
    switch (expr->op) {
    case OP_CONST:
        for (int p = 0; p < BITS; p++)
            code->bits[p] = expr->value.bits >> p & 1 ? one : zero;
        return true;
    case OP_LOAD:
        return trace_load(tracer, expr, code);
    case OP_NAMED:
    case OP_CONVERT:
        if (args[0]->type == TYPE_BOOL)
            return choice_of_constants(tracer, code, args[0], 1, 0);
        if (type_is_integer(args[0]->type))
            *code = *code_of(tracer, args[0]);
        return type_is_integer(args[0]->type);
    case OP_NOT:
        *code = *code_of(tracer, args[0]);
        for (int p = 0; p < BITS; p++)
            code->bits[p] = flipped(code->bits[p], true);
        return !code->offset;
    case OP_SELECT:
        return args[1]->op == OP_CONST && args[2]->op == OP_CONST &&
               choice_of_constants(tracer, code, args[0], args[1]->value.integer,
                                   args[2]->value.integer);
    default:
        return expr->op >= OP_ADD && expr->op <= OP_XOR && expr->count == 2 &&
               trace_pair(tracer, expr, code);
    }
}

/* Wraps the bits as the type does. A code with an offset cannot, so false unless it fits. */
static bool fit_to_type(Code *code, Type type)
{
    if (code->offset)
        return type != TYPE_U64 && code->offset >= type_lowest(type).integer &&
               code->offset + largest_of(code) <= type_highest(type).integer;
    extend(code, 8 * type_info[type].bytes, type_info[type].is_signed);
    return true;
}

static const Code *code_of(Tracer *tracer, Expr *expr)
{
    Code *code = map_get(&tracer->codes, expr);
    if (code)
        return code;
    code = NEW(tracer->ctx, Code);
    if (!trace(tracer, expr, code) || !fit_to_type(code, expr->type))
        *code = opaque(tracer->ctx, expr, (Bounds){expr->low, expr->high});
    map_put(tracer->ctx, &tracer->codes, expr, code);
    return code;
}

static Bounds bounds_of(Tracer *tracer, Expr *integer)
{
    Bounds bounds = {integer->low, integer->high};
    Code code = *code_of(tracer, integer);
    if (!make_unsigned(&code) || (integer->type == TYPE_U64 && code.offset < 0))
        return bounds;
    return (Bounds){bounds.low > code.offset ? bounds.low : code.offset,
                    smaller_of(bounds.high, code.offset + largest_of(&code))};
}

Bounds bounds_by_bits(Context *ctx, Expr *integer)
{
    return bounds_of(&(Tracer){ctx}, integer);
}

static Expr *moved_along(Context *ctx, Expr *load, int64_t by)
{
    Expr **subscripts = duplicate(ctx, load->args, (size_t)load->count * sizeof(Expr *));
    Expr **last = &subscripts[load->count - 1];
    *last = index_simplify(ctx, expr_add(ctx, *last, expr_int(ctx, by)));
    return expr_rebuild(ctx, load, subscripts);
}

static bool may_be_in_run(const Expr *load, Vars across)
{
    int last = load->count - 1;
    if (last < 0 || !type_is_narrow(load->stored) || !type_is_integer(load->stored) ||
        load->tensor->values || !expr_is_int(load->tensor->strides[last], 1) ||
        (load->detail >> last & 1) || !load->args[last]->is_index || load->args[last]->reads)
        return false;
    EACH (index, across)
        if (expr_uses(load->args[last], *index))
            return false;
    return true;
}

/* A run is safe to load if each of its elements is loaded anyway. */
static void find_runs(Tracer *tracer, Exprs elements, Vars across)
{
    Context *ctx = tracer->ctx;
    Map seen = {0}, loaded = {0};
    Exprs loads = {0};
    EACH (element, elements)
        expr_collect_kind(ctx, *element, OP_LOAD, &seen, &loads);
    EACH (load, loads)
        if (may_be_in_run(*load, across))
            map_add(ctx, &loaded, moved_along(ctx, *load, 0));
    EACH (item, loads) {
        Expr *load = *item;
        if (!may_be_in_run(load, across))
            continue;
        int length = 4 / type_info[load->stored].bytes;
        int64_t place = index_constant(ctx, load->args[load->count - 1]) & (length - 1);
        bool is_whole = true;
        for (int i = 0; i < length; i++)
            is_whole &= map_get(&loaded, moved_along(ctx, load, i - place)) != NULL;
        if (is_whole)
            map_put(ctx, &tracer->runs, load, load_run(ctx, moved_along(ctx, load, -place)));
    }
}

/* False unless they all have one offset. */
static bool add_all(Tracer *tracer, Exprs values, Codes *codes)
{
    *codes = (Codes){0};
    EACH (value, values) {
        Code *code = duplicate(tracer->ctx, code_of(tracer, *value), sizeof *code);
        if (!make_unsigned(code) || (codes->items.count && code->offset != codes->offset))
            return false;
        codes->offset = code->offset;
        codes->width = width_of(code) > codes->width ? width_of(code) : codes->width;
        PUSH(tracer->ctx, codes->items, code);
    }
    codes->has_runs = tracer->has_runs;
    return true;
}

static Expr *without_widening(Expr *value)
{
    value = unnamed(value);
    bool widens = value->op == OP_CONVERT && value->type == TYPE_I64 &&
                  type_is_integer(value->args[0]->type) && value->args[0]->type != TYPE_U64;
    return widens ? without_widening(value->args[0]) : value;
}

/* False unless they are all entries of one short table of bytes. */
static bool add_entries(Tracer *tracer, Exprs elements, Codes *codes)
{
    Exprs subscripts = {0};
    const Tensor *table = NULL;
    EACH (element, elements) {
        Expr *load = without_widening(*element);
        if (load->op != OP_LOAD || !load->tensor->values || load->count != 1 ||
            (table && load->tensor != table) || load->high - load->low > UINT8_MAX)
            return false;
        table = load->tensor;
        PUSH(tracer->ctx, subscripts, load->args[0]);
    }
    if (!table || !add_all(tracer, subscripts, codes) || 1 << codes->width > TABLE_LENGTH)
        return false;
    Value *entries = NEW_ARRAY(tracer->ctx, Value, TABLE_LENGTH);
    for (int64_t i = 0; i < TABLE_LENGTH; i++)
        if (i + codes->offset >= 0 && i + codes->offset < table_length(table))
            entries[i] = table->values[i + codes->offset];
    Expr *length = expr_int(tracer->ctx, TABLE_LENGTH);
    codes->table = table_new(tracer->ctx, table->name, table->type, 1, &length, entries);
    codes->offset = 0;
    return true;
}

bool find_codes(Context *ctx, Exprs elements, Vars across, Codes *codes)
{
    Tracer tracer = {ctx};
    Bounds all = {INT64_MAX, INT64_MIN};
    find_runs(&tracer, elements, across);
    EACH (element, elements) {
        Bounds own = bounds_of(&tracer, *element);
        all = (Bounds){smaller_of(all.low, own.low), all.high > own.high ? all.high : own.high};
    }
    if (all.low < INT16_MIN || all.high > UINT16_MAX || all.high - all.low > UINT16_MAX)
        return false;
    if (add_entries(&tracer, elements, codes))
        return true;
    Bounds span = {0, all.high - all.low};
    int width = span.high ? BITS - __builtin_clzll((uint64_t)span.high) : 0;
    if (add_all(&tracer, elements, codes) && codes->width <= width)
        return true;
    *codes = (Codes){.width = width, .offset = all.low};
    EACH (element, elements) {
        Expr *value = expr_sub(ctx, expr_convert(ctx, TYPE_I32, *element),
                               expr_number(ctx, TYPE_I32, (double)all.low));
        Code code = opaque(ctx, value, span);
        PUSH(ctx, codes->items, duplicate(ctx, &code, sizeof code));
    }
    return true;
}

bool bounds_fit(Bounds bounds, Type type)
{
    return bounds.low >= type_lowest(type).integer && bounds.high <= type_highest(type).integer;
}
