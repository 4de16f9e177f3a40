/* Values that carry how far from them a correct kernel may land.
 *
 * Exact operations on exact operands stay exact, to the bit. Leeway enters only where the language
 * grants it: inexact functions, the order of a reduction, `mad`, the sign of a NaN or of the larger
 * zero, and colliding writes. Interval arithmetic carries it from there, so cancellation, branches
 * and narrow stores need no tolerance of their own. */
#ifndef KILN_INTERP_ESTIMATE_H
#define KILN_INTERP_ESTIMATE_H

#include "ir/expr.h"

typedef struct Estimate {
    Value value;     /* the best answer */
    Value low, high; /* the same if it is exact; else numbers, with -0 counting below +0 */
    bool is_exact;
    bool may_be_nan; /* as well as a number; an estimate that must be NaN is exact */
} Estimate;

typedef struct Leeway {
    bool is_tracked;    /* if not, only values are wanted, and every estimate is exact */
    bool flushes;       /* f32 subnormals may become zeros; `/` and sqrt may be a few ULP out */
    bool stores_narrow; /* so library functions may be swapped for their cheaper forms */
} Leeway;

static inline Estimate estimate_exact(Value value)
{
    return (Estimate){value, value, value, true};
}

/* `value` is only a guess: anything of the type would do. */
Estimate estimate_unknown(Value value, Type type);

/* Whatever either allows, with the value of the first. */
Estimate estimate_either(const Estimate *first, const Estimate *second, Type type);

Estimate estimate_select(const Estimate *condition, const Estimate *a, const Estimate *b,
                         Type type);
bool estimate_allows(const Estimate *estimate, Type type, Value value);

/* Of an arithmetic primitive. */
Estimate estimate_primitive(const Expr *expr, const Estimate *const *operands, Leeway leeway);

/* The same for a binary one that has no node. */
Estimate estimate_binary(Op op, Type type, const Estimate *a, const Estimate *b, Leeway leeway);

/* As it would be after a store and a load. */
Estimate estimate_narrow(const Estimate *estimate, Type stored);

/* The bits that would be stored as `from`, loaded as `to`. */
Estimate estimate_reinterpret(const Estimate *estimate, Type from, Type to, Leeway leeway);

/* With the zeros that a device that flushes might have in its place. */
Estimate estimate_flushed(const Estimate *estimate, Type type, Leeway leeway);

/* The distance from 1 to the next number of a float type, and its least positive number. */
double float_epsilon(Type type);
double float_tiniest(Type type);

/* Rounded once to f32 or f64. */
Value float_rounded(long double real, Type type);

/* Gathers outcomes into the least estimate that allows them all. Start one as `{type}`. */
typedef struct Hull {
    Type type;
    Value low, high;
    bool has_number, has_nan;
} Hull;

void hull_add(Hull *hull, Value outcome);
void hull_add_around(Hull *hull, long double centre, long double radius);
Estimate hull_estimate(Hull hull, Value value);

enum { MAX_OPERANDS = 3, MAX_CORNERS = 7 };

/* Every combination of the operands' ends, and of -1, the zeros, 1 and NaN where they are allowed.
 * A function that is monotonic between those points takes its extremes at them. */
typedef struct Corners {
    int count;
    bool are_tied; /* the two operands are one, as in x * x */
    bool are_all;  /* they cover every possibility, as they do for a few integers */
    Value points[MAX_OPERANDS][MAX_CORNERS];
    int sizes[MAX_OPERANDS];
    int left;
} Corners;

void corners_start(Corners *corners, int count, const Estimate *const *operands, Type type);
bool corners_next(Corners *corners, Value *operands);

#endif
