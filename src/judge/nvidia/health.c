/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a GPU's error counts and flags: ECC, memory repairs, recovery actions and resets. */
#include <inttypes.h>

#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "catalog/nvidia/nvml_codes.h"
#include "judge/gpu/probe_findings.h"
#include "judge/nvidia/judge.h"
#include "judge/nvidia/xid.h"
#include "judge/reading.h"

/* Checkpoints hold these values. */
enum {
    RAISED_ECC = 1 << 0,
    RAISED_REMAP_PENDING = 1 << 1,
    RAISED_RETIREMENT_PENDING = 1 << 2,
    RAISED_REMAP_FAILED = 1 << 3,
    RAISED_RECOVERY = 1 << 4,
    RAISED_RESET_REQUEST = 1 << 5,
    RAISED_CHANNEL_PENDING = 1 << 6,
    RAISED_TPC_PENDING = 1 << 7,
    ASKS_FOR_RESET = RAISED_ECC | RAISED_REMAP_PENDING | RAISED_RETIREMENT_PENDING |
                     RAISED_RESET_REQUEST | RAISED_CHANNEL_PENDING | RAISED_TPC_PENDING,
};

/* Finds from a GPU's readings that it has been reset or has recovered. Only a reset zeroes the
 * volatile counters, applies a repair or ends the driver's request for one. */
static void detect_reset(const struct judge_step *step, struct gpu_state *state,
                         const struct driver_gpu *gpu)
{
    if (gpu->result.end == PROBE_FAILED &&
        nvml_code_find(gpu->result.code)->rule == RULE_GPU_RESET_REQUIRED) {
        state->raised |= RAISED_RESET_REQUEST;
        state->read_age_ms = step->state->watch.age_ms;
    }
    if (state->presence != GPU_ANSWERED)
        return;

    const struct {
        unsigned bit;
        struct reading reading;
    } readings[] = {
        {RAISED_ECC, gpu->ecc_uncorrected},
        {RAISED_REMAP_PENDING, gpu->remap_pending},
        {RAISED_RETIREMENT_PENDING, gpu->retirement_pending},
        {RAISED_REMAP_FAILED, gpu->remap_failed},
        {RAISED_RECOVERY, gpu->recovery_action},
        {RAISED_CHANNEL_PENDING, gpu->channel_repair_pending},
        {RAISED_TPC_PENDING, gpu->compute_repair_pending},
    };
    unsigned raised = 0;
    state->unread = 0;
    for (size_t i = 0; i < ARRAY_LEN(readings); i++) {
        raised |= reading_is_raised(readings[i].reading) ? readings[i].bit : 0;
        state->unread |= readings[i].reading.known ? 0 : state->raised & readings[i].bit;
    }
    if (state->unread)
        return; /* a failed reading does not show that the value is zero */
    if ((raised & RAISED_RECOVERY) && xid_recovery_is_reset(gpu->recovery_action.value))
        raised |= RAISED_RESET_REQUEST;

    if ((state->raised & ASKS_FOR_RESET) && !(raised & (ASKS_FOR_RESET | RAISED_RECOVERY)))
        xid_end_after_reset(step, &gpu->pci, state->read_age_ms);
    struct fault *request = step_find(step, fault_key_at(RULE_XID, &gpu->pci, XID_RECOVERY_ACTION));
    if ((state->raised & ~raised & RAISED_RECOVERY) && request &&
        request->seen_age_ms <= state->read_age_ms)
        step_end(step, request, ENDING_RECOVERY);

    state->raised = raised;
    state->read_age_ms = step->state->watch.age_ms;
}

/* Counters and flags do not say whether an error was contained, but the log does. This adjusts the
 * verdict by the log. Returns false if the finding is gpu.contained instead. */
static bool classify_memory_error(const struct judge_step *step, const struct pci_address *pci,
                                  bool can_contain, struct verdict *verdict,
                                  struct evidence *evidence)
{
    const struct source_state *log = &step->state->sources[SOURCE_KERNEL_LOG];
    const struct fault *xid = step_find(step, fault_key_at(RULE_XID, pci, XID_CONTAINED));

