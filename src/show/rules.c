/* SPDX-License-Identifier: Apache-2.0 */
#include "show/rules.h"

#include <math.h>

#include "base/clock.h"
#include "base/json_path.h"

static json_t *limits_json(struct limits limits)
{
    return json_pack("{so? ss? ss?}", "limit",
                     limits.unit && !isnan(limits.limit) ? json_real(limits.limit) : NULL, "unit",
                     limits.unit, "window",
                     limits.has_window ? duration_format(limits.window_ms).text : NULL);
}

json_t *rule_json(const struct policy *policy, const struct rule *rule)
{
    json_t *tuning = json_path_find(policy->tunings, "name", rule->name);
    // clang-format off
    return json_pack("{ss ss ss sb ss ss ss ss ss so sO?}",
        "rule", rule->name,
        "summary", rule->summary,
        "status", status_names[rule->status],
        "certain", rule->certain,
        "remedy", remedy_names[rule->remedy],
        "basis", rule->basis,
        "next_step", rule->next_step,
        "clears", rule->clears,
        "mode", rule_mode_names[policy_mode(policy, rule->name)],
        "defaults", limits_json(policy_limits(&(struct policy){0}, rule)),
        "set", tuning);
    // clang-format on
}

void show_limits(FILE *out, struct limits limits)
{
    if (limits.unit && isnan(limits.limit))
        fprintf(out, "; limit by model, in %s", limits.unit);
    else if (limits.unit)
        fprintf(out, "; limit %g %s", limits.limit, limits.unit);
    if (limits.has_window)
        fprintf(out, "; window %s", duration_format(limits.window_ms).text);
}

static void show_rule(FILE *out, const json_t *rule)
{
    const json_t *defaults = json_path_at(rule, "defaults"),
                 *limit = json_path_at(defaults, "limit");
    struct limits limits = {json_string_value(json_path_at(defaults, "unit")),
                            json_is_number(limit) ? json_number_value(limit) : NAN};
    limits.has_window = duration_parse(json_path_text(defaults, "window"), &limits.window_ms);
    const char *certainty =
        json_is_true(json_path_at(rule, "certain")) ? ", certain" : ", inferred";

    fprintf(out, "%s: %s\n  default  %s%s; remedy %s", json_path_text(rule, "rule"),
            json_path_text(rule, "summary"), json_path_text(rule, "status"),
            json_path_equals(rule, "status", "unhealthy") ? certainty : "",
            json_path_text(rule, "remedy"));
    show_limits(out, limits);

    const char *key, *separator = "\n  set     ";
    const json_t *value;
    json_object_foreach (json_path_at(rule, "set"), key, value) {
        if (strcmp(key, "name") == 0)
            continue;
        fprintf(out, "%s %s %s", separator, key, json_path_string(value));
        separator = ";";
    }
    fprintf(out, "\n  basis    %s\n", json_path_text(rule, "basis"));
}

void show_rules(FILE *out, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        fputs(i ? "\n" : "", out);
        show_rule(out, json_array_get(list, i));
    }
}
