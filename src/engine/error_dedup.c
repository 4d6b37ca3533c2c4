/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/error_dedup.h"

#include "catalog/gpu/vendor.h"

enum {
    SAME_EVENT_MS = 5000
};

static bool is_live(const struct error_copy *copy, int64_t now_ms)
{
    return copy->state == COPY_WAITING ||
           (copy->state != COPY_FREE && now_ms - copy->time_ms < SAME_EVENT_MS);
}

/* Returns the live entry for this error. If there is none, it reuses the oldest, as COPY_FREE. */
static struct error_copy *find(struct error_dedup *dedup, const struct gpu_error_seen *error,
                               int64_t now_ms)
{
    uint32_t unknown = gpu_vendors[error->vendor]->unknown_code;
    struct error_copy *oldest = dedup->items;
    for (struct error_copy *copy = dedup->items; copy < dedup->items + ERROR_DEDUP_MAX; copy++) {
        const struct gpu_error_seen *kept = &copy->error;
        bool same_code =
            kept->code == error->code || kept->code == unknown || error->code == unknown;
        if (same_code && is_live(copy, now_ms) &&
            (pci_address_equal(&kept->pci, &error->pci) || !pci_address_known(&error->pci) ||
             !pci_address_known(&kept->pci)))
            return copy;
        if (oldest->state == COPY_WAITING ||
            (copy->state != COPY_WAITING && copy->time_ms < oldest->time_ms))
            oldest = copy;
    }
    *oldest = (struct error_copy){COPY_FREE, *error};
    return oldest;
}

bool error_dedup_note_logged(struct error_dedup *dedup, const struct gpu_error_seen *error,
                             int64_t now_ms)
{
    struct error_copy *copy = find(dedup, error, now_ms);
    bool counted = copy->state == COPY_COUNTED && copy->error.code == error->code;
    if (!counted || --copy->count == 0)
        *copy = (struct error_copy){COPY_LOGGED, *error, .time_ms = now_ms};
    return counted;
}

void error_dedup_note_event(struct error_dedup *dedup, const struct gpu_error_seen *error,
                            int64_t now_ms)
{
    struct error_copy *copy = find(dedup, error, now_ms);
    if (copy->state == COPY_WAITING)
        copy->count++;
    else if (copy->state != COPY_LOGGED)
        *copy = (struct error_copy){COPY_WAITING, *error, 1, now_ms};
}

const struct error_copy *error_dedup_take_due(struct error_dedup *dedup, int64_t now_ms)
{
    for (struct error_copy *copy = dedup->items; copy < dedup->items + ERROR_DEDUP_MAX; copy++) {
        if (copy->state == COPY_WAITING && now_ms - copy->time_ms >= COPY_WAIT_MS) {
            copy->state = COPY_COUNTED;
            return copy;
        }
    }
    return NULL;
}
