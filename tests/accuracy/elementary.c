/* The true values of the elementary functions and the activations. */
#include "subject.h"

#include <math.h>

static Big logistic(Big x)
{
    return over(big(1), plus(big(1), call(mpfr_exp, negated(x))));
}

static Big soft_ramp(Big x)
{
    Big excess = call(mpfr_log1p, call(mpfr_exp, negated(call(mpfr_abs, x))));
    return rough(x) > 0 ? plus(x, excess) : excess;
}

/* A closed gate gives the limit, even at infinity. */
static Big gated(Big x, Big gate)
{
    return mpfr_zero_p(gate) ? gate : times(x, gate);
}

static Big decimal(const char *digits)
{
    Big value = big(0);
    mpfr_set_str(value, digits, 10, MPFR_RNDN);
    return value;
}

/* MPFR's own gives +infinity at -0. */
static Big rsqrt(const Operands *x)
{
    return over(big(1), call(mpfr_sqrt, x->a));
}

static Big sigmoid(const Operands *x)
{
    return logistic(x->a);
}

static Big gelu(const Operands *x)
{
    Big scaled = over(x->a, call(mpfr_sqrt, big(2)));
    return gated(x->a, over(call(mpfr_erfc, negated(scaled)), big(2)));
}

static Big gelu_tanh(const Operands *x)
{
    Big cubic = plus(x->a, times(decimal("0.044715"), times(x->a, times(x->a, x->a))));
    return gated(x->a, logistic(times(call(mpfr_sqrt, over(big(8), big_pi())), cubic)));
}

static Big silu(const Operands *x)
{
    return gated(x->a, logistic(x->a));
}

static Big mish(const Operands *x)
{
    return gated(x->a, call(mpfr_tanh, soft_ramp(x->a)));
}

static Big elu(const Operands *x)
{
    return rough(x->a) > 0 ? x->a : call(mpfr_expm1, x->a);
}

static Big selu(const Operands *x)
{
    Big alpha = rough(x->a) > 0 ? big(1) : decimal("1.6732632423543772848170429916717");
    return times(times(decimal("1.0507009873554804934193349852946"), alpha), elu(x));
}

static Big softplus(const Operands *x)
{
    return rough(x->a) > 20 ? x->a : soft_ramp(x->a);
}

static Big hardsigmoid(const Operands *x)
{
    double a = rough(x->a);
    return a <= -3 ? big(0) : a >= 3 ? big(1) : over(plus(x->a, big(3)), big(6));
}

static Big hardswish(const Operands *x)
{
    return gated(x->a, hardsigmoid(x));
}

static Big lerp(const Operands *x)
{
    return plus(times(minus(big(1), x->c), x->a), times(x->c, x->b));
}

/* ---- Screens ---- */

static double quick_rsqrt(double x)
{
    return 1 / sqrt(x);
}

static double quick_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double quick_gelu(double x)
{
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double quick_gelu_tanh(double x)
{
    return x * quick_sigmoid(sqrt(8 / M_PI) * (x + 0.044715 * x * x * x));
}

static double quick_silu(double x)
{
    return x * quick_sigmoid(x);
}

static double quick_softplus(double x)
{
    return x > 20 ? x : log1p(exp(x));
}

static double quick_mish(double x)
{
    return x * tanh(quick_softplus(x));
}

static double quick_elu(double x)
{
    return x > 0 ? x : expm1(x);
}

static double quick_selu(double x)
{
    return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543773 * expm1(x));
}

static double quick_hardsigmoid(double x)
{
    return x <= -3 ? 0 : x >= 3 ? 1 : (x + 3) / 6;
}

static double quick_hardswish(double x)
{
    return x * quick_hardsigmoid(x);
}

WAVE(sin, sine)
WAVE(cos, cosine)
WAVE(tan, sine / cosine)

/* ---- Hard operands ---- */

/* Results from underflow to overflow, and whole powers of negative numbers. */
static void large_power(Random *random, Type type, double *x)
{
    double reach = 1.2 * log(type_info[type].largest);
    if (random_below(random, 2))
        x[1] = random_between(random, -reach, reach) / log(fabs(x[0]));
    if (x[0] < 0 && random_below(random, 4))
        x[1] = rint(x[1]);
}

static void similar_sizes(Random *random, Type type, double *x)
{
    (void)type;
    if (random_below(random, 2))
        x[1] = x[0] * random_between(random, -3, 3);
}

/* The error is measured against the operands, so a weight far outside [0, 1] has no bound. */
static void modest_weight(Random *random, double *x)
{
    if (!(x[2] >= -1 && x[2] <= 2))
        x[2] = random_between(random, -1, 2);
}

