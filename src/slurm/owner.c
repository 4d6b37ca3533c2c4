/* SPDX-License-Identifier: Apache-2.0 */
/* The record has these keys:
 *
 *   reason    the drain is sickbay's, and this is its reason
 *   boot      the node was in service during this boot
 *   seen_ms   when one of those two was last seen
 *   stale_ms  the time of a sickbay reason that was seen on the node while it was in service */
#include "slurm/owner.h"

#include "base/clock.h"
#include "base/json_path.h"
#include "slurm/own_reasons.h"
#include "slurm/reason.h"

/* Slurm writes over an administrator's reason too. So the record counts only if Slurm wrote soon
 * after the node was last read. The first limit covers a slow reboot, and the second the time
 * between two reads of a healthy node. */
#define DRAINED_UNREAD_MAX_MS HOUR_MS
#define IN_SERVICE_UNREAD_MAX_MS (10 * MINUTE_MS)

const char *owner_recorded_reason(const json_t *record)
{
    return json_path_text(record, "reason");
}

static enum owner find_owner(const json_t *record, const struct drain_view *view,
                             const char *boot_id)
{
    if (!view->is_out)
        return OWNER_NOBODY;
    if (view->is_nhc_drain)
        return OWNER_NHC;
    if (reason_is_sickbay(view->reason)) {
        bool is_stale = view->reason_ms && view->reason_ms == json_path_integer(record, "stale_ms");
        return drain_view_shows_our_drain(view) && !is_stale ? OWNER_SICKBAY : OWNER_OTHER;
    }

    /* REASON_RETURNED stays if Slurm refuses a resume, or drains a node that still has it. */
    bool hides_cause = view->is_invalid && strcmp(view->reason, REASON_RETURNED) == 0;
    enum own_reason own = own_reason_find(view->reason);
    int64_t unread_ms = view->reason_ms - json_path_integer(record, "seen_ms");
    const char *recorded = owner_recorded_reason(record);

    if (*recorded && (own || hides_cause) && unread_ms < DRAINED_UNREAD_MAX_MS &&
        (view->is_drained || (view->is_down && reason_shows_reboot(recorded))))
        return OWNER_SICKBAY_REPLACED;
    if (*boot_id && json_path_equals(record, "boot", boot_id) &&
        (own == OWN_REASON_GPU_COUNT || hides_cause) && unread_ms < IN_SERVICE_UNREAD_MAX_MS &&
        view->is_invalid && !view->is_down)
        return OWNER_SLURM_FOR_GPUS;
    return OWNER_OTHER;
}

/* A drill, or a mark that the budget may still refuse, is too little ground to lift a drain that
 * has Slurm's reason. */
static void record_reason(json_t *record, const char *reason)
{
    struct mark first = reason_first_mark(reason);
    bool has_grounds = !first.drill[0] && (first.certain || approval_allows(first.approval));
    if (first.rule[0] && !has_grounds)
        json_object_del(record, "reason");
    else if (first.rule[0] || !*owner_recorded_reason(record))
        json_object_set_new(record, "reason", json_string(reason));
}

enum owner owner_update(json_t *record, const struct drain_view *view, const char *boot_id,
                        int64_t wall_ms)
{
    enum owner owner = find_owner(record, view, boot_id);
    if (owner == OWNER_SLURM_FOR_GPUS)
        return owner;

    json_object_del(record, "boot");
    json_object_del(record, "stale_ms");
    json_object_set_new(record, "seen_ms", json_integer(wall_ms));
    if (owner == OWNER_SICKBAY)
        record_reason(record, view->reason);
    else if (owner != OWNER_SICKBAY_REPLACED)
        json_object_del(record, "reason");
    if (owner == OWNER_NOBODY)
        json_object_set_new(record, "boot", json_string(boot_id));
    if (owner != OWNER_SICKBAY && reason_is_sickbay(view->reason))
        json_object_set_new(record, "stale_ms", json_integer(view->reason_ms));
    return owner;
}
