/* SPDX-License-Identifier: Apache-2.0 */
/* error_dedup: makes one event of an Xid that both the kernel log and NVML report. The log's line
 * says more, so NVML's event waits a moment for it, and counts only if none comes. */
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
    COPY_COUNTED, /* NVML's event was judged alone */
};

/* Zeroed at first. Times are on any one steady clock. */
struct error_dedup {
    struct error_copy {
        enum error_copy_state state;
        struct pci_address pci;
        uint32_t code;
        uint64_t count;
        int64_t time_ms;
    } items[ERROR_DEDUP_MAX];
};

/* Returns whether NVML's event has been counted for this line already. */
bool error_dedup_note_logged(struct error_dedup *error_dedup, const struct gpu_error_seen *error,
                             int64_t now_ms);

void error_dedup_note_event(struct error_dedup *error_dedup, const struct pci_address *pci,
                            uint32_t code, int64_t now_ms);

/* Returns an event that has waited in vain, or NULL. */
const struct error_copy *error_dedup_take_due(struct error_dedup *error_dedup, int64_t now_ms);
