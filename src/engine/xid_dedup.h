/* SPDX-License-Identifier: Apache-2.0 */
/* xid_dedup: makes one event of an Xid that both the kernel log and NVML report. The log's line says
 * more, so NVML's event waits a moment for it, and counts only if none comes. */
#pragma once

#include "model/observation.h"

enum {
    ECHOES_MAX = 64,
    ECHO_WAIT_MS = 500,
};

enum echo_state {
    ECHO_FREE,
    ECHO_LOGGED,
    ECHO_WAITING,
    ECHO_COUNTED, /* NVML's event was judged alone */
};

/* Zeroed at first. Times are on any one steady clock. */
struct echoes {
    struct echo {
        enum echo_state state;
        struct pci_address pci;
        uint32_t code;
        uint64_t count;
        int64_t time_ms;
    } items[ECHOES_MAX];
};

/* Returns whether NVML's event has been counted for this line already. */
bool echoes_note_logged(struct echoes *echoes, const struct xid_seen *xid, int64_t now_ms);

void echoes_note_event(struct echoes *echoes, const struct pci_address *pci, uint32_t code,
                       int64_t now_ms);

/* Returns an event that has waited in vain, or NULL. */
const struct echo *echoes_take_due(struct echoes *echoes, int64_t now_ms);
