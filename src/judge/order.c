/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/order.h"

#include "base/text.h"
#include "judge/inventory.h"
#include "judge/lifecycle.h"

bool order_clears(const char *target, const struct fault *fault)
{
    if (fault->state == FINDING_HISTORY)
        return false;
    return *target ? fault_key_matches(&fault->key, target)
                   : fault->verdict.status != STATUS_HEALTHY;
}

static void clear(const struct fold *fold)
{
    for (size_t i = 0; i < fold->state->fault_count; i++) {
        struct fault *fault = fold->state->faults[i];
        if (order_clears(fold->observation->order.target, fault))
            fold_close(fold, fault, ENDING_CLEARED);
    }
}

static void silence(const struct fold *fold)
{
    const struct order *order = &fold->observation->order;
    struct watch *watch = &fold->state->watch;
    struct silence silence = {.until_age_ms = watch->age_ms + order->for_ms};
    text_clean(silence.target, sizeof silence.target, span_of(order->target));
    watch_add_silence(watch, &silence);
    fold_apply_silences(fold);
}

void judge_order(const struct fold *fold)
{
    const struct order *order = &fold->observation->order;
    struct watch *watch = &fold->state->watch;

    switch (order->kind) {
    case ORDER_CLEAR:
        clear(fold);
        break;
    case ORDER_ACCEPT:
        inventory_accept(fold);
        break;
    case ORDER_SILENCE:
        silence(fold);
        return;
    case ORDER_PAUSE:
        watch->paused_until_ms = watch->age_ms + order->for_ms;
        return;
    case ORDER_RESUME:
        watch->paused_until_ms = 0;
        return;
    }

    /* A person has vouched for the node, so its record starts again. */
    if (!lifecycle_is_removed(fold->state)) {
        watch->removed = false;
        watch->relapses = 0;
        watch->relapse_until_ms = 0;
    }
}
