/* SPDX-License-Identifier: Apache-2.0 */
#include "config/tuning.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"

static const json_t *tuning_of(const struct policy *policy, const char *rule)
{
    return json_path_find(policy->tunings, "name", rule);
}

enum rule_mode policy_mode(const struct policy *policy, const char *rule)
{
    int mode = text_index(rule_mode_names, json_path_text(tuning_of(policy, rule), "mode"));
    return mode < 0 ? MODE_ON : (enum rule_mode)mode;
}

int policy_status(const struct policy *policy, const char *rule)
{
    return text_index(status_names, json_path_text(tuning_of(policy, rule), "status"));
}

static struct limits default_limits(const struct rule *rule)
{
    struct limits limits = {rule->unit, rule->limit, rule->window_ms > 0, rule->window_ms};
    FOR_EACH_FIELD_RULE(row)
    {
        if (row->rule == rule)
            limits = (struct limits){rule->unit, field_rule_limit(row, NULL), row->window_ms > 0,
                                     row->window_ms};
    }
    return limits;
}

struct limits policy_limits(const struct policy *policy, const struct rule *rule)
{
    const json_t *tuning = rule->name ? tuning_of(policy, rule->name) : NULL;
    struct limits limits = default_limits(rule);
    if (json_path_at(tuning, "limit"))
        limits.limit = strtod(json_path_text(tuning, "limit"), NULL);
    limits.window_ms = entry_duration_ms(tuning, "window", limits.window_ms);
    return limits;
}

struct field_rule policy_field_rule(const struct policy *policy, const struct field_rule *row)
{
    struct limits limits = policy_limits(policy, row->rule);
    struct field_rule tuned = *row;
    tuned.window_ms = limits.window_ms;
    if (json_path_at(tuning_of(policy, row->rule->name), "limit")) {
        tuned.per_pcie_speed = false;
        tuned.limit =
            limits.limit / (row->test == TEST_RATE ? (double)tuned.window_ms / SECOND_MS : 1);
    }
    return tuned;
}

static int check_tuning(const struct policy *policy, const json_t *tuning, struct error *err)
{
    const char *name = json_path_text(tuning, "name");
    const struct rule *rule = policy_rule(policy, name);
    if (!rule->name)
        return error_set(err, -EINVAL, "there is no rule \"%s\"; the nearest is %s", name,
                         rule_nearest(name)->name);

    if (json_path_at(tuning, "status") && rule->status == STATUS_UNKNOWN)
        return error_set(err, -EINVAL,
                         "%s only reports that something is unknown, so it takes no status", name);

    struct limits own = default_limits(rule), set = policy_limits(policy, rule);
    if (json_path_at(tuning, "limit") && (!own.unit || set.limit < 0))
        return error_set(err, -EINVAL, "%s has no %slimit", name, own.unit ? "negative " : "");
    if (json_path_at(tuning, "window") && !own.has_window)
        return error_set(err, -EINVAL, "%s has no window", name);
    if (own.unit && own.has_window && set.window_ms < SECOND_MS)
        return error_set(err, -EINVAL, "%s needs a window of 1s or more", name);
    return 0;
}

/* If only metrics raise the rule, and the profile has none of its fields, returns one of them. */
static const struct field *find_missing_field(const struct policy *policy, const struct rule *rule)
{
    const struct field *missing = NULL;
    FOR_EACH_FIELD_RULE(row)
    {
        if (row->rule != rule || rule->read_by != SOURCE_GPU_METRICS)
            continue;
        missing = field_by_id(row->field).field;
        if (missing->profile <= policy->profile)
            return NULL;
    }
    return missing;
}

/* Every metric from an exporter is judged, so with an exporter a rule outside the profile may be
 * tuned. It may not be given `mode: on`, because the metric may never arrive. */
static int check_profile(const struct policy *policy, const json_t *tuning, struct error *err)
{
    const char *name = json_path_text(tuning, "name");
    const struct field *missing = find_missing_field(policy, policy_rule(policy, name));
    if (!missing || policy_mode(policy, name) != MODE_ON ||
        (policy->scrapes && !json_path_at(tuning, "mode")))
        return 0;
    return error_set(err, -EINVAL,
                     "%s reads %s, which is outside the profile %s; set gpu.profile to %s", name,
                     field_name((struct field_part){missing}).text, profile_names[policy->profile],
                     profile_names[missing->profile]);
}

/* Finds mistakes in any group, even another node's. It skips site rules, which the group may
 * add. */
static int check_group(const json_t *group, struct error *err)
{
    struct policy policy = {.tunings = json_object_get(group, settings_table[SETTING_RULES].key)};
    for (size_t i = 0; i < json_array_size(policy.tunings); i++) {
        const json_t *tuning = json_array_get(policy.tunings, i);
        if (!span_starts(span_of(json_path_text(tuning, "name")), "site.") &&
            check_tuning(&policy, tuning, err) < 0)
            return -EINVAL;
    }
    return 0;
}

int tuning_read(struct policy *policy, const struct settings *settings, struct error *err)
{
    const json_t *groups = settings_value(settings, &settings_table[SETTING_GROUPS]);
    for (size_t i = 0; i < json_array_size(groups); i++)
        if (check_group(json_array_get(groups, i), err) < 0)
            return settings_error(settings, SETTING_GROUPS, err);

    policy->tunings = settings_value(settings, &settings_table[SETTING_RULES]);
    for (size_t i = 0; i < json_array_size(policy->tunings); i++) {
        const json_t *tuning = json_array_get(policy->tunings, i);
        if (check_tuning(policy, tuning, err) < 0 || check_profile(policy, tuning, err) < 0)
            return settings_error(settings, SETTING_RULES, err);
    }
    return 0;
}
