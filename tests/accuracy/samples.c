/* The inputs on which a function is measured. */
#include "samples.h"

#include <math.h>

enum { EDGES = 24 };

double smallest_normal(Type type)
{
    return value_decode((uint64_t)1 << type_info[type].fraction_bits, type).real;
}

long double spacing(Type type, long double magnitude)
{
    long double least = smallest_normal(type);
    return ldexpl(1, ilogbl(magnitude > least ? magnitude : least) - type_info[type].fraction_bits);
}

double random_between(Random *random, double low, double high)
{
    return low + (high - low) * random_unit(random);
}

static double random_sign(Random *random)
{
    return random_below(random, 2) ? 1 : -1;
}

double random_near(Random *random, Type type, double value)
{
    double distance = exp2(-random_between(random, 1, type_info[type].fraction_bits + 4));
    return value + random_sign(random) * distance * (value == 0 ? 1 : value);
}

static double edge(Type type, int64_t index)
{
    const double sizes[EDGES / 2] = {
        0,
        0.5,
        1,
        2,
        3,
        INFINITY,
        NAN,
        type_info[type].largest,
        smallest_normal(type),
        value_decode(1, type).real,
        1 - (double)spacing(type, 0.5),
        /* Of all the type's values, this is the nearest to a multiple of pi / 2. */
        type == TYPE_F64 ? 0x1.6ac5b262ca1ffp849 : 0x1.f37c8ap95,
    };
    return sizes[index % EDGES / 2] * (index % 2 ? -1 : 1);
}

int64_t edge_count(int operands)
{
    return operands == 1 ? EDGES : EDGES * EDGES;
}

static double draw(const Subject *subject, Type type, Random *random)
{
    double reach = subject->reach > 0 ? subject->reach : 10;
    double step = subject->step > 0 ? subject->step : 0.5;

    /* Most of f64's reach is beyond the other types', so smaller ones are drawn as often. */
    double within = random_between(random, -1, 1) * pow(reach, random_unit(random));
    switch (random_below(random, 8)) {
    case 0:
    case 1:
        return value_decode(random_next(random) >> (64 - 8 * type_info[type].bytes), type).real;
    case 2:
        return random_sign(random) * exp2(random_between(random, -14, 14));
    case 3:
        return random_near(random, type, step * rint(within / step));
    case 4:
        return random_below(random, 2) ? step * rint(within / step)
                                       : random_near(random, type, random_sign(random));
    case 5:
        return random_between(random, -reach, reach);
    default:
        return within;
    }
}

void draw_sample(const Subject *subject, Type type, int operands, int64_t index, Random *random,
                 double *x)
{
    bool is_edge = index < edge_count(operands);
    for (int i = 0; i < MOST_OPERANDS; i++) {
        int64_t place = i == 0 ? index : i == 1 ? index / EDGES : random_below(random, EDGES);
        double value = i >= operands ? 0
                       : is_edge     ? edge(type, place)
                                     : draw(subject, type, random);
        x[i] = value_decode(value_encode((Value){.real = value}, type), type).real;
    }
    if (subject->relate && !is_edge)
        subject->relate(random, type, x);
    if (subject->confine)
        subject->confine(random, x);
}
