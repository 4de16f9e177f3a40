/* The inexact library functions: their true values, from libm in long double, and their bounds. */
#include "interp/known.h"

#include <math.h>

#include "base/system.h"

typedef long double Real;

typedef enum Bound {
    BOUND_EXACT,
    BOUND_ELEMENTARY, /* 4 ULP */
    BOUND_FLUSHING,   /* the same, but the smallest results may be 0; for private functions */
    BOUND_ACTIVATION, /* 8 ULP, or 4 epsilon of the largest operand */
    BOUND_SPECIAL,    /* relative */
    BOUND_CROSSING    /* the same, but absolute for results under 1 */
} Bound;

/* Values for Known.slope. */
#define MONOTONIC 0.0
#define STEEP ((double)INFINITY)

struct Known {
    const char *name;
    Bound bound;
    double slope; /* the steepest that it gets, unless it is monotonic between the Corners */
    Real (*unary)(Real);
    Real (*binary)(Real, Real);
    Real (*ternary)(Real, Real, Real);
};

static Real rsqrt(Real x)
{
    return 1 / sqrtl(x);
}

static Real sigmoid(Real x)
{
    return 1 / (1 + expl(-x));
}

/* A closed gate gives the limit even at infinity. */
static Real gated(Real x, Real gate)
{
    return gate == 0 ? 0 : x * gate;
}

static Real gelu(Real x)
{
    return gated(x, erfcl(-x * sqrtl(0.5L)) / 2);
}

static Real gelu_tanh(Real x)
{
    return gated(x, sigmoid(2 * sqrtl(2 / acosl(-1)) * (x + 0.044715L * x * x * x)));
}

static Real silu(Real x)
{
    return gated(x, sigmoid(x));
}

static Real softplus(Real x, Real beta, Real threshold)
{
    return x * beta > threshold ? x : (fmaxl(x * beta, 0) + log1pl(expl(-fabsl(x * beta)))) / beta;
}

static Real mish(Real x)
{
    return gated(x, tanhl(softplus(x, 1, INFINITY)));
}

static Real elu(Real x, Real alpha)
{
    return x > 0 ? x : alpha * expm1l(x);
}

static Real selu(Real x)
{
    return 1.0507009873554804934L * elu(x, 1.6732632423543772848L);
}

static Real xlogy(Real x, Real y)
{
    return x == 0 && !isnan(y) ? 0 : x * logl(y);
}

static Real xlog1py(Real x, Real y)
{
    return x == 0 && !isnan(y) ? 0 : x * log1pl(y);
}

static Real spherical_bessel_j0(Real x)
{
    return x == 0 ? 1 : isinf(x) ? 0 : sinl(x) / x;
}

static const Known table[] = {
    {"fmod", BOUND_EXACT, STEEP, .binary = fmodl},
    {"exp", BOUND_ELEMENTARY, MONOTONIC, expl},
    {"exp_weight", BOUND_FLUSHING, MONOTONIC, expl},
    {"exp2", BOUND_ELEMENTARY, MONOTONIC, exp2l},
    {"expm1", BOUND_ELEMENTARY, MONOTONIC, expm1l},
    {"log", BOUND_ELEMENTARY, MONOTONIC, logl},
    {"log2", BOUND_ELEMENTARY, MONOTONIC, log2l},
    {"log10", BOUND_ELEMENTARY, MONOTONIC, log10l},
    {"log1p", BOUND_ELEMENTARY, MONOTONIC, log1pl},
    {"rsqrt", BOUND_ELEMENTARY, MONOTONIC, rsqrt},
    {"pow", BOUND_ELEMENTARY, MONOTONIC, .binary = powl},
    {"sin", BOUND_ELEMENTARY, 1, sinl},
    {"cos", BOUND_ELEMENTARY, 1, cosl},
    {"tan", BOUND_ELEMENTARY, STEEP, tanl},
    {"asin", BOUND_ELEMENTARY, MONOTONIC, asinl},
    {"acos", BOUND_ELEMENTARY, MONOTONIC, acosl},
    {"atan", BOUND_ELEMENTARY, MONOTONIC, atanl},
    {"atan2", BOUND_ELEMENTARY, MONOTONIC, .binary = atan2l},
    {"sinh", BOUND_ELEMENTARY, MONOTONIC, sinhl},
    {"cosh", BOUND_ELEMENTARY, MONOTONIC, coshl},
    {"tanh", BOUND_ELEMENTARY, MONOTONIC, tanhl},
    {"asinh", BOUND_ELEMENTARY, MONOTONIC, asinhl},
    {"acosh", BOUND_ELEMENTARY, MONOTONIC, acoshl},
    {"atanh", BOUND_ELEMENTARY, MONOTONIC, atanhl},
    {"hypot", BOUND_ELEMENTARY, MONOTONIC, .binary = hypotl},
    {"erf", BOUND_ELEMENTARY, MONOTONIC, erfl},
    {"sigmoid", BOUND_ELEMENTARY, MONOTONIC, sigmoid},
    {"gelu", BOUND_ACTIVATION, 1.2, gelu},
    {"gelu_tanh", BOUND_ACTIVATION, 1.2, gelu_tanh},
    {"silu", BOUND_ACTIVATION, 1.2, silu},
    {"mish", BOUND_ACTIVATION, 1.2, mish},
    {"selu", BOUND_ACTIVATION, MONOTONIC, selu},
    {"elu", BOUND_ACTIVATION, MONOTONIC, .binary = elu},
    {"softplus", BOUND_ACTIVATION, MONOTONIC, .ternary = softplus},
    {"erfc", BOUND_SPECIAL, MONOTONIC, erfcl},
    {"lgamma", BOUND_CROSSING, STEEP, lgammal},
    {"xlogy", BOUND_CROSSING, MONOTONIC, .binary = xlogy},
    {"xlog1py", BOUND_CROSSING, MONOTONIC, .binary = xlog1py},
    {"bessel_j0", BOUND_CROSSING, 1, long_j0},
    {"bessel_j1", BOUND_CROSSING, 1, long_j1},
    {"spherical_bessel_j0", BOUND_CROSSING, 1, spherical_bessel_j0},

    /* These run their bodies, and only take their bounds from here. */
    {"erfinv", BOUND_CROSSING, MONOTONIC},
    {"ndtri", BOUND_CROSSING, MONOTONIC},
    {"digamma", BOUND_CROSSING, STEEP},
    {"polygamma", BOUND_CROSSING, STEEP},
    {"zeta", BOUND_SPECIAL, STEEP},
    {"gammainc", BOUND_SPECIAL, MONOTONIC},
    {"gammaincc", BOUND_SPECIAL, MONOTONIC},
    {"i0", BOUND_SPECIAL, MONOTONIC},
    {"i1", BOUND_CROSSING, MONOTONIC},
    {"i0e", BOUND_SPECIAL, MONOTONIC},
    {"i1e", BOUND_CROSSING, 1},
};

