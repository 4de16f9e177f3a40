/* Sums and products that outgrow their operands' lanes, and the shifts and divisions that bring
 * them back. Each rule sees a sum as weighted terms and a constant, so its spelling does not
 * matter. */
#include "lower/narrow/bundle.h"

#include <stdlib.h>

static const Words none = {0};

enum { MOST_TERMS = 128, LARGEST_WEIGHT = 1 << 24 };

typedef struct Sum {
    Terms terms;
    int64_t constant;
    int steps;
    bool is_modular; /* only its low 32 bits are wanted */
} Sum;

/* Takes a sum apart until its terms fit `bytes`. In an exact one, what may have wrapped stays
 * whole. */
static void add_terms(Context *ctx, Sum *sum, Expr *whole, int64_t weight, int bytes)
{
    Expr *expr = bare(whole);
    Expr *const *args = expr->args;
    bool is_open = (sum->is_modular || !may_have_wrapped(expr)) && sum->terms.count < MOST_TERMS &&
                   sum->steps++ < 4 * MOST_TERMS;
    int scale = is_open && expr->op == OP_MUL ? args[1]->op == OP_CONST : 0;
    if (expr->op == OP_CONST && bytes_needed(expr) <= 4) {
        sum->constant += weight * expr->low;
    } else if (is_open && expr->op == OP_MUL && args[scale]->op == OP_CONST &&
               bytes_needed(args[scale]) <= 4 &&
               llabs(weight * args[scale]->low) < LARGEST_WEIGHT) {
        add_terms(ctx, sum, args[!scale], weight * args[scale]->low, bytes);
    } else if (is_open && (expr->op == OP_ADD || expr->op == OP_SUB) &&
               bytes_needed(expr) > bytes) {
        add_terms(ctx, sum, args[0], weight, bytes);
        add_terms(ctx, sum, args[1], expr->op == OP_ADD ? weight : -weight, bytes);
    } else {
        PUSH(ctx, sum->terms, (Term){bytes_needed(expr) <= 2 ? whole : expr, weight});
    }
}

static Sum sum_of(Context *ctx, Expr *expr, int bytes)
{
    Sum sum = {0};
    add_terms(ctx, &sum, expr, 1, bytes);
    return sum;
}

/* The rules rewrite in i64, where nothing wraps. Only the bounds decide the lanes. */
static Expr *with_number(Context *ctx, Op op, Expr *x, int64_t number)
{
    return expr_binary(ctx, op, expr_convert(ctx, TYPE_I64, x), expr_int(ctx, number));
}

/* A term as a product of two factors that fit the type; false if it is none. */
static bool as_factors(Context *ctx, Term term, Type type, Expr *factors[2])
{
    factors[0] = term.value;
    factors[1] = expr_int(ctx, term.weight);
    if (bytes_needed(term.value) > 2 && term.value->op == OP_MUL && !may_have_wrapped(term.value) &&
        bytes_needed(term.value) <= 4) {
        factors[0] = term.value->args[0];
        factors[1] = with_number(ctx, OP_MUL, term.value->args[1], term.weight);
    }
    return fits_type(factors[0], type) && fits_type(factors[1], type);
}

static Words of_factors(Bundle *bundle, const char *row, Type type, Expr *factors[2])
{
    int bytes = type_info[type].bytes;
    Words operands[] = {words_of(bundle, factors[0], bytes), words_of(bundle, factors[1], bytes)};
    return words_apply(bundle, row, type, 2, operands);
}

static Words added(const Bundle *bundle, Words a, Words b)
{
    return words_apply(bundle, "add", lanes_type(a.bytes, true), 2, (Words[]){a, b});
}

static Words plus_number(const Bundle *bundle, Words words, int64_t number)
{
    if (!number || !words.count)
        return words;
    return added(bundle, words, words_splat(bundle, expr_int(bundle->ctx, number), words.bytes));
}

