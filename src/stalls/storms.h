/* SPDX-License-Identifier: Apache-2.0 */
/* storms: the periods in which many nodes stalled together, which say nothing about any one of
 * them. "Many" grows with the pool, and is more than chance would bring together at the rate seen
 * outside storms. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A time, never empty, for which a node was stalled on any filesystem. One node's do not overlap.
 */
struct stall {
    int64_t start_ms, end_ms;
    uint32_t node; /* below the size of the pool */
    uint32_t episodes;
    bool in_storm;
};

struct storm {
    int64_t start_ms, end_ms;
    size_t nodes, episodes;
};

struct storms {
    struct storm *items; /* in order; the caller frees them */
    size_t count;
    size_t threshold; /* how many nodes stalled at once make one */
};

/* Sorts the stalls by start, and sets in_storm. */
struct storms storms_find(struct stall *stalls, size_t count, size_t pool);
