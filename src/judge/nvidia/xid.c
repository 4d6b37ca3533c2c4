/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/xid.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "judge/nvidia/judge.h"

/* NVIDIA advises checking the GPU when an application's Xid recurs "over several runs". We chose
 * the figures: this many processes, with at most this gap between them. */
#define RECURRING_PROCESSES 5
#define RECURRING_GAP_MS (7 * DAY_MS)

#define LINK_ERRORS_TOLERATED 2

enum xid_action policy_xid_action(const struct policy *policy, uint32_t code)
{
    for (size_t i = 0; i < policy->reclassified_count; i++)
        if (policy->reclassified[i].code == code)
            return policy->reclassified[i].action;
    return xid_find(code)->action;
}

static struct verdict nvlink5_verdict(const struct gpu_error_seen *xid)
{
    const struct nvlink5_rule *rule =
        xid->word_count >= 2 ? nvlink5_decode(xid->code, xid->words[0], xid->words[1]) : NULL;
    if (!rule)
        return outcome_verdict(OUTCOME_UNCLASSIFIED);
    struct verdict verdict = outcome_verdict(xid_actions[rule->action].outcome);
    verdict.certain &= !rule->inferred;
    return verdict;
}

static struct verdict action_verdict(enum xid_action action, const struct gpu_error_seen *xid)
{
    if (action == XID_WORKFLOW_NVLINK_ERR)
        return outcome_verdict(nvlink_decode_bits(xid->words, xid->word_count));
    if (action == XID_WORKFLOW_NVLINK5_ERR)
        return nvlink5_verdict(xid);
    if (action == XID_FOLLOW_154 && xid->word_count == 2)
        return outcome_verdict(xid_recovery_outcome(xid->words[1]));
    return outcome_verdict(xid_actions[action].outcome);
}

/* The verdict on one line, without the GPU's other errors. */
static struct verdict xid_verdict(const struct policy *policy, const struct gpu_error_seen *xid)
{
    struct verdict verdict = action_verdict(policy_xid_action(policy, xid->code), xid);
    verdict.certain &= !xid_find(xid->code)->inferred;

    if (verdict.outcome == OUTCOME_RECOVERY_NONE)
        return verdict; /* a recovery stays a recovery, whatever the overrides */
    if (code_set_has(&policy->enforced, xid->code))
        return verdict.status == STATUS_UNHEALTHY ? verdict : outcome_verdict(OUTCOME_ENFORCED);
    if (code_set_has(&policy->ignored, xid->code))
        return outcome_verdict(OUTCOME_IGNORED);

    if (verdict.outcome == OUTCOME_UNCLASSIFIED) {
        verdict.status = policy->unclassified;
        if (verdict.status == STATUS_HEALTHY)
            verdict.remedy = REMEDY_NONE;
    }
    return verdict;
}

struct verdict xid_code_verdict(const struct policy *policy, uint32_t code)
{
    return xid_verdict(policy, &(struct gpu_error_seen){.code = code});
}

static size_t times_seen(const struct fault *fault, uint32_t value)
{
    size_t times = 0;
    for (size_t i = 0; i < fault->seen_count; i++)
        times += fault->seen[i] == value;
    return times;
}

static void note_seen(struct fault *fault, uint32_t value)
{
    if (fault->seen_count == FAULT_SEEN_MAX)
        memmove(fault->seen, fault->seen + 1, --fault->seen_count * sizeof value);
    fault->seen[fault->seen_count++] = value;
}

static void judge_recurrence(const struct judge_step *step, struct fault *fault,
                             int64_t previous_ms)
{
    const struct observation *seen = step->observation;
    if (previous_ms != TIME_UNKNOWN && seen->time_ms - previous_ms > RECURRING_GAP_MS)
        fault->seen_count = 0;
    if (seen->error.pid && !times_seen(fault, seen->error.pid))
        note_seen(fault, seen->error.pid);
    if (fault->seen_count >= RECURRING_PROCESSES && fault->verdict.status == STATUS_HEALTHY)
        step_set_verdict(step, fault, outcome_verdict(OUTCOME_RECURRING));
}

