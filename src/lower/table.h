/* Loads from `const` tables, as Loop IR. */
#ifndef KILN_LOWER_TABLE_H
#define KILN_LOWER_TABLE_H

#include "ir/kernel.h"

/* How many vectors hold the table when it is looked up by shuffles; 0 if it is too long. */
int table_vectors(const Tensor *table, int lanes);

/* On a machine that can shuffle: the entries of the load's table at a vector of i64 offsets, and 0
 * outside `mask`. */
Expr *table_entries(Context *ctx, const Expr *load, Expr *offsets, Expr *mask);

/* A function's load, whose subscripts may have become vectors. */
Expr *table_read(Context *ctx, const Expr *load, bool can_shuffle);

/* The body of a scalar function, with reads in place of its loads. */
Block with_table_reads(Context *ctx, Block body);

#endif
