/* Every primitive in every compute type, and every access in every stored type, on edge values. */
#include "printer/cases.h"

#include "base/random.h"
#include "base/text.h"
#include "lang/lang.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { EDGES = 24, COMPUTE_TYPES = TYPE_F64 + 1, STORED_TYPES = TYPE_F8E5M2 + 1, WIDEST = 16 };

static const double real_edges[EDGES] = {
    0,      -0.0,     1,         -1,      0.5,   -2.5,     3.5,          0.1,
    NAN,    INFINITY, -INFINITY, FLT_MAX, 1e-45, -DBL_MIN, 0x1p31,       -0x1p31,
    0x1p32, 0x1p63,   -0x1p63,   0x1p64,  65520, 464,      4294967295.5, -2147483648.5,
};

static const int64_t integer_edges[EDGES] = {
    0,
    1,
    -1,
    2,
    -2,
    7,
    -7,
    31,
    32,
    63,
    64,
    256,
    INT32_MAX,
    INT32_MIN,
    0x1000001,
    UINT32_MAX,
    0x100000000,
    INT64_MAX,
    INT64_MIN,
    0x20000020000001,
    -0x20000020000001,
    0x20000000000001,
    INT64_MIN + 0x8000000001,
    1000003,
};

typedef struct Builder {
    Rig *rig;
    Context *ctx;
    Random random;
    Expr *row;
    Tensor *inputs[STORED_TYPES][3];
} Builder;

/* Floats are often a tie, or next to one, in some narrow type. */
static uint64_t random_bits(Random *random, Type stored)
{
    uint64_t bits = random_next(random);
    if (stored == TYPE_BOOL)
        return bits & 1;
    if (!type_is_float(stored))
        return (uint64_t)((int64_t)bits >> (type_is_narrow(stored) ? 0 : random_below(random, 60)));
    if (type_is_narrow(stored) || bits % 4 == 0)
        return bits >> (stored == TYPE_F64 ? 0 : 2);
    Type narrow = TYPE_F16 + (Type)random_below(random, 4);
    uint64_t below = (bits >> 8) & (type_highest(type_info[narrow].raw).bits - 1);
    double tie = (value_decode(below, narrow).real + value_decode(below + 1, narrow).real) / 2;
    return value_encode((Value){.real = tie}, stored) + (uint64_t)random_below(random, 3) - 1;
}

/* Between them, the first two inputs of a type hold every pair of its edges. */
static void make_inputs(Builder *b, Type stored)
{
    for (int which = 0; which < 3; which++) {
        const char *name = format_text(b->ctx, "%c_%s", 'a' + which, type_name(stored));
        Tensor *tensor = b->inputs[stored][which] = rig_tensor(b->rig, name, stored, 3 * ROWS);
        for (int row = 0; row < 3 * ROWS; row++) {
            int edge = (which == 0   ? row
                        : which == 1 ? row / EDGES
                                     : row * 7 + row / EDGES) %
                       EDGES;
            uint64_t bits = random_bits(&b->random, stored);
            if (type_info[stored].bytes == 1 && stored != TYPE_BOOL)
                bits = (uint64_t)row * (2 * which + 1);
            else if (row < EDGES * EDGES && type_is_float(stored))
                bits = value_encode((Value){.real = real_edges[edge]}, stored);
            else if (row < EDGES * EDGES && stored != TYPE_BOOL)
                bits = (uint64_t)integer_edges[edge];
            rig_put_bits(b->rig, b->rig->memory, tensor, row, bits);
        }
    }
}

static Expr *read_of(Builder *b, Tensor *tensor, Access access, Expr *offset, Expr *step,
                     Expr *mask)
{
    int lanes = b->rig->lanes;
    Expr *args[] = {offset, step ? step : expr_int(b->ctx, 1),
                    mask ? mask : expr_bool(b->ctx, true)};
    return expr_make(b->ctx, (Expr){OP_READ, type_info[tensor->type].compute, lanes, 3, args,
                                    lanes > 1 ? (int)access : ACCESS_SCALAR, tensor->type,
                                    .tensor = tensor});
}

