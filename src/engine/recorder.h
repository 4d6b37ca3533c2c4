/* SPDX-License-Identifier: Apache-2.0 */
/* recorder: chooses which observations to store, so that a replay gives the same verdicts. Most are
 * ticks, readings equal to the last one, or a log line repeated many times. Those are dropped or
 * merged. */
#pragma once

#include "store/observation.h"

enum {
    RECORDER_REPEATS_KEPT = 16, /* more than any rule counts lines for */
};

struct kept_reading {
    uint64_t hash;
    bool due; /* the next is kept even if it is the same */
};

/* Zeroed at first. */
struct recorder {
    json_t *kept; /* JSON texts; may be NULL */
    uint64_t dropped;

    struct observation tick; /* the latest, if it has not been kept */
    bool has_tick, tick_due;
    struct kept_reading readings[SOURCE_COUNT]; /* the last that was kept of each */

    uint64_t run_hash, run_length; /* of a line that is being repeated */
    json_t *repeats; /* the merged repeats, with their total count and the last one's time */
};

/* `had_effect` is true if the observation changed a finding. */
void recorder_add(struct recorder *recorder, const struct observation *seen, bool had_effect);

/* Returns the kept observations, which the caller owns. If any were dropped for lack of room, the
 * last is {"kind": "gap"}. */
json_t *recorder_take(struct recorder *recorder);

void recorder_clear(struct recorder *recorder);