    /* The count stays after the Xid's finding ends, until a reset, reload or reboot. */
    if (xid && xid->boot == step->state->boot) {
        *verdict = rule_verdict(&rules[RULE_GPU_CONTAINED]);
        return false;
    }
    if (can_contain && (log->state != COVERAGE_OK || log->partial)) {
        verdict->status =
            log->state == COVERAGE_BLIND && !log->partial ? STATUS_UNKNOWN : STATUS_UNHEALTHY;
        verdict->certain = false;
        text_append(evidence->text, sizeof evidence->text,
                    "; too little of the log was read to rule out a contained error");
    }
    return true;
}

static void judge_memory_error(const struct judge_step *step, const struct driver_gpu *gpu,
                               enum rule_id rule, struct evidence evidence)
{
    /* Error containment exists from Ampere on, where row remapping replaced page retirement. */
    bool can_contain = gpu->remap_pending.known || !gpu->retirement_pending.known;
    struct verdict verdict = rule_verdict(&rules[rule]);
    bool is_uncontained = classify_memory_error(step, &gpu->pci, can_contain, &verdict, &evidence);
    probe_findings_raise_as(step, is_uncontained ? rule : RULE_GPU_CONTAINED, &gpu->pci, verdict,
                            evidence);
}

static void judge_pending_repairs(const struct judge_step *step, const struct driver_gpu *gpu)
{
    const struct {
        struct reading is_pending;
        const char *name;
    } repairs[] = {
        {gpu->remap_pending, "row remap"},
        {gpu->retirement_pending, "page retirement"},
        {gpu->channel_repair_pending, "repair of a memory channel"},
        {gpu->compute_repair_pending, "repair of a TPC"},
    };
    for (size_t i = 0; i < ARRAY_LEN(repairs); i++)
        if (reading_is_raised(repairs[i].is_pending))
            judge_memory_error(step, gpu, RULE_GPU_REPAIR_PENDING,
                               evidence_text("NVML reports a pending %s", repairs[i].name));
}

void nvidia_judge_health(const struct judge_step *step, struct gpu_state *state,
                         const struct driver_gpu *gpu)
{
    if (state)
        detect_reset(step, state, gpu);
    if (reading_is_raised(gpu->ecc_uncorrected))
        judge_memory_error(
            step, gpu, RULE_GPU_ECC,
            evidence_text("NVML counts %" PRIu64 " uncorrected ECC error%s since the driver "
                          "loaded",
                          gpu->ecc_uncorrected.value, plural(gpu->ecc_uncorrected.value)));
    judge_pending_repairs(step, gpu);
    if (reading_is_raised(gpu->remap_failed))
        probe_findings_raise(step, RULE_GPU_REMAP_FAILED, &gpu->pci,
                             evidence_text("NVML reports a row remap failure"));
    if (reading_is_raised(gpu->recovery_action))
        probe_findings_raise_as(
            step, RULE_GPU_RECOVERY_ACTION, &gpu->pci,
            outcome_verdict(xid_recovery_outcome(gpu->recovery_action.value)),
            evidence_text("NVML reports recovery action %" PRIu64, gpu->recovery_action.value));
}

void nvidia_name_refusals(const struct gpu_snapshot *snapshot, struct evidence *detail)
{
    bool is_refused = false;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        is_refused |= snapshot->listed[i].repairs_refused;
    if (is_refused)
        text_append(detail->text, sizeof detail->text,
                    "; NVML refused nvmlDeviceGetRepairStatus, so %s is not checked for channels "
                    "and TPCs",
                    rules[RULE_GPU_REPAIR_PENDING].name);
}

void nvidia_classify_metric(const struct tested_gpu *gpu, const struct rule *rule, double value,
                            struct metric_finding *finding)
{
    if (rule == &rules[RULE_GPU_RECOVERY_ACTION])
        finding->verdict = outcome_verdict(xid_recovery_outcome(metric_count(value)));
    if (rule != &rules[RULE_GPU_ECC] && rule != &rules[RULE_GPU_REPAIR_PENDING])
        return;

    bool can_contain = !gpu->model || gpu->model->generation >= GENERATION_AMPERE;
    if (!classify_memory_error(gpu->step, &gpu->state->pci, can_contain, &finding->verdict,
                               &finding->evidence)) {
        reading_pass(gpu->step, finding->key);
        finding->key = fault_key_at(RULE_GPU_CONTAINED, &gpu->state->pci, 0);
    }
}