/* ---- Sums in 32 bits ---- */

/* The factors of a term for `dot`, which takes signed ones. An unsigned value is first moved down.
 */
static bool as_signed_factors(Context *ctx, Sum *sum, Term term, Expr *factors[2])
{
    if (as_factors(ctx, term, TYPE_I16, factors))
        return true;
    if (term.weight == 1 || !fits_type(term.value, TYPE_U16) ||
        !as_factors(ctx, (Term){with_number(ctx, OP_ADD, term.value, INT16_MIN), term.weight},
                    TYPE_I16, factors))
        return false;
    sum->constant -= INT16_MIN * term.weight;
    return true;
}

static Words of_lone_term(Bundle *bundle, Term term)
{
    Expr *factors[2];
    if (bytes_needed(term.value) > 2 && as_factors(bundle->ctx, term, TYPE_U16, factors)) {
        Words operands[] = {words_of(bundle, factors[0], 2), words_of(bundle, factors[1], 2)};
        return words_split(bundle, "product", TYPE_U16, 2, operands);
    }
    Words operands[] = {words_of(bundle, term.value, 4),
                        words_splat(bundle, expr_int(bundle->ctx, term.weight), 4)};
    return term.weight == 1 ? operands[0] : words_apply(bundle, "mul", TYPE_I32, 2, operands);
}

/* Products of 16 bits go two at a time. An odd one takes the constant along, if that fits. */
Words words_of_long_sum(Bundle *bundle, Expr *expr)
{
    Context *ctx = bundle->ctx;
    Sum sum = {.is_modular = true};
    add_terms(ctx, &sum, expr, 1, 2);
    LIST(Words) factors = {0}, parts = {0};
    EACH (term, sum.terms) {
        Expr *pair[2];
        if (as_signed_factors(ctx, &sum, *term, pair)) {
            PUSH(ctx, factors, words_of(bundle, pair[0], 2));
            PUSH(ctx, factors, words_of(bundle, pair[1], 2));
        } else if (term->value == expr && !as_factors(ctx, *term, TYPE_U16, pair)) {
            return none;
        } else {
            Words part = of_lone_term(bundle, *term);
            PUSH(ctx, parts, part);
        }
    }
    if (factors.count % 4) {
        int64_t passenger = fits_type(expr_int(ctx, sum.constant), TYPE_I16) ? sum.constant : 0;
        PUSH(ctx, factors, words_splat(bundle, expr_int(ctx, passenger != 0), 2));
        PUSH(ctx, factors, words_splat(bundle, expr_int(ctx, passenger), 2));
        sum.constant -= passenger;
    }
    for (int i = 0; i < factors.count; i += 4)
        PUSH(ctx, parts, words_split(bundle, "dot", TYPE_I16, 4, factors.items + i));
    Words total = parts.count ? parts.items[0] : none;
    for (int i = 1; i < parts.count && total.count; i++)
        total = added(bundle, total, parts.items[i]);
    return plus_number(bundle, total, sum.constant);
}

/* ---- Shifts ---- */

/* (a + b) >> 1, with or without a 1 that rounds up, in the lanes of a and b. */
static Words of_average(Bundle *bundle, Expr *x)
{
    for (int bytes = 4 / bundle->tiles; bytes <= 2; bytes++) {
        Sum sum = sum_of(bundle->ctx, x, bytes);
        const Term *terms = sum.terms.items;
        if (sum.terms.count != 2 || terms[0].weight != 1 || terms[1].weight != 1 ||
            sum.constant < 0 || sum.constant > 1)
            continue;
        Type type = lanes_type(bytes, terms[0].value->low < 0 || terms[1].value->low < 0);
        if (fits_type(terms[0].value, type) && fits_type(terms[1].value, type))
            return of_factors(bundle, sum.constant ? "average_up" : "average_down", type,
                              (Expr *[]){terms[0].value, terms[1].value});
    }
    return none;
}