static Expr *input(Builder *b, Type stored, int which)
{
    return read_of(b, b->inputs[stored][which], ACCESS_CONTIGUOUS, b->row, NULL, NULL);
}

static Case *add_write(Builder *b, const char *name, Expr *target, Expr *value, StoreMode mode)
{
    Case added = {name, .output = target->tensor};
    block_add(b->ctx, &added.body,
              (Stmt){STMT_WRITE, .target = target, .value = value, .mode = mode});
    if (mode == STORE_STREAM)
        block_add(b->ctx, &added.body, (Stmt){STMT_FENCE});
    PUSH(b->ctx, b->rig->cases, added);
    return &b->rig->cases.items[b->rig->cases.count - 1];
}

static Case *add_value(Builder *b, const char *what, Type of, Expr *value)
{
    Tensor *output = rig_tensor(b->rig, "y", value->type, ROWS);
    return add_write(b, format_text(b->ctx, "%s of %s", what, type_name(of)),
                     read_of(b, output, ACCESS_CONTIGUOUS, b->row, NULL, NULL), value, STORE_SET);
}

static void add_pointwise(Builder *b, const char *what, Type of, Expr *value)
{
    Case *added = add_value(b, what, of, value);
    added->is_pointwise = true;
    added->has_free_zero_sign = value->op == OP_MIN || value->op == OP_MAX;
}

static Expr *apply_op(Builder *b, Op op, Expr *x, Expr *y, Expr *z)
{
    if (op_info[op].arity == 1)
        return expr_unary(b->ctx, op, x);
    return op_info[op].arity == 2 ? expr_binary(b->ctx, op, x, y)
                                  : expr_ternary(b->ctx, op, x, y, z);
}

static bool takes_type(Op op, Type type)
{
    if (op >= OP_LESSER && op <= OP_ROUND)
        return type_is_float(type);
    if (op >= OP_FLOORDIV && op <= OP_SHR)
        return op == OP_MULHI ? type == TYPE_U32
                              : type_is_integer(type) && op != OP_QUOT && op != OP_REM;
    return op >= OP_AND && op <= OP_NOT ? !type_is_float(type) : type != TYPE_BOOL;
}

static void add_primitives(Builder *b, Type type)
{
    Context *ctx = b->ctx;
    Expr *x = input(b, type, 0);
    Expr *y = input(b, type, 1);
    Expr *z = input(b, type, 2);
    for (Op op = OP_ADD; op < OP_SELECT; op++)
        if (takes_type(op, type))
            add_pointwise(b, op_info[op].name, type, apply_op(b, op, x, y, z));
    add_pointwise(b, "select", type, expr_select(ctx, input(b, TYPE_BOOL, 2), x, y));
    for (Type to = 0; to < (Type)COMPUTE_TYPES; to++) {
        if (to != type)
            add_pointwise(b, format_text(ctx, "to %s", type_name(to)), type,
                          expr_convert(ctx, to, x));
        if (to != type && type_info[to].bytes == type_info[type].bytes)
            add_pointwise(b, format_text(ctx, "as %s", type_name(to)), type,
                          expr_bitcast(ctx, to, x));
    }
}

