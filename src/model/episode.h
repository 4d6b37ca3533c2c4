/* SPDX-License-Identifier: Apache-2.0 */
/* episode: one stall of one filesystem on one node. The strings are borrowed, printable and never
 * NULL. All but `node` may be empty. Times are wall-clock, and end_ms may be TIME_UNKNOWN. */
#pragma once

#include <stdint.h>

struct episode {
    const char *node, *filesystem, *cluster, *campaign, *outcome;
    int64_t start_ms, end_ms;
    uint32_t jobs_hit;
};
