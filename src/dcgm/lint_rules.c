/* SPDX-License-Identifier: Apache-2.0 */
/* Checks a Prometheus rule: that its DCGM fields will exist, and that it uses each according to the
 * field's type. */
#include "base/text.h"
#include "dcgm/lint.h"
#include "dcgm/promql.h"

struct rule_check {
    struct lint *lint;
    const struct excerpt *rule;
    const struct map *recorded; /* the names of the file's recording rules */
    const char *counted;        /* the expression's lines are counted up to here */
    size_t line;
};

#define NOTE(check, severity, format, ...)                           \
    lint_note((check)->lint, severity, (check)->line, "%s: " format, \
              (check)->rule->name ? (check)->rule->name : "a rule", __VA_ARGS__)

static void move_to(struct rule_check *check, const char *place)
{
    for (; check->rule->keeps_lines && check->counted < place; check->counted++)
        check->line += *check->counted == '\n';
}

static void check_availability(const struct rule_check *check, const struct dcgm_name *name)
{
    const struct exporter_plan *plan = &check->lint->plan;
    const struct field *field = name->known.field;
    const char *text = name->spelling.text;

    if (plan->profile != PROFILE_NONE && (!field || field->profile > plan->profile)) {
        bool is_deeper = field && field->profile != PROFILE_NONE;
        NOTE(check, SEVERITY_ERROR, "%s is outside the profile %s; %s has it", text,
             profile_names[plan->profile], is_deeper ? profile_names[field->profile] : "none");
    } else if (field && plan->model && name->known.part >= field_parts_on(field, plan->model)) {
        NOTE(check, SEVERITY_WARNING, "the model %s does not have %s", plan->model->name, text);
    } else if (field && plan->profile != PROFILE_NONE) {
        struct field_name served = field_spell(exporter_plan_name(plan, field), name->known.part);
        enum missing missing = exporter_plan_missing(plan, field);
        if (missing)
            NOTE(check, SEVERITY_ERROR, "%s", exporter_plan_explain(plan, field, missing).text);
        else if (strcmp(served.text, text) != 0)
            NOTE(check, SEVERITY_ERROR, "the profile serves %s under the name %s", text,
                 served.text);
    }
}

static void check_meaning(const struct rule_check *check, const struct dcgm_name *name,
                          const struct metric_use *use)
{
    static const char *const for_counters[] = {"rate", "irate", "increase", "resets", NULL};
    static const char *const for_gauges[] = {"delta", "idelta", "deriv", NULL};
    const char *text = name->spelling.text, *type = dcgm_name_type(name);
    int kind = type ? text_index(field_kind_names, type) : -1;
    char function[32];
    text_copy(function, sizeof function, use->over_time);
    bool needs_counter = text_index(for_counters, function) >= 0;
    bool needs_gauge = text_index(for_gauges, function) >= 0;

    if (kind == KIND_LABEL)
        NOTE(check, SEVERITY_ERROR, "%s is a label, and has no series of its own", text);
    else if (name->id == FIELD_LAST_ERROR && (needs_counter || needs_gauge))
        NOTE(check, SEVERITY_ERROR, "%s() of %s means nothing: it holds the last Xid's code",
             function, text);
    else if (kind == KIND_GAUGE && needs_counter)
        NOTE(check, SEVERITY_ERROR, "%s() needs a counter, and %s is a gauge", function, text);
    else if (kind == KIND_COUNTER && needs_gauge)
        NOTE(check, SEVERITY_WARNING, "%s() misreads a reset of the counter %s; use increase()",
             function, text);
    else if (name->id == FIELD_CLOCK_EVENTS && use->compared)
        NOTE(check, SEVERITY_WARNING,
             "%s is compared as a number, but its bits for idle and the power cap are normal",
             text);
}

static void check_use(void *context, const struct metric_use *use)
{
    struct rule_check *check = context;
    struct lint *lint = check->lint;
    if (lint_is_full(lint) || span_find(use->name, ":") || map_get(check->recorded, use->name))
        return;
    if (!span_starts(use->name, "DCGM_") && !span_starts(use->name, "dcgm_fi_") &&
        !name_index_find(&lint->index, use->name))
        return;

    move_to(check, use->name.at);
    struct error err;
    const struct dcgm_name *name = lint_look_up(lint, use->name, &err);
    if (!name) {
        NOTE(check, SEVERITY_ERROR, "%s", err.text);
        return;
    }
    check_availability(check, name);
    check_meaning(check, name, use);
}

void lint_rule(struct lint *lint, const struct excerpt *rule, const struct map *recorded)
{
    struct rule_check check = {lint, rule, recorded, rule->text, rule->line};
    struct error err;
    if (promql_scan(span_of(rule->text), check_use, &check, &err) < 0)
        NOTE(&check, SEVERITY_ERROR, "%s", err.text);
}
