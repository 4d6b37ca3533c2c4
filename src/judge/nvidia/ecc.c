/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/ecc.h"

#include <inttypes.h>

#include "base/text.h"
#include "judge/gpu/probe_findings.h"
#include "judge/nvidia/xid.h"

bool ecc_classify_memory_error(const struct judge_step *step, const struct pci_address *pci,
                               bool can_contain, struct verdict *verdict, struct evidence *evidence)
{
    const struct source_state *log = &step->state->sources[SOURCE_KERNEL_LOG];
    const struct fault *xid = step_find(step, fault_key_at(RULE_XID, pci, XID_CONTAINED));

    /* The count outlasts the Xid's finding, until a reset, reload or reboot. */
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
    /* Containment came with Ampere, as row remapping took the place of page retirement. */
    bool can_contain = gpu->remap_pending.known || !gpu->retirement_pending.known;
    struct verdict verdict = rule_verdict(&rules[rule]);
    bool stands = ecc_classify_memory_error(step, &gpu->pci, can_contain, &verdict, &evidence);
    probe_findings_raise_as(step, stands ? rule : RULE_GPU_CONTAINED, &gpu->pci, verdict, evidence);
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

void judge_ecc(const struct judge_step *step, const struct driver_gpu *gpu)
{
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
