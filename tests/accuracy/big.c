/* MPFR numbers that can be used in expressions, from a pool that is reused for each sample. */
#include "big.h"

#include "support/support.h"

static LIST(Big) pool;
static int used, precision;

void big_restart(void)
{
    used = 0;
}

void big_set_bits(int bits)
{
    precision = bits;
}

static Big fresh(void)
{
    if (used == pool.count) {
        Big added = allocate(test_context(), 1, sizeof(mpfr_t));
        mpfr_init(added);
        PUSH(test_context(), pool, added);
    }
    Big result = pool.items[used++];
    mpfr_set_prec(result, precision);
    return result;
}

Big big(double value)
{
    Big result = fresh();
    mpfr_set_d(result, value, MPFR_RNDN);
    return result;
}

Big big_pi(void)
{
    Big result = fresh();
    mpfr_const_pi(result, MPFR_RNDN);
    return result;
}

Big call(BigUnary function, Big x)
{
    Big result = fresh();
    function(result, x, MPFR_RNDN);
    return result;
}

Big call2(BigBinary function, Big a, Big b)
{
    Big result = fresh();
    function(result, a, b, MPFR_RNDN);
    return result;
}

Big plus(Big a, Big b)
{
    return call2(mpfr_add, a, b);
}

Big minus(Big a, Big b)
{
    return call2(mpfr_sub, a, b);
}

Big times(Big a, Big b)
{
    return call2(mpfr_mul, a, b);
}

Big over(Big a, Big b)
{
    return call2(mpfr_div, a, b);
}

Big negated(Big x)
{
    return call(mpfr_neg, x);
}

double rough(Big x)
{
    return mpfr_get_d(x, MPFR_RNDN);
}
