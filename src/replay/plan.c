/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/plan.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"

static const json_t *base_value(const struct plan *plan, enum setting_id id)
{
    return settings_value(&plan->base.settings, &settings_table[id]);
}

/* The GPUs that these settings can take out singly, assuming that the device plugin was running. */
static struct isolatable isolatable_of(const struct run_config *config)
{
    if (strcmp(run_config_text(config, SETTING_KUBERNETES_SCOPE), "gpu") != 0)
        return (struct isolatable){0};
    return (struct isolatable){run_config_flag(config, SETTING_KUBERNETES_PROXY) ? ~(gpu_set)0 : 0,
                               run_config_flag(config, SETTING_KUBERNETES_BY_LABEL)};
}

int plan_variant(struct plan *plan, const char *node, const struct variant **out, struct error *err)
{
    const json_t *groups = base_value(plan, SETTING_GROUPS);
    AUTO_FREE char *key = xcalloc(json_array_size(groups) + 2, 1);
    key[0] = ':';
    for (size_t i = 0; i < json_array_size(groups); i++)
        key[i + 1] =
            match_host(json_path_text(json_array_get(groups, i), GROUP_NODES), node) ? 'y' : 'n';
    if ((*out = map_get(&plan->variants, span_of(key))))
        return 0;

    struct variant *variant = xcalloc(1, sizeof *variant);
    struct run_config *config = &variant->config;
    variant->groups = STEAL(key);
    map_add(&plan->variants, variant->groups, variant);
    settings_copy(&config->settings, &plan->base.settings);
    settings_set(&config->settings, SETTING_NODE, json_string(node));
    int rc = run_config_complete(config, err);
    if (rc < 0)
        return rc;

    variant->isolatable = isolatable_of(config);
    variant->matcher = config->policy.pattern_count ? matcher_new(&config->policy) : NULL;
    *out = variant;
    return 0;
}

static void add_patterns(const json_t *records, struct policy *policy)
{
    for (size_t i = 0; i < json_array_size(records); i++) {
        const char *match = json_path_text(json_array_get(records, i), "match");
        policy->patterns = xgrow(policy->patterns, policy->pattern_count, sizeof *policy->patterns);
        policy->patterns[policy->pattern_count++] =
            (struct site_pattern){.match = match, .rule = {"site.any", "site"}};
    }
}

void plan_add_patterns(const struct plan *plan, struct policy *policy)
{
    const json_t *groups = base_value(plan, SETTING_GROUPS);
    add_patterns(base_value(plan, SETTING_PATTERNS), policy);
    for (size_t i = 0; i < json_array_size(groups); i++)
        add_patterns(json_path_at(json_array_get(groups, i), settings_table[SETTING_PATTERNS].key),
                     policy);
}

void plan_clear(struct plan *plan)
{
    size_t position = 0;
    for (struct variant *variant; (variant = map_next(&plan->variants, &position));) {
        matcher_free(variant->matcher);
        run_config_clear(&variant->config);
        free(variant->groups);
        free(variant);
    }
    map_clear(&plan->variants);
    run_config_clear(&plan->base);
}
