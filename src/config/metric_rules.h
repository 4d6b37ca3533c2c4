/* SPDX-License-Identifier: Apache-2.0 */
/* metric_rules: the settings that give a GPU metric a say in health, or excuse its absence. */
#pragma once

#include "config/policy.h"

enum {
    METRIC_RULES_MAX = 32
};

/* Adds them to a policy that has its profile. Fails if a rule is incomplete, or needs a field that
 * the profile does not collect. */
int metric_rules_read(struct policy *policy, const struct settings *settings, struct error *err);

/* Whether the promotion holds for the GPU that the driver calls `product`. */
bool metric_rule_covers(const struct metric_rule *metric_rule, const char *product);

bool policy_waives(const struct policy *policy, struct field_part field);