/* Multiplies one factor by 2 ** `count`, if it still fits then. A constant does that for nothing.
 */
static bool scale_up(Context *ctx, Expr *factors[2], int64_t count, Type type)
{
    for (int i = 1; i >= 0 && count > 0; i--) {
        Expr *scaled = with_number(ctx, OP_MUL, factors[i], INT64_C(1) << count);
        if (fits_type(scaled, type)) {
            factors[i] = scaled;
            return true;
        }
    }
    return count <= 0;
}

/* Whether `term` + 2 ** (count - 1), shifted by `count`, is a rounded Q15 product of the factors.
 */
static bool as_q15(Context *ctx, Term term, int64_t count, Expr *factors[2])
{
    return count <= 15 && as_factors(ctx, term, TYPE_I16, factors) &&
           scale_up(ctx, factors, 15 - count, TYPE_I16);
}

static bool may_overflow_q15(Expr *const factors[2])
{
    return factors[0]->low == INT16_MIN && factors[1]->low == INT16_MIN;
}

/* (a * b + c) >> count, where the high half of the product has all that is needed. */
static Words of_high_product(Bundle *bundle, Expr *x, int64_t count)
{
    Context *ctx = bundle->ctx;
    Sum sum = sum_of(ctx, x, 2);
    if (sum.terms.count != 1)
        return none;
    Term term = sum.terms.items[0];
    int64_t whole = sum.constant >> count, rest = sum.constant - whole * (INT64_C(1) << count);
    Expr *factors[2];
    if (rest == INT64_C(1) << (count - 1) && as_q15(ctx, term, count, factors)) {
        const char *row = may_overflow_q15(factors) ? "mul_q15_wrapping" : "mul_q15";
        return plus_number(bundle, of_factors(bundle, row, TYPE_I16, factors), whole);
    }
    for (int is_signed = 0; is_signed < 2 && rest % 65536 == 0; is_signed++) {
        Type type = lanes_type(2, is_signed);
        if (!as_factors(ctx, term, type, factors) || !scale_up(ctx, factors, 16 - count, type))
            continue;
        Expr *product = expr_mul(ctx, expr_convert(ctx, TYPE_I64, factors[0]),
                                 expr_convert(ctx, TYPE_I64, factors[1]));
        if (!fits_type(with_number(ctx, OP_SHR, with_number(ctx, OP_ADD, product, rest), 16), type))
            continue;
        Words high = plus_number(bundle, of_factors(bundle, "mul_high", type, factors), rest >> 16);
        high = words_by(bundle, "shr_by", type, high, expr_int(ctx, count > 16 ? count - 16 : 0));
        return plus_number(bundle, high, whole);
    }
    return none;
}

Words words_of_saturated_product(Bundle *bundle, Expr *expr)
{
    if (expr->op != OP_SHR || expr->args[1]->low < 1 || expr->args[1]->high != expr->args[1]->low)
        return none;
    int64_t count = expr->args[1]->low;
    Sum sum = sum_of(bundle->ctx, expr->args[0], 2);
    Expr *factors[2];
    bool is_q15 = sum.terms.count == 1 && as_q15(bundle->ctx, sum.terms.items[0], count, factors) &&
                  sum.constant == INT64_C(1) << (count - 1);
    return is_q15 ? of_factors(bundle, "mul_q15_saturating", TYPE_I16, factors) : none;
}

/* A mean of 16-bit terms, whose sum is too long. Each term's own share, rounded down, adds up to a
 * guess. That is so close that what it leaves of the sum fits, and the low bits give it. */
