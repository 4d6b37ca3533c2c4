/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/telemetry.h"

#include <math.h>

#include "base/text.h"
#include "config/tuning.h"
#include "judge/gpu/field_tests.h"
#include "judge/gpu/missing_fields.h"
#include "judge/reading.h"

/* A GPU that runs kernels for this part of the time is not saving power. */
#define BUSY_PERCENT 10

/* Returns NULL for a GPU that the probe shows to be another node's. A Kubernetes Service can pass a
 * scrape to another node's exporter. */
static struct gpu_state *place(const struct judge_step *step, const struct gpu_metrics *gpu)
{
    struct node_state *state = step->state;
    for (size_t i = 0; gpu->uuid[0] && i < state->gpu_count; i++)
        if (strcmp(state->gpus[i].uuid, gpu->uuid) == 0)
            return &state->gpus[i];

    struct gpu_state *there = node_state_find_gpu(state, gpu->pci.text);
    if (there ? there->uuid[0] && gpu->uuid[0] && state->snapshots
              : state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_OK)
        return NULL;
    if (!there && !pci_address_known(&gpu->pci) && state->watch.on)
        return NULL; /* the probe will give it an address */

    struct pci_address key = pci_address_known(&gpu->pci) ? gpu->pci : pci_placeholder(gpu->index);
    there = node_state_gpu(state, key.text);
    if (there && !there->uuid[0])
        text_clean(there->uuid, sizeof there->uuid, span_of(gpu->uuid));
    return there;
}

static void judge_gpu(const struct judge_step *step, struct gpu_state *state,
                      const struct gpu_metrics *gpu)
{
    const struct policy *policy = step->policy;
    struct tested_gpu tested = {step, state, gpu, gpu_model_recognise(gpu->model)};
    double load = gpu_metrics_value(gpu, FIELD_GPU_UTIL);
    state->busy = (struct reading){!isnan(load), load >= BUSY_PERCENT};
    const struct gpu_vendor *vendor = gpu_vendors[step->observation->telemetry->vendor];
    for (const struct field_rule *row = vendor->field_rules; row->rule; row++) {
        struct field_rule tuned = policy_field_rule(policy, row);
        field_rule_apply(&tested, &tuned);
    }
    for (size_t i = 0; i < policy->metric_rule_count; i++) {
        const struct metric_rule *metric_rule = &policy->metric_rules[i];
        if (metric_rule_covers(metric_rule, gpu->model))
            field_rule_apply(&tested, &metric_rule->row);
        else
            reading_pass(step, fault_key_make(metric_rule->name, gpu_subject(state).text, 0));
    }
}

static void report_gap(const struct judge_step *step, const struct gpu_state *gpu,
                       struct evidence missing, size_t *count)
{
    reading_raise(step, fault_key_at(RULE_GPU_COVERAGE, &gpu->pci, 0),
                  rule_verdict(&rules[RULE_GPU_COVERAGE]), missing);
    *count += policy_mode(step->policy, rules[RULE_GPU_COVERAGE].name) == MODE_ON;
}

static void cover(const struct judge_step *step, size_t incomplete_gpus, size_t unknown_gpus)
{
    const struct telemetry *telemetry = step->observation->telemetry;
    const struct node_state *state = step->state;
    struct reading expected = step->policy->gpus_expected;
    size_t count = telemetry->gpu_count;
    bool has_none = state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_ABSENT && !expected.value;

    enum coverage_state coverage = COVERAGE_BLIND;
    struct evidence detail = {""};
    if (!count && (telemetry->origin == FROM_DRIVER ? !telemetry->trouble[0] : has_none))
        coverage = telemetry->origin == FROM_DRIVER ? COVERAGE_UNUSED : COVERAGE_ABSENT;
    else if (!count)
        detail = evidence_text("%s", telemetry->trouble[0] ? telemetry->trouble
                                                           : "the scrape has no GPU");
    else if (unknown_gpus)
        detail = evidence_text(
            "the exporter lists %zu GPU%s that the probe does not know; is it another "
            "node's?",
            unknown_gpus, plural(unknown_gpus));
    else if (incomplete_gpus)
        detail = evidence_text("%zu GPU%s lack%s required fields", incomplete_gpus,
                               plural(incomplete_gpus), incomplete_gpus == 1 ? "s" : "");
    else if (!state->snapshots && count < expected.value && telemetry->origin != FROM_EXCERPT)
        detail = evidence_text("the scrape has %zu GPU%s, and gpu.expect is %zu", count,
                               plural(count), (size_t)expected.value);
    else
        coverage = COVERAGE_OK;

    if (coverage == COVERAGE_OK && telemetry->origin == FROM_EXCERPT)
        detail = evidence_text("only what is quoted of %zu GPU%s", count, plural(count));
    else if (coverage == COVERAGE_OK)
        detail = evidence_text("%zu GPU%s, %s%s", count, plural(count),
                               profile_names[missing_fields_profile(step->policy, telemetry)],
                               telemetry->origin == FROM_EXPORTER ? " from the exporter" : "");
    missing_fields_name_refusals(step->policy, telemetry, &detail);
    node_state_set_coverage(step->state, SOURCE_GPU_METRICS, coverage, span_of(detail.text));
}

