/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/reset_detection.h"

#include "base/mem.h"
#include "catalog/nvidia/nvml_codes.h"
#include "judge/nvidia/xid.h"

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

void reset_detect(const struct judge_step *step, struct gpu_state *state,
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
        return; /* a reading that cannot be taken has not fallen */
    if ((raised & RAISED_RECOVERY) && xid_recovery_is_reset(gpu->recovery_action.value))
        raised |= RAISED_RESET_REQUEST;

    if ((state->raised & ASKS_FOR_RESET) && !(raised & (ASKS_FOR_RESET | RAISED_RECOVERY)))
        xid_end_cured_by_reset(step, &gpu->pci, state->read_age_ms);
    struct fault *request = step_find(step, fault_key_at(RULE_XID, &gpu->pci, XID_RECOVERY_ACTION));
    if ((state->raised & ~raised & RAISED_RECOVERY) && request &&
        request->seen_age_ms <= state->read_age_ms)
        step_end(step, request, ENDING_RECOVERY);

    state->raised = raised;
    state->read_age_ms = step->state->watch.age_ms;
}
