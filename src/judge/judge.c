/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/judge.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/nvidia/sxid.h"
#include "config/tuning.h"
#include "judge/budget/mark_import.h"
#include "judge/drill.h"
#include "judge/gpu/gpu_snapshot.h"
#include "judge/gpu/telemetry.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/message.h"
#include "judge/nvidia/xid.h"
#include "judge/operator_command.h"
#include "judge/repair.h"

static void note_change(struct transitions *changes, const struct transition *transition)
{
    for (size_t i = 0; i < changes->count; i++)
        if (fault_key_compare(&changes->items[i].key, &transition->key) == 0)
            return;
    if (changes->count == FAULTS_MAX)
        return;
    changes->items = xgrow(changes->items, changes->count, sizeof *transition);
    changes->items[changes->count++] = *transition;
}

void transitions_keep_first(struct transitions *changes, const struct transitions *later)
{
    for (size_t i = 0; i < later->count; i++)
        note_change(changes, &later->items[i]);
}

void transitions_clear(struct transitions *transitions)
{
    free(transitions->items);
    *transitions = (struct transitions){0};
}

static void judge_tick(const struct fold *fold)
{
    for (size_t i = 0; i < fold->state->fault_count; i++)
        message_fade(fold, fold->state->faults[i]);
    drill_tick(fold);
    if (fold->state->watch.on)
        lifecycle_tick(fold);
    else
        lifecycle_note_boot(fold, fold->observation->watch.since_boot_ms);
}

static bool was_logged_since_first_look(const struct watch *watch, const struct fault *fault)
{
    return watch->on && fault->last_ms != TIME_UNKNOWN &&
           fault->last_ms >= watch->tick_wall_ms - watch->age_ms;
}

static void judge_boot(const struct fold *fold)
{
    struct node_state *state = fold->state;
    if (fold->observation->boot <= state->boot)
        return;
    state->boot = fold->observation->boot;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (fault->boot >= state->boot)
            continue;
        fault->earlier_count = fault->count;
        /* A part can fail, and the node reboot, between two looks at the log. */
        fault->established |=
            fault_awaits_new_part(fault) && was_logged_since_first_look(&state->watch, fault);
        fold_end(fold, fault, ENDING_BOOT);
    }
    for (size_t i = 0; i < state->gpu_count; i++) {
        state->gpus[i].raised = 0;
        state->gpus[i].exported_xid.value = 0;
    }
    state->trend_count = 0;
    repair_note_boot(state);
}

/* The settings may have changed since the fault was judged, and may change back. */
static void apply_settings(const struct fold *fold, struct fault *fault)
{
    const struct rule *rule = policy_rule(fold->policy, fault->key.rule);
    struct verdict verdict = fault->is_tuned ? fault->untuned : fault->verdict;
    if (rule == &rules[RULE_XID])
        verdict = xid_verdict_again(fold->policy, fault->key.code, verdict);
    else if (span_starts(span_of(fault->key.rule), "site."))
        verdict = rule_verdict(rule); /* a site's; healthy if it is gone */

    if (policy_mode(fold->policy, fault->key.rule) == MODE_OFF ||
        (fault->state == FINDING_PROBATION &&
         fold_tune(fold, fault->key.rule, verdict).status != STATUS_UNHEALTHY))
        fold_close(fold, fault, ENDING_SETTINGS);
    else if (fault->state == FINDING_ACTIVE)
        fold_overrule(fold, fault, verdict);
}

static void judge_watch(const struct fold *fold)
{
    const struct watch_seen *seen = &fold->observation->watch;
    struct watch *watch = &fold->state->watch;
    bool fresh = seen->rebooted || !watch->on;

    drill_stop(fold); /* it outlives neither the agent nor the settings that began it */
    watch->on = true;
    fold->state->repair.blind_age_ms = watch->age_ms;
    watch->tick_wall_ms = fold->observation->time_ms;
    if (seen->rebooted) {
        watch->paused_until_ms = 0;
        judge_boot(fold);
        for (size_t i = 0; i < fold->state->fault_count; i++)
            fold->state->faults[i]->counting = false;
    }
    if (fresh)
        lifecycle_note_boot(fold, seen->since_boot_ms);
    if (fresh && seen->since_boot_ms.known)
        lifecycle_start_grace(fold, (int64_t)seen->since_boot_ms.value);
    for (size_t i = 0; i < fold->state->fault_count; i++) {
        apply_settings(fold, fold->state->faults[i]);
        if (watch->dry_run && !fold->policy->dry_run)
            fold->state->faults[i]->clearance = CLEARANCE_UNASKED;
    }
    watch->dry_run = fold->policy->dry_run;
}

static void judge_driver_load(const struct fold *fold)
{
    int64_t loaded_ms = fold->observation->time_ms;
    if (fold_is_current(fold))
        lifecycle_start_grace(
            fold, loaded_ms == TIME_UNKNOWN ? 0 : fold->state->watch.tick_wall_ms - loaded_ms);

    for (size_t i = 0; i < fold->state->fault_count; i++) {
        struct fault *fault = fold->state->faults[i];
        if (!fold_comes_after(fold, fault))
            continue;
        xid_note_reset(fold, fault, ENDING_DRIVER_LOAD);
        if (policy_rule(fold->policy, fault->key.rule)->ended_by & ENDED_BY_DRIVER_LOAD)
            fold_end(fold, fault, ENDING_DRIVER_LOAD);
    }
}