static void judge_link_errors(const struct judge_step *step, struct fault *fault)
{
    note_seen(fault, step->observation->error.link);
    if (times_seen(fault, step->observation->error.link) > LINK_ERRORS_TOLERATED &&
        fault->verdict.outcome == OUTCOME_LINK_ERROR)
        step_set_verdict(step, fault, outcome_verdict(OUTCOME_LINK_REPEATED));
}

void xid_end_after_reset(const struct judge_step *step, const struct pci_address *pci,
                         int64_t before_age_ms)
{
    struct fault_key gpu = fault_key_at(RULE_XID, pci, 0);
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        bool same_gpu = strcmp(fault->key.subject, gpu.subject) == 0 ||
                        strcmp(fault->key.subject, rules[RULE_XID].about) == 0;
        if (!same_gpu || !fault->from_event || fault->seen_age_ms > before_age_ms ||
            !step_comes_after(step, fault))
            continue;
        fault_note_reset(step, fault, ENDING_GPU_RESET);
    }
}

/* The Xid's line is not kept, so what was decoded from it stays unless the policy overrides it. */
struct verdict xid_reclassify(const struct policy *policy, const struct fault *fault,
                              struct verdict was)
{
    uint32_t code = fault->key.code;
    if (!fault_is_of(fault, RULE_XID))
        return was;
    struct verdict now = xid_code_verdict(policy, code);
    bool is_of_code_alone = !xid_actions[policy_xid_action(policy, code)].workflow ||
                            was.outcome == OUTCOME_UNCLASSIFIED;
    bool overridden = now.outcome == OUTCOME_IGNORED || now.outcome == OUTCOME_ENFORCED ||
                      was.outcome == OUTCOME_IGNORED || was.outcome == OUTCOME_ENFORCED;
    bool changes_service = (now.status == STATUS_UNHEALTHY) != (was.status == STATUS_UNHEALTHY);
    return changes_service && (is_of_code_alone || overridden) ? now : was;
}

void xid_apply_settings(const struct judge_step *step, const struct policy *before,
                        struct fault *fault)
{
    uint32_t code = fault->key.code;
    if (fault_is_of(fault, RULE_SXID)) {
        if (!sxid_find(code) && fault->verdict.remedy == REMEDY_INSPECT)
            step_force_verdict(step, fault,
                               (struct verdict){step->policy->unclassified, REMEDY_INSPECT});
        return;
    }
    struct verdict was = fault->is_tuned ? fault->untuned : fault->verdict;
    struct verdict now = xid_code_verdict(step->policy, code);
    bool overridden = now.outcome == OUTCOME_IGNORED || was.outcome == OUTCOME_IGNORED ||
                      was.outcome == OUTCOME_UNCLASSIFIED ||
                      policy_xid_action(step->policy, code) != policy_xid_action(before, code);
    if (overridden && now.status != was.status && now.status != STATUS_UNHEALTHY)
        step_force_verdict(step, fault, now);
}

/* The verdict on an Xid that is known only because an Xid 45 names it as its cause. */
static struct verdict cause_verdict(const struct policy *policy, uint32_t code)
{
    struct verdict verdict = xid_code_verdict(policy, code);
    if (policy_xid_action(policy, code) == XID_WORKFLOW_NVLINK5_ERR &&
        verdict.outcome == OUTCOME_UNCLASSIFIED)
        return outcome_verdict(nvlink5_may_need_no_reset(code) ? OUTCOME_CAUSE_UNSURE
                                                               : OUTCOME_CAUSE_UNSEEN);
    return verdict;
}

static bool is_known_only_from_teardown(const struct fault *fault)
{
    return fault->verdict.outcome == OUTCOME_CAUSE_UNSEEN ||
           fault->verdict.outcome == OUTCOME_CAUSE_UNSURE;
}

