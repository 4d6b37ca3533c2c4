/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/remedy.h"

#include "base/mem.h"
#include "catalog/nvml_codes.h"
#include "judge/xid.h"

/* Checkpoints hold these values. */
enum {
    RAISED_ECC = 1 << 0,
    RAISED_REMAP_PENDING = 1 << 1,
    RAISED_RETIREMENT_PENDING = 1 << 2,
    RAISED_REMAP_FAILED = 1 << 3,
    RAISED_RECOVERY = 1 << 4,
    RAISED_RESET_REQUEST = 1 << 5,
    ASKS_FOR_RESET =
        RAISED_ECC | RAISED_REMAP_PENDING | RAISED_RETIREMENT_PENDING | RAISED_RESET_REQUEST,
};

void remedy_notice(const struct fold *fold, struct gpu_state *state, const struct driver_gpu *gpu)
{
    if (gpu->result.end == PROBE_FAILED &&
        nvml_code_find(gpu->result.code)->rule == RULE_GPU_RESET_REQUIRED) {
        state->raised |= RAISED_RESET_REQUEST;
        state->read_age_ms = fold->state->watch.age_ms;
    }
    if (state->sight != GPU_ANSWERED)
        return;

    const struct reading readings[] = {gpu->ecc_uncorrected, gpu->remap_pending,
                                       gpu->retirement_pending, gpu->remap_failed,
                                       gpu->recovery_action};
    unsigned raised = 0;
    state->unread = 0;
    for (size_t i = 0; i < ARRAY_LEN(readings); i++) {
        raised |= (unsigned)reading_is_raised(readings[i]) << i;
        state->unread |= state->raised & (unsigned)!readings[i].known << i;
    }
    if (state->unread)
        return; /* a reading that cannot be taken has not fallen */
    if ((raised & RAISED_RECOVERY) && xid_recovery_is_reset(gpu->recovery_action.value))
        raised |= RAISED_RESET_REQUEST;

    if ((state->raised & ASKS_FOR_RESET) && !(raised & (ASKS_FOR_RESET | RAISED_RECOVERY)))
        xid_end_cured_by_reset(fold, &gpu->pci, state->read_age_ms);
    struct fault *request = fold_find(fold, fault_key_at(RULE_XID, &gpu->pci, XID_RECOVERY_ACTION));
    if ((state->raised & ~raised & RAISED_RECOVERY) && request &&
        request->seen_age_ms <= state->read_age_ms)
        fold_end(fold, request, ENDING_RECOVERY);

    state->raised = raised;
    state->read_age_ms = fold->state->watch.age_ms;
}
