/* SPDX-License-Identifier: Apache-2.0 */
/* metric_rules: reads gpu.promote, which makes rules from GPU metrics, and gpu.waive, which allows
 * metrics to be absent. */
#pragma once

#include "config/policy.h"

enum {
    METRIC_RULES_MAX = 32
};

/* Adds both settings to a policy whose profile is already set. Fails if a rule is incomplete, or
 * needs a field that the profile does not collect. */
int metric_rules_read(struct policy *policy, const struct settings *settings, struct error *err);

/* Whether the rule applies to the GPU model that the driver calls `product`. */
bool metric_rule_covers(const struct metric_rule *metric_rule, const char *product);

bool policy_waives(const struct policy *policy, struct field_part field);
