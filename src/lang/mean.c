/* `mean` and `var`, whose error follows the spread of the terms and not their offset. */
#include "lang/reduction.h"

static Expr *count_terms(const Written *written, Type type)
{
    Context *ctx = written->el->ctx;
    Ranges ranges = open_indices(written);
    Expr *count = expr_int(ctx, 1);
    if (depends_on_another(ranges))
        return expr_convert(ctx, type, reduce_and_close(written->el, REDUCE_SUM, ranges, count));
    close_ranges(written->el, ranges);
    EACH (range, ranges)
        count = expr_mul(ctx, count, length_of(ctx, range->end));
    return expr_convert(ctx, type, count);
}

enum { SAMPLES = 3 };

/* A mean, and the same in two parts: the nearest number of the terms' own type, and the float that
 * is left over. */
typedef struct Mean {
    Term value, centre, rest;
} Mean;

static Term part_of(Term term, bool is_imaginary)
{
    return term_of(term.re->type, is_imaginary ? term.im : term.re);
}

/* A quarter of the way along a range, half way, or at its end. */
static Expr *sample_position(Context *ctx, Expr *end, int number)
{
    return number == SAMPLES - 1 ? expr_sub(ctx, end, expr_int(ctx, 1))
                                 : expr_binary(ctx, OP_FLOORDIV, end, expr_int(ctx, 4 >> number));
}

/* One of the terms, or 0 if a range is empty. Each index takes another of the positions, which
 * keeps the samples off a matrix's diagonal. */
static Term sample_term(const Written *written, int number, bool is_imaginary)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    int symbols = el->symbols.count;
    Expr *exists = expr_bool(ctx, true);
    el->guards++;
    EACH (index, written->indices) {
        Span span = index_span(el, *index, written->users);
        Expr *end = span.length;
        exists = expr_and(ctx, exists, expr_less(ctx, expr_int(ctx, 0), end));
        Expr *position = sample_position(ctx, end, number++ % SAMPLES);
        symbol_add_value(el, (*index)->name, term_of(TYPE_I64, index_at(el, span, position)));
    }
    Term term = part_of(elaborate_term(written), is_imaginary);
    el->guards--;
    scope_close(el, symbols);
    term.re = expr_select(ctx, exists, term.re, expr_number(ctx, term.type, 0));
    return term;
}

/* A square, or a term of a matrix product. Its sum is fused or tiled only as it stands, and each
 * term has been rounded at the size of the offset already. */
static bool is_fused_product(Context *ctx, Expr *term, Var *index)
{
    term = term->op == OP_CALL ? expand_calls(ctx, term) : term;
    if (term->op != OP_MUL || !expr_uses(term->args[0], index) || !expr_uses(term->args[1], index))
        return false;
    return term->args[0] == term->args[1] || expr_is_outer_pair(term->args[0], term->args[1]);
}

static Expr *detached(const Written *written, Expr *x)
{
    return call_library(written->el, "_detached", &(Term){x->type, x}, 1, written->position).re;
}

/* As the reduction of a single term, a value is computed once and before its statement writes. */
static Expr *computed_first(const Written *written, Expr *x)
{
    Context *ctx = written->el->ctx;
    count_operations(written->el, expr_nodes(ctx, x).count, written->position);
    Range once = range_new(ctx, "once", expr_int(ctx, 0), expr_int(ctx, 1));
    return expr_reduce(ctx, REDUCE_MAX, once.index, once.start, once.end,
                       with_fresh_indices(ctx, x));
}

/* Floats are added up as their distances from a pivot, so that an offset which they share takes no
 * part in the rounding. The pivot cancels, and so has no derivative. */
static Mean mean_of_floats(const Written *written, Type type, bool is_imaginary)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Term count = term_of(type, count_terms(written, type));
    Term samples[SAMPLES + 1] = {[SAMPLES] = count};
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = sample_term(written, i, is_imaginary);
    Expr *pivot = call_library(el, "_pivot", samples, SAMPLES + 1, written->position).re;
    pivot = expr_named(ctx, "pivot", pivot);
    Ranges ranges = open_indices(written);
    Expr *term = part_of(elaborate_term(written), is_imaginary).re;
    Expr *total =
        reduce_and_close(el, REDUCE_SUM, ranges, expr_sub(ctx, term, detached(written, pivot)));
    Expr *shift = expr_binary(ctx, OP_DIV, total, count.re);
    pivot = detached(written, computed_first(written, pivot));
    Term centre = term_of(type, expr_add(ctx, shift, pivot));
    Expr *rest = expr_sub(ctx, shift, expr_sub(ctx, centre.re, pivot));
    return (Mean){centre, centre, term_of(type, detached(written, rest))};
}

