/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/exporter_plan.h"

#include <sys/param.h>

#include "base/text.h"

const char *const lack_names[] = {"none",    "unlisted",   "limit", "profile",
                                  "release", "agent-only", "model", NULL};

static enum lack lack_given_room(const struct recipe *recipe, const struct field *field)
{
    if (recipe->model && !field_fits(field, recipe->model))
        return LACK_MODEL;
    if (field->profile > recipe->profile)
        return LACK_PROFILE;
    if (!field_is_dcgm(field))
        return LACK_AGENT_ONLY;
    return recipe->release < field->since && !field->old_name ? LACK_RELEASE : LACK_NONE;
}

bool recipe_leaves_to_aks(const struct recipe *recipe, const struct field *field)
{
    return recipe->beside_aks && field->profile == PROFILE_BASELINE;
}

size_t recipe_model_parts(const struct recipe *recipe, const struct field *field)
{
    return recipe->model ? field_parts_on(field, recipe->model) : field->parts;
}

static size_t parts_given_room(const struct recipe *recipe, const struct field *field)
{
    if (lack_given_room(recipe, field) || recipe_leaves_to_aks(recipe, field))
        return 0;
    return recipe_model_parts(recipe, field);
}

/* Single fields come first, and then whole families in the table's order. */
static bool has_room(const struct recipe *recipe, const struct field *wanted)
{
    if (wanted->parts == 1 || recipe->release >= RELEASE_WITHOUT_LIMIT)
        return true;
    size_t count = 0;
    for (const struct field *field = fields; field->name; field++)
        if (field->parts == 1 || field <= wanted)
            count += parts_given_room(recipe, field);
    return count <= WATCHED_FIELDS_MAX;
}

enum lack recipe_lacks(const struct recipe *recipe, const struct field *field)
{
    enum lack lack = lack_given_room(recipe, field);
    return lack || has_room(recipe, field) ? lack : LACK_ROOM;
}

struct phrase recipe_explain(const struct recipe *recipe, const struct field *field, enum lack lack)
{
    struct phrase why;
    char *text = why.text;
    size_t size = sizeof why.text;
    text_format(text, size, "%s ", recipe_name(recipe, field));
    if (lack == LACK_UNLISTED)
        text_append(text, size, "is not listed");
    else if (lack == LACK_ROOM)
        text_append(text, size, "is dropped to stay within %d fields", WATCHED_FIELDS_MAX);
    else if (lack == LACK_PROFILE)
        text_append(text, size, "is outside the profile %s", profile_names[recipe->profile]);
    else if (lack == LACK_RELEASE)
        text_append(text, size, "needs dcgm-exporter %s", dcgm_release_format(field->since).text);
    else if (lack == LACK_AGENT_ONLY)
        text_append(text, size, "comes only from the agent");
    else if (lack == LACK_MODEL)
        text_append(text, size, "is not a field that the model %s has", recipe->model->name);
    return why;
}

struct phrase recipe_title(const struct recipe *recipe)
{
    struct phrase title;
    text_format(title.text, sizeof title.text, "%s for %s and dcgm-exporter %s%s",
                profile_names[recipe->profile], recipe->model ? recipe->model->name : "any GPU",
                dcgm_release_format(recipe->release).text,
                recipe->beside_aks ? ", beside AKS's" : "");
    return title;
}

size_t recipe_parts(const struct recipe *recipe, const struct field *field)
{
    return has_room(recipe, field) ? parts_given_room(recipe, field) : 0;
}

const char *recipe_name(const struct recipe *recipe, const struct field *field)
{
    return recipe->release < field->since && field->old_name ? field->old_name : field->name;
}

size_t recipe_field_count(const struct recipe *recipe)
{
    size_t count = 0;
    for (const struct field *field = fields; field->name; field++)
        count += recipe_parts(recipe, field);
    return count;
}

static bool exporter_serves(const struct recipe *recipe, const struct field *field,
                            UNUSED const struct gpu_model *model)
{
    return recipe_parts(recipe, field) > 0;
}

static bool agent_serves(const struct recipe *recipe, const struct field *field,
                         const struct gpu_model *model)
{
    if (field->profile > recipe->profile || field->nvml.way == WAY_NONE)
        return false;
    return !model || (field_fits(field, model) &&
                      (field->nvml.way != WAY_GPM || model->generation >= GENERATION_HOPPER));
}

static size_t most_series(const struct recipe *recipe,
                          bool (*serves)(const struct recipe *, const struct field *,
                                         const struct gpu_model *))
{
    size_t most = 0;
    for (const struct gpu_model *model = gpu_models; model->name; model++) {
        if (recipe->model && model != recipe->model)
            continue;
        size_t count = 0;
        for (const struct field *field = fields; field->name; field++)
            if (field->kind != KIND_LABEL && serves(recipe, field, model))
                count += field_parts_on(field, model);
        most = MAX(most, count);
    }
    return most;
}

size_t recipe_series(const struct recipe *recipe)
{
    return most_series(recipe, exporter_serves);
}

size_t recipe_agent_series(const struct recipe *recipe)
{
    return most_series(recipe, agent_serves);
}

bool recipe_agent_serves(const struct recipe *recipe, const struct field *field)
{
    return agent_serves(recipe, field, recipe->model);
}

static enum lack lack_in_file(const struct recipe *recipe, const struct field *field,
                              const size_t *listed_at)
{
    enum lack lack = recipe_lacks(recipe, field);
    if (!listed_at || lack > LACK_PROFILE)
        return lack;
    bool from_aks = recipe_leaves_to_aks(recipe, field);
    return from_aks || listed_at[field->ids[0]] ? LACK_NONE : LACK_UNLISTED;
}

struct outlook recipe_row_outlook(const struct recipe *recipe, const struct field_rule *row,
                                  const size_t *listed_at)
{
    const unsigned ids[] = {row->field, row->plus_field};
    for (size_t i = 0; i < ARRAY_LEN(ids) && ids[i]; i++) {
        const struct field *field = field_by_id(ids[i]).field;
        enum lack lack = lack_in_file(recipe, field, listed_at);
        if (lack)
            return (struct outlook){row, lack, field};
    }
    return (struct outlook){row};
}

struct outlook recipe_outlook(const struct recipe *recipe, const struct rule *rule,
                              const size_t *listed_at)
{
    struct outlook best = {NULL};
    for (const struct field_rule *row = field_rules; row->rule; row++) {
        if (row->rule != rule)
            continue;
        struct outlook outlook = recipe_row_outlook(recipe, row, listed_at);
        if (!best.row || outlook.lack < best.lack)
            best = outlook;
    }
    return best;
}
