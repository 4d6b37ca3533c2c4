/* SPDX-License-Identifier: Apache-2.0 */
#include "config/policy.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"

static const struct rule site_rule = {
    .about = "site",
    .summary = "a site pattern matched",
    .next_step = "Follow your site's instructions for this message.",
    .clears = "A reboot.",
    .basis = "The setting patterns.",
};

static void code_set_add(struct code_set *set, uint32_t code)
{
    set->codes = xgrow(set->codes, set->count, sizeof *set->codes);
    set->codes[set->count++] = code;
}

bool code_set_has(const struct code_set *set, uint32_t code)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->codes[i] == code)
            return true;
    return set->all;
}

int code_set_add_plugin_list(struct code_set *set, const char *list, struct error *err)
{
    static const char *const everything[] = {"all", "xids", NULL};
    int rc = 0;

    for (struct span rest = span_of(list ? list : ""); !span_empty(rest);) {
        struct span item = span_trim(span_take_field(&rest, ','));
        char word[8];
        text_copy(word, sizeof word, item);
        uint64_t code = 0;
        bool numeric = span_to_number(item, &code);

        if (text_index(everything, word) >= 0 || (numeric && code == 0)) /* 0 also means all */
            set->all = true;
        else if (numeric && code <= ERROR_CODE_MAX)
            code_set_add(set, (uint32_t)code);
        else if (!span_empty(item) && rc == 0)
            rc = error_set(err, -EINVAL, "skipping \"%.*s\", which is not an Xid code",
                           SPAN_ARGS(span_head(item, 60)));
    }
    return rc;
}

static void read_code_set(struct code_set *set, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (json_is_integer(item))
            code_set_add(set, (uint32_t)json_integer_value(item));
        else
            set->all = true;
    }
}

static void read_reclassified(struct policy *policy, json_t *actions)
{
    const char *code;
    const json_t *token;
    policy->reclassified = xcalloc(json_object_size(actions), sizeof *policy->reclassified);
    json_object_foreach (actions, code, token)
        policy->reclassified[policy->reclassified_count++] = (struct reclassified_code){
            .code = (uint32_t)strtoul(code, NULL, 10),
            .action = text_index(settings_table[SETTING_XID_RECLASSIFY].actions,
                                 json_string_value(token)),
        };
}

static void read_patterns(struct policy *policy, const json_t *records)
{
    policy->pattern_count = json_array_size(records);
    policy->patterns = xcalloc(policy->pattern_count, sizeof *policy->patterns);

    for (size_t i = 0; i < policy->pattern_count; i++) {
        const json_t *record = json_array_get(records, i);
        struct site_pattern *pattern = &policy->patterns[i];
        text_format(pattern->name, sizeof pattern->name, "site.%s", json_path_text(record, "name"));
        pattern->match = json_path_text(record, "match");
        pattern->rule = site_rule;
        pattern->rule.name = pattern->name;
        pattern->rule.status = text_index(status_names, json_path_text(record, "status"));
        pattern->rule.remedy = text_index(remedy_names, json_path_text(record, "remedy"));
        pattern->rule.summary = json_path_text(record, "summary");
    }
}

static struct share read_share(const json_t *value)
{
    if (json_is_string(value))
        return (struct share){strtoul(json_string_value(value), NULL, 10), true};
    return (struct share){(size_t)json_integer_value(value)};
}

static struct repair_policy read_repair(const struct settings *settings)
{
    return (struct repair_policy){
        .resets = settings_flag(settings, SETTING_REPAIR_RESET_GPU),
        .reboots = settings_flag(settings, SETTING_REPAIR_REBOOT),
        .proves = settings_text(settings, SETTING_REPAIR_PROOF_COMMAND) != NULL,
        .confined = strcmp(settings_text(settings, SETTING_REPAIR_SCOPE), "gpu") == 0,
        .attempts = (uint32_t)settings_number(settings, SETTING_REPAIR_ATTEMPTS),
        .settle_ms = settings_duration_ms(settings, SETTING_REPAIR_SETTLE),
    };
}

void policy_init(struct policy *policy, const struct settings *settings)
{
    const struct setting *table = settings_table;
    const json_t *expected = settings_value(settings, &table[SETTING_GPU_EXPECT]);

    *policy = (struct policy){
        .unclassified = text_index(status_names, settings_text(settings, SETTING_XID_UNCLASSIFIED)),
        .gpus_expected = {json_is_integer(expected), (uint64_t)json_integer_value(expected)},
        .probation_ms = settings_duration_ms(settings, SETTING_RECOVERY_PROBATION),
        .grace_ms = settings_duration_ms(settings, SETTING_RECOVERY_GRACE),
        .budget = read_share(settings_value(settings, &table[SETTING_BUDGET_NODES])),
        .budgeted = settings_flag(settings, SETTING_SLURM_ENABLED) ||
                    settings_flag(settings, SETTING_KUBERNETES_ENABLED) ||
                    settings_flag(settings, SETTING_KUBERNETES_PROXY),
        .root = settings_text(settings, SETTING_ROOT),
        .expected = expected_make(settings),
        .dry_run = settings_flag(settings, SETTING_DRY_RUN),
        .repair = read_repair(settings),
    };
    const char *profile = settings_text(settings, SETTING_GPU_PROFILE);
    policy->scrapes = settings_text(settings, SETTING_GPU_EXPORTER_URL) != NULL;
    policy->profile = policy->scrapes ? PROFILE_BASELINE : PROFILE_EXTENDED_HEALTH;
    if (profile)
        policy->profile = text_index(profile_names, profile);
    read_code_set(&policy->ignored, settings_value(settings, &table[SETTING_XID_IGNORE]));
    read_code_set(&policy->enforced, settings_value(settings, &table[SETTING_XID_ENFORCE]));
    read_reclassified(policy, settings_value(settings, &table[SETTING_XID_RECLASSIFY]));
    read_patterns(policy, settings_value(settings, &table[SETTING_PATTERNS]));
}

void policy_clear(struct policy *policy)
{
    free(policy->ignored.codes);
    free(policy->enforced.codes);
    free(policy->reclassified);
    free(policy->patterns);
    free(policy->metric_rules);
    json_decref(policy->expected);
    *policy = (struct policy){0};
}

const struct rule *policy_rule(const struct policy *policy, const char *name)
{
    const struct rule *rule = rule_find(name);
    for (size_t i = 0; !rule && i < policy->pattern_count; i++)
        if (strcmp(policy->patterns[i].name, name) == 0)
            rule = &policy->patterns[i].rule;
    for (size_t i = 0; !rule && i < policy->metric_rule_count; i++)
        if (strcmp(policy->metric_rules[i].name, name) == 0)
            rule = &policy->metric_rules[i].rule;
    return rule ? rule : &site_rule;
}
