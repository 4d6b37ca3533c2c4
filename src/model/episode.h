/* SPDX-License-Identifier: Apache-2.0 */
/* episode: one stall of one filesystem on one node. The strings are borrowed, printable and never
 * NULL. All but `node` may be empty. Times are wall-clock, and end_ms may be TIME_UNKNOWN. */
#pragma once

#include <stdint.h>

#include "base/clock.h"

struct episode {
    const char *node, *filesystem, *cluster, *campaign, *outcome;
    int64_t start_ms, end_ms;
    uint32_t jobs_hit;
    uint32_t open_seconds; /* if it has no end, how long it is taken to last; may be 0 */
};

static inline int64_t episode_assumed_end_ms(const struct episode *episode)
{
    return episode->end_ms == TIME_UNKNOWN ? episode->start_ms + episode->open_seconds * SECOND_MS
                                           : episode->end_ms;
}
