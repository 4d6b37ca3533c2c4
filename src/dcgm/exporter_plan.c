/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/exporter_plan.h"

#include <sys/param.h>

#include "base/text.h"

const char *const missing_names[] = {"none",    "unlisted",   "limit", "profile",
                                     "release", "agent-only", "model", NULL};

static enum missing missing_without_limit(const struct exporter_plan *plan,
                                          const struct field *field)
{
    if (plan->model && !field_fits(field, plan->model))
        return MISSING_MODEL;
    if (field->profile > plan->profile)
        return MISSING_PROFILE;
    if (!field_is_exported(field))
        return MISSING_AGENT_ONLY;
    return plan->release < field->since && !field->old_name ? MISSING_RELEASE : MISSING_NONE;
}

bool exporter_plan_is_from_aks(const struct exporter_plan *plan, const struct field *field)
{
    return plan->beside_aks && field->profile == PROFILE_BASELINE;
}

size_t exporter_plan_model_parts(const struct exporter_plan *plan, const struct field *field)
{
    return plan->model ? field_parts_on(field, plan->model) : field->parts;
}

static size_t parts_without_limit(const struct exporter_plan *plan, const struct field *field)
{
    if (missing_without_limit(plan, field) || exporter_plan_is_from_aks(plan, field))
        return 0;
    return exporter_plan_model_parts(plan, field);
}

/* Old exporters limit the number of fields. Single fields have priority, then whole families in
 * table order. */
static bool is_within_limit(const struct exporter_plan *plan, const struct field *wanted)
{
    if (wanted->parts == 1 || plan->release >= RELEASE_WITHOUT_LIMIT)
        return true;
    size_t count = 0;
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (field->parts == 1 || field <= wanted)
            count += parts_without_limit(plan, field);
    return count <= WATCHED_FIELDS_MAX;
}

enum missing exporter_plan_missing(const struct exporter_plan *plan, const struct field *field)
{
    enum missing missing = missing_without_limit(plan, field);
    return missing || is_within_limit(plan, field) ? missing : MISSING_LIMIT;
}

struct phrase exporter_plan_explain(const struct exporter_plan *plan, const struct field *field,
                                    enum missing missing)
{
    struct phrase why;
    char *text = why.text;
    size_t size = sizeof why.text;
    text_format(text, size, "%s ", exporter_plan_name(plan, field));
    if (missing == MISSING_UNLISTED)
        text_append(text, size, "is not listed");
    else if (missing == MISSING_LIMIT)
        text_append(text, size, "is dropped to stay within %d fields", WATCHED_FIELDS_MAX);
    else if (missing == MISSING_PROFILE)
        text_append(text, size, "is outside the profile %s", profile_names[plan->profile]);
    else if (missing == MISSING_RELEASE)
        text_append(text, size, "needs dcgm-exporter %s", dcgm_release_format(field->since).text);
    else if (missing == MISSING_AGENT_ONLY)
        text_append(text, size, "comes only from the agent");
    else if (missing == MISSING_MODEL)
        text_append(text, size, "is not a field that the model %s has", plan->model->name);
    return why;
}

struct phrase exporter_plan_title(const struct exporter_plan *plan)
{
    struct phrase title;
    text_format(title.text, sizeof title.text, "%s for %s and dcgm-exporter %s%s",
                profile_names[plan->profile], plan->model ? plan->model->name : "any GPU",
                dcgm_release_format(plan->release).text, plan->beside_aks ? ", beside AKS's" : "");
    return title;
}

size_t exporter_plan_parts(const struct exporter_plan *plan, const struct field *field)
{
    return is_within_limit(plan, field) ? parts_without_limit(plan, field) : 0;
}

const char *exporter_plan_name(const struct exporter_plan *plan, const struct field *field)
{
    return plan->release < field->since && field->old_name ? field->old_name : field->name;
}

size_t exporter_plan_field_count(const struct exporter_plan *plan)
{
    size_t count = 0;
    for (const struct field *field = nvidia_fields; field->name; field++)
        count += exporter_plan_parts(plan, field);
    return count;
}

bool exporter_plan_agent_serves(const struct exporter_plan *plan, const struct field *field)
{
    const struct gpu_model *model = plan->model;
    if (field->profile > plan->profile || field->driver.way == WAY_NONE)
        return false;
    return !model || (field_fits(field, model) && (field->driver.way != WAY_PROFILING ||
                                                   model->generation >= GENERATION_HOPPER));
}

struct series_count exporter_plan_series(const struct exporter_plan *plan)
{
    struct series_count most = {0};
    for (const struct gpu_model *model = nvidia_models; model->name; model++) {
        if (plan->model && model != plan->model)
            continue;
        struct exporter_plan for_model = {plan->profile, model};
        size_t exporter = 0, agent = 0;
        for (const struct field *field = nvidia_fields; field->name; field++) {
            size_t series = field->kind == KIND_LABEL ? 0 : field_parts_on(field, model);
            exporter += exporter_plan_parts(plan, field) ? series : 0;
            agent += exporter_plan_agent_serves(&for_model, field) ? series : 0;
        }
        most = (struct series_count){MAX(most.exporter, exporter), MAX(most.agent, agent)};
    }
    return most;
}

static enum missing missing_in_file(const struct exporter_plan *plan, const struct field *field,
                                    const size_t *listed_at)
{
    enum missing missing = exporter_plan_missing(plan, field);
    if (!listed_at || missing > MISSING_PROFILE)
        return missing;
    bool from_aks = exporter_plan_is_from_aks(plan, field);
    return from_aks || listed_at[field->ids[0]] ? MISSING_NONE : MISSING_UNLISTED;
}

struct rule_support exporter_plan_support(const struct exporter_plan *plan,
                                          const struct field_rule *row, const size_t *listed_at)
{
    const unsigned ids[] = {row->field, row->plus_field};
    for (size_t i = 0; i < ARRAY_LEN(ids) && ids[i]; i++) {
        const struct field *field = field_by_id(ids[i]).field;
        enum missing missing = missing_in_file(plan, field, listed_at);
        if (missing)
            return (struct rule_support){row, missing, field};
    }
    return (struct rule_support){row};
}