const Subject elementary_subjects[] = {
    {"exp", BOUND_ELEMENTARY, mpfr_exp, .screen = exp, .reach = 750, .step = M_LN2 / 2,
     .hardest = -0x1.b555bep4F},
    {"exp2", BOUND_ELEMENTARY, mpfr_exp2, .screen = exp2, .reach = 1080, .hardest = 0x1.0014f6p-1F},
    {"expm1", BOUND_ELEMENTARY, mpfr_expm1, .screen = expm1, .reach = 750, .step = M_LN2 / 2,
     .hardest = 0x1.828492p-2F},
    {"log", BOUND_ELEMENTARY, mpfr_log, .screen = log, .reach = 3, .step = M_SQRT1_2,
     .hardest = 0x1.93ab0ep-1F},
    {"log2", BOUND_ELEMENTARY, mpfr_log2, .screen = log2, .reach = 3, .step = M_SQRT1_2,
     .hardest = 0x1.65f1b2p0F},
    {"log10", BOUND_ELEMENTARY, mpfr_log10, .screen = log10, .reach = 3, .step = M_SQRT1_2,
     .hardest = 0x1.5458b2p0F},
    {"log1p", BOUND_ELEMENTARY, mpfr_log1p, .screen = log1p, .reach = 2, .hardest = 0x1.a852cep-2F},
    {"rsqrt", BOUND_ELEMENTARY, .formula = rsqrt, .screen = quick_rsqrt,
     .hardest = 0x1.019566p-126F},
    {"pow", BOUND_ELEMENTARY, .binary = mpfr_pow, .reach = 3, .relate = large_power},
    {"sin", BOUND_ELEMENTARY, mpfr_sin, .screen = sin, .wave = sin_wave, .reach = 1e8,
     .step = M_PI_2, .hardest = 0x1.0362b4p12F},
    {"cos", BOUND_ELEMENTARY, mpfr_cos, .screen = cos, .wave = cos_wave, .reach = 1e8,
     .step = M_PI_2, .hardest = 0x1.0c4dc8p12F},
    {"tan", BOUND_ELEMENTARY, mpfr_tan, .screen = tan, .wave = tan_wave, .reach = 1e8,
     .step = M_PI_4, .hardest = 0x1.3c1306p12F},
    {"asin", BOUND_ELEMENTARY, mpfr_asin, .screen = asin, .reach = 1, .hardest = 0x1.00fdcep-1F},
    {"acos", BOUND_ELEMENTARY, mpfr_acos, .screen = acos, .reach = 1, .hardest = 0x1.f017cp-1F},
    {"atan", BOUND_ELEMENTARY, mpfr_atan, .screen = atan, .hardest = 0x1.049df6p0F},
    {"atan2", BOUND_ELEMENTARY, .binary = mpfr_atan2, .relate = similar_sizes},
    {"sinh", BOUND_ELEMENTARY, mpfr_sinh, .screen = sinh, .reach = 720, .step = M_LN2 / 2,
     .hardest = 0x1.fecce2p-7F},
    {"cosh", BOUND_ELEMENTARY, mpfr_cosh, .screen = cosh, .reach = 720, .step = M_LN2 / 2,
     .hardest = 0x1.5010bp2F},
    {"tanh", BOUND_ELEMENTARY, mpfr_tanh, .screen = tanh, .reach = 21, .step = M_LN2 / 4,
     .hardest = 0x1.eca3c8p-5F},
    {"asinh", BOUND_ELEMENTARY, mpfr_asinh, .screen = asinh, .hardest = 0x1.6a9e92p-2F},
    {"acosh", BOUND_ELEMENTARY, mpfr_acosh, .screen = acosh, .hardest = 0x1.01f7dep0F},
    {"atanh", BOUND_ELEMENTARY, mpfr_atanh, .screen = atanh, .reach = 1, .hardest = 0x1.5faf6cp-3F},
    {"hypot", BOUND_ELEMENTARY, .binary = mpfr_hypot, .relate = similar_sizes},
    {"erf", BOUND_ELEMENTARY, mpfr_erf, .screen = erf, .reach = 7, .cost = 2,
     .hardest = 0x1.0b80ecp0F},
    {"sigmoid", BOUND_ELEMENTARY, .formula = sigmoid, .screen = quick_sigmoid, .reach = 750,
     .hardest = -0x1.0c22d4p4F},

    {"gelu", BOUND_ACTIVATION, .formula = gelu, .screen = quick_gelu, .cost = 4,
     .hardest = 0x1.ff68f2p-5F},
    {"gelu_tanh", BOUND_ACTIVATION, .formula = gelu_tanh, .screen = quick_gelu_tanh,
     .hardest = 0x1.0615b2p-2F},
    {"silu", BOUND_ACTIVATION, .formula = silu, .screen = quick_silu, .reach = 750,
     .hardest = 0x1.1f1a18p-2F},
    {"mish", BOUND_ACTIVATION, .formula = mish, .screen = quick_mish, .reach = 750,
     .hardest = -0x1.2cd2e6p-2F},
    {"selu", BOUND_ACTIVATION, .formula = selu, .screen = quick_selu, .reach = 750,
     .hardest = -0x1.3687a6p-3F},
    {"elu", BOUND_ACTIVATION, .formula = elu, .screen = quick_elu, .reach = 750,
     .hardest = -0x1.2532dap-2F},
    {"softplus", BOUND_ACTIVATION, .formula = softplus, .screen = quick_softplus, .reach = 750,
     .hardest = -0x1.be3fe6p-2F},
    {"hardsigmoid", BOUND_ACTIVATION, .formula = hardsigmoid, .screen = quick_hardsigmoid,
     .hardest = -0x1.ffd7e8p-2F},
    {"hardswish", BOUND_ACTIVATION, .formula = hardswish, .screen = quick_hardswish,
     .hardest = 0x1.000b56p1F},
    {"lerp", BOUND_ACTIVATION, .formula = lerp, .relate = similar_sizes, .confine = modest_weight,
     .bindings = "weight = [N]"},
    {0},
};
