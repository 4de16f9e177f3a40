/* Which integers fit 8 or 16 bits, and which loops can therefore hold more of them in a register.
 */
#ifndef KILN_IR_NARROW_H
#define KILN_IR_NARROW_H

#include "ir/access.h"

/* Whether the bounds of an integer or bool lie within those of a type of up to 32 bits. */
bool fits_type(const Expr *expr, Type type);

/* The narrowest integer type of at least `bytes` that holds the range; i64 if it needs over 32
 * bits.
 */
Type type_holding(int64_t low, int64_t high, int bytes);

/* How many tiles of `lane` fill a register with the body's narrowest elements: 4 of bytes, or 2 of
 * 16 bits. Gives 1 unless the body is integer arithmetic from narrow elements to narrow elements.
 */
int narrow_tiles(Context *ctx, const Machine *machine, Block body, Var *lane);

#endif
