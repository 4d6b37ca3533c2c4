/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/missing_fields.h"

#include "base/text.h"
#include "config/tuning.h"

enum profile missing_fields_profile(const struct policy *policy, const struct telemetry *telemetry)
{
    return telemetry->origin == FROM_SAVED_SCRAPE ? PROFILE_BASELINE : policy->profile;
}

static bool should_have(const struct gpu_metrics *gpu, const struct gpu_model *model,
                        const struct field *field)
{
    return field_fits(field, model) &&
           !(gpu->has_partitions && (field->flags & FIELD_NOT_PARTITIONED)) &&
           !((field->flags & FIELD_NEEDS_ECC) && gpu_metrics_value(gpu, FIELD_ECC_MODE) == 0);
}

/* For a model that we do not know, a field that the driver calls unsupported is not missing. */
static bool is_missing(const struct gpu_metrics *gpu, const struct gpu_model *model, unsigned id)
{
    const struct metric *metric = gpu_metrics_find(gpu, id);
    return !metric || metric->state == METRIC_REFUSED ||
           (metric->state == METRIC_UNSUPPORTED && model);
}

static void add_name(struct evidence *missing, const struct policy *policy, struct field_part field)
{
    struct field_name name = field_name(field);
    if (!policy_waives(policy, field) && !strstr(missing->text, name.text))
        text_append(missing->text, sizeof missing->text, "%s%s",
                    missing->text[0] ? ", " : "no reading of ", name.text);
}

/* A link that is absent or down gives no value, so one part of a family is enough. The site's rule
 * says that the model has the field. */
static bool lacks_promoted(const struct gpu_metrics *gpu, const struct field_rule *row)
{
    struct field_part it = field_by_id(row->field);
    if ((it.field->flags & FIELD_NEEDS_LINKS) && gpu_metrics_value(gpu, FIELD_LINKS_UP) == 0)
        return false;
    for (size_t part = 0; part < it.field->parts; part++) {
        const struct metric *metric = gpu_metrics_find(gpu, it.field->ids[part]);
        if ((row->every_part || part == it.part) && metric &&
            (metric->state == METRIC_READ || metric->state == METRIC_PENDING))
            return false;
    }
    return true;
}

struct evidence missing_fields_find(const struct policy *policy, const struct telemetry *telemetry,
                                    const struct gpu_metrics *gpu)
{
    const struct gpu_model *model = gpu_model_recognise(gpu->model);
    struct evidence missing = {""};
    if (gpu_product_is_virtual(gpu->model) || telemetry->origin == FROM_EXCERPT)
        return missing;

    for (const struct field *field = gpu_vendors[telemetry->vendor]->fields; field->name; field++)
        if ((field->flags & FIELD_REQUIRED) &&
            field->profile <= missing_fields_profile(policy, telemetry) &&
            should_have(gpu, model, field) && is_missing(gpu, model, field->ids[0]))
            add_name(&missing, policy, (struct field_part){field});

    for (size_t i = 0; telemetry->origin != FROM_SAVED_SCRAPE && i < policy->metric_rule_count;
         i++) {
        const struct metric_rule *metric_rule = &policy->metric_rules[i];
        struct field_part it = field_by_id(metric_rule->row.field);
        if (metric_rule_covers(metric_rule, gpu->model) &&
            (!model || should_have(gpu, model, it.field)) && lacks_promoted(gpu, &metric_rule->row))
            add_name(&missing, policy, it);
    }
    return missing;
}

static bool is_refused(const struct telemetry *telemetry, unsigned id)
{
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        const struct metric *metric = gpu_metrics_find(&telemetry->gpus[i], id);
        if (metric && metric->state == METRIC_REFUSED)
            return true;
    }
    return false;
}

void missing_fields_name_refusals(const struct policy *policy, const struct telemetry *telemetry,
                                  struct evidence *detail)
{
    const struct gpu_vendor *vendor = gpu_vendors[telemetry->vendor];
    for (const struct field_rule *row = vendor->field_rules; row->rule; row++) {
        struct field_part it = field_by_id(row->field);
        if (it.field->profile <= policy->profile && is_refused(telemetry, row->field) &&
            !policy_waives(policy, it))
            text_append(detail->text, sizeof detail->text, "; %s refused %s, so %s is not checked",
                        vendor->library_name, field_name(it).text, row->rule->name);
    }
}