void judge_telemetry(const struct judge_step *of_any_boot)
{
    /* A scrape does not say which boot it is of, and a reading is always of the latest. */
    struct observation seen = *of_any_boot->observation;
    seen.boot = of_any_boot->state->boot;
    const struct judge_step step = {of_any_boot->state, of_any_boot->policy, &seen,
                                    of_any_boot->transitions};
    const struct telemetry *telemetry = seen.telemetry;
    size_t incomplete_gpus = 0, unknown_gpus = 0;

    reading_begin(&step);
    for (size_t i = 0; i < step.state->gpu_count; i++)
        step.state->gpus[i].busy = (struct reading){0};
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        const struct gpu_metrics *gpu = &telemetry->gpus[i];
        struct gpu_state *state = place(&step, gpu);
        unknown_gpus += !state;
        if (!state)
            continue;
        judge_gpu(&step, state, gpu);
        struct evidence missing = missing_fields_find(step.policy, telemetry, gpu);
        if (missing.text[0])
            report_gap(&step, state, missing, &incomplete_gpus);
    }

    for (size_t i = 0; telemetry->origin == FROM_EXPORTER && i < step.state->gpu_count; i++) {
        const struct gpu_state *gpu = &step.state->gpus[i];
        if (telemetry->gpu_count && gpu->presence == GPU_ANSWERED &&
            !telemetry_find_gpu(telemetry, gpu->uuid, &gpu->pci))
            report_gap(&step, gpu, evidence_text("the exporter has no series for this GPU"),
                       &incomplete_gpus);
    }
    cover(&step, incomplete_gpus, unknown_gpus);
    reading_end(&step, telemetry->trouble[0]);
}

uint64_t telemetry_bits_read(const struct policy *policy, unsigned id)
{
    for (size_t i = 0; i < policy->metric_rule_count; i++)
        if (field_rule_reads(&policy->metric_rules[i].row, id))
            return UINT64_MAX;
    uint64_t bits = 0;
    FOR_EACH_FIELD_RULE(row)
    if (field_rule_reads(row, id))
        bits |= row->test == TEST_BITS ? (uint64_t)row->limit : UINT64_MAX;
    if (bits)
        return bits;
    return id == FIELD_ECC_MODE || id == FIELD_LINKS_UP ? UINT64_MAX : 0;
}

/* These say which fields to expect, and an exporter's profile may lack them. */
static void add_circumstances(struct gpu_metrics *gpu, const struct gpu_metrics *probed)
{
    double ecc = gpu_metrics_value(probed, FIELD_ECC_MODE);
    double links = fmax(gpu_metrics_value(probed, FIELD_LINKS_UP), 0);
    gpu->has_partitions |= probed->has_partitions;
    if (!isnan(ecc))
        gpu_metrics_put(gpu, (struct metric){FIELD_ECC_MODE, METRIC_READ, ecc});
    if (probed->model[0])
        gpu_metrics_put(gpu, (struct metric){FIELD_LINKS_UP, METRIC_READ, links});
}

/* The load matters only for a PCIe link that may be narrow, and only as busy or idle. Returns NaN
 * if it is unknown or does not matter. */
static double coarse_load(const struct gpu_metrics *gpu)
{
    double load = gpu_metrics_value(gpu, FIELD_GPU_UTIL);
    if (isnan(load) ||
        gpu_metrics_value(gpu, FIELD_PCIE_WIDTH) >= gpu_metrics_value(gpu, FIELD_PCIE_MAX_WIDTH))
        return NAN;
    return load >= BUSY_PERCENT ? BUSY_PERCENT : 0;
}

struct telemetry telemetry_digest(const struct policy *policy, const struct telemetry *whole,
                                  const struct telemetry *probed)
{
    struct telemetry digest = telemetry_copy(whole);
    for (size_t i = 0; i < digest.gpu_count; i++) {
        struct gpu_metrics *gpu = &digest.gpus[i];
        const struct gpu_metrics *same = telemetry_find_gpu(probed, gpu->uuid, &gpu->pci);
        if (same)
            add_circumstances(gpu, same);
        double load = coarse_load(same ?: gpu);
        size_t kept = 0;
        for (size_t j = 0; j < gpu->count; j++) {
            struct metric metric = gpu->metrics[j];
            uint64_t bits = telemetry_bits_read(policy, metric.field);
            if (bits != UINT64_MAX)
                metric.value = (double)(metric_count(metric.value) & bits);
            if (bits || (field_by_id(metric.field).field->flags & FIELD_REQUIRED))
                gpu->metrics[kept++] = metric;
        }
        gpu->count = kept;
        if (!isnan(load) && !telemetry_bits_read(policy, FIELD_GPU_UTIL))
            gpu_metrics_put(gpu, (struct metric){FIELD_GPU_UTIL, METRIC_READ, load});
    }
    return digest;
}
