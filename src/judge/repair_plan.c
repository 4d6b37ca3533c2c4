/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/repair_plan.h"

#include <sys/param.h>

#include "judge/gpu/backend.h"
#include "judge/lifecycle.h"
#include "judge/message.h"

#define READING_FRESH_MS (15 * MINUTE_MS)

enum freshness {
    FRESH,
    DOUBTFUL, /* until its source has been read again */
    STALE,
};

static bool is_under_maintenance(const struct node_state *state)
{
    return lifecycle_is_paused(state) || state->watch.driver_work != DRIVER_NO_WORK;
}

static bool needs_repair(const struct policy *policy, const struct fault *fault)
{
    return fault->state == FINDING_ACTIVE && lifecycle_takes_out(policy, fault) &&
           fault->verdict.remedy >= REMEDY_RESET_GPU;
}

static enum freshness freshness_of(const struct node_state *state, const struct policy *policy,
                                   const struct fault *fault)
{
    const struct repair *repair = &state->repair;
    const struct watch *watch = &state->watch;
    int64_t settled_ms = repair->tried ? repair->tried_age_ms + policy->repair.settle_ms : 0;

    if (!fault->from_event) {
        bool raised = fault->read_by ? fault->last_result == LAST_RAISED
                                     : fault->snapshot == state->snapshots;
        bool is_recent = fault->seen_age_ms >= MAX(settled_ms, repair->blind_age_ms + 1) &&
                         watch->age_ms - fault->seen_age_ms < READING_FRESH_MS;
        return raised && is_recent && !fault->only_from_mark ? FRESH : DOUBTFUL;
    }
    if (repair_event_is_stale(state, fault))
        return STALE;
    bool unseen = fault->from_log && state->sources[SOURCE_KERNEL_LOG].state == COVERAGE_BLIND;
    return unseen || watch->age_ms < settled_ms ? DOUBTFUL : FRESH;
}

/* The findings that need a repair, grouped by what can be done. Each is the first of its group. */
struct fault_groups {
    const struct fault *unrepairable; /* no step would return the node */
    const struct fault *repairable;   /* of the highest remedy */
    const struct fault *doubtful;
    const struct fault *other; /* a step may fix it, but it does not justify a step */
    const char *other_why;
    enum remedy remedy;
    gpu_set gpus;
};

static void keep_first(const struct fault **first, const struct fault *fault)
{
    *first = *first ? *first : fault;
}

static gpu_set gpus_to_reset(const struct node_state *state, const struct fault *fault)
{
    gpu_set gpus = gpu_set_of(state, fault_gpu(state, fault));
    for (size_t i = 0; !fault_key_gpu(&fault->key) && i < state->gpu_count; i++)
        gpus |= state->gpus[i].in_inventory ? gpu_set_of(state, &state->gpus[i]) : 0;
    return gpus;
}

static void add_to_group(const struct node_state *state, const struct policy *policy,
                         const struct fault *fault, struct fault_groups *groups)
{
    enum remedy remedy = fault_full_verdict(state, fault).remedy;
    enum freshness freshness = freshness_of(state, policy, fault);
    const struct gpu_state *gpu = fault_gpu(state, fault);
    const char *why = remedy == REMEDY_INSPECT ? "needs an inspection"
                      : freshness == STALE     ? "has not been seen in the last day"
                      : !fault_acts(fault)     ? "is inferred, and there is no scheduler's budget"
                                               : NULL;

    if (remedy == REMEDY_REPLACE || policy_rule(policy, fault->key.rule)->latched) {
        keep_first(&groups->unrepairable, fault);
    } else if (why) {
        groups->other_why = groups->other ? groups->other_why : why;
        keep_first(&groups->other, fault);
    } else if (freshness == DOUBTFUL) {
        keep_first(&groups->doubtful, fault);
    } else if (remedy >= REMEDY_RESET_GPU) {
        gpu_set gpus = gpus_to_reset(state, fault);
        if (!gpus || (gpu && pci_is_placeholder(&gpu->pci)))
            remedy = REMEDY_REBOOT;
        if (remedy > groups->remedy) {
            groups->remedy = remedy;
            groups->repairable = fault;
        }
        groups->gpus |= gpus;
    }
}

/* `why` continues a sentence that starts with the name of the cause. */
static struct repair_plan hand_over(const struct fault *cause, const char *why)
{
    return (struct repair_plan){
        .cause = cause, .hand_over = evidence_text("%s %s", fault_key_id(&cause->key).text, why)};
}

/* A mark does not say which GPUs were reset. If only a mark reports the reset, all GPUs count. */
static bool has_tried_reset(const struct node_state *state, gpu_set gpus)
{
    gpu_set reset = 0;
    for (size_t i = 0; i < state->gpu_count; i++)
        reset |= state->gpus[i].was_reset ? gpu_set_of(state, &state->gpus[i]) : 0;
    return state->repair.tried && (!reset || (reset & gpus));
}

