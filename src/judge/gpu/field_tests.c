/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/field_tests.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "judge/gpu/backend.h"
#include "judge/reading.h"
#include "judge/trend.h"

static bool is_met(const struct field_rule *row, double value, double limit)
{
    switch (row->test) {
    case TEST_BELOW:
        return value < limit;
    case TEST_EQUALS:
        return value == limit;
    case TEST_BITS:
        return metric_count(value) & metric_count(limit);
    default:
        return value > limit;
    }
}

static struct evidence describe(const struct field_rule *row, const char *name, double value,
                                double limit)
{
    struct evidence evidence = evidence_text("%s is %.15g", name, value);
    if (row->test == TEST_RATE)
        return evidence_text("%s grew by %.15g within %s, past the limit of %.15g", name, value,
                             duration_format(row->window_ms).text, limit);
    if (row->test == TEST_BITS)
        evidence = evidence_text("%s has the bits 0x%" PRIx64, name,
                                 metric_count(value) & metric_count(limit));
    else if (row->plus_field)
        evidence = evidence_text("%s and %s come to %.15g", name,
                                 field_name(field_by_id(row->plus_field)).text, value);
    if (limit != 0 && (row->test == TEST_ABOVE || row->test == TEST_BELOW))
        text_append(evidence.text, sizeof evidence.text, ", past the limit of %.15g", limit);
    return evidence;
}

static struct fault_key key_of(const struct tested_gpu *gpu, const struct field_rule *row)
{
    return fault_key_make(row->rule->name, gpu_subject(gpu->state).text, 0);
}

static void raise_finding(const struct tested_gpu *gpu, const struct field_rule *row, double value,
                          bool is_confirmed, struct evidence evidence)
{
    const struct judge_step *step = gpu->step;
    const struct gpu_judge *judge = gpu_judges[step->observation->telemetry->vendor];
    struct metric_finding it = {key_of(gpu, row), rule_verdict(row->rule), evidence};

    judge->classify_metric(gpu, row->rule, value, &it);
    if (is_confirmed ||
        (!row->must_last && step_report_unconfirmed(step, &it.verdict, &it.evidence)))
        reading_raise(step, it.key, it.verdict, it.evidence);
}

static bool has_lasted(const struct judge_step *step, const struct field_rule *row,
                       struct fault_key key, uint64_t trend)
{
    return row->test == TEST_RATE || !row->window_ms || trend_hold(step, trend) >= row->window_ms ||
           step_finds_confirmed(step, key);
}

static void test_part(const struct tested_gpu *gpu, const struct field_rule *row,
                      struct field_part it)
{
    const struct judge_step *step = gpu->step;
    double value = field_unpack(it.field, gpu_metrics_value(gpu->metrics, field_id(it)));
    double limit = field_rule_limit(row, gpu->model);
    if (row->plus_field)
        value += fmax(gpu_metrics_value(gpu->metrics, row->plus_field), 0);
    if (isnan(value) || isnan(limit))
        return;

    struct fault_key key = key_of(gpu, row);
    AUTO_FREE char *part = xasprintf("%s %u", gpu->metrics->uuid, field_id(it));
    if (row->test == TEST_RATE) {
        struct reading growth = trend_grow(step, trend_counter_name(step, &key, part),
                                           metric_count(value), row->window_ms);
        if (!growth.known)
            return;
        value = (double)growth.value;
        limit = floor(limit * (double)row->window_ms / SECOND_MS + 1e-6);
    }

    if (!is_met(row, value, limit))
        reading_pass(step, key);
    else
        raise_finding(gpu, row, value, has_lasted(step, row, key, trend_name(&key, part)),
                      describe(row, field_name(it).text, value, limit));
}

void field_rule_apply(const struct tested_gpu *gpu, const struct field_rule *row)
{
    struct field_part it = field_by_id(row->field);
    bool from_driver = gpu->step->observation->telemetry->origin == FROM_DRIVER;
    bool is_collected = it.field->profile <= gpu->step->policy->profile;

    /* The snapshot has already judged what the probe reads. A field outside the profile is read
     * only for display, and a finding must not wait for a field that will not come. */
    if (row->test != TEST_ERROR_CODE &&
        (from_driver ? row->probed || !is_collected
                     : !is_collected && !gpu_metrics_find(gpu->metrics, row->field))) {
        reading_pass(gpu->step, key_of(gpu, row));
        return;
    }

    if (row->test == TEST_ERROR_CODE && !from_driver)
        gpu_judges[gpu->step->observation->telemetry->vendor]->judge_exported_errors(gpu);
    else if (row->test != TEST_ERROR_CODE && !row->every_part)
        test_part(gpu, row, it);
    for (unsigned part = 0; row->every_part && part < it.field->parts; part++)
        test_part(gpu, row, (struct field_part){it.field, part});
}
