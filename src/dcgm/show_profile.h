/* SPDX-License-Identifier: Apache-2.0 */
/* show_profile: what a profile holds and costs, and which rules it feeds. The caller owns any JSON.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "dcgm/exporter_plan.h"

extern const char *const profile_summaries[];

void show_profile(FILE *out, const struct exporter_plan *plan, size_t gpus);
json_t *profile_json(const struct exporter_plan *plan, size_t gpus);

/* Each profile in the place of the recipe's own. */
void show_profiles(FILE *out, struct exporter_plan plan, size_t gpus);
json_t *profiles_json(struct exporter_plan plan, size_t gpus);

/* `listed_at` is as for exporter_plan_support(). */
json_t *rule_supports_json(const struct exporter_plan *plan, const size_t *listed_at);

/* Prints those of rule_supports_json() that work, or those that do not; or nothing if there are
 * none. */
void show_rule_supports(FILE *out, const json_t *supports, bool working);
