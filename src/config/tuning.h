/* SPDX-License-Identifier: Apache-2.0 */
/* tuning: the site's changes to a rule: turned off, set to report only, or given other figures. */
#pragma once

#include "config/policy.h"

enum rule_mode {
    MODE_ON,
    MODE_REPORT,
    MODE_OFF,
};

/* What a rule has that can be set. Either may be absent. */
struct limits {
    const char *unit; /* of the limit; NULL if it has none */
    double limit;     /* NaN if it depends on the model */
    bool has_window;
    int64_t window_ms;
};

/* Fails if an entry names no rule, or a figure that its rule does not have. */
int tuning_read(struct policy *policy, const struct settings *settings, struct error *err);

enum rule_mode policy_mode(const struct policy *policy, const char *rule);

/* The status that the site gives the rule; or -1. */
int policy_status(const struct policy *policy, const char *rule);

/* The rule's own figures, or the site's. */
struct limits policy_figures(const struct policy *policy, const struct rule *rule);

/* The row with those figures. */
struct field_rule policy_field_rule(const struct policy *policy, const struct field_rule *row);
