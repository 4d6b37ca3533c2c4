/* SPDX-License-Identifier: Apache-2.0 */
/* tuning: reads a site's changes to the rules. The setting `rules` turns a rule off, makes it
 * report only, or changes its status, limit or window. gpu.promote makes rules from GPU metrics,
 * and gpu.waive allows metrics to be absent. */
#pragma once

#include "config/policy.h"

enum rule_mode {
    MODE_ON,
    MODE_REPORT,
    MODE_OFF,
};

/* A rule's limit and window. A rule may lack either. */
struct limits {
    const char *unit; /* of the limit; NULL if it has none */
    double limit;     /* NaN if it depends on the model */
    bool has_window;
    int64_t window_ms;
};

/* Adds the three settings to a policy whose profile is already set. Fails if an entry is
 * incomplete, or needs a rule, field, limit or window that does not exist. */
int tuning_read(struct policy *policy, const struct settings *settings, struct error *err);

enum rule_mode policy_mode(const struct policy *policy, const char *rule);

/* Returns the status that the site has set for the rule, or -1. */
int policy_status(const struct policy *policy, const char *rule);

/* Returns the rule's limit and window, with the site's changes. */
struct limits policy_limits(const struct policy *policy, const struct rule *rule);

/* Returns a copy of the row with the site's limit and window. */
struct field_rule policy_field_rule(const struct policy *policy, const struct field_rule *row);

/* Whether the rule applies to the GPU model that the driver calls `product`. */
bool metric_rule_covers(const struct metric_rule *metric_rule, const char *product);

bool policy_waives(const struct policy *policy, struct field_part field);
