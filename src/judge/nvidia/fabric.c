/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/fabric.h"

#include "base/text.h"
#include "catalog/nvidia/fabric.h"
#include "catalog/nvidia/fields.h"
#include "config/tuning.h"
#include "judge/gpu/probe_findings.h"
#include "judge/lifecycle.h"
#include "judge/trend.h"

bool fabric_is_joining(const struct driver_gpu *gpu)
{
    return gpu->fabric.value == FABRIC_NOT_STARTED || gpu->fabric.value == FABRIC_STARTING;
}

bool fabric_may_be_training(const struct node_state *state)
{
    return lifecycle_in_grace(state) || lifecycle_is_booting(state);
}

bool gpu_finding_is_open(const struct judge_step *step, enum rule_id rule,
                         const struct driver_gpu *gpu)
{
    const struct fault *known = step_find(step, fault_key_at(rule, &gpu->pci, 0));
    return known && known->state != FINDING_HISTORY && !known->verdict.unconfirmed;
}

static bool is_alone(const struct judge_step *step)
{
    return step->observation->snapshot->driver.gpu_count < 2;
}

/* A rule with a window is raised only once the fault has lasted that long, and not just after a
 * boot. With `is_doubtful` the finding is only degraded. */
static void raise_finding(const struct judge_step *step, enum rule_id id,
                          const struct driver_gpu *gpu, bool is_doubtful, struct evidence evidence)
{
    const struct node_state *state = step->state;
    const struct rule *rule = &rules[id];
    struct fault_key key = fault_key_at(id, &gpu->pci, 0);
    struct verdict verdict = rule_verdict(rule);

    if (rule->window_ms) {
        bool has_lasted =
            trend_hold(step, trend_name(&key, "")) >= policy_limits(step->policy, rule).window_ms;
        if (!gpu_finding_is_open(step, id, gpu) &&
            (fabric_may_be_training(state) ||
             (!has_lasted && !step_report_unconfirmed(step, &verdict, &evidence))))
            return;
    }
    if (is_doubtful)
        verdict.status = STATUS_DEGRADED;
    probe_findings_raise_as(step, id, &gpu->pci, verdict, evidence);
}

/* These have been reported to read Not Started while they work. Their Fabric Manager runs in the
 * rack's switches. */
static bool is_rack_scale(const struct driver_gpu *gpu)
{
    return gpu_product_is_among(gpu->model, "gb200") || gpu_product_is_among(gpu->model, "gb300");
}

/* Not Started means that the GPU has not asked to join, as when it is a guest's only one. */
static void judge_registration(const struct judge_step *step, const struct driver_gpu *gpu)
{
    if (gpu->fabric.value == FABRIC_STARTING)
        raise_finding(step, RULE_GPU_FABRIC_DOWN, gpu, false,
                      evidence_text("its registration with the fabric has not ended"));
    else if (gpu->fabric.value == FABRIC_NOT_STARTED &&
             ((gpu->links_fitted && !is_alone(step)) ||
              gpu_finding_is_open(step, RULE_GPU_FABRIC_DOWN, gpu)))
        raise_finding(step, RULE_GPU_FABRIC_DOWN, gpu, is_rack_scale(gpu),
                      evidence_text("its registration with the fabric has not begun"));
}

/* The driver's summary is judged only if no field of the mask explains it. A node's only GPU may
 * not use its fabric, so there a fault is only degraded. */
static void judge_health(const struct judge_step *step, const struct driver_gpu *gpu)
{
    unsigned summary = gpu->fabric_summary;
    for (const struct fabric_fault *row = fabric_faults; row->text; row++) {
        if (!fabric_mask_shows(gpu->fabric_mask, row))
            continue;
        raise_finding(
            step, row->rule, gpu, is_alone(step),
            evidence_text("the fabric's health mask is 0x%x: %s", gpu->fabric_mask, row->text));
        summary = summary == row->summary ? 0 : summary;
    }
    bool is_limited = summary == FABRIC_SUMMARY_LIMITED;
    if (is_limited || summary == FABRIC_SUMMARY_UNHEALTHY)
        raise_finding(
            step, is_limited ? RULE_GPU_FABRIC_LIMITED : RULE_GPU_FABRIC_UNHEALTHY, gpu,
            is_alone(step),
            evidence_text("the fabric's health mask is 0x%x, which the driver sums up as %s",
                          gpu->fabric_mask, is_limited ? "limited" : "unhealthy"));
}

bool judge_fabric(const struct judge_step *step, const struct driver_gpu *gpu)
{
    if (gpu->fabric.value == FABRIC_FAILED)
        probe_findings_raise(
            step, RULE_GPU_FABRIC_FAILED, &gpu->pci,
            evidence_text("its registration with the fabric ended with a failure"));
    if (gpu->is_partitioned)
        return true; /* MIG turns its links off */
    judge_registration(step, gpu);
    judge_health(step, gpu);
    return gpu->fabric.known || !(gpu_finding_is_open(step, RULE_GPU_FABRIC_FAILED, gpu) ||
                                  gpu_finding_is_open(step, RULE_GPU_FABRIC_DOWN, gpu) ||
                                  gpu_finding_is_open(step, RULE_GPU_FABRIC_UNHEALTHY, gpu) ||
                                  gpu_finding_is_open(step, RULE_GPU_FABRIC_RECOVERING, gpu));
}