static void add_special_floats(Builder *b, Type type)
{
    Context *ctx = b->ctx;
    Expr *x = input(b, type, 0);
    Expr *y = input(b, type, 1);
    Expr *z = input(b, type, 2);
    Expr *zero = expr_number(ctx, type, 0);
    Expr *is_positive = expr_less(ctx, zero, y);
    add_pointwise(b, "max with 0", type, expr_binary(ctx, OP_MAX, x, zero));
    add_pointwise(b, "min with -0", type,
                  expr_binary(ctx, OP_MIN, expr_number(ctx, type, -0.0), x));
    add_pointwise(b, "at least 1", type,
                  expr_binary(ctx, OP_GREATER, expr_number(ctx, type, 1), x));
    add_pointwise(b, "at most 1", type, expr_binary(ctx, OP_LESSER, expr_number(ctx, type, 1), x));
    add_pointwise(b, "negated fma", type,
                  expr_ternary(ctx, OP_FMA, expr_unary(ctx, OP_NEG, x), y, z));
    add_pointwise(b, "mad less", type, expr_ternary(ctx, OP_MAD, x, y, expr_unary(ctx, OP_NEG, z)));
    add_pointwise(b, "product and sum", type, expr_add(ctx, expr_mul(ctx, x, y), z));
    add_pointwise(b, "kept", type, expr_select(ctx, is_positive, x, zero));
    add_pointwise(b, "dropped", type, expr_select(ctx, is_positive, zero, x));
}

static void add_special_integers(Builder *b, Type type)
{
    static const struct {
        Op op;
        int operand;
    } by_constant[] = {{OP_SHL, 5},      {OP_SHR, 31}, {OP_SHR, 64},
                       {OP_FLOORDIV, 8}, {OP_MOD, 8},  {OP_FLOORDIV, 7}};
    Context *ctx = b->ctx;
    Expr *x = input(b, type, 0);
    Expr *y = input(b, type, 1);
    for (int i = 0; i < COUNT_OF(by_constant); i++)
        add_pointwise(
            b,
            format_text(ctx, "%s by %d", op_info[by_constant[i].op].name, by_constant[i].operand),
            type,
            expr_binary(ctx, by_constant[i].op, x, expr_number(ctx, type, by_constant[i].operand)));

    Expr *count = expr_and(ctx, y, expr_number(ctx, type, 8 * type_info[type].bytes - 1));
    Expr *divisor = expr_add(ctx, count, expr_number(ctx, type, 1));
    Expr *top = expr_const(ctx, type, type_highest(type));
    Expr *small = expr_convert(ctx, type, input(b, TYPE_I16, 0));
    add_pointwise(b, "shl within", type, expr_binary(ctx, OP_SHL, x, count));
    add_pointwise(b, "a constant shr", type,
                  expr_binary(ctx, OP_SHR, expr_number(ctx, type, 77), count));
    add_pointwise(b, "quot", type, expr_binary(ctx, OP_FLOORDIV, expr_and(ctx, x, top), divisor));
    add_pointwise(b, "rem", type, expr_binary(ctx, OP_MOD, expr_and(ctx, x, top), divisor));
    add_pointwise(b, "and not", type, expr_and(ctx, expr_unary(ctx, OP_NOT, x), y));
    add_pointwise(b, "small mul", type, expr_mul(ctx, small, divisor));
    add_pointwise(b, "small mod", type, expr_binary(ctx, OP_MOD, small, divisor));
    add_pointwise(b, "small to f32", type,
                  expr_convert(ctx, TYPE_F32, expr_sub(ctx, small, count)));
}

/* A random expression of exact operations, to mix precedences and the widths of masks. */
static Expr *random_expr(Builder *b, Type type, int depth)
{
    static const Op ops[] = {OP_ADD, OP_SUB, OP_MUL, OP_NEG, OP_AND,
                             OP_OR,  OP_XOR, OP_NOT, OP_SHL, OP_SHR};
    Context *ctx = b->ctx;
    Op op = ops[random_below(&b->random, COUNT_OF(ops))];
    Type other = (Type)(1 + random_below(&b->random, COMPUTE_TYPES - 1));
    int64_t kind = random_below(&b->random, 6);
    if (depth == 0 && kind == 0 && type != TYPE_BOOL)
        return expr_convert(ctx, type,
                            expr_int(ctx, integer_edges[random_below(&b->random, EDGES)]));
    if (depth == 0)
        return input(b, type, (int)kind % 3);
    bool compares = type == TYPE_BOOL && (!takes_type(op, type) || kind == 0);
    Expr *x = random_expr(b, compares ? other : type, depth - 1);
    Expr *y = random_expr(b, compares ? other : type, depth - 1);
    if (compares)
        return expr_binary(ctx, OP_EQ + (Op)(kind % 4), x, y);
    if (takes_type(op, type) && kind > 0)
        return apply_op(b, op, x, y, NULL);
    return expr_select(ctx, random_expr(b, TYPE_BOOL, depth - 1), x, y);
}

