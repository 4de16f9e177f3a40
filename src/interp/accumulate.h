/* Float sums and products in higher precision, with the error that any order of them may have. */
#ifndef KILN_INTERP_ACCUMULATE_H
#define KILN_INTERP_ACCUMULATE_H

#include "interp/estimate.h"

/* All zeros is the empty sum. */
typedef struct Sum {
    long double total;
    long double low, high;          /* of the terms' bounds */
    long double positive, negative; /* how far a partial sum can get from zero, either way */
    int64_t count;
    double slack; /* further error, relative to those; for roundings to a narrow type */
    bool may_be_nan;
} Sum;

void sum_add(Sum *sum, const Estimate *term, Leeway leeway);

/* The product is not rounded, since it may be fused. */
void sum_add_product(Sum *sum, const Estimate *a, const Estimate *b, Type type, Leeway leeway);
Estimate sum_estimate(const Sum *sum, Type type, Leeway leeway);

typedef struct Product {
    long double total;
    long double large, small; /* how far a partial product can get from 1, either way */
    long double spread;       /* the greatest product of the factors' relative widths */
    int64_t count;
    bool has_nan;
} Product;

Product product_start(void);
void product_multiply(Product *product, const Estimate *factor);
Estimate product_estimate(const Product *product, Type type, Leeway leeway);

#endif
