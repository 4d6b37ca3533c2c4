/* SPDX-License-Identifier: Apache-2.0 */
#include "base/map.h"

#include <stdlib.h>

#include "base/mem.h"

struct map_slot {
    struct span key;
    void *value;
};

/* Returns the slot that holds `key`, or the free one where it belongs. */
static struct map_slot *find_slot(const struct map *map, struct span key)
{
    /* Mix the hash again, for names that differ only in a number. The capacity is mixed in too:
     * otherwise, when a map is filled from a larger one, its first keys would all land at one
     * end. */
    uint64_t hash = span_hash(key);
    hash = (hash ^ hash >> 32) * (UINT64_C(0x9e3779b97f4a7c15) * (map->capacity + 1));
    for (size_t i = hash >> (64 - __builtin_ctzl(map->capacity));; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->value || (span_len(slot->key) == span_len(key) &&
                             memcmp(slot->key.at, key.at, span_len(key)) == 0))
            return slot;
    }
}

static void enlarge(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = xcalloc(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find_slot(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void *map_get(const struct map *map, struct span key)
{
    return map->count ? find_slot(map, key)->value : NULL;
}

void map_add(struct map *map, const char *key, void *value)
{
    if (2 * ++map->count > map->capacity)
        enlarge(map);
    *find_slot(map, span_of(key)) = (struct map_slot){span_of(key), value};
}

void *map_next(const struct map *map, size_t *position)
{
    while (*position < map->capacity) {
        void *value = map->slots[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void map_clear(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