static Words of_mean(Bundle *bundle, Expr *x, int64_t divisor)
{
    Context *ctx = bundle->ctx;
    Sum sum = sum_of(ctx, x, 2);
    int64_t most = sum.constant + 2 * divisor * sum.terms.count;
    bool is_binary = !(divisor & (divisor - 1)), are_signed = true;
    Expr *guess = expr_int(ctx, 0);
    if (sum.constant < 0 || most > UINT16_MAX)
        return none;
    EACH (term, sum.terms) {
        if (term->weight < 1 || term->weight >= divisor || !fits_type(term->value, TYPE_U16))
            return none;
        are_signed &= fits_type(term->value, TYPE_I16);
        Expr *share = with_number(ctx, OP_MUL, term->value, 65536 * term->weight / divisor);
        guess = expr_add(ctx, guess, with_number(ctx, OP_SHR, share, 16));
    }
    if (is_binary && are_signed)
        return none; /* `dot` and a shift cost less */
    Expr *rest =
        expr_sub(ctx, expr_convert(ctx, TYPE_I64, x), with_number(ctx, OP_MUL, guess, divisor));
    rest = known_within(bundle, rest, sum.constant, most);
    rest = is_binary ? with_number(ctx, OP_SHR, rest, __builtin_ctzll((uint64_t)divisor))
                     : with_number(ctx, OP_FLOORDIV, rest, divisor);
    return words_of(bundle, expr_add(ctx, expr_named(ctx, "guess", guess), rest), 2);
}

/* The low 8 bits of a short shift come from the low 16 of its operand. */
static Words of_middle_byte(Bundle *bundle, Expr *x, Expr *count)
{
    Words words = words_by(bundle, "shr_by", TYPE_U16, words_of(bundle, x, 2), count);
    return words_halved(bundle, count->low == 8 ? "" : "_wrapping", TYPE_U8, words);
}

/* A filter whose sum passes 32 bits. With its taps split into bytes, it is 256 * high + low, and
 * both of those fit. Gives the sum shifted by 8, or NULL. */
static Expr *with_split_taps(Bundle *bundle, Expr *x)
{
    Context *ctx = bundle->ctx;
    Sum sum = sum_of(ctx, x, 2);
    Expr *high = expr_int(ctx, 0), *low = expr_int(ctx, sum.constant);
    EACH (term, sum.terms) {
        Expr *factors[2];
        if (!as_factors(ctx, *term, TYPE_I16, factors))
            return NULL;
        int tap = is_uniform(bundle, factors[1]);
        Expr *sample = expr_convert(ctx, TYPE_I64, factors[!tap]);
        high =
            expr_add(ctx, high, expr_mul(ctx, sample, with_number(ctx, OP_SHR, factors[tap], 8)));
        low = expr_add(ctx, low,
                       expr_mul(ctx, sample, with_number(ctx, OP_AND, factors[tap], UINT8_MAX)));
    }
    Expr *total = expr_add(ctx, high, with_number(ctx, OP_SHR, low, 8));
    return fits_type(low, TYPE_I32) && fits_type(total, TYPE_I32) ? total : NULL;
}

static Words of_long_shift(Bundle *bundle, Expr *x, Expr *count, int bytes)
{
    if (bytes == 1 && count->low <= 8)
        return of_middle_byte(bundle, x, count);
    Words words = count->low < 32 ? of_high_product(bundle, x, count->low) : none;
    return words.count || count->low > 16 ? words : of_mean(bundle, x, INT64_C(1) << count->low);
}

