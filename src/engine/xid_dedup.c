/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/xid_dedup.h"

enum {
    SAME_EVENT_MS = 5000,
    CODE_UNKNOWN = 999, /* NVML's word for an Xid that it has no number for */
};

static bool is_live(const struct xid_copy *copy, int64_t now_ms)
{
    return copy->state == XID_COPY_WAITING ||
           (copy->state != XID_COPY_FREE && now_ms - copy->time_ms < SAME_EVENT_MS);
}

/* Returns the live entry for this Xid; or else one for it in the stalest place, left free. */
static struct xid_copy *find(struct xid_dedup *xid_dedup, const struct pci_address *pci,
                             uint32_t code, int64_t now_ms)
{
    struct xid_copy *stalest = xid_dedup->items;
    for (struct xid_copy *copy = xid_dedup->items; copy < xid_dedup->items + XID_DEDUP_MAX;
         copy++) {
        bool same_code = copy->code == code || copy->code == CODE_UNKNOWN || code == CODE_UNKNOWN;
        if (same_code && is_live(copy, now_ms) &&
            (pci_address_equal(&copy->pci, pci) || !pci_address_known(pci) ||
             !pci_address_known(&copy->pci)))
            return copy;
        if (stalest->state == XID_COPY_WAITING ||
            (copy->state != XID_COPY_WAITING && copy->time_ms < stalest->time_ms))
            stalest = copy;
    }
    *stalest = (struct xid_copy){XID_COPY_FREE, *pci, code};
    return stalest;
}

bool xid_dedup_note_logged(struct xid_dedup *xid_dedup, const struct xid_seen *xid, int64_t now_ms)
{
    struct xid_copy *copy = find(xid_dedup, &xid->pci, xid->code, now_ms);
    bool counted = copy->state == XID_COPY_COUNTED && copy->code == xid->code;
    if (!counted || --copy->count == 0)
        *copy = (struct xid_copy){XID_COPY_LOGGED, xid->pci, xid->code, .time_ms = now_ms};
    return counted;
}

void xid_dedup_note_event(struct xid_dedup *xid_dedup, const struct pci_address *pci, uint32_t code,
                          int64_t now_ms)
{
    struct xid_copy *copy = find(xid_dedup, pci, code, now_ms);
    if (copy->state == XID_COPY_WAITING)
        copy->count++;
    else if (copy->state != XID_COPY_LOGGED)
        *copy = (struct xid_copy){XID_COPY_WAITING, *pci, code, 1, now_ms};
}

const struct xid_copy *xid_dedup_take_due(struct xid_dedup *xid_dedup, int64_t now_ms)
{
    for (struct xid_copy *copy = xid_dedup->items; copy < xid_dedup->items + XID_DEDUP_MAX;
         copy++) {
        if (copy->state == XID_COPY_WAITING && now_ms - copy->time_ms >= COPY_WAIT_MS) {
            copy->state = XID_COPY_COUNTED;
            return copy;
        }
    }
    return NULL;
}
