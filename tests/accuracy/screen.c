/* Dismisses, a run of consecutive f32 inputs at a time, the results that cannot be the worst.
 *
 * The true values are estimated in double precision. Where a cubic through four of them also meets
 * three others, it serves for the inputs between. Should it still be wrong there, right results are
 * not dismissed, which only costs time. For an exact function it must meet them exactly. */
#include "screen.h"

#include <math.h>
#include <string.h>

/* The loops that every input goes through. Their counts are constants, so -O2 vectorises them. */
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define VECTORISED
#endif

enum { SHORTEST_PIECE = 32, FIRST_WAVE = 4096 };

/* An estimate may be off by this share of the worst error, and the slack is less by four times it.
 */
static const double doubt = 0x1p-11;

/* The unit of error is the largest of: `scale` times the estimate with only the bits in `mask`,
 * `least`, and `share` times the input. An exact function has none. */
typedef struct Unit {
    uint64_t mask;
    double scale, least, share;
} Unit;

#define EXPONENT_BITS 0x7ff0000000000000
#define MAGNITUDE_BITS 0x7fffffffffffffff

static const Unit units[BOUND_COUNT] = {
    [BOUND_ELEMENTARY] = {EXPONENT_BITS, 0x1p-23, 0x1p-149},
    [BOUND_ACTIVATION] = {EXPONENT_BITS, 0x1p-23, 0x1p-149, 0x1p-24},
    [BOUND_RELATIVE] = {MAGNITUDE_BITS, 1, 0x1p-126},
    [BOUND_CROSSING] = {MAGNITUDE_BITS, 1, 1},
};

static inline double larger(double a, double b)
{
    return a > b ? a : b;
}

/* An estimate just above a power of two may stand for a value just below. */
static inline double unit_at(Unit unit, double x, double estimate)
{
    union {
        double real;
        uint64_t bits;
    } size = {estimate * (1 - 0x1p-28)};
    size.bits &= unit.mask;
    return larger(larger(size.real * unit.scale, unit.least), fabs(x) * unit.share);
}

/* ---- Estimating ---- */

/* One result of the subject, and the error in its unit that an estimate may have. */
typedef struct Curve {
    double (*function)(double);
    Unit unit;
    double allowed;
} Curve;

/* In Newton's form: each term is a divided difference, and t counts inputs. */
typedef struct Cubic {
    double nodes[4], terms[4];
} Cubic;

static inline double cubic_at(const Cubic *cubic, double t)
{
    double sum = cubic->terms[2] + (t - cubic->nodes[2]) * cubic->terms[3];
    sum = cubic->terms[1] + (t - cubic->nodes[1]) * sum;
    return cubic->terms[0] + (t - cubic->nodes[0]) * sum;
}

static Cubic cubic_through(const int *rows, const double *values)
{
    Cubic cubic;
    for (int k = 0; k < 4; k++) {
        cubic.nodes[k] = rows[k];
        cubic.terms[k] = values[k];
    }
    for (int order = 1; order < 4; order++)
        for (int k = 3; k >= order; k--)
            cubic.terms[k] = (cubic.terms[k] - cubic.terms[k - 1]) / (rows[k] - rows[k - order]);
    return cubic;
}

VECTORISED static void fill_cubic(Cubic cubic, int count, double *out)
{
    for (int start = 0; start < count; start += SHORTEST_PIECE)
        for (int i = 0; i < SHORTEST_PIECE; i++)
            out[start + i] = cubic_at(&cubic, start + i);
}

VECTORISED static void fill_constant(double value, int count, double *out)
{
    for (int start = 0; start < count; start += SHORTEST_PIECE)
        for (int i = 0; i < SHORTEST_PIECE; i++)
            out[start + i] = value;
}

/* Refuses a piece with a zero, whose sign matters. The nodes are uneven, so as not to keep step
 * with a period. */
