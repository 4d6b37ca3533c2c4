/* SPDX-License-Identifier: Apache-2.0 */
/* rules: shows a rule's defaults, and the changes that the settings make. */
#pragma once

#include <stdio.h>

#include "config/tuning.h"

/* The caller owns the result. */
json_t *rule_json(const struct policy *policy, const struct rule *rule);

void show_rules(FILE *out, const json_t *list);

/* Adds "; limit 2 losses; window 1h" to a line, or as much of that as the rule has. */
void show_limits(FILE *out, struct limits limits);