static void judge_coverage(const struct fold *fold)
{
    const struct observation *seen = fold->observation;
    node_state_cover(fold->state, seen->source, seen->coverage.state, seen->text);
    fold->state->sources[seen->source].partial = seen->coverage.partial;

    if (seen->coverage.state == COVERAGE_BLIND && source_sets_status(seen->source))
        fold->state->repair.blind_age_ms = fold->state->watch.age_ms;

    bool probe_blind = seen->source == SOURCE_NVML && seen->coverage.state == COVERAGE_BLIND;
    for (size_t i = 0; probe_blind && i < fold->state->gpu_count; i++)
        if (fold->state->gpus[i].sight == GPU_ANSWERED)
            fold->state->gpus[i].sight = GPU_SILENT;
}

static void judge_gpu_uuid(const struct fold *fold)
{
    const struct gpu_uuid_seen *seen = &fold->observation->gpu;
    struct gpu_state *gpu = node_state_gpu(fold->state, seen->pci.text);
    if (gpu && (fold_is_current(fold) || !gpu->uuid[0]))
        gpu_set_uuid(gpu, seen->uuid);
}

static struct verdict sxid_verdict(const struct policy *policy, const struct sxid_seen *sxid)
{
    const struct sxid_row *row = sxid_find(sxid->code);
    bool classed_fatal = row && row->class != SXID_NON_FATAL;
    bool says_fatal = sxid->wording == SXID_SAYS_FATAL;
    struct verdict verdict = rule_verdict(&rules[RULE_SXID]);

    if (!row && sxid->wording == SXID_SAYS_NOTHING)
        verdict = (struct verdict){policy->unclassified, REMEDY_INSPECT};
    else if (!classed_fatal && !says_fatal)
        verdict = (struct verdict){STATUS_HEALTHY, REMEDY_NONE};
    else if (row && sxid->wording != SXID_SAYS_NOTHING)
        verdict.certain = classed_fatal == says_fatal;
    return verdict;
}

static void judge_sxid(const struct fold *fold)
{
    const struct observation *seen = fold->observation;
    struct fault_key key = fault_key_at(RULE_SXID, &seen->sxid.pci, seen->sxid.code);

    /* The register dump after an SXid says no more than its first line did. */
    if (seen->count > 0 || !fold_finds_active(fold, key))
        fold_record(fold, key, sxid_verdict(fold->policy, &seen->sxid), seen->text);
}

static void judge_mark(const struct fold *fold)
{
    struct fault *fault = adoption_judge(fold);
    if (fault)
        apply_settings(fold, fault);
}

static void judge_clearance(const struct fold *fold)
{
    const struct clearance_seen *seen = &fold->observation->budget;
    struct fault *fault = fold_find(fold, fault_key_make(seen->rule, seen->subject, seen->code));
    if (fault && fault_needs_clearance(fault))
        fault->clearance = seen->clearance;
}

static void judge_driver_work(const struct fold *fold)
{
    struct node_state *state = fold->state;
    if (state->watch.driver_work == DRIVER_CHANGING)
        lifecycle_start_grace(fold, 0);
    state->watch.driver_work = fold->observation->driver_work;
    if (state->watch.driver_work == DRIVER_CHANGING)
        lifecycle_forget_probe(fold);
    for (size_t i = 0; i < state->fault_count; i++)
        if (lifecycle_excuses(state, policy_rule(fold->policy, state->faults[i]->key.rule)))
            fold_close(fold, state->faults[i], ENDING_DRIVER_WORK);
}

void judge_fold(struct node_state *state, const struct policy *policy,
                const struct observation *observation, struct transitions *transitions)
{
    static void (*const judges[])(const struct fold *) = {
        [OBSERVED_TICK] = judge_tick,
        [OBSERVED_BOOT] = judge_boot,
        [OBSERVED_DRIVER_LOAD] = judge_driver_load,
        [OBSERVED_COVERAGE] = judge_coverage,
        [OBSERVED_GPU_UUID] = judge_gpu_uuid,
        [OBSERVED_XID] = judge_xid,
        [OBSERVED_SXID] = judge_sxid,
        [OBSERVED_MESSAGE] = judge_message,
        [OBSERVED_SURVEY] = judge_survey,
        [OBSERVED_WATCH] = judge_watch,
        [OBSERVED_ORDER] = judge_order,
        [OBSERVED_MARK] = judge_mark,
        [OBSERVED_CLEARANCE] = judge_clearance,
        [OBSERVED_DRIVER_WORK] = judge_driver_work,
        [OBSERVED_TELEMETRY] = judge_telemetry,
        [OBSERVED_PARTS] = judge_parts,
        [OBSERVED_REPAIR] = judge_repair,
        [OBSERVED_DRILL] = judge_drill,
    };
    struct fold fold = {state, policy, observation, transitions};

    lifecycle_advance(&fold);
    judges[observation->kind](&fold);
    if (observation->kind == OBSERVED_COVERAGE || observation_is_reading(observation))
        lifecycle_note_blindness(&fold);
}
