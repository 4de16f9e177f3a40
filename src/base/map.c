/* Open-addressed hash tables. */
#include "base/map.h"

#include <string.h>

enum { LEAST_CAPACITY = 16 };

typedef struct Slot {
    const void *key;
    void *value;
} Slot;

typedef struct MapSlots {
    struct MapSlots
        *next; /* those that these outgrew; or once they are spare, more of their size */
    Slot items[];
} MapSlots;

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

static Slot *find_slot(const Map *map, const void *key, bool by_name)
{
    uint64_t hash =
        by_name ? hash_bytes(HASH_SEED, key, strlen(key)) : hash_word(HASH_SEED, (uintptr_t)key);
    for (;; hash++) {
        Slot *slot = &map->slots->items[hash & (uint64_t)(map->capacity - 1)];
        if (!slot->key || slot->key == key || (by_name && strcmp(slot->key, key) == 0))
            return slot;
    }
}

static MapSlots **spares_of(Context *ctx, int capacity)
{
    return &ctx->spare_slots[__builtin_ctz((unsigned)capacity)];
}

static MapSlots *empty_slots(Context *ctx, int capacity)
{
    size_t bytes = sizeof(MapSlots) + (size_t)capacity * sizeof(Slot);
    MapSlots *slots = *spares_of(ctx, capacity);
    if (!slots)
        return allocate(ctx, 1, bytes);
    *spares_of(ctx, capacity) = slots->next;
    return memset(slots, 0, bytes);
}

static void grow(Context *ctx, Map *map, bool by_name)
{
    Map old = *map;
    int capacity = old.capacity ? 2 * old.capacity : LEAST_CAPACITY;
    *map = (Map){empty_slots(ctx, capacity), old.count, capacity};
    map->slots->next = old.slots;
    for (int i = 0; i < old.capacity; i++)
        if (old.slots->items[i].key)
            *find_slot(map, old.slots->items[i].key, by_name) = old.slots->items[i];
}

static void put(Context *ctx, Map *map, Slot entry, bool by_name)
{
    if (2 * map->count >= map->capacity)
        grow(ctx, map, by_name);
    Slot *slot = find_slot(map, entry.key, by_name);
    map->count += !slot->key;
    *slot = entry;
}

void map_clear(Context *ctx, Map *map)
{
    for (; map->slots; map->capacity /= 2) {
        MapSlots *slots = map->slots;
        map->slots = slots->next;
        slots->next = *spares_of(ctx, map->capacity);
        *spares_of(ctx, map->capacity) = slots;
    }
    *map = (Map){0};
}

void *map_get(const Map *map, const void *key)
{
    return map->count ? find_slot(map, key, false)->value : NULL;
}

void map_put(Context *ctx, Map *map, const void *key, void *value)
{
    put(ctx, map, (Slot){key, value}, false);
}

bool map_add(Context *ctx, Map *set, const void *key)
{
    int count = set->count;
    map_put(ctx, set, key, (void *)key);
    return set->count > count;
}

void *map_get_named(const Map *map, const char *name)
{
    return map->count ? find_slot(map, name, true)->value : NULL;
}

void map_put_named(Context *ctx, Map *map, const char *name, void *value)
{
    put(ctx, map, (Slot){name, value}, true);
}
