/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/xid_dedup.h"

enum {
    SAME_EVENT_MS = 5000,
    CODE_UNKNOWN = 999, /* NVML's word for an Xid that it has no number for */
};

static bool is_live(const struct echo *echo, int64_t now_ms)
{
    return echo->state == ECHO_WAITING ||
           (echo->state != ECHO_FREE && now_ms - echo->time_ms < SAME_EVENT_MS);
}

/* Returns the live entry for this Xid; or else one for it in the stalest place, left free. */
static struct echo *find(struct echoes *echoes, const struct pci_address *pci, uint32_t code,
                         int64_t now_ms)
{
    struct echo *stalest = echoes->items;
    for (struct echo *echo = echoes->items; echo < echoes->items + ECHOES_MAX; echo++) {
        bool same_code = echo->code == code || echo->code == CODE_UNKNOWN || code == CODE_UNKNOWN;
        if (same_code && is_live(echo, now_ms) &&
            (pci_address_equal(&echo->pci, pci) || !pci_address_known(pci) ||
             !pci_address_known(&echo->pci)))
            return echo;
        if (stalest->state == ECHO_WAITING ||
            (echo->state != ECHO_WAITING && echo->time_ms < stalest->time_ms))
            stalest = echo;
    }
    *stalest = (struct echo){ECHO_FREE, *pci, code};
    return stalest;
}

bool echoes_note_logged(struct echoes *echoes, const struct xid_seen *xid, int64_t now_ms)
{
    struct echo *echo = find(echoes, &xid->pci, xid->code, now_ms);
    bool counted = echo->state == ECHO_COUNTED && echo->code == xid->code;
    if (!counted || --echo->count == 0)
        *echo = (struct echo){ECHO_LOGGED, xid->pci, xid->code, .time_ms = now_ms};
    return counted;
}

void echoes_note_event(struct echoes *echoes, const struct pci_address *pci, uint32_t code,
                       int64_t now_ms)
{
    struct echo *echo = find(echoes, pci, code, now_ms);
    if (echo->state == ECHO_WAITING)
        echo->count++;
    else if (echo->state != ECHO_LOGGED)
        *echo = (struct echo){ECHO_WAITING, *pci, code, 1, now_ms};
}

const struct echo *echoes_take_due(struct echoes *echoes, int64_t now_ms)
{
    for (struct echo *echo = echoes->items; echo < echoes->items + ECHOES_MAX; echo++) {
        if (echo->state == ECHO_WAITING && now_ms - echo->time_ms >= ECHO_WAIT_MS) {
            echo->state = ECHO_COUNTED;
            return echo;
        }
    }
    return NULL;
}
