/* SPDX-License-Identifier: Apache-2.0 */
/* xid_policy: asks the judge how the current policy classifies each Xid code. */
#pragma once

#include "catalog/nvidia/xid.h"
#include "config/policy.h"

/* How the policy classifies one Xid code. */
struct xid_ruling {
    uint32_t code;
    enum xid_action action;
    enum xid_outcome outcome;
    enum status status;
    enum remedy remedy;
    bool certain, enforced;
};

/* The verdict on a line that gives the code and nothing more. */
struct xid_ruling xid_policy_rule(const struct policy *policy, uint32_t code);

/* The rulings on the catalog's codes and any others that the policy names, in order. The caller
 * owns the result. */
struct xid_ruling *xid_policy_list(const struct policy *policy, size_t *out_count);
