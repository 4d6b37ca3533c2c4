/* SPDX-License-Identifier: Apache-2.0 */
/* xid: the Xid policy: the catalog's action, its workflows, and the site's overrides. */
#pragma once

#include "catalog/nvidia/xid.h"
#include "judge/step.h"

void judge_xid(const struct judge_step *step);

/* The catalog's action, unless the settings replace it. */
enum xid_action policy_xid_action(const struct policy *policy, uint32_t code);

/* The GPU has been reset: ends the events that asked for it, up to the node's age given. */
void xid_end_cured_by_reset(const struct judge_step *step, const struct pci_address *pci,
                            int64_t before_age_ms);

/* An Xid's verdict under a new policy. Its line is no longer kept, so what was decoded from the
 * line remains unless the policy overrides it. */
struct verdict xid_verdict_again(const struct policy *policy, const struct fault *fault,
                                 struct verdict was);

/* xid_verdict_again() decides which Xids are unhealthy. This decides healthy against degraded. */
void xid_apply_settings(const struct judge_step *step, const struct policy *before,
                        struct fault *fault);

/* The verdict on one line, taken alone. With no words, it is the verdict on the bare code. */
struct verdict xid_verdict(const struct policy *policy, const struct gpu_error_seen *xid);

/* A fault's verdict, given the other Xids of its GPU. Those have their own findings, so this never
 * changes the status of a GPU or node. */
struct verdict xid_verdict_in_company(const struct node_state *state, const struct fault *fault);

static inline struct verdict outcome_verdict(enum xid_outcome outcome)
{
    const struct error_outcome *row = &xid_outcomes[outcome];
    return (struct verdict){row->status, row->remedy, row->certain, outcome, GPU_NVIDIA};
}
