/* SPDX-License-Identifier: Apache-2.0 */
/* storms: finds the periods in which many nodes stalled together. Those stalls are no evidence
 * against any one node. "Many" grows with the pool, and is more than chance would give at the rate
 * seen outside storms. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A non-empty period when a node was stalled on any filesystem. A node's stalls never overlap. */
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
    size_t threshold; /* this many nodes stalled at once are a storm */
};

/* The exact chance of `least` or more hits in `trials` trials, each a hit with chance `each`. */
double chance_of_at_least(size_t least, size_t trials, double each);

/* For qsort(): orders int64_t times, or stalls or storms by their start. */
int stall_compare_starts(const void *left, const void *right);

/* Sorts the stalls by start, and sets in_storm. */
struct storms storms_find(struct stall *stalls, size_t count, size_t pool);
