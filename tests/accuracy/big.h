/* MPFR numbers that can be used in expressions. Each lasts until the next big_restart(). */
#ifndef KILN_TESTS_BIG_H
#define KILN_TESTS_BIG_H

#include <mpfr.h>

typedef mpfr_ptr Big;
typedef int (*BigUnary)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
typedef int (*BigBinary)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

void big_restart(void);

/* The precision of the numbers made from now on. */
void big_set_bits(int bits);

Big big(double value);
Big big_pi(void);
Big call(BigUnary function, Big x);
Big call2(BigBinary function, Big a, Big b);

Big plus(Big a, Big b);
Big minus(Big a, Big b);
Big times(Big a, Big b);
Big over(Big a, Big b);
Big negated(Big x);

/* The nearest double, for comparisons. */
double rough(Big x);

#endif
