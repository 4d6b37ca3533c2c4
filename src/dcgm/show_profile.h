/* SPDX-License-Identifier: Apache-2.0 */
/* show_profile: prints a profile's fields, its number of series and the rules that it supports. The
 * caller owns any JSON that is returned. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "config/policy.h"
#include "dcgm/exporter_plan.h"

extern const char *const profile_summaries[];

void show_profile(FILE *out, const struct exporter_plan *plan, size_t gpus);
json_t *profile_json(const struct exporter_plan *plan, size_t gpus);

/* These list every profile, and ignore plan.profile. */
void show_profiles(FILE *out, struct exporter_plan plan, size_t gpus);
json_t *profiles_json(struct exporter_plan plan, size_t gpus);

/* Lists the rules that read a field, each by its row with the lowest `missing`. `listed_at` is as
 * for exporter_plan_support(). */
json_t *rule_supports_json(const struct exporter_plan *plan, const size_t *listed_at);

/* Prints the entries of rule_supports_json() whose "works" equals `working`, if there are any. */
void show_rule_supports(FILE *out, const json_t *supports, bool working);

/* Prints the plan as Prometheus rules, for sites that run no agent. `policy` decides which Xids
 * make a GPU unhealthy. */
void show_alerts(FILE *out, const struct exporter_plan *plan, const struct policy *policy);
