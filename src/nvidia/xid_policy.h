/* SPDX-License-Identifier: Apache-2.0 */
/* xid_policy: what the policy in force makes of each Xid code, asked of the judge itself. */
#pragma once

#include "config/policy.h"

/* The verdict on a line that gives the code and nothing more. */
struct xid_ruling xid_policy_rule(const struct policy *policy, uint32_t code);

/* The rulings on the catalog's codes and any others that the policy names, in order. The caller
 * owns the result. */
struct xid_ruling *xid_policy_list(const struct policy *policy, size_t *out_count);