static const char functions[] =
    "fn early(x, n) {\n if x < 0 { return -x }\n if x > 100 { return sqrt(x) / 3 + x / 7 }\n"
    " if n > 2 { x = x * 2 } else if n < 0 { return 5 }\n return x + 1\n}\n"
    "fn power(x, n) {\n p = x\n for k < n & 7 { p = p * 0.5 + x }\n return p\n}\n"
    "fn steps(x, n) {\n m = (n & 255) + 1\n count = 0 * x\n"
    " while m != 1 {\n if m % 2 == 0 { m = m // 2 } else { m = 3 * m + 1 }\n count += 1\n }\n "
    "return count\n}\n"
    "fn search(x, n) {\n for k < 6 {\n scale = k * 3\n if x < scale { return x + scale }\n"
    " for j < n & 3 { if j * x > 40 { return x } }\n }\n return -x\n}\n"
    "fn halvings(m) {\n count = 0\n while m != 1 { m = m // 2; count += 1 }\n return count\n}\n"
    "fn careful(x, n) {\n if n > 0 { return x + halvings(n) }\n return x\n}\n"
    "fn flags(x, n) {\n big = x > 1\n if n > 0 { big = x < -1 }\n if big { return true }\n return "
    "n == 0\n}\n";

static Function *function_named(Builder *b, const Module *module, const char *name, Type type)
{
    Request request = {module, name};
    PUSH(b->ctx, request.bindings, (Binding){"T", type_name(type)});
    PUSH(b->ctx, request.bindings, (Binding){"n", "i32"});
    Kernel *kernel = request_instantiate(b->ctx, &request);
    Exprs calls = expr_find(b->ctx, kernel->body.items[0]->value, OP_CALL);
    return calls.items[calls.count - 1]->function;
}

static void add_functions(Builder *b, Type type)
{
    static const char *const names[] = {"early", "power", "steps", "search", "careful", "flags"};
    static const Source source = {"functions.kiln", functions, sizeof functions - 1};
    const Module *module = module_load(b->ctx, &source);
    for (int i = 0; i < COUNT_OF(names); i++) {
        Function *function = function_named(b, module, names[i], type);
        Type count = function->params.items[1]->type;
        Expr *args[] = {input(b, type, 0), expr_convert(b->ctx, count, input(b, TYPE_I32, 1))};
        add_pointwise(b, names[i], type, expr_call(b->ctx, function, args));
        args[1] = expr_number(b->ctx, count, 3);
        add_pointwise(b, format_text(b->ctx, "uniform %s", names[i]), type,
                      expr_call(b->ctx, function, args));
    }
}

static Expr *across(Builder *b, Op op, Op combine, Expr *vector)
{
    Type type = op == OP_FIRST_TRUE ? TYPE_I64 : vector->type;
    return expr_make(b->ctx, (Expr){op, type, .count = 1, .args = &vector, .detail = (int)combine});
}

static Expr *iota(Builder *b, Type type)
{
    int lanes = b->rig->lanes;
    return lanes > 1 ? expr_make(b->ctx, (Expr){OP_IOTA, type, lanes})
                     : expr_number(b->ctx, type, 0);
}

