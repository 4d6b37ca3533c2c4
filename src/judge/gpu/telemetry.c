/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/telemetry.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "config/tuning.h"
#include "judge/gpu/backend.h"
#include "judge/reading.h"

/* A GPU that runs kernels for at least this share of the time is not saving power. */
#define BUSY_PERCENT 10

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
        evidence = evidence_text("%s and %s add up to %.15g", name,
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

/* Raises or passes the rule's finding. If the field is missing, it does neither. */
static void apply_rule(const struct tested_gpu *gpu, const struct field_rule *row)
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

/* The profile that a reading must cover. A saved scrape needs only the default fields. */
static enum profile required_profile(const struct policy *policy, const struct telemetry *telemetry)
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

/* A link that is absent or down has no value, so one part of a family is enough. We assume that the
 * model has the field, because the site has a rule for it. */
static bool lacks_site_field(const struct gpu_metrics *gpu, const struct field_rule *row)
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

/* Returns the names of the required fields that the GPU lacks, or no text. */
static struct evidence find_missing(const struct policy *policy, const struct telemetry *telemetry,
                                    const struct gpu_metrics *gpu)
{
    const struct gpu_model *model = gpu_model_recognise(gpu->model);
    struct evidence missing = {""};
    if (gpu_product_is_virtual(gpu->model) || telemetry->origin == FROM_EXCERPT)
        return missing;

    for (const struct field *field = gpu_vendors[telemetry->vendor]->fields; field->name; field++)
        if ((field->flags & FIELD_REQUIRED) &&
            field->profile <= required_profile(policy, telemetry) &&
            should_have(gpu, model, field) && is_missing(gpu, model, field->ids[0]))
            add_name(&missing, policy, (struct field_part){field});

    for (size_t i = 0; telemetry->origin != FROM_SAVED_SCRAPE && i < policy->metric_rule_count;
         i++) {
        const struct metric_rule *metric_rule = &policy->metric_rules[i];
        struct field_part it = field_by_id(metric_rule->row.field);
        if (metric_rule_covers(metric_rule, gpu->model) &&
            (!model || should_have(gpu, model, it.field)) &&
            lacks_site_field(gpu, &metric_rule->row))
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

/* Adds to `detail` each field that the driver refused and a rule reads, with that rule. */
static void name_refusals(const struct policy *policy, const struct telemetry *telemetry,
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

/* Returns NULL if the probe shows that the GPU belongs to another node. A Kubernetes Service can
 * send a scrape to another node's exporter. */
static struct gpu_state *find_state(const struct judge_step *step, const struct gpu_metrics *gpu)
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
        apply_rule(&tested, &tuned);
    }
    for (size_t i = 0; i < policy->metric_rule_count; i++) {
        const struct metric_rule *metric_rule = &policy->metric_rules[i];
        if (metric_rule_covers(metric_rule, gpu->model))
            apply_rule(&tested, &metric_rule->row);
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

static void set_coverage(const struct judge_step *step, size_t incomplete_gpus, size_t unknown_gpus)
{
    const struct telemetry *telemetry = step->observation->telemetry;
    const struct node_state *state = step->state;
    struct reading expected = step->policy->gpus_expected;
    size_t count = telemetry->gpu_count;
    bool has_none = state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_ABSENT && !expected.value;

    enum coverage_state coverage = COVERAGE_BLIND;
    struct evidence detail = {""};
    if (!count && (telemetry->origin == FROM_DRIVER ? !telemetry->error[0] : has_none))
        coverage = telemetry->origin == FROM_DRIVER ? COVERAGE_UNUSED : COVERAGE_ABSENT;
    else if (!count)
        detail =
            evidence_text("%s", telemetry->error[0] ? telemetry->error : "the scrape has no GPU");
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
                               profile_names[required_profile(step->policy, telemetry)],
                               telemetry->origin == FROM_EXPORTER ? " from the exporter" : "");
    name_refusals(step->policy, telemetry, &detail);
    node_state_set_coverage(step->state, SOURCE_GPU_METRICS, coverage, span_of(detail.text));
}

void judge_telemetry(const struct judge_step *original)
{
    /* A scrape has no boot id. Every reading belongs to the current boot. */
    struct observation seen = *original->observation;
    seen.boot = original->state->boot;
    const struct judge_step step = {original->state, original->policy, &seen,
                                    original->transitions};
    const struct telemetry *telemetry = seen.telemetry;
    size_t incomplete_gpus = 0, unknown_gpus = 0;

    reading_begin(&step);
    for (size_t i = 0; i < step.state->gpu_count; i++)
        step.state->gpus[i].busy = (struct reading){0};
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        const struct gpu_metrics *gpu = &telemetry->gpus[i];
        struct gpu_state *state = find_state(&step, gpu);
        unknown_gpus += !state;
        if (!state)
            continue;
        judge_gpu(&step, state, gpu);
        struct evidence missing = find_missing(step.policy, telemetry, gpu);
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
    set_coverage(&step, incomplete_gpus, unknown_gpus);
    reading_end(&step, telemetry->error[0]);
}

uint64_t telemetry_bits_read(const struct policy *policy, unsigned id)
{
    for (size_t i = 0; i < policy->metric_rule_count; i++)
        if (field_rule_reads(&policy->metric_rules[i].row, id))
            return UINT64_MAX;
    uint64_t bits = 0;
    FOR_EACH_FIELD_RULE (row)
        if (field_rule_reads(row, id))
            bits |= row->test == TEST_BITS ? (uint64_t)row->limit : UINT64_MAX;
    if (bits)
        return bits;
    return id == FIELD_ECC_MODE || id == FIELD_LINKS_UP ? UINT64_MAX : 0;
}

/* Copies from the probe the values that decide which fields to expect. An exporter's profile may
 * lack them. */
static void copy_context(struct gpu_metrics *gpu, const struct gpu_metrics *probed)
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
            copy_context(gpu, same);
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
