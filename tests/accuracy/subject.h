/* What the accuracy check knows of a function: its true value, its bound and its hard regions. */
#ifndef KILN_TESTS_SUBJECT_H
#define KILN_TESTS_SUBJECT_H

#include "big.h"

#include "base/random.h"
#include "ir/type.h"

enum { MOST_OPERANDS = 4, MOST_RESULTS = 2 };

typedef enum Bound {
    BOUND_EXACT,
    BOUND_ELEMENTARY,
    BOUND_ACTIVATION,
    BOUND_RELATIVE,
    BOUND_CROSSING, /* relative, but to 1 where the result is smaller */
    BOUND_RECURRENCE,
    BOUND_COMPLEX,
    BOUND_COUNT
} Bound;

/* In the order of the signature. The two parts of a complex number are two operands. */
typedef struct Operands {
    Big a, b, c, d;
    Type type;
} Operands;

typedef Big (*Formula)(const Operands *x);

typedef struct Subject {
    const char *name;
    Bound bound;

    /* The true value, from one of these three. */
    BigUnary unary;
    BigBinary binary;
    Formula formula;

    /* Of a second result or an imaginary part. For a recurrence, the largest value on the way. */
    Formula second;

    /* A quick, close value of a unary function. It only chooses the inputs for MPFR to judge. */
    double (*screen)(double), (*second_screen)(double);

    /* The same for |x| >= 4096, of a function that oscillates there. */
    double (*wave)(double x, double sine, double cosine);

    /* The function changes its behaviour up to `reach` either side of 0, above all next to the
     * multiples of `step`. `relate` turns independent operands into ones that are hard together. */
    double reach, step;
    void (*relate)(Random *random, Type type, double *x);

    /* The f32 input at which the last whole sweep found the worst error. */
    float hardest;

    /* Replaces operands for which nothing is promised. */
    void (*confine)(Random *random, double *x);

    const char *definition;   /* of a function that is not in the catalogue */
    const char *bindings;     /* further ones, as in an export */
    int cost;                 /* of the true value: the number of samples is divided by it */
    int skew;                 /* each division is made wrong by this many steps from zero */
    bool crosses_if_negative; /* BOUND_CROSSING holds where the last operand is negative */
    bool reads_signs;         /* so a NaN, whose sign is unspecified, has no true value */
    bool has_any_zero;        /* the sign of a zero result is unspecified */
} Subject;

/* Each list ends with a subject that has no name. */
extern const Subject exact_subjects[], elementary_subjects[], special_subjects[],
    polynomial_subjects[], complex_subjects[];

/* ---- What the lists share ---- */

/* The distance between neighbouring values of a float type at this magnitude. */
long double spacing(Type type, long double magnitude);

#define WAVE(name, value)                                           \
    static double name##_wave(double x, double sine, double cosine) \
    {                                                               \
        (void)x;                                                    \
        (void)sine;                                                 \
        (void)cosine;                                               \
        return (value);                                             \
    }

double smallest_normal(Type type);
double random_between(Random *random, double low, double high);

/* Next to `value`, at any relative distance from a half down to the type's last bit. */
double random_near(Random *random, Type type, double value);

#endif