static void add_across_lanes(Builder *b, Type type)
{
    static const Op combiners[] = {OP_ADD, OP_MAX, OP_AND, OP_XOR};
    Context *ctx = b->ctx;
    Expr *x = input(b, type, 0);
    for (int i = 0; i < COUNT_OF(combiners); i++)
        if (takes_type(combiners[i], type))
            add_value(b, format_text(ctx, "fold by %s", op_info[combiners[i]].name), type,
                      across(b, OP_FOLD, combiners[i], x))
                ->has_free_zero_sign = true;
    Expr *rare = expr_binary(ctx, OP_EQ, x, input(b, type, 1));
    Expr *last = expr_binary(ctx, OP_EQ, iota(b, TYPE_I64), expr_int(ctx, b->rig->lanes - 1));
    add_value(b, "any", type, across(b, OP_ANY, 0, rare));
    add_value(b, "first true", type,
              across(b, OP_FIRST_TRUE, 0, expr_binary(ctx, OP_OR, rare, last)));
}

/* Floats are small integers here, so that their sums and products are exact. */
static void add_scans(Builder *b, Type type)
{
    static const Reduction reductions[] = {REDUCE_SUM, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN};
    Context *ctx = b->ctx;
    int lanes = b->rig->lanes;
    Expr *x = input(b, type, 0);
    Expr *small = expr_sub(ctx, expr_and(ctx, input(b, TYPE_I16, 2), expr_number(ctx, TYPE_I32, 3)),
                           expr_number(ctx, TYPE_I32, 1));
    for (int i = 0; i < COUNT_OF(reductions); i++) {
        Op combine = reduction_info[reductions[i]].combine;
        bool rounds = type_is_float(type) && (combine == OP_ADD || combine == OP_MUL);
        Expr *identity = expr_const(ctx, type, reduction_identity(reductions[i], type));
        Expr *args[] = {rounds ? expr_convert(ctx, type, small) : x,
                        expr_splat(ctx, identity, lanes)};
        add_value(b, format_text(ctx, "scan by %s", op_info[combine].name), type,
                  expr_make(ctx, (Expr){OP_SCAN, type, lanes, 2, args, (int)combine}))
            ->has_free_zero_sign = true;
    }
    add_value(b, "last lane", type, expr_make(ctx, (Expr){OP_LAST_LANE, type, lanes, 1, &x}));
}

/* Each count of live lanes comes up, and some far out of range. */
static Expr *some_lanes(Builder *b)
{
    Context *ctx = b->ctx;
    Expr *turn = expr_binary(ctx, OP_FLOORDIV, b->row, expr_int(ctx, b->rig->lanes));
    Expr *count =
        expr_sub(ctx, expr_binary(ctx, OP_MOD, turn, expr_int(ctx, WIDEST + 4)), expr_int(ctx, 1));
    Expr *is_far = expr_less(ctx, expr_int(ctx, WIDEST + 1), count);
    count = expr_select(ctx, is_far, expr_int(ctx, INT64_C(1) << 32), count);
    return expr_make(ctx, (Expr){OP_FIRST_LANES, TYPE_BOOL, b->rig->lanes, 1, &count});
}

/* The lanes that a mask leaves out of a gather point far outside memory. */
static Expr *place(Builder *b, Tensor *tensor, Access access, Expr *mask)
{
    Context *ctx = b->ctx;
    Expr *offset = access == ACCESS_CONTIGUOUS ? expr_add(ctx, b->row, expr_int(ctx, 1)) : b->row;
    if (access == ACCESS_STRIDED)
        offset = expr_sub(ctx, expr_int(ctx, 2 * ROWS), expr_mul(ctx, b->row, expr_int(ctx, 2)));
    if (access == ACCESS_GATHERED) {
        offset =
            expr_binary(ctx, OP_XOR, expr_add(ctx, b->row, iota(b, TYPE_I64)), expr_int(ctx, 5));
        offset = mask ? expr_select(ctx, mask, offset, expr_int(ctx, INT64_C(1) << 40)) : offset;
    }
    return read_of(b, tensor, access, offset, access == ACCESS_STRIDED ? expr_int(ctx, -2) : NULL,
                   mask);
}

