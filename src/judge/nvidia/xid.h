/* SPDX-License-Identifier: Apache-2.0 */
/* xid: the Xid policy: the catalog's action, its workflows, and the site's overrides. */
#pragma once

#include "catalog/nvidia/xid.h"
#include "judge/step.h"

/* The catalog's action, unless the settings replace it. */
enum xid_action policy_xid_action(const struct policy *policy, uint32_t code);

/* The verdict on a line that has only the code. */
struct verdict xid_code_verdict(const struct policy *policy, uint32_t code);

/* Call it when the GPU has been reset. Ends the findings that asked for a reset and were last seen
 * by the node's age `before_age_ms`. */
void xid_end_after_reset(const struct judge_step *step, const struct pci_address *pci,
                         int64_t before_age_ms);

static inline struct verdict outcome_verdict(enum xid_outcome outcome)
{
    const struct error_outcome *row = &xid_outcomes[outcome];
    return (struct verdict){row->status, row->remedy, row->certain, outcome, GPU_NVIDIA};
}
