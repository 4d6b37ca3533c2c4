/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/ecc.h"

#include <inttypes.h>

#include "base/text.h"
#include "judge/gpu/probe_findings.h"
#include "judge/nvidia/xid.h"

bool symptoms_weigh_memory_error(const struct fold *fold, const struct pci_address *pci,
                                 bool can_contain, struct verdict *verdict,
                                 struct sentence *evidence)
{
    const struct source_state *log = &fold->state->sources[SOURCE_KERNEL_LOG];
    const struct fault *xid = fold_find(fold, fault_key_at(RULE_XID, pci, XID_CONTAINED));

    /* The count outlasts the Xid's finding, until a reset, reload or reboot. */
    if (xid && xid->boot == fold->state->boot) {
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

static void judge_memory_error(const struct fold *fold, const struct driver_gpu *gpu,
                               enum rule_id rule, struct sentence evidence)
{
    /* Containment came with Ampere, as row remapping took the place of page retirement. */
    bool can_contain = gpu->remap_pending.known || !gpu->retirement_pending.known;
    struct verdict verdict = rule_verdict(&rules[rule]);
    bool stands = symptoms_weigh_memory_error(fold, &gpu->pci, can_contain, &verdict, &evidence);
    probed_raise_as(fold, stands ? rule : RULE_GPU_CONTAINED, &gpu->pci, verdict, evidence);
}

static void judge_pending_repairs(const struct fold *fold, const struct driver_gpu *gpu)
{
    const struct {
        struct reading is_pending;
        const char *name;
    } repairs[] = {
        {gpu->remap_pending, "row remap"},
        {gpu->retirement_pending, "page retirement"},
        {gpu->channel_repair_pending, "repair of a memory channel"},
        {gpu->tpc_repair_pending, "repair of a TPC"},
    };
    for (size_t i = 0; i < ARRAY_LEN(repairs); i++)
        if (reading_is_raised(repairs[i].is_pending))
            judge_memory_error(fold, gpu, RULE_GPU_REPAIR_PENDING,
                               say("NVML reports a pending %s", repairs[i].name));
}

void judge_symptoms(const struct fold *fold, const struct driver_gpu *gpu)
{
    if (reading_is_raised(gpu->ecc_uncorrected))
        judge_memory_error(fold, gpu, RULE_GPU_ECC,
                           say("NVML counts %" PRIu64 " uncorrected ECC error%s since the driver "
                               "loaded",
                               gpu->ecc_uncorrected.value, plural(gpu->ecc_uncorrected.value)));
    judge_pending_repairs(fold, gpu);
    if (reading_is_raised(gpu->remap_failed))
        probed_raise(fold, RULE_GPU_REMAP_FAILED, &gpu->pci,
                     say("NVML reports a row remap failure"));
    if (reading_is_raised(gpu->recovery_action))
        probed_raise_as(fold, RULE_GPU_RECOVERY_ACTION, &gpu->pci,
                        outcome_verdict(xid_recovery_outcome(gpu->recovery_action.value)),
                        say("NVML reports recovery action %" PRIu64, gpu->recovery_action.value));
}
