/* SPDX-License-Identifier: Apache-2.0 */
/* error_dedup: counts a GPU error once when both the kernel log and the driver's events report it.
 * The log's line says more, so an event waits a moment, and counts only if no line comes. */
#pragma once

#include "model/observation.h"

enum {
    ERROR_DEDUP_MAX = 64,
    COPY_WAIT_MS = 500,
};

enum error_copy_state {
    COPY_FREE,
    COPY_LOGGED,
    COPY_WAITING,
    COPY_COUNTED, /* the event was judged without a line */
};

/* Zeroed at first. Times are on any one steady clock. */
struct error_dedup {
    struct error_copy {
        enum error_copy_state state;
        struct gpu_error_seen error;
        uint64_t count;
        int64_t time_ms;
    } items[ERROR_DEDUP_MAX];
};

/* Returns whether the driver's event has been counted for this line already. */
bool error_dedup_note_logged(struct error_dedup *dedup, const struct gpu_error_seen *error,
                             int64_t now_ms);

void error_dedup_note_event(struct error_dedup *dedup, const struct gpu_error_seen *error,
                            int64_t now_ms);

/* Returns an event for which no line came in time, or NULL. */
const struct error_copy *error_dedup_take_due(struct error_dedup *dedup, int64_t now_ms);
