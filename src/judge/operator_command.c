/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/operator_command.h"

#include "base/text.h"
#include "judge/gpu/inventory.h"
#include "judge/lifecycle.h"
#include "judge/trend.h"

bool order_clears(const char *target, const struct fault *fault)
{
    /* To end history.lost is to accept the present hardware, which takes that order. */
    if (fault->state == FINDING_HISTORY || fault_is_of(fault, RULE_HISTORY_LOST))
        return false;
    return *target ? fault_key_matches(&fault->key, target)
                   : fault->verdict.status != STATUS_HEALTHY;
}

static void clear(const struct fold *fold)
{
    struct node_state *state = fold->state;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (!order_clears(fold->observation->order.target, fault))
            continue;
        state->watch.vouched |= fault_is_real_and_grave(fault);
        fold_close(fold, fault, ENDING_CLEARED);
        trends_restart(fold, &fault->key);
        if (state->repair.proof == PROOF_FAILED && fault_is_of(fault, RULE_HANDED_OVER))
            state->repair.proof = PROOF_OWED;
        struct gpu_state *gpu = fault_gpu(state, fault);
        if (gpu && !fault->key.drill)
            gpu->raised &= ~gpu->unread;
    }
}

static void pause_probe(const struct fold *fold)
{
    struct watch *watch = &fold->state->watch;
    watch->paused_until_ms = watch->age_ms + fold->observation->order.for_ms;
    lifecycle_forget_probe(fold);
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

static void resume_probe(const struct fold *fold)
{
    fold->state->watch.paused_until_ms = 0;
}

void judge_order(const struct fold *fold)
{
    static void (*const judges[])(const struct fold *) = {
        [ORDER_CLEAR] = clear,
        [ORDER_SILENCE] = silence,
        [ORDER_PAUSE] = pause_probe,
        [ORDER_RESUME] = resume_probe,
        [ORDER_ACCEPT] = inventory_accept,
    };
    judges[fold->observation->order.kind](fold);
}