static bool interpolate(const Curve *curve, const float *inputs, int count, double *out)
{
    static const double places[] = {0, 0.26, 0.73, 1, 0.11, 0.51, 0.9};
    int rows[COUNT_OF(places)];
    double values[COUNT_OF(places)];
    bool is_constant = true;
    for (int k = 0; k < COUNT_OF(places); k++) {
        rows[k] = (int)(places[k] * (count - 1));
        values[k] = curve->function(inputs[rows[k]]);
        is_constant &= values[k] == values[0] || (isnan(values[k]) && isnan(values[0]));
    }
    if (is_constant) {
        fill_constant(values[0], count, out);
        return true;
    }
    Cubic cubic = cubic_through(rows, values);
    for (int k = 0; k < COUNT_OF(places); k++) {
        double allowed = curve->allowed * unit_at(curve->unit, inputs[rows[k]], values[k]);
        bool has_same_sign = values[k] * copysign(1, values[0]) > 0;
        if (!has_same_sign || !isfinite(allowed) ||
            !(fabs(cubic_at(&cubic, rows[k]) - values[k]) <= allowed))
            return false;
    }
    fill_cubic(cubic, count, out);
    return true;
}

static void estimate_piece(const Curve *curve, const float *inputs, int count, double *out)
{
    if (count < SHORTEST_PIECE) {
        for (int i = 0; i < count; i++)
            out[i] = curve->function(inputs[i]);
    } else if (!interpolate(curve, inputs, count, out)) {
        int part = count / 4;
        for (int start = 0; start < count; start += part)
            estimate_piece(curve, inputs + start, part, out + start);
    }
}

/* Far out, a wave turns too fast for a cubic. Its phase there is the sum of the first input's and
 * the distance's. That leaves too few digits in a small sine or cosine, which libm gives instead.
 */
static void estimate_wave(Screen *screen)
{
    const Subject *subject = screen->subject;
    double first = screen->inputs[0], step = screen->inputs[1] - first;
    for (int i = 0; step != screen->step && i < RUN; i++) {
        screen->sines[i] = sin(i * step);
        screen->cosines[i] = cos(i * step);
    }
    screen->step = step;
    double first_sine = sin(first), first_cosine = cos(first);
    for (int i = 0; i < RUN; i++) {
        double x = screen->inputs[i];
        double sine = first_sine * screen->cosines[i] + first_cosine * screen->sines[i];
        double cosine = first_cosine * screen->cosines[i] - first_sine * screen->sines[i];
        screen->estimates[0][i] =
            fabs(sine * cosine) > 0x1p-14 ? subject->wave(x, sine, cosine) : subject->screen(x);
    }
}

/* ---- Dismissing ---- */

void screen_write_run(float *inputs, uint32_t first)
{
    for (uint32_t i = 0; i < RUN; i++)
        memcpy(&inputs[i], &(uint32_t){first + i}, sizeof(float));
}

/* Where the sign of a zero is promised, a zero has no slack. */
VECTORISED static void set_slack(Screen *screen, double error)
{
    Unit unit = units[screen->subject->bound];
    double at_zero = screen->subject->bound == BOUND_ELEMENTARY ? 0 : error;
    for (int i = 0; i < RUN; i++) {
        double estimate = screen->estimates[0][i];
        screen->slack[i] =
            (estimate == 0 ? at_zero : error) * unit_at(unit, screen->inputs[i], estimate);
    }
}

void screen_prepare(Screen *screen, const float *inputs, double worst)
{
    const Subject *subject = screen->subject;
    screen->inputs = inputs;
    Curve curve = {subject->screen, units[subject->bound], doubt * worst};
    if (subject->wave && fabsf(inputs[0]) >= FIRST_WAVE && isfinite(inputs[0]))
        estimate_wave(screen);
    else
        estimate_piece(&curve, inputs, RUN, screen->estimates[0]);
    curve.function = subject->second_screen;
    if (curve.function)
        estimate_piece(&curve, inputs, RUN, screen->estimates[1]);
    set_slack(screen, worst * (1 - 4 * doubt));
}

/* With no branches, for the vectoriser's sake. */
static inline bool passes(float value, double estimate, double slack)
{
    union {
        float real;
        uint32_t bits;
    } given = {value}, rounded = {(float)estimate};
    int are_nan = (value != value) & (rounded.real != rounded.real);
    return (given.bits == rounded.bits) | are_nan | (fabs(value - estimate) < slack);
}

bool screen_passes(const Screen *screen, int result, const float *values, int row)
{
    return passes(values[row], screen->estimates[result][row], screen->slack[row]);
}

VECTORISED static int count_passes(const float *values, const double *estimates,
                                   const double *slack)
{
    int count = 0;
    for (int i = 0; i < RUN; i++)
        count += passes(values[i], estimates[i], slack[i]);
    return count;
}

bool screen_passes_all(const Screen *screen, int result, const float *values)
{
    return count_passes(values, screen->estimates[result], screen->slack) == RUN;
}
