/* SPDX-License-Identifier: Apache-2.0 */
#include "config/tuning.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/value.h"

enum {
    METRIC_RULES_MAX = 32
};

/* gpu.promote and gpu.waive */

static const struct rule base_rule = {
    .about = "gpu",
    .read_by = SOURCE_GPU_METRICS,
    .next_step = "Follow your site's instructions for this metric.",
    .clears = "A reading within the limit.",
    .basis = "The setting gpu.promote.",
};

static int refuse_field(const char *name, struct error *err)
{
    const char *nearest = "";
    FOR_EACH_FIELD (field)
        if (!*nearest || text_distance(name, field->name) < text_distance(name, nearest))
            nearest = field->name;
    return error_set(err, -EINVAL, "no profile has a field \"%.80s\"; the nearest is %s", name,
                     field_spell(nearest, 0).text);
}

static const struct gpu_vendor *field_vendor(const struct field *wanted)
{
    FOR_EACH_GPU_VENDOR (vendor)
        for (const struct field *field = vendor->fields; field->name; field++)
            if (field == wanted)
                return vendor;
    abort();
}

static int read_field(const struct policy *policy, const char *name, struct field_rule *row,
                      struct error *err)
{
    const struct field *family = field_family_by_name(span_of(name));
    struct field_part target = family ? (struct field_part){family} : field_by_name(span_of(name));
    if (!target.field || target.field->profile == PROFILE_NONE)
        return refuse_field(name, err);
    if (target.field->profile > policy->profile)
        return error_set(err, -EINVAL, "%s is outside the profile %s; set gpu.profile to %s", name,
                         profile_names[policy->profile], profile_names[target.field->profile]);
    if (policy->scrapes ? !field_is_exported(target.field) : target.field->driver.way == WAY_NONE)
        return error_set(err, -EINVAL, "%s does not supply %s",
                         policy->scrapes ? "an exporter" : field_vendor(target.field)->library_name,
                         name);
    if (target.field->kind > KIND_COUNTER || field_id(target) == FIELD_LAST_ERROR)
        return error_set(err, -EINVAL, "%s is not a quantity, so it cannot have a limit", name);
    row->field = field_id(target);
    row->every_part = family != NULL;
    return 0;
}

static int read_test(const struct policy *policy, const json_t *record, struct field_rule *row,
                     struct error *err)
{
    const char *above = json_path_text(record, "above"), *below = json_path_text(record, "below");
    const char *rate = json_path_text(record, "rate");
    const struct field *field = field_by_id(row->field).field;
    if (!!*above + !!*below + !!*rate != 1)
        return error_set(err, -EINVAL, "give one of above, below and rate");

    duration_parse(json_path_text(record, "window"), &row->window_ms);
    if (!*rate) {
        row->test = *above ? TEST_ABOVE : TEST_BELOW;
        row->limit = strtod(*above ? above : below, NULL);
        return 0;
    }
    if (field->kind != KIND_COUNTER)
        return error_set(err, -EINVAL, "%s is a gauge, which has no rate; give above or below",
                         json_path_text(record, "field"));
    if (strchr(rate, '%') && strcmp(field->unit, "ns") != 0)
        return error_set(err, -EINVAL,
                         "a percentage is for a counter of time; write a rate such as 10/m");
    if (row->window_ms < SECOND_MS)
        return error_set(err, -EINVAL, "a rate needs a window of 1s or more");
    if (policy->scrapes && row->window_ms < MINUTE_MS)
        return error_set(
            err, -EINVAL,
            "an exporter's counters move in steps of 30s, so a rate needs a window of 1m or more");
    row->test = TEST_RATE;
    rate_parse(rate, &row->limit);
    return 0;
}

static int read_metric_rule(const struct policy *policy, const json_t *record,
                            struct metric_rule *metric_rule, struct error *err)
{
    text_format(metric_rule->name, sizeof metric_rule->name, "site.%s",
                json_path_text(record, "name"));
    if (policy_rule(policy, metric_rule->name)->name)
        return error_set(err, -EINVAL, "another of the site's rules has this name");