/* Many Xid 45 lines can overwrite, in the kernel's buffer, the Xid that caused them. */
static void judge_named_cause(const struct judge_step *step)
{
    struct observation cause = *step->observation;
    struct fault_key key = fault_key_at(RULE_XID, &cause.error.pci, cause.error.cause);
    struct verdict verdict = cause_verdict(step->policy, key.code);
    const struct fault *known = step_find(step, key);
    bool is_reported = known && known->boot >= cause.boot &&
                       (known->state == FINDING_ACTIVE || !step_comes_after(step, known));
    cause.count = 0;
    if (!is_reported && verdict.status != STATUS_HEALTHY)
        step_record(&(struct judge_step){step->state, step->policy, &cause, step->transitions}, key,
                    verdict, cause.text);
}

void judge_xid(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    struct verdict verdict = xid_verdict(step->policy, &seen->error);
    struct fault_key key = fault_key_at(RULE_XID, &seen->error.pci, seen->error.code);

    const struct fault *before = step_find(step, key);
    int64_t previous_ms = before ? before->last_ms : TIME_UNKNOWN;
    bool is_latest = !before || step_comes_after(step, before);

    if (seen->error.cause)
        judge_named_cause(step);
    struct fault *fault = step_record(step, key, verdict, seen->text);
    if (!fault)
        return;

    if (is_known_only_from_teardown(fault) &&
        seen->error.word_count >= 2) /* its own line has now been seen */
        step_set_verdict(step, fault, verdict);
    if (verdict.outcome == OUTCOME_APPLICATION) {
        judge_recurrence(step, fault, previous_ms);
    } else if (verdict.outcome == OUTCOME_LINK_ERROR) {
        judge_link_errors(step, fault);
    } else if (seen->error.code == XID_CHANNEL_RETIRED && verdict.outcome == OUTCOME_HARMLESS) {
        /* The catalog requires no action yet. The GPU becomes unhealthy only by NVML's flag. */
        step_record(step, fault_key_at(RULE_GPU_REPAIR_PENDING, &seen->error.pci, 0),
                    (struct verdict){STATUS_DEGRADED, REMEDY_RESET_GPU}, seen->text);
    } else if (seen->error.code == XID_RECOVERY_ACTION && seen->error.word_count == 2 &&
               is_latest) {
        /* This Xid reports a state, so use the latest line and not the worst. */
        fault_clear_evidence(fault);
        fault_add_evidence(fault, seen->text);
        step_set_verdict(step, fault, verdict);
        /* The driver ends its request for a reset only after the GPU has been reset. */
        if (verdict.outcome == OUTCOME_RECOVERY_NONE && xid_recovery_is_reset(seen->error.words[0]))
            xid_end_after_reset(step, &seen->error.pci, INT64_MAX);
    }
}

static const struct fault *find_related(const struct node_state *state, const struct fault *fault,
                                        uint32_t code)
{
    struct fault_key key = fault->key;
    key.code = code;
    const struct fault *other = node_state_find(state, &key);
    return other && other->state == fault->state && other->boot == fault->boot ? other : NULL;
}

static bool has_related(const struct node_state *state, const struct fault *fault)
{
    for (uint32_t code = 1; code <= xid_row_count; code++)
        if (code != fault->key.code && find_related(state, fault, code))
            return true;
    return false;
}

struct verdict xid_combined_verdict(const struct node_state *state, const struct fault *fault)
{
    struct verdict verdict = fault->verdict;

    if (verdict.outcome == OUTCOME_TEARDOWN_ALONE && has_related(state, fault))
        verdict.outcome = OUTCOME_TEARDOWN_FOLLOWS;
    if (verdict.outcome == OUTCOME_DOUBLE_BIT && (find_related(state, fault, XID_REPAIR_RECORDED) ||
                                                  find_related(state, fault, XID_REPAIR_FAILED)))
        verdict.outcome = OUTCOME_DOUBLE_BIT_REPAIRED;
    if (verdict.outcome == OUTCOME_AWAITS_154) {
        const struct fault *recovery = find_related(state, fault, XID_RECOVERY_ACTION);
        if (recovery && recovery->verdict.status == STATUS_UNHEALTHY) {
            verdict = recovery->verdict;
            verdict.outcome = OUTCOME_FOLLOWS_154;
        }
    }
    return verdict;
}

