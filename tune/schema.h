/* The database's tables, and the way from each older version of them to this one. */
#ifndef KILN_TUNE_SCHEMA_H
#define KILN_TUNE_SCHEMA_H

#include "tune/sql.h"

enum { SCHEMA_VERSION = 2 };

/* 0 for an empty file. Fails on another program's database, and on a newer schema. */
int schema_version(Context *ctx, Sql *sql);

/* Reads the whole file, and fails if it is damaged. */
void schema_check(Context *ctx, Sql *sql);

/* To FORMAT_VERSION, in one transaction. */
void schema_migrate(Context *ctx, Sql *sql);

#endif
