/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/missing_fields.h"

#include "base/text.h"
#include "config/metric_rules.h"

enum profile gaps_profile(const struct policy *policy, const struct telemetry *telemetry)
{
    return telemetry->origin == FROM_SAVED_SCRAPE ? PROFILE_BASELINE : policy->profile;
}

static bool should_have(const struct gpu_metrics *gpu, const struct gpu_model *model,
                        const struct field *field)
{
    return field_fits(field, model) && !(gpu->has_mig && (field->flags & FIELD_NOT_WITH_MIG)) &&
           !((field->flags & FIELD_NEEDS_ECC) && gpu_metrics_value(gpu, FIELD_ECC_MODE) == 0);
}

/* Of a model that we do not know, the driver's word is all that there is to go by. */
static bool is_missing(const struct gpu_metrics *gpu, const struct gpu_model *model, unsigned id)
{
    const struct metric *metric = gpu_metrics_find(gpu, id);
    return !metric || metric->state == METRIC_REFUSED ||
           (metric->state == METRIC_UNSUPPORTED && model);
}

static void name_gap(struct sentence *gaps, const struct policy *policy, struct field_part field)
{
    struct field_name name = field_name(field);
    if (!policy_waives(policy, field) && !strstr(gaps->text, name.text))
        text_append(gaps->text, sizeof gaps->text, "%s%s", gaps->text[0] ? ", " : "no reading of ",
                    name.text);
}

/* Links that are not fitted or not up give nothing, so one part of a family is enough. The operator
 * has said that the model has the field. */
static bool lacks_promoted(const struct gpu_metrics *gpu, const struct field_rule *row)
{
    struct field_part it = field_by_id(row->field);
    if ((it.field->flags & FIELD_NEEDS_NVLINK) && gpu_metrics_value(gpu, FIELD_NVLINKS_UP) == 0)
        return false;
    for (size_t part = 0; part < it.field->parts; part++) {
        const struct metric *metric = gpu_metrics_find(gpu, it.field->ids[part]);
        if ((row->every_part || part == it.part) && metric &&
            (metric->state == METRIC_READ || metric->state == METRIC_PENDING))
            return false;
    }
    return true;
}

struct sentence gaps_find(const struct policy *policy, const struct telemetry *telemetry,
                          const struct gpu_metrics *gpu)
{
    const struct gpu_model *model = gpu_model_recognise(gpu->model);
    struct sentence gaps = {""};
    if (gpu_product_is_virtual(gpu->model) || telemetry->origin == FROM_QUOTATION)
        return gaps;

    for (const struct field *field = fields; field->name; field++)
        if ((field->flags & FIELD_REQUIRED) && field->profile <= gaps_profile(policy, telemetry) &&
            should_have(gpu, model, field) && is_missing(gpu, model, field->ids[0]))
            name_gap(&gaps, policy, (struct field_part){field});

    for (size_t i = 0; telemetry->origin != FROM_SAVED_SCRAPE && i < policy->promotion_count; i++) {
        const struct promotion *promotion = &policy->promotions[i];
        struct field_part it = field_by_id(promotion->row.field);
        if (promotion_covers(promotion, gpu->model) &&
            (!model || should_have(gpu, model, it.field)) && lacks_promoted(gpu, &promotion->row))
            name_gap(&gaps, policy, it);
    }
    return gaps;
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

void gaps_name_refusals(const struct policy *policy, const struct telemetry *telemetry,
                        struct sentence *detail)
{
    for (const struct field_rule *row = field_rules; row->rule; row++) {
        struct field_part it = field_by_id(row->field);
        if (it.field->profile <= policy->profile && is_refused(telemetry, row->field) &&
            !policy_waives(policy, it))
            text_append(detail->text, sizeof detail->text,
                        "; NVML refused %s, so %s is not checked", field_name(it).text,
                        row->rule->name);
    }
}