Words words_of_shift(Bundle *bundle, Expr *expr, int bytes)
{
    Context *ctx = bundle->ctx;
    Expr *x = expr->args[0], *count = expr->args[1];
    if (!is_uniform(bundle, count))
        return none;
    bool is_long = bytes_needed(x) > 4 && count->op == OP_CONST && count->low >= 8;
    Expr *shorter = is_long ? with_split_taps(bundle, x) : NULL;
    if (shorter)
        return words_of(bundle, with_number(ctx, OP_SHR, shorter, count->low - 8), bytes);
    Words words = expr_is_int(count, 1) ? of_average(bundle, x) : none;
    if (!words.count && count->op == OP_CONST && count->low > 0 && bytes < 4 && bytes_needed(x) > 2)
        words = of_long_shift(bundle, x, count, bytes);
    /* Shifts of bytes take two instructions on x86, so they are not worth widening after. */
    int size = bytes_needed(x) > bytes ? bytes_needed(x) : bytes;
    if (words.count || size > 4)
        return words;
    bool is_signed = x->low < 0;
    count = expr_binary(ctx, OP_MIN, expr_convert(ctx, TYPE_U64, count),
                        expr_number(ctx, TYPE_U64, 8 * size - is_signed));
    count = translate(bundle->frame, bundle->copies[0], count);
    words = words_of(bundle, x, size);
    if (size < 4)
        return words_by(bundle, "shr_by", lanes_type(size, is_signed), words, count);
    Type type = fits_type(x, TYPE_I32) ? TYPE_I32 : TYPE_U32;
    for (int r = 0; r < words.count; r++)
        words.items[r] =
            expr_convert(ctx, TYPE_I32,
                         expr_binary(ctx, OP_SHR, expr_convert(ctx, type, words.items[r]),
                                     expr_convert(ctx, type, count)));
    return words;
}

/* ---- Division by a constant ---- */

/* x // d is the high part of x * m, where m is 2 ** shift / d rounded up, if x times the excess of
 * that stays below 2 ** shift. An m of 17 bits is split into 2 ** 16 and the rest. */
static Words of_short_quotient(Bundle *bundle, Words x, int64_t highest, int64_t divisor)
{
    Context *ctx = bundle->ctx;
    int shift = 16;
    int64_t factor;
    for (;; shift++) {
        factor = ((INT64_C(1) << shift) + divisor - 1) / divisor;
        if ((factor * divisor - (INT64_C(1) << shift)) * highest < INT64_C(1) << shift)
            break;
    }
    Words operands[] = {x, words_splat(bundle, expr_int(ctx, factor), 2)};
    Words high = words_apply(bundle, "mul_high", TYPE_U16, 2, operands);
    if (factor > UINT16_MAX) {
        high = words_apply(bundle, "average_down", TYPE_U16, 2, (Words[]){x, high});
        shift--;
    }
    return words_by(bundle, "shr_by", TYPE_U16, high, expr_int(ctx, shift - 16));
}

static Words flipped(const Bundle *bundle, Words words, Words signs)
{
    for (int r = 0; r < words.count; r++)
        words.items[r] = expr_binary(bundle->ctx, OP_XOR, words.items[r], signs.items[r]);
    return words;
}

Words words_of_quotient(Bundle *bundle, Expr *expr, int bytes)
{
    Context *ctx = bundle->ctx;
    Expr *x = expr->args[0];
    int64_t divisor = expr->args[1]->low;
    if (expr->args[1]->op != OP_CONST || divisor < 2 || !fits_type(x, TYPE_I32) ||
        divisor > INT32_MAX)
        return none;
    if (bytes_needed(x) <= 2 && divisor <= UINT16_MAX) {
        Words words = words_of(bundle, x, 2);
        if (x->low >= 0)
            return of_short_quotient(bundle, words, x->high, divisor);
        /* For a negative x, x // d is ~(~x // d). */
        Words signs = words_by(bundle, "shr_by", TYPE_I16, words, expr_int(ctx, 15));
        words = flipped(bundle, words, signs);
        return flipped(bundle, of_short_quotient(bundle, words, INT16_MAX, divisor), signs);
    }
    Words words = bytes < 4 ? of_mean(bundle, x, divisor) : none;
    if (words.count)
        return words;
    words = words_of(bundle, x, 4);
    for (int r = 0; r < words.count; r++)
        words.items[r] = expr_binary(ctx, x->low < 0 ? OP_FLOORDIV : OP_QUOT, words.items[r],
                                     expr_number(ctx, TYPE_I32, (double)divisor));
    return words;
}
