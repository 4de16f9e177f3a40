/* The variants that a search knows of. The field grows as the search goes, so it has no limit. */
#ifndef KILN_TUNE_FIELD_H
#define KILN_TUNE_FIELD_H

#include "tune/task.h"
#include "tune/variant.h"

/* Variant i of the listing belongs to shard (i + rotation) % count. With a count of 0, all do. */
typedef struct Shard {
    int number, count, rotation;
} Shard;

typedef struct Field {
    Space space;
    Shard shard;
    Variants variants; /* that this search may time */
    Variant *standard; /* the default, which may be another shard's and so not among them */
    bool is_listed;    /* to the end */

    Listing *listing;
    int listed;
    Map by_text;
    Variants rivals; /* known, but only to be raced */
} Field;

/* Unless `pinned` is empty, it is the one variant to time. */
Field *field_new(Context *ctx, const Task *task, Config pinned, Shard shard);

/* The variant of a configuration that is met by name, as in a record; NULL if it is not legal, or
 * is another shard's. Beside a pinned variant, it is only a rival. */
Variant *field_adopt(Context *ctx, Field *field, Config config);

/* Lists further until the deadline, or until the guide has plenty that are untried. */
void field_list(Context *ctx, Field *field, double deadline);

/* Up to `count` to time next: the default, the winners so far and the seeds, and then what the
 * guide expects most of. Until the deadline, it first adds those near the fastest. */
Variants field_suggest(Context *ctx, Field *field, int count, double deadline);

/* Those that have a score, fastest first. */
Variants field_ranking(Context *ctx, const Field *field);

int field_untried(const Field *field);

#endif
