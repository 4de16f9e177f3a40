/* Open-addressed hash tables. */
#include "base/map.h"

#include <string.h>

typedef struct MapSlot {
    const void *key;
    void *value;
    uint64_t hash;
} MapSlot;

/* FNV-1a. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

static MapSlot *find_slot(const Map *map, const void *key, uint64_t hash, bool by_name)
{
    for (uint64_t i = hash;; i++) {
        MapSlot *slot = &map->slots[i & (uint64_t)(map->capacity - 1)];
        if (!slot->key || slot->key == key ||
            (by_name && slot->hash == hash && same_text(slot->key, key)))
            return slot;
    }
}

static void put(Context *ctx, Map *map, MapSlot entry, bool by_name)
{
    if (2 * map->count >= map->capacity) {
        Map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
        larger.slots = NEW_ARRAY(ctx, MapSlot, larger.capacity);
        for (int i = 0; i < map->capacity; i++)
            if (map->slots[i].key)
                *find_slot(&larger, map->slots[i].key, map->slots[i].hash, false) = map->slots[i];
        *map = larger;
    }
    MapSlot *slot = find_slot(map, entry.key, entry.hash, by_name);
    map->count += !slot->key;
    *slot = entry;
}

static uint64_t hash_address(const void *key)
{
    return hash_word(HASH_SEED, (uintptr_t)key);
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(HASH_SEED, name, strlen(name));
}

void *map_get(const Map *map, const void *key)
{
    return map->count ? find_slot(map, key, hash_address(key), false)->value : NULL;
}

void map_put(Context *ctx, Map *map, const void *key, void *value)
{
    put(ctx, map, (MapSlot){key, value, hash_address(key)}, false);
}

void *map_get_named(const Map *map, const char *name)
{
    return map->count ? find_slot(map, name, hash_name(name), true)->value : NULL;
}

void map_put_named(Context *ctx, Map *map, const char *name, void *value)
{
    put(ctx, map, (MapSlot){name, value, hash_name(name)}, true);
}