void xid_review_fault(const struct judge_step *step, struct fault *fault)
{
    if (fault->verdict.outcome == OUTCOME_UVM_IN_USE &&
        step->observation->snapshot->lacks_unified_memory &&
        !code_set_has(&step->policy->enforced, fault->key.code))
        step_set_verdict(step, fault, outcome_verdict(OUTCOME_UVM_ABSENT));
}

static struct verdict sxid_verdict(const struct policy *policy,
                                   const struct switch_error_seen *sxid)
{
    const struct sxid_row *row = sxid_find(sxid->code);
    bool classed_fatal = row && row->class != SXID_NON_FATAL;
    bool says_fatal = sxid->wording == SAYS_FATAL;
    struct verdict verdict = rule_verdict(&rules[RULE_SXID]);

    if (!row && sxid->wording == SAYS_NOTHING)
        verdict = (struct verdict){policy->unclassified, REMEDY_INSPECT};
    else if (!classed_fatal && !says_fatal)
        verdict = (struct verdict){STATUS_HEALTHY, REMEDY_NONE};
    else if (row && sxid->wording != SAYS_NOTHING)
        verdict.certain = classed_fatal == says_fatal;
    return verdict;
}

void judge_sxid(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    struct fault_key key =
        fault_key_at(RULE_SXID, &seen->switch_error.pci, seen->switch_error.code);

    /* The register dump after an SXid adds nothing to its first line. */
    if (seen->count > 0 || !step_finds_active(step, key))
        step_record(step, key, sxid_verdict(step->policy, &seen->switch_error), seen->text);
}

/* The field keeps the last Xid until the exporter's engine restarts, even if the GPU has recovered.
 * So only a change is an event. On a live node the first value counts as history, because the probe
 * finds any fault that remains. */
static void judge_last_xid(const struct tested_gpu *gpu, double value)
{
    const struct judge_step *step = gpu->step;
    struct reading was = gpu->state->exported_error;
    uint32_t code = value >= 1 && value <= ERROR_CODE_MAX ? (uint32_t)value : 0;
    if (isnan(value) && was.known)
        return;
    gpu->state->exported_error = (struct reading){true, code};

    struct fault_key key = fault_key_at(RULE_XID, &gpu->state->pci, code);
    const struct fault *known = step_find(step, key);
    if (!code || (was.known && was.value == code) || (known && known->boot == step->state->boot))
        return; /* the log or an event has already reported it, in more detail */

    struct observation seen = *step->observation;
    bool is_old = !was.known && step->state->snapshots;
    /* But if the log has a gap, this Xid may be the only explanation for an ECC count. */
    const struct source_state *log = &step->state->sources[SOURCE_KERNEL_LOG];
    is_old &= code != XID_CONTAINED || known || (log->state == COVERAGE_OK && !log->partial);
    seen.kind = OBSERVED_GPU_ERROR;
    seen.boot = is_old ? BOOT_EARLIER : seen.boot;
    struct verdict verdict = xid_code_verdict(step->policy, code);
    verdict.certain &= was.known;
    struct evidence evidence =
        evidence_text("DCGM_FI_DEV_XID_ERRORS is %" PRIu32 "%s", code,
                      was.known ? "" : "; it keeps the last Xid, which may be old");
    struct fault *fault =
        step_record(&(struct judge_step){step->state, step->policy, &seen, step->transitions}, key,
                    verdict, span_of(evidence.text));
    if (fault && fault->state == FINDING_HISTORY)
        fault->ending = ENDING_PROBE;
}

/* Saved scrapes have no order, so none of their codes is a change from another. */
void judge_exported_xids(const struct tested_gpu *gpu)
{
    const uint16_t *others = gpu->metrics->other_errors;
    for (size_t i = 0; i < OTHER_ERRORS_MAX && others[i]; i++) {
        judge_last_xid(gpu, others[i]);
        gpu->state->exported_error.known = false;
    }
    judge_last_xid(gpu, gpu_metrics_value(gpu->metrics, FIELD_LAST_ERROR));
}
