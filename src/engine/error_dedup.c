/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/error_dedup.h"

enum {
    SAME_EVENT_MS = 5000,
    CODE_UNKNOWN = 999, /* NVML's word for an Xid that it has no number for */
};

static bool is_live(const struct error_copy *copy, int64_t now_ms)
{
    return copy->state == COPY_WAITING ||
           (copy->state != COPY_FREE && now_ms - copy->time_ms < SAME_EVENT_MS);
}

/* Returns the live entry for this Xid; or else one for it in the stalest place, left free. */
static struct error_copy *find(struct error_dedup *error_dedup, const struct pci_address *pci,
                               uint32_t code, int64_t now_ms)
{
    struct error_copy *stalest = error_dedup->items;
    for (struct error_copy *copy = error_dedup->items; copy < error_dedup->items + ERROR_DEDUP_MAX;
         copy++) {
        bool same_code = copy->code == code || copy->code == CODE_UNKNOWN || code == CODE_UNKNOWN;
        if (same_code && is_live(copy, now_ms) &&
            (pci_address_equal(&copy->pci, pci) || !pci_address_known(pci) ||
             !pci_address_known(&copy->pci)))
            return copy;
        if (stalest->state == COPY_WAITING ||
            (copy->state != COPY_WAITING && copy->time_ms < stalest->time_ms))
            stalest = copy;
    }
    *stalest = (struct error_copy){COPY_FREE, *pci, code};
    return stalest;
}

bool error_dedup_note_logged(struct error_dedup *error_dedup, const struct gpu_error_seen *error,
                             int64_t now_ms)
{
    struct error_copy *copy = find(error_dedup, &error->pci, error->code, now_ms);
    bool counted = copy->state == COPY_COUNTED && copy->code == error->code;
    if (!counted || --copy->count == 0)
        *copy = (struct error_copy){COPY_LOGGED, error->pci, error->code, .time_ms = now_ms};
    return counted;
}

void error_dedup_note_event(struct error_dedup *error_dedup, const struct pci_address *pci,
                            uint32_t code, int64_t now_ms)
{
    struct error_copy *copy = find(error_dedup, pci, code, now_ms);
    if (copy->state == COPY_WAITING)
        copy->count++;
    else if (copy->state != COPY_LOGGED)
        *copy = (struct error_copy){COPY_WAITING, *pci, code, 1, now_ms};
}

const struct error_copy *error_dedup_take_due(struct error_dedup *error_dedup, int64_t now_ms)
{
    for (struct error_copy *copy = error_dedup->items; copy < error_dedup->items + ERROR_DEDUP_MAX;
         copy++) {
        if (copy->state == COPY_WAITING && now_ms - copy->time_ms >= COPY_WAIT_MS) {
            copy->state = COPY_COUNTED;
            return copy;
        }
    }
    return NULL;
}
