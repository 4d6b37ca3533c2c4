/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/show_profile.h"

#include "base/json_path.h"
#include "base/text.h"

const char *const profile_summaries[] = {
    [PROFILE_BASELINE] = "what NVIDIA's default file lists, and so what AKS's exporter supplies",
    [PROFILE_EXTENDED_HEALTH] = "adds ECC, pending repairs, link state, slowdown and recovery",
    [PROFILE_DEEP_DIAGNOSTICS] = "adds per-link and raw counters, and time spent throttled",
};

static json_t *rule_support_json(const struct exporter_plan *plan, struct rule_support support)
{
    const struct field_rule *row = support.row;
    json_t *names = json_pack("[s]", exporter_plan_name(plan, field_by_id(row->field).field));
    if (row->plus_field)
        json_array_append_new(
            names, json_string(exporter_plan_name(plan, field_by_id(row->plus_field).field)));
    struct phrase why = {""};
    if (support.missing)
        why = exporter_plan_explain(plan, support.missing_field, support.missing);
    return json_pack("{ss sb so ss? ss? sb}", "rule", row->rule->name, "works", !support.missing,
                     "fields", names, "lack",
                     support.missing ? missing_names[support.missing] : NULL, "reason",
                     support.missing ? why.text : NULL, "probed", row->probed);
}

json_t *rule_supports_json(const struct exporter_plan *plan, const size_t *listed_at)
{
    json_t *list = json_array();
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
        struct rule_support best = {NULL};
        for (const struct field_rule *row = nvidia_field_rules; row->rule; row++) {
            if (row->rule != rule)
                continue;
            struct rule_support support = exporter_plan_support(plan, row, listed_at);
            if (!best.row || support.missing < best.missing)
                best = support;
        }
        if (best.row)
            json_array_append_new(list, rule_support_json(plan, best));
    }
    return list;
}

void show_rule_supports(FILE *out, const json_t *supports, bool working)
{
    const char *heading = working ? "\nRules that can work:\n" : "\nRules that cannot work:\n";
    for (size_t i = 0; i < json_array_size(supports); i++) {
        const json_t *support = json_array_get(supports, i);
        if (json_is_true(json_path_at(support, "works")) != working)
            continue;
        const char *rule = json_path_text(support, "rule");
        bool probed = !working && json_is_true(json_path_at(support, "probed"));
        fprintf(out, "%s  %-21s%s%s\n", heading, rule,
                working ? rule_find(rule)->summary : json_path_text(support, "reason"),
                probed ? "; the agent's probe covers it" : "");
        heading = "";
    }
}

/* Whether the field is in the profile and the model has it, from any source. */
static bool is_within(const struct exporter_plan *plan, const struct field *field)
{
    enum missing missing = exporter_plan_missing(plan, field);
    return missing != MISSING_PROFILE && missing != MISSING_MODEL;
}

static json_t *fields_json(const struct exporter_plan *plan)
{
    json_t *list = json_array();
    for (const struct field *field = nvidia_fields; field->name; field++) {
        enum missing missing = exporter_plan_missing(plan, field);
        size_t parts = is_within(plan, field) ? exporter_plan_model_parts(plan, field) : 0;
        for (unsigned part = 0; part < parts; part++)
            json_array_append_new(
                list,
                json_pack("{si ss ss ss ss sb sb ss? sb}", "id", field->ids[part], "name",
                          field_spell(exporter_plan_name(plan, field), part).text, "type",
                          field_type(field), "unit", field->unit, "profile",
                          profile_names[field->profile], "required", field->flags & FIELD_REQUIRED,
                          "exporter", exporter_plan_parts(plan, field) > 0, "lack",
                          missing ? missing_names[missing] : NULL, "agent",
                          exporter_plan_agent_serves(plan, field)));
    }
    return list;
}

static json_t *totals_json(const struct exporter_plan *plan, size_t gpus)
{
    return json_pack("{ss ss ss? si ss sb si si si}", "profile", profile_names[plan->profile],
                     "summary", profile_summaries[plan->profile], "gpu",
                     plan->model ? plan->model->name : NULL, "gpus", (int)gpus, "exporter",
                     dcgm_release_format(plan->release).text, "beside_aks", plan->beside_aks,
                     "exporter_fields", (int)exporter_plan_field_count(plan), "series",
                     (int)(gpus * exporter_plan_series(plan).exporter), "agent_series",
                     (int)(gpus * exporter_plan_series(plan).agent));
}

json_t *profile_json(const struct exporter_plan *plan, size_t gpus)
{
    json_t *profile = totals_json(plan, gpus);
    json_object_set_new(profile, "fields", fields_json(plan));
    json_object_set_new(profile, "rules", rule_supports_json(plan, NULL));
    return profile;
}

json_t *profiles_json(struct exporter_plan plan, size_t gpus)
{
    json_t *list = json_array();
    for (plan.profile = 0; plan.profile < PROFILE_NONE; plan.profile++)
        json_array_append_new(list, totals_json(&plan, gpus));
    return list;
}

static void show_field(FILE *out, const struct exporter_plan *plan, const struct field *field)
{
    static const char *const suppliers[2][2] = {{"neither", "agent"}, {"exporter", "both"}};
    bool exported = exporter_plan_parts(plan, field) > 0;
    bool from_aks = exporter_plan_is_from_aks(plan, field);
    fprintf(out, "  %-60s%-9s%-12s%6zu  %s%s\n", exporter_plan_name(plan, field), field_type(field),
            field->unit, field->kind == KIND_LABEL ? 0 : exporter_plan_model_parts(plan, field),
            from_aks ? "AKS" : suppliers[exported][exporter_plan_agent_serves(plan, field)],
            field->flags & FIELD_REQUIRED ? ", required" : "");
}

void show_profile(FILE *out, const struct exporter_plan *plan, size_t gpus)
{
    fprintf(out, "%s\n\n  %-60s%-9s%-12s%6s  %s\n", exporter_plan_title(plan).text, "FIELD", "TYPE",
            "UNIT", "SERIES", "FROM");
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (is_within(plan, field))
            show_field(out, plan, field);

    fprintf(out,
            "\nSeries for %zu GPU%s%s:\n"
            "  %zu from the exporter, whose file lists %zu fields\n"
            "  %zu from the agent, with gpu.export\n",
            gpus, plural(gpus), plan->model ? "" : ", at most",
            gpus * exporter_plan_series(plan).exporter, exporter_plan_field_count(plan),
            gpus * exporter_plan_series(plan).agent);

    json_auto_t *supports = rule_supports_json(plan, NULL);
    show_rule_supports(out, supports, true);
    show_rule_supports(out, supports, false);
}

void show_profiles(FILE *out, struct exporter_plan plan, size_t gpus)
{
    fprintf(out, "%-18s%6s%8s\n", "PROFILE", "FIELDS", "SERIES");
    for (plan.profile = 0; plan.profile < PROFILE_NONE; plan.profile++)
        fprintf(out, "%-18s%6zu%8zu  %s\n", profile_names[plan.profile],
                exporter_plan_field_count(&plan), gpus * exporter_plan_series(&plan).exporter,
                profile_summaries[plan.profile]);
    fprintf(out, "\nSeries are an exporter's, for %zu GPU%s%s.\n", gpus, plural(gpus),
            plan.model ? "" : " of the model with the most series");
}
