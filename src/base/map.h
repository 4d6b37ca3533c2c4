/* SPDX-License-Identifier: Apache-2.0 */
/* map: finds values by name. It borrows each key and value from the caller. A zeroed map is
 * empty. */
#pragma once

#include "base/span.h"

struct map {
    struct map_slot *slots;
    size_t capacity, count;
};

void *map_get(const struct map *map, struct span key);

/* Adds a key that is not there yet. */
void map_add(struct map *map, const char *key, void *value);

/* Steps through the values in no set order, from *position = 0, and ends with NULL. */
void *map_next(const struct map *map, size_t *position);

void map_clear(struct map *map);
