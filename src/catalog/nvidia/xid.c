/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/nvidia/xid.h"

#include "base/mem.h"

const char *const xid_action_tokens[] = {
#define ACTION(id, token, ...) token,
#include "catalog/nvidia/actions.def"
#undef ACTION
};

const struct xid_action_row xid_actions[] = {
#define ACTION(id, token, ...) {__VA_ARGS__},
#include "catalog/nvidia/actions.def"
#undef ACTION
};

#define CERTAIN true
#define INFERRED false
#define IN_SERVICE(remedy) STATUS_HEALTHY, remedy, false
#define OUT(remedy, certainty) STATUS_UNHEALTHY, remedy, certainty
#define RESET_IT "Stop the GPU's jobs and reset it (nvidia-smi -r), or reboot."

const struct error_outcome xid_outcomes[OUTCOME_COUNT] = {
#define OUTCOME(id, ...) {__VA_ARGS__},
#include "catalog/nvidia/action_outcomes.def"
#undef OUTCOME
};

const struct xid_row *xid_find(uint32_t code)
{
    static const struct xid_row unlisted = {0, XID_UNCLASSIFIED, "not in the catalog"};
    return code >= 1 && code <= xid_row_count ? &xid_rows[code - 1] : &unlisted;
}

enum xid_outcome xid_recovery_outcome(uint64_t action)
{
    static const enum xid_outcome by_action[] = {
        OUTCOME_RECOVERY_NONE,      OUTCOME_RECOVERY_RESET,       OUTCOME_RECOVERY_REBOOT,
        OUTCOME_RECOVERY_DRAIN_P2P, OUTCOME_RECOVERY_DRAIN_RESET, OUTCOME_RECOVERY_IMEX,
    };
    return action < ARRAY_LEN(by_action) ? by_action[action] : OUTCOME_RECOVERY_UNKNOWN;
}

bool xid_recovery_is_reset(uint64_t action)
{
    enum xid_outcome outcome = xid_recovery_outcome(action);
    return outcome == OUTCOME_RECOVERY_RESET || outcome == OUTCOME_RECOVERY_DRAIN_RESET;
}

bool xid_plugin_ignores(uint32_t code)
{
    static const uint32_t ignored[] = {13, 31, 43, 45, 68, 109};
    for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
        if (ignored[i] == code)
            return true;
    return false;
}
