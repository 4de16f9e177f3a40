/* Hashing, and tables keyed by address or by name. All zeros is an empty table. There is no way to
 * list one, so that no output can depend on addresses. */
#ifndef KILN_BASE_MAP_H
#define KILN_BASE_MAP_H

#include "base/context.h"

#define HASH_SEED UINT64_C(0xcbf29ce484222325)

/* The same on every machine and in every release: the database stores these. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length);

/* For tables in memory only. */
uint64_t hash_word(uint64_t hash, uint64_t word);

typedef struct Map {
    struct MapSlots *slots;
    int count, capacity;
} Map;

/* NULL where the key is absent. */
void *map_get(const Map *map, const void *key);
void map_put(Context *ctx, Map *map, const void *key, void *value);

/* For a table that is a set, in which each key is its own value. False if it was there already. */
bool map_add(Context *ctx, Map *set, const void *key);

/* Empties a table, and lets others use its memory. No copy of it may be used afterwards. */
void map_clear(Context *ctx, Map *map);

/* The same by the text of the key, which must outlive the table. A table takes one kind of key. */
void *map_get_named(const Map *map, const char *name);
void map_put_named(Context *ctx, Map *map, const char *name, void *value);

#endif