    metric_rule->models = json_path_at(record, "models");
    if (!json_array_size(metric_rule->models))
        return error_set(err, -EINVAL, "list the GPU models that it applies to, or all");
    for (size_t i = 0; i < json_array_size(metric_rule->models); i++) {
        const char *choice = json_path_string(json_array_get(metric_rule->models, i));
        if (!gpu_choice_is_valid(choice))
            return error_set(
                err, -EINVAL,
                "\"%.40s\" is not a model such as h100, a generation such as hopper, a "
                "pattern such as *RTX*, or all",
                choice);
    }

    metric_rule->rule = base_rule;
    metric_rule->rule.name = metric_rule->name;
    metric_rule->rule.status = text_index(status_names, json_path_text(record, "status"));
    metric_rule->rule.remedy = text_index(remedy_names, json_path_text(record, "remedy"));
    metric_rule->rule.summary = json_path_text(record, "summary");
    metric_rule->row.rule = &metric_rule->rule;
    int rc = read_field(policy, json_path_text(record, "field"), &metric_rule->row, err);
    return rc < 0 ? rc : read_test(policy, record, &metric_rule->row, err);
}

static bool is_named_by(struct field_part target, const char *pattern)
{
    struct field_part named = field_by_name(span_of(pattern));
    return (named.field == target.field && named.part == target.part) ||
           fnmatch(pattern, field_name(target).text, 0) == 0;
}

static int check_waiver(const char *pattern, struct error *err)
{
    FOR_EACH_FIELD (field)
        for (unsigned part = 0; part < field->parts; part++)
            if (is_named_by((struct field_part){field, part}, pattern))
                return 0;
    return refuse_field(pattern, err);
}

static int read_metric_rules(struct policy *policy, const struct settings *settings,
                             struct error *err)
{
    const json_t *records = settings_value(settings, &settings_table[SETTING_GPU_PROMOTE]);
    size_t count = json_array_size(records);
    if (count > METRIC_RULES_MAX) {
        error_write(err, "more than %d entries", METRIC_RULES_MAX);
        return settings_error(settings, SETTING_GPU_PROMOTE, err);
    }

    policy->metric_rules = xcalloc(count, sizeof *policy->metric_rules);
    for (; policy->metric_rule_count < count; policy->metric_rule_count++) {
        const json_t *record = json_array_get(records, policy->metric_rule_count);
        if (read_metric_rule(policy, record, &policy->metric_rules[policy->metric_rule_count],
                             err) < 0) {
            error_prefix(err, "%s", json_path_text(record, "name"));
            return settings_error(settings, SETTING_GPU_PROMOTE, err);
        }
    }

    policy->waived = settings_value(settings, &settings_table[SETTING_GPU_WAIVE]);
    for (size_t i = 0; i < json_array_size(policy->waived); i++)
        if (check_waiver(json_path_string(json_array_get(policy->waived, i)), err) < 0)
            return settings_error(settings, SETTING_GPU_WAIVE, err);
    return 0;
}

bool metric_rule_covers(const struct metric_rule *metric_rule, const char *product)
{
    for (size_t i = 0; i < json_array_size(metric_rule->models); i++)
        if (gpu_product_is_among(product, json_path_string(json_array_get(metric_rule->models, i))))
            return true;
    return false;
}

bool policy_waives(const struct policy *policy, struct field_part field)
{
    for (size_t i = 0; i < json_array_size(policy->waived); i++)
        if (is_named_by(field, json_path_string(json_array_get(policy->waived, i))))
            return true;
    return false;
}

/* rules */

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
    FOR_EACH_FIELD_RULE (row) {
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
    FOR_EACH_FIELD_RULE (row) {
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
    if (read_metric_rules(policy, settings, err) < 0)
        return -EINVAL;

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