static struct repair_plan choose_step(const struct node_state *state, const struct policy *policy,
                                      const struct fault_groups *groups)
{
    const struct repair *repair = &state->repair;
    const struct fault *cause = groups->repairable;
    bool reset_failed = groups->remedy == REMEDY_RESET_GPU && has_tried_reset(state, groups->gpus);
    bool resets = policy->repair.resets && groups->remedy == REMEDY_RESET_GPU && !reset_failed;

    if (repair->tried == PHASE_REBOOTING)
        return hand_over(cause, repair->attempts[0].failed
                                    ? "needs a reboot, and the reboot command had no effect"
                                    : "is still there after a reboot");
    if (!resets && !policy->repair.reboots)
        return hand_over(cause, reset_failed ? "is still there after a reset, and repair.reboot "
                                               "is off"
                                             : "needs a reboot, and repair.reboot is off");
    if (repair_count_attempts(state) >= policy->repair.attempts)
        return hand_over(cause,
                         "needs a repair, and the node has used all its attempts for 7 days");
    /* With no mark and no history, nothing would count the reboots. */
    if (!resets && !policy->budgeted && repair->history_is_volatile)
        return hand_over(cause,
                         "needs a reboot, and neither state_dir nor a scheduler would record it");
    return resets ? (struct repair_plan){PHASE_RESETTING, cause, groups->gpus}
                  : (struct repair_plan){PHASE_REBOOTING, cause};
}

/* Returns a finding that keeps the node out, if all of those wait only for the proof. */
static const struct fault *find_proven(const struct node_state *state, const struct policy *policy)
{
    const struct fault *first = NULL;
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!lifecycle_takes_out(policy, fault))
            continue;
        if (!lifecycle_is_clean(state, policy, fault))
            return NULL;
        keep_first(&first, fault);
    }
    return first;
}

bool repair_plan_is_wanted(const struct node_state *state, const struct policy *policy)
{
    bool may = (policy->repair.resets || policy->repair.reboots) && !is_under_maintenance(state);
    for (size_t i = 0; may && i < state->fault_count; i++)
        if (needs_repair(policy, state->faults[i]))
            return true;
    return false;
}

struct repair_plan repair_plan_make(const struct node_state *state, const struct policy *policy)
{
    const struct fault *proven = state->repair.proof ? find_proven(state, policy) : NULL;
    if (state->repair.proof == PROOF_FAILED)
        return (struct repair_plan){.hand_over = evidence_text("the proof command has not passed")};
    if (state->repair.proof == PROOF_NEEDED && proven && !is_under_maintenance(state))
        return (struct repair_plan){PHASE_PROVING, proven};
    if (!policy->repair.resets && !policy->repair.reboots)
        return (struct repair_plan){PHASE_NONE};

    struct fault_groups groups = {0};
    for (size_t i = 0; i < state->fault_count; i++)
        if (needs_repair(policy, state->faults[i]))
            add_to_group(state, policy, state->faults[i], &groups);

    /* A person may be working on the node, so a hand-over stays until no finding needs repair. */
    const struct fault *handed = node_state_find_active(state, RULE_HANDED_OVER);
    if (handed && (groups.unrepairable || groups.repairable || groups.doubtful || groups.other))
        return (struct repair_plan){.hand_over = evidence_text("%s", handed->evidence[0])};
    if (is_under_maintenance(state))
        return (struct repair_plan){PHASE_NONE};
    if (groups.unrepairable)
        return hand_over(groups.unrepairable, "cannot be fixed by a reset or a reboot");
    if (groups.repairable)
        return choose_step(state, policy, &groups);
    return groups.other && !groups.doubtful ? hand_over(groups.other, groups.other_why)
                                            : (struct repair_plan){PHASE_NONE};
}

enum proof repair_plan_proof(const struct node_state *state, const struct policy *policy)
{
    if (!policy->repair.proves || policy->dry_run)
        return PROOF_NONE;
    if (!lifecycle_is_out(state, policy)) /* a silence only delays the proof */
        return lifecycle_has_unhealthy(state) ? state->repair.proof : PROOF_NONE;

    /* A proof that passed is no longer valid after a new finding. */
    enum proof proof = state->repair.proof;
    return proof == PROOF_FAILED || (proof == PROOF_PASSED && find_proven(state, policy))
               ? proof
               : PROOF_NEEDED;
}

void repair_plan_judge_hand_over(const struct judge_step *step)
{
    const struct node_state *state = step->state;
    if (!state->repair.has_runner || phase_is_step(state->repair.phase))
        return;
    /* A hand-over is hard to undo, so wait for the tick that ends a burst of new findings. */
    for (size_t i = 0; step->observation->kind != OBSERVED_TICK && i < state->fault_count; i++)
        if (state->faults[i]->state != FINDING_HISTORY && !state->faults[i]->established)
            return;
    struct repair_plan plan = repair_plan_make(state, step->policy);
    message_set(step, RULE_HANDED_OVER, plan.hand_over.text[0] ? plan.hand_over.text : NULL);
}

void judge_repair_runner(const struct judge_step *step)
{
    step->state->repair.has_runner = true;
    step->state->repair.history_is_volatile = !step->observation->history_outlasts_boot;
    repair_plan_judge_hand_over(step);
}