/* The sum of 64-bit terms may wrap, and the sum of their upper halves then tells by how much. */
static Term nearest_integer(const Written *written, Term total, Term count, Type type)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Term operands[3] = {total, count};
    if (type_info[type].bytes < 8)
        return call_library(el, "_nearest_quotient", operands, 2, written->position);
    Ranges ranges = open_indices(written);
    Expr *upper = expr_binary(ctx, OP_SHR, elaborate_term(written).re, expr_number(ctx, type, 32));
    operands[2] = term_of(type, reduce_and_close(el, REDUCE_SUM, ranges, upper));
    return call_library(el, "_nearest_wide_quotient", operands, 3, written->position);
}

static Mean mean_of_integers(const Written *written, Type type)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Type real = default_real(el);
    Term total = elaborate_total(written);
    Term count = term_of(total.type, count_terms(written, total.type));
    Term centre = nearest_integer(written, total, count, type);
    Expr *left = expr_sub(ctx, total.re, expr_mul(ctx, centre.re, count.re));
    Expr *terms = expr_convert(ctx, real, count.re);
    left = expr_convert(ctx, real, expr_convert(ctx, TYPE_I64, left));
    Term rest = term_of(real, expr_binary(ctx, OP_DIV, left, terms));
    Term operands[] = {total, centre, rest, term_of(real, terms)};
    Term value = call_library(el, "_integer_mean", operands, 4, written->position);
    Type own = type == TYPE_BOOL ? TYPE_I32 : type_info[type].compute;
    return (Mean){value, term_of(own, expr_convert(ctx, own, centre.re)), rest};
}

/* Elaborates the body only to look at it. */
static Term inspect_body(const Written *written, bool *is_fused)
{
    Elaborator *el = written->el;
    Ranges ranges = open_indices(written);
    Term body = elaborate_term(written);
    close_ranges(el, ranges);
    if (is_fused)
        *is_fused = kind_of(body.type) == KIND_FLOAT &&
                    is_fused_product(el->ctx, body.re, ranges.items[ranges.count - 1].index);
    return body;
}

static Mean mean_of_reals(const Written *written, Term body)
{
    return kind_of(body.type) < KIND_FLOAT ? mean_of_integers(written, body.type)
                                           : mean_of_floats(written, body.re->type, false);
}

Term elaborate_mean(const Written *written)
{
    bool is_fused;
    Term mean = inspect_body(written, &is_fused);
    Type type = mean.re->type;
    if (kind_of(mean.type) < KIND_FLOAT)
        return mean_of_integers(written, mean.type).value;
    if (is_fused) {
        Expr *total = elaborate_total(written).re;
        return term_of(mean.type,
                       expr_binary(written->el->ctx, OP_DIV, total, count_terms(written, type)));
    }
    mean.re = mean_of_floats(written, type, false).value.re;
    if (mean.im)
        mean.im = mean_of_floats(written, type, true).value.re;
    return mean;
}

Term elaborate_mean_rest(const Written *written)
{
    return mean_of_reals(written, inspect_body(written, NULL)).rest;
}

Term elaborate_variance(const Written *written)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Term body = inspect_body(written, NULL);
    Mean mean = mean_of_reals(written, body);
    Type real = mean.rest.type;
    Ranges ranges = open_indices(written);
    Term term = term_convert(el, elaborate_term(written), mean.centre.type, written->position);
    Term operands[] = {term, mean.centre, term_of(real, expr_number(ctx, real, 0))};
    bool may_wrap = type_is_integer(body.type) && !type_is_narrow(body.type);
    Expr *deviation = may_wrap ? call_library(el, "_distance", operands, 3, written->position).re
                               : expr_convert(ctx, real, expr_sub(ctx, term.re, mean.centre.re));
    /* The squares of 64-bit distances would soon overflow an f32 sum. */
    double unit = may_wrap && type_info[body.type].bytes == 8 ? 0x1p32 : 1;
    deviation = expr_mul(ctx, deviation, expr_number(ctx, real, 1 / unit));
    Expr *squares = reduce_and_close(el, REDUCE_SUM, ranges, expr_mul(ctx, deviation, deviation));
    squares = expr_binary(ctx, OP_DIV, squares, count_terms(written, real));
    Term moments[] = {term_of(real, expr_mul(ctx, squares, expr_number(ctx, real, unit * unit))),
                      mean.rest};
    Term variance = call_library(el, "_recentred", moments, 2, written->position);
    return term_of(kind_of(body.type) == KIND_FLOAT ? body.type : real, variance.re);
}
