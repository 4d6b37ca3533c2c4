/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/exported_xid.h"

#include <inttypes.h>
#include <math.h>

#include "judge/nvidia/xid.h"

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
        return; /* the log or the driver's events have reported it in more detail */

    struct observation seen = *step->observation;
    bool is_old = !was.known && step->state->snapshots;
    /* But where the log has a gap, it may be all that accounts for an ECC count. */
    const struct source_state *log = &step->state->sources[SOURCE_KERNEL_LOG];
    is_old &= code != XID_CONTAINED || known || (log->state == COVERAGE_OK && !log->partial);
    seen.kind = OBSERVED_GPU_ERROR;
    seen.boot = is_old ? BOOT_EARLIER : seen.boot;
    struct verdict verdict = xid_verdict(step->policy, &(struct gpu_error_seen){.code = code});
    verdict.certain &= was.known;
    struct evidence evidence =
        evidence_text("DCGM_FI_DEV_XID_ERRORS is %" PRIu32 "%s", code,
                      was.known ? "" : "; it keeps the last Xid, however old");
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
