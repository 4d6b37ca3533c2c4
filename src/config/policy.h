/* SPDX-License-Identifier: Apache-2.0 */
/* policy: holds the settings in the form that the judge needs. It borrows their strings. */
#pragma once

#include "catalog/gpu/vendor.h"
#include "config/settings.h"
#include "model/gpu_snapshot.h"

#define PLUGIN_DISABLE_VARIABLE "DP_DISABLE_HEALTHCHECKS"
#define PLUGIN_ENABLE_VARIABLE "DP_ENABLE_HEALTHCHECKS"

struct code_set {
    bool all;
    uint32_t *codes;
    size_t count;
};

struct reclassified_code {
    uint32_t code;
    unsigned action; /* an index into the setting's actions */
};

struct site_pattern {
    char name[RULE_NAME_SIZE];
    const char *match;
    struct rule rule;
};

struct metric_rule {
    char name[RULE_NAME_SIZE];
    const json_t *models;
    struct rule rule;
    struct field_rule row;
};

struct share {
    size_t amount;
    bool percent;
};

struct repair_policy {
    bool resets, reboots, proves, confined;
    uint32_t attempts;
    int64_t settle_ms;
};

struct policy {
    struct code_set ignored, enforced;
    struct reclassified_code *reclassified;
    size_t reclassified_count;
    enum status unclassified;
    struct reading gpus_expected;
    int64_t probation_ms, grace_ms;
    struct share budget;
    bool budgeted; /* a scheduler is in use, so inferred findings need the budget's approval */
    bool dry_run;
    struct repair_policy repair;
    const char *root; /* of the node's /sys */
    struct site_pattern *patterns;
    size_t pattern_count;

    enum profile profile;
    bool scrapes; /* the metrics come from an exporter, not from the driver */
    struct metric_rule *metric_rules;
    size_t metric_rule_count;
    const json_t *waived; /* patterns for fields' names */

    const json_t *tunings;
    json_t *expected; /* see config/expected.h */
};

void policy_init(struct policy *policy, const struct settings *settings);
void policy_clear(struct policy *policy);

/* Adds the codes in one of the device plugin's environment variables. Like the plugin, it skips bad
 * items and keeps the rest. It then returns an error that names the first bad item. */
int code_set_add_plugin_list(struct code_set *set, const char *list, struct error *err);

bool code_set_has(const struct code_set *set, uint32_t code);

/* Finds a built-in or site rule. For any other name, such as that of a removed site rule, returns a
 * generic rule whose name is NULL. */
const struct rule *policy_rule(const struct policy *policy, const char *name);