/* Stores go to another type where that needs rounding, and loads come back in their compute type.
 */
static void add_accesses(Builder *b, Type stored)
{
    static const char *const names[] = {"scalar", "contiguous", "aligned", "strided", "gathered"};
    Context *ctx = b->ctx;
    Expr *value = input(b, type_info[stored].compute, 0);
    Expr *masks[] = {NULL, some_lanes(b)};
    Access last = b->rig->lanes > 1 ? ACCESS_GATHERED : ACCESS_CONTIGUOUS;
    for (Access access = ACCESS_CONTIGUOUS; access <= last; access++) {
        for (int is_masked = 0; is_masked < 2; is_masked++) {
            Expr *mask =
                is_masked && access >= ACCESS_STRIDED ? input(b, TYPE_BOOL, 1) : masks[is_masked];
            const char *how = format_text(ctx, "%s%s", is_masked ? "masked " : "", names[access]);
            add_value(b, format_text(ctx, "%s load", how), stored,
                      place(b, b->inputs[stored][0], access, mask));
            Expr *target = place(b, rig_tensor(b->rig, "y", stored, 3 * ROWS), access, mask);
            add_write(b, format_text(ctx, "%s store of %s", how, type_name(stored)), target, value,
                      STORE_SET);
        }
    }
    Expr *two = expr_int(ctx, 2);
    Expr *odd = expr_add(ctx, expr_mul(ctx, b->row, two), expr_int(ctx, 1));
    if (stored == TYPE_F32 || stored == TYPE_BF16)
        add_write(
            b, format_text(ctx, "every other %s", type_name(stored)),
            read_of(b, rig_tensor(b->rig, "y", stored, 2 * ROWS), ACCESS_STRIDED, odd, two, NULL),
            read_of(b, b->inputs[stored][0], ACCESS_STRIDED, odd, two, NULL), STORE_SET);
    Expr *target = place(b, rig_tensor(b->rig, "y", stored, ROWS), ACCESS_ALIGNED, NULL);
    add_write(b, format_text(ctx, "stream of %s", type_name(stored)), target, value, STORE_STREAM);
}

/* Indices from 0 to `limit` - 1, a power of two. */
static Expr *indices_below(Builder *b, int limit)
{
    return expr_and(b->ctx, input(b, TYPE_U8, 1), expr_number(b->ctx, TYPE_I32, limit - 1));
}

/* Nearby indices keep within one window, spread over two, or stray too far for any. */
static void add_indexed_loads(Builder *b, Type stored)
{
    Context *ctx = b->ctx;
    Tensor *tensor = b->inputs[stored][0];
    add_value(b, "indexed load", stored,
              read_of(b, tensor, ACCESS_INDEXED, b->row, indices_below(b, 256), NULL));
    if (type_info[stored].bytes != 4)
        return;
    Expr *mask = input(b, TYPE_BOOL, 1);
    Expr *far = expr_select(ctx, mask, indices_below(b, 256), expr_number(ctx, TYPE_I32, 1 << 30));
    add_value(b, "masked indexed load", stored,
              read_of(b, tensor, ACCESS_INDEXED, b->row, far, mask));
    for (int step = 1; step <= 9; step *= 3) {
        Expr *steps = expr_mul(ctx, iota(b, TYPE_I32), expr_number(ctx, TYPE_I32, step));
        add_value(b, format_text(ctx, "nearby load, %d apart,", step), stored,
                  read_of(b, tensor, ACCESS_NEARBY, b->row,
                          expr_add(ctx, steps, indices_below(b, 8)), NULL));
    }
}

