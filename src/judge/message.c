/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/message.h"

#include "config/tuning.h"
#include "judge/lifecycle.h"
#include "judge/probed.h"

void message_fade(const struct fold *fold, struct fault *fault)
{
    int64_t fades_ms = policy_rule(fold->policy, fault->key.rule)->fades_ms;
    if (fades_ms && fault->last_ms != TIME_UNKNOWN &&
        fold->observation->time_ms - fault->last_ms > fades_ms)
        fold_end(fold, fault, ENDING_QUIET);
}

static void judge_recovery(const struct fold *fold, struct fault_key key)
{
    struct fault *fault = fold_find(fold, key);
    if (fault && fault->state == FINDING_ACTIVE && fold_comes_after(fold, fault)) {
        fault_add_evidence(fault, fold->observation->text);
        fold_end(fold, fault,
                 fold->observation->source == SOURCE_KERNEL_LOG  ? ENDING_RECOVERY
                 : policy_rule(fold->policy, key.rule)->standing ? ENDING_WITHDRAWN
                                                                 : ENDING_PROBE);
    }
}

void judge_message(const struct fold *fold)
{
    const struct observation *seen = fold->observation;
    const struct rule *rule = policy_rule(fold->policy, seen->message.rule);
    struct fault_key key = fault_key_make(seen->message.rule, seen->message.subject, 0);

    if (seen->message.recovered) {
        judge_recovery(fold, key);
        /* A link recovers for all the functions of its device. */
        char *function = rule == &rules[RULE_PCIE_FATAL] ? strrchr(key.subject, '.') : NULL;
        for (char digit = '0'; function && function[1] && digit <= '7'; digit++) {
            function[1] = digit;
            judge_recovery(fold, key);
        }
        return;
    }

    struct fault *known = rule->fades_ms ? fold_find(fold, key) : NULL;
    if (known)
        message_fade(fold, known);

    /* While our own probe works, what a tenant can provoke is history from the start. */
    if (((rule->ended_by & ENDED_BY_PROBE) && probe_vouches_for(fold->state, &key)) ||
        lifecycle_excuses(fold->state, rule)) {
        struct observation past = *seen;
        past.boot = BOOT_EARLIER;
        struct fold disproved = {fold->state, fold->policy, &past};
        struct fault *fault = fold_record(&disproved, key, rule_verdict(rule), seen->text);
        if (fault)
            fault->ending = ENDING_PROBE;
        return;
    }

    struct fault *fault = fold_record(fold, key, rule_verdict(rule), seen->text);
    if (fault && rule->past_limit &&
        (double)fault->streak > policy_figures(fold->policy, rule).limit)
        fold_set_verdict(fold, fault, (struct verdict){rule->past_limit, REMEDY_INSPECT});
}
