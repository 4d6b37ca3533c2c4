/* SPDX-License-Identifier: Apache-2.0 */
/* xid_dedup: makes one event of an Xid that both the kernel log and NVML report. The log's line
 * says more, so NVML's event waits a moment for it, and counts only if none comes. */
#pragma once

#include "model/observation.h"

enum {
    XID_DEDUP_MAX = 64,
    COPY_WAIT_MS = 500,
};

enum xid_copy_state {
    XID_COPY_FREE,
    XID_COPY_LOGGED,
    XID_COPY_WAITING,
    XID_COPY_COUNTED, /* NVML's event was judged alone */
};

/* Zeroed at first. Times are on any one steady clock. */
struct xid_dedup {
    struct xid_copy {
        enum xid_copy_state state;
        struct pci_address pci;
        uint32_t code;
        uint64_t count;
        int64_t time_ms;
    } items[XID_DEDUP_MAX];
};

/* Returns whether NVML's event has been counted for this line already. */
bool xid_dedup_note_logged(struct xid_dedup *xid_dedup, const struct xid_seen *xid, int64_t now_ms);

void xid_dedup_note_event(struct xid_dedup *xid_dedup, const struct pci_address *pci, uint32_t code,
                          int64_t now_ms);

/* Returns an event that has waited in vain, or NULL. */
const struct xid_copy *xid_dedup_take_due(struct xid_dedup *xid_dedup, int64_t now_ms);
