/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/show_profile.h"

#include "base/json_path.h"
#include "base/text.h"

const char *const profile_summaries[] = {
    [PROFILE_BASELINE] = "what NVIDIA's default file lists, and so what AKS's exporter supplies",
    [PROFILE_EXTENDED_HEALTH] = "adds ECC, pending repairs, link state, slowdown and recovery",
    [PROFILE_DEEP_DIAGNOSTICS] = "adds per-link and raw counters, and time spent throttled",
};

static json_t *outlook_json(const struct recipe *recipe, struct outlook outlook)
{
    const struct field_rule *row = outlook.row;
    json_t *names = json_pack("[s]", recipe_name(recipe, field_by_id(row->field).field));
    if (row->plus_field)
        json_array_append_new(names,
                              json_string(recipe_name(recipe, field_by_id(row->plus_field).field)));
    struct phrase why = {""};
    if (outlook.lack)
        why = recipe_explain(recipe, outlook.lacking, outlook.lack);
    return json_pack("{ss sb so ss? ss? sb}", "rule", row->rule->name, "works", !outlook.lack,
                     "fields", names, "lack", outlook.lack ? lack_names[outlook.lack] : NULL,
                     "reason", outlook.lack ? why.text : NULL, "probed", row->probed);
}

json_t *outlooks_json(const struct recipe *recipe, const size_t *listed_at)
{
    json_t *list = json_array();
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
        struct outlook outlook = recipe_outlook(recipe, rule, listed_at);
        if (outlook.row)
            json_array_append_new(list, outlook_json(recipe, outlook));
    }
    return list;
}

void show_outlooks(FILE *out, const json_t *outlooks, bool working)
{
    const char *heading = working ? "\nRules that can work:\n" : "\nRules that cannot work:\n";
    size_t i;
    const json_t *outlook;
    json_array_foreach(outlooks, i, outlook)
    {
        if (json_is_true(tree_at(outlook, "works")) != working)
            continue;
        const char *rule = tree_text(outlook, "rule");
        bool probed = !working && json_is_true(tree_at(outlook, "probed"));
        fprintf(out, "%s  %-21s%s%s\n", heading, rule,
                working ? rule_find(rule)->summary : tree_text(outlook, "reason"),
                probed ? "; the agent's probe covers it" : "");
        heading = "";
    }
}

/* Whether the model has the field in this profile, whoever supplies it. */
static bool is_within(const struct recipe *recipe, const struct field *field)
{
    enum lack lack = recipe_lacks(recipe, field);
    return lack != LACK_PROFILE && lack != LACK_MODEL;
}

static json_t *fields_json(const struct recipe *recipe)
{
    json_t *list = json_array();
    for (const struct field *field = fields; field->name; field++) {
        enum lack lack = recipe_lacks(recipe, field);
        size_t parts = is_within(recipe, field) ? recipe_model_parts(recipe, field) : 0;
        for (unsigned part = 0; part < parts; part++)
            json_array_append_new(
                list,
                json_pack("{si ss ss ss ss sb sb ss? sb}", "id", field->ids[part], "name",
                          field_spell(recipe_name(recipe, field), part).text, "type",
                          field_type(field), "unit", field->unit, "profile",
                          profile_names[field->profile], "required", field->flags & FIELD_REQUIRED,
                          "exporter", recipe_parts(recipe, field) > 0, "lack",
                          lack ? lack_names[lack] : NULL, "agent",
                          recipe_agent_serves(recipe, field)));
    }
    return list;
}

static json_t *totals_json(const struct recipe *recipe, size_t gpus)
{
    return json_pack("{ss ss ss? si ss sb si si si}", "profile", profile_names[recipe->profile],
                     "summary", profile_summaries[recipe->profile], "gpu",
                     recipe->model ? recipe->model->name : NULL, "gpus", (int)gpus, "exporter",
                     dcgm_release_format(recipe->release).text, "beside_aks", recipe->beside_aks,
                     "exporter_fields", (int)recipe_field_count(recipe), "series",
                     (int)(gpus * recipe_series(recipe)), "agent_series",
                     (int)(gpus * recipe_agent_series(recipe)));
}

json_t *profile_json(const struct recipe *recipe, size_t gpus)
{
    json_t *profile = totals_json(recipe, gpus);
    json_object_set_new(profile, "fields", fields_json(recipe));
    json_object_set_new(profile, "rules", outlooks_json(recipe, NULL));
    return profile;
}

json_t *profiles_json(struct recipe recipe, size_t gpus)
{
    json_t *list = json_array();
    for (recipe.profile = 0; recipe.profile < PROFILE_NONE; recipe.profile++)
        json_array_append_new(list, totals_json(&recipe, gpus));
    return list;
}

static void show_field(FILE *out, const struct recipe *recipe, const struct field *field)
{
    static const char *const suppliers[2][2] = {{"neither", "agent"}, {"exporter", "both"}};
    bool exported = recipe_parts(recipe, field) > 0;
    bool from_aks = recipe_leaves_to_aks(recipe, field);
    fprintf(out, "  %-60s%-9s%-12s%6zu  %s%s\n", recipe_name(recipe, field), field_type(field),
            field->unit, field->kind == KIND_LABEL ? 0 : recipe_model_parts(recipe, field),
            from_aks ? "AKS" : suppliers[exported][recipe_agent_serves(recipe, field)],
            field->flags & FIELD_REQUIRED ? ", required" : "");
}

void show_profile(FILE *out, const struct recipe *recipe, size_t gpus)
{
    fprintf(out, "%s\n\n  %-60s%-9s%-12s%6s  %s\n", recipe_title(recipe).text, "FIELD", "TYPE",
            "UNIT", "SERIES", "FROM");
    for (const struct field *field = fields; field->name; field++)
        if (is_within(recipe, field))
            show_field(out, recipe, field);

    fprintf(out,
            "\nSeries for %zu GPU%s%s:\n"
            "  %zu from the exporter, whose file lists %zu fields\n"
            "  %zu from the agent, with gpu.export\n",
            gpus, plural(gpus), recipe->model ? "" : ", at most", gpus * recipe_series(recipe),
            recipe_field_count(recipe), gpus * recipe_agent_series(recipe));

    json_auto_t *outlooks = outlooks_json(recipe, NULL);
    show_outlooks(out, outlooks, true);
    show_outlooks(out, outlooks, false);
}

void show_profiles(FILE *out, struct recipe recipe, size_t gpus)
{
    fprintf(out, "%-18s%6s%8s\n", "PROFILE", "FIELDS", "SERIES");
    for (recipe.profile = 0; recipe.profile < PROFILE_NONE; recipe.profile++)
        fprintf(out, "%-18s%6zu%8zu  %s\n", profile_names[recipe.profile],
                recipe_field_count(&recipe), gpus * recipe_series(&recipe),
                profile_summaries[recipe.profile]);
    fprintf(out, "\nSeries are an exporter's, for %zu GPU%s%s.\n", gpus, plural(gpus),
            recipe.model ? "" : " of the model that has most");
}
