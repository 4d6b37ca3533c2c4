/* SPDX-License-Identifier: Apache-2.0 */
/* recorder: chooses which observations to keep, so that folding them again gives the same verdicts.
 * Nearly all are ticks and probes that repeat the last, or the lines of a storm; those are folded
 * together. */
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
    json_t *repeats;               /* the last of them, with the count of all that were folded */
};

/* `had_effect` says that the judge made a transition of it. */
void recorder_add(struct recorder *recorder, const struct observation *seen, bool had_effect);

/* Hands over what has been kept. If some had to be dropped, it ends with {"kind": "gap"}. */
json_t *recorder_take(struct recorder *recorder);

void recorder_clear(struct recorder *recorder);