static void add_lookups(Builder *b, Type stored)
{
    for (int length = b->rig->lanes; length <= 4 * b->rig->lanes; length *= 2) {
        Tensor *table = rig_tensor(b->rig, "table", stored, length);
        for (int i = 0; i < length; i++)
            rig_put_bits(b->rig, b->rig->memory, table, i, random_bits(&b->random, stored));
        add_value(
            b, format_text(b->ctx, "lookup in %d", length), stored,
            read_of(b, table, ACCESS_LOOKUP, expr_int(b->ctx, 0), indices_below(b, length), NULL));
    }
}

/* Many lanes add to each element. */
static void add_sums(Builder *b, Type stored)
{
    Context *ctx = b->ctx;
    Expr *offset = expr_convert(
        ctx, TYPE_I64, expr_and(ctx, input(b, TYPE_I16, 2), expr_number(ctx, TYPE_I32, 255)));
    Expr *value = input(b, stored, 0);
    for (StoreMode mode = STORE_ADD; mode <= STORE_ATOMIC; mode++) {
        bool has_atomic =
            stored >= TYPE_I32 && stored <= (b->rig->target == TARGET_OPENCL ? TYPE_F32 : TYPE_F64);
        if (mode == STORE_ATOMIC ? !has_atomic : stored == TYPE_BOOL)
            continue;
        Tensor *sums = rig_tensor(b->rig, "y", stored, 256);
        for (int i = 0; i < 256; i++)
            rig_put_bits(b->rig, b->rig->memory, sums, i, 1);
        add_write(
            b,
            format_text(ctx, "%s of %s", mode == STORE_ADD ? "+=" : "atomic +=", type_name(stored)),
            read_of(b, sums, ACCESS_GATHERED, offset, NULL, some_lanes(b)), value, mode);
    }
}

void add_cases(Rig *rig)
{
    Builder b = {rig, rig->ctx, {1}, expr_var(rig->ctx, rig->index)};
    for (Type stored = 0; stored < (Type)STORED_TYPES; stored++)
        make_inputs(&b, stored);
    for (Type type = 0; type < (Type)COMPUTE_TYPES; type++) {
        add_primitives(&b, type);
        if (type_is_integer(type))
            add_special_integers(&b, type);
        if (type_is_float(type)) {
            add_special_floats(&b, type);
            add_functions(&b, type);
        }
        for (int i = 0; i < 3; i++)
            add_pointwise(&b, "a random expression", type, random_expr(&b, type, 3));
    }
    for (Type stored = TYPE_F16; stored < (Type)STORED_TYPES; stored++)
        add_pointwise(&b, "narrowing", stored, expr_narrow(b.ctx, stored, input(&b, TYPE_F32, 0)));

    for (Type type = 0; type < (Type)COMPUTE_TYPES && rig->lanes > 1; type++)
        add_across_lanes(&b, type);
    Expr *position = expr_add(b.ctx, b.row, iota(&b, TYPE_I64));
    add_value(&b, "position as f32", TYPE_I64, expr_convert(b.ctx, TYPE_F32, position));
    add_value(&b, "misaligned", TYPE_F32,
              expr_make(b.ctx, (Expr){OP_MISALIGNED, TYPE_I64, .count = 1, .args = &b.row,
                                      .detail = 32, .tensor = b.inputs[TYPE_F32][0]}));
    for (Type stored = 0; stored < (Type)STORED_TYPES; stored++) {
        add_accesses(&b, stored);
        add_sums(&b, stored);
    }

    /* Only C has shuffles by a vector of indices, and CUDA scans one element at a time. */
    for (Type type = TYPE_I32; type < (Type)COMPUTE_TYPES; type++)
        if (rig->lanes > 1 && rig->target != TARGET_CUDA)
            add_scans(&b, type);
    for (Type stored = 0; stored < (Type)STORED_TYPES; stored++) {
        if (rig->lanes > 1 && rig->target == TARGET_C)
            add_indexed_loads(&b, stored);
        if (rig->lanes > 1 && rig->target == TARGET_C && type_info[stored].bytes <= 4)
            add_lookups(&b, stored);
    }
}
