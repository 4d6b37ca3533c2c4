/* SPDX-License-Identifier: Apache-2.0 */
/* NVIDIA's decisions, as judge/gpu/backend.h describes them. */
#include "judge/gpu/backend.h"

#include "base/text.h"
#include "catalog/nvidia/gpu_models.h"
#include "catalog/nvidia/nvml_codes.h"
#include "judge/nvidia/ecc.h"
#include "judge/nvidia/exported_xid.h"
#include "judge/nvidia/fabric.h"
#include "judge/nvidia/nvlinks.h"
#include "judge/nvidia/reset_detection.h"
#include "judge/nvidia/sxid.h"
#include "judge/nvidia/xid.h"
#include "judge/reading.h"

static void apply_settings(const struct judge_step *step, const struct policy *was,
                           struct fault *fault)
{
    if (fault_is_of(fault, RULE_XID))
        xid_apply_settings(step, was, fault);
    else
        sxid_apply_settings(step, fault);
}

static void judge_health(const struct judge_step *step, struct gpu_state *state,
                         const struct driver_gpu *gpu)
{
    if (state)
        reset_detect(step, state, gpu);
    judge_ecc(step, gpu);
}

static struct evidence judge_links(const struct judge_step *step, const struct driver_gpu *gpu)
{
    bool has_fabric = judge_fabric(step, gpu);
    if (!judge_nvlinks(step, gpu))
        return evidence_text("reading the NVLinks and MIG mode on GPU %s returned %s",
                             gpu->pci.text, nvml_code_find((int)gpu->links_code.value)->name);
    if (!has_fabric)
        return evidence_text("NVML no longer gives the fabric's state on GPU %s", gpu->pci.text);
    return (struct evidence){""};
}

static void review_fault(const struct judge_step *step, struct fault *fault)
{
    if (fault->verdict.outcome == OUTCOME_UVM_IN_USE &&
        step->observation->snapshot->lacks_unified_memory &&
        !code_set_has(&step->policy->enforced, fault->key.code))
        step_set_verdict(step, fault, outcome_verdict(OUTCOME_UVM_ABSENT));
}

static void name_refusals(const struct gpu_snapshot *snapshot, struct evidence *detail)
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

static void classify_metric(const struct tested_gpu *gpu, const struct rule *rule, double value,
                            struct metric_finding *finding)
{
    if (rule == &rules[RULE_GPU_RECOVERY_ACTION])
        finding->verdict = outcome_verdict(xid_recovery_outcome(metric_count(value)));
    if (rule != &rules[RULE_GPU_ECC] && rule != &rules[RULE_GPU_REPAIR_PENDING])
        return;

    bool can_contain = !gpu->model || gpu->model->generation >= GENERATION_AMPERE;
    if (!ecc_classify_memory_error(gpu->step, &gpu->state->pci, can_contain, &finding->verdict,
                                   &finding->evidence)) {
        reading_pass(gpu->step, finding->key);
        finding->key = fault_key_at(RULE_GPU_CONTAINED, &gpu->state->pci, 0);
    }
}

const struct gpu_judge nvidia_judge = {
    .judge_error = judge_xid,
    .judge_switch_error = judge_sxid,
    .verdict_again = xid_verdict_again,
    .apply_settings = apply_settings,
    .verdict_in_company = xid_verdict_in_company,
    .judge_health = judge_health,
    .judge_links = judge_links,
    .review_fault = review_fault,
    .name_refusals = name_refusals,
    .judge_exported_errors = judge_exported_xids,
    .classify_metric = classify_metric,
};