static bool runs_body(const Known *known)
{
    return !known->unary && !known->binary && !known->ternary;
}

const Known *known_function(const Function *function)
{
    if (!function->is_library || function->part || !type_is_float(function->result))
        return NULL;
    for (int i = 0; i < COUNT_OF(table); i++)
        if (same_text(table[i].name, function->name) &&
            function_is_private(function) == (table[i].bound == BOUND_FLUSHING))
            return &table[i];
    return NULL;
}

static Real true_value(const KnownCall *call, const Value *x)
{
    const Known *known = call->known;
    if (known->unary)
        return known->unary(x[0].real);
    if (known->binary)
        return known->binary(x[0].real, x[1].real);
    if (known->ternary)
        return known->ternary(x[0].real, x[1].real, x[2].real);
    return call->run_body(call->data, x).real;
}

static double largest_finite(int count, const Value *arguments)
{
    double largest = 0;
    for (int i = 0; i < count; i++)
        if (isfinite(arguments[i].real))
            largest = fmax(largest, fabs(arguments[i].real));
    return largest;
}

static Real stated_error(const KnownCall *call, const Value *arguments, Real size)
{
    Type type = call->function->result;
    double epsilon = float_epsilon(type), special = type == TYPE_F32 ? 2e-5 : 1e-11;
    Real ulp = epsilon * size + float_tiniest(type);
    switch (call->known->bound) {
    case BOUND_EXACT:
        return 0;
    case BOUND_ELEMENTARY:
        return 4 * ulp;
    case BOUND_FLUSHING:
        return 4 * ulp + 2 * float_tiniest(type) / epsilon;
    case BOUND_ACTIVATION:
        return fmaxl(8 * ulp,
                     4 * epsilon * largest_finite(call->function->params.count, arguments));
    case BOUND_SPECIAL:
        return special * size + float_tiniest(type) / epsilon;
    default:
        return special * fmaxl(size, 1);
    }
}

static Real allowed_error(const KnownCall *call, const Value *arguments, Real value, Leeway leeway)
{
    const double cheap_error = 0x1p-12, flushed_error = 0x1p-125;
    Real error = stated_error(call, arguments, fabsl(value));
    if (runs_body(call->known))
        error *= 2; /* the body's own result may be out the other way */
    if (error == 0 || call->function->result != TYPE_F32)
        return error;
    if (leeway.stores_narrow)
        error += cheap_error * fabsl(value);
    return leeway.stores_narrow || leeway.flushes ? error + flushed_error : error;
}

/* How much further than its values at the corners the function may stray between them. */
static double stray(const Known *known, int count, const Estimate *const *arguments)
{
    /* A negative base has a real power only at whole exponents. */
    if (known->binary == powl && !arguments[1]->is_exact && arguments[0]->low.real < 0)
        return INFINITY;
    double width = 0;
    for (int i = 0; i < count; i++)
        if (!arguments[i]->is_exact && arguments[i]->high.real > arguments[i]->low.real)
            width += arguments[i]->high.real - arguments[i]->low.real;
    return width > 0 && known->slope > 0 ? known->slope * width / 2 : 0;
}

Estimate known_estimate(const KnownCall *call, const Estimate *const *arguments, Leeway leeway)
{
    Type type = call->function->result;
    int count = call->function->params.count;
    Value point[MAX_OPERANDS] = {{0}};
    for (int i = 0; i < count; i++)
        point[i] = arguments[i]->value;
    Real centre = true_value(call, point);
    Value value = float_rounded(centre, type);
    if (!leeway.is_tracked)
        return estimate_exact(value);

    double margin = stray(call->known, count, arguments);
    if (isinf(margin))
        return estimate_unknown(value, type);
    Estimate untied[MAX_OPERANDS];
    const Estimate *operands[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        untied[i] = *arguments[i];
        operands[i] = &untied[i];
    }
    Corners corners;
    corners_start(&corners, count, operands, type);
    Hull hull = {type};
    while (corners_next(&corners, point)) {
        Real corner = corners.are_all ? centre : true_value(call, point);
        hull_add_around(&hull, corner, allowed_error(call, point, corner, leeway) + margin);
    }
    return hull_estimate(hull, value);
}
