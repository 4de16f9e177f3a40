/* Tuning records written by hand, as the manual describes them, and read back from an export. */
#ifndef KILN_TESTS_RECORDS_H
#define KILN_TESTS_RECORDS_H

#include "support.h"

#include <jansson.h>

/* What is left out takes a plain value: `neg` in f32 on a made-up CPU's portable section, timed by
 * a search at N=1000. A device's family is its key up to the last slash. */
typedef struct Record {
    const char *config;
    double median;
    const char *stage, *status, *reason;
    const char *kernel, *bindings, *target, *isa;
    const char *key, *name;
    const char *sizes; /* in JSON */
    const char *code;
    int second; /* of its time */
    bool is_default;
    int threads;
    const char *file;
} Record;

/* With its newline. */
const char *record_line(Record record);

/* The list ends with a record that has no config. */
void put_records(const char *path, const Record *records);
#define PUT_RECORDS(path, ...) put_records(path, (const Record[]){__VA_ARGS__, {0}})

/* These last as long as the program. */
json_t *parse_json(const char *text);
json_t *exported_records(const char *database); /* an array */
json_t *first_result(Captured captured);        /* of the array that a command printed */

const char *text_at(json_t *object, const char *key);
double number_at(json_t *object, const char *key);

/* Those of an array's objects that have this text under this key. */
json_t *records_where(json_t *records, const char *key, const char *text);

/* How many different texts the array's objects have under this key. */
int count_distinct(json_t *records, const char *key);

#endif
