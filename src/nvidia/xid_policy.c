/* SPDX-License-Identifier: Apache-2.0 */
#include "nvidia/xid_policy.h"

#include "judge/nvidia/xid.h"

struct xid_ruling xid_policy_rule(const struct policy *policy, uint32_t code)
{
    struct verdict verdict = xid_verdict(policy, &(struct gpu_error_seen){.code = code});
    return (struct xid_ruling){
        .code = code,
        .action = policy_xid_action(policy, code),
        .outcome = verdict.outcome,
        .status = verdict.status,
        .remedy = verdict.remedy,
        .certain = verdict.certain && verdict.status == STATUS_UNHEALTHY,
        .enforced = code_set_has(&policy->enforced, code),
    };
}

struct xid_ruling *xid_policy_list(const struct policy *policy, size_t *out_count)
{
    AUTO_FREE bool *named = xcalloc(ERROR_CODE_MAX + 1, sizeof *named);
    for (size_t i = 0; i < policy->ignored.count; i++)
        named[policy->ignored.codes[i]] = true;
    for (size_t i = 0; i < policy->enforced.count; i++)
        named[policy->enforced.codes[i]] = true;
    for (size_t i = 0; i < policy->reclassified_count; i++)
        named[policy->reclassified[i].code] = true;

    struct xid_ruling *rulings = NULL;
    size_t count = 0;
    for (uint32_t code = 1; code <= ERROR_CODE_MAX; code++) {
        if (code > xid_row_count && !named[code])
            continue;
        rulings = xgrow(rulings, count, sizeof *rulings);
        rulings[count++] = xid_policy_rule(policy, code);
    }
    *out_count = count;
    return rulings;
}
