/* SPDX-License-Identifier: Apache-2.0 */
#include "usage/totals.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"
#include "judge/gpu/backend.h"

#define USAGE_MAX_MS (30 * MINUTE_MS)

struct interval {
    const struct gpu_metrics *before, *after;
    double seconds;
};

/* Returns how much a counter grew, or NaN if that is not known, as after a reset. */
static double growth(struct interval interval, unsigned field)
{
    double before = gpu_metrics_value(interval.before, field);
    double grown = gpu_metrics_value(interval.after, field) - before;
    return grown >= 0 ? grown : NAN;
}

static void add(struct usage *usage, enum usage_sum sum, double amount, double seconds)
{
    if (isnan(amount))
        return;
    usage->sums[sum] += amount;
    usage->sums[sum + 1] += seconds;
}

/* Uses the driver's `counter` of throttled time if there is one. Otherwise the whole interval
 * counts if one of the `reasons` was set at its end. */
static double seconds_throttled(struct interval interval, unsigned counter, uint64_t reasons)
{
    double counted = growth(interval, counter) / 1e9;
    double events = gpu_metrics_value(interval.after, FIELD_CLOCK_EVENTS);
    if (!isnan(counted))
        return fmin(counted, interval.seconds);
    return isnan(events) ? NAN : (metric_count(events) & reasons ? interval.seconds : 0);
}

/* The fields in a profile and those in no profile count the same errors, so only one set is
 * used. */
static double link_errors(struct interval interval)
{
    double sums[2] = {NAN, NAN};
    FOR_EACH_FIELD (field) {
        double grown = field->flags & FIELD_LINK_ERRORS ? growth(interval, field->ids[0]) : NAN;
        double *sum = &sums[field->profile == PROFILE_NONE];
        if (!isnan(grown))
            *sum = fmax(*sum, 0) + grown;
    }
    return isnan(sums[0]) ? sums[1] : sums[0];
}

static void add_interval(struct usage *usage, struct interval interval)
{
    double seconds = interval.seconds;
    const struct gpu_metrics *gpu = interval.after;
    usage->sums[SUM_WATCHED_S] += seconds;
    add(usage, SUM_POWER_S, seconds_throttled(interval, FIELD_POWER_VIOLATION, CLOCKS_POWER_CAP),
        seconds);
    add(usage, SUM_HEAT_S,
        seconds_throttled(interval, FIELD_THERMAL_VIOLATION, CLOCKS_SW_THERMAL | CLOCKS_HW_THERMAL),
        seconds);
    add(usage, SUM_SLOWED_S,
        seconds_throttled(interval, 0, CLOCKS_HW_SLOWDOWN | CLOCKS_HW_THERMAL | CLOCKS_POWER_BRAKE),
        seconds);
    add(usage, SUM_LINK_ERRORS, link_errors(interval), seconds);

    /* An idle GPU has a low clock, so idle time is left out of the mean. */
    if (!(metric_count(gpu_metrics_value(gpu, FIELD_CLOCK_EVENTS)) & CLOCKS_IDLE) &&
        gpu_metrics_value(gpu, FIELD_GPU_UTIL) != 0)
        add(usage, SUM_MHZ_S, gpu_metrics_value(gpu, FIELD_SM_CLOCK) * seconds, seconds);
}

/* Missing metrics are not a fault of the GPU. A fault of a switch affects every GPU. */
static bool affects_gpu(const struct fault *fault, const char *gpu_subject)
{
    if (strcmp(fault->key.subject, gpu_subject) == 0)
        return !fault_is_of(fault, RULE_GPU_COVERAGE);
    FOR_EACH_GPU_VENDOR (vendor)
        if (vendor->switch_rule &&
            span_starts(span_of(fault->key.subject), vendor->switch_rule->about))
            return fault->verdict.status == STATUS_UNHEALTHY;
    return false;
}

static void add_findings(struct usage *usage, const struct node_state *state, int64_t since_age_ms)
{
    struct fault_key key = fault_key_at(RULE_GPU_LOST, &usage->holding.pci, 0);
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault->key.drill || fault->boot != state->boot || !affects_gpu(fault, key.subject))
            continue;
        enum status status = fault->verdict.status;
        uint32_t code = fault->key.code;
        bool is_new = fault->seen_age_ms >= since_age_ms,
             is_active = fault->state == FINDING_ACTIVE;
        const struct gpu_vendor *vendor = gpu_vendor_of_rule(fault->key.rule);
        bool is_error = code && vendor && rule_find(fault->key.rule) == vendor->error_rule;

        if (is_error && (is_new || (is_active && status == STATUS_UNHEALTHY)))
            usage_add_error(usage, (struct usage_error){code, status != STATUS_HEALTHY ||
                                                                  fault_is_contained(fault)});
        else if (!is_error && (is_new || is_active) && status != STATUS_HEALTHY)
            usage_add_rule(usage, fault->key.rule);
    }
}

void usage_totals_read(struct usage_totals *totals, const struct node_state *state,
                       const struct telemetry *telemetry, int64_t max_gap_ms)
{
    int64_t elapsed_ms = state->watch.age_ms - totals->read_age_ms;
    for (size_t i = 0; i < totals->count; i++) {
        struct usage *usage = &totals->open[i];
        usage->vendor = telemetry->vendor;
        struct interval interval = {
            telemetry_find_gpu(&totals->last, usage->uuid, &usage->holding.pci),
            telemetry_find_gpu(telemetry, usage->uuid, &usage->holding.pci),
            (double)elapsed_ms / SECOND_MS,
        };
        if (interval.before && interval.after && elapsed_ms > 0 && elapsed_ms <= max_gap_ms)
            add_interval(usage, interval);
        add_findings(usage, state, totals->read_age_ms + 1);
        usage->to_ms = state->watch.tick_wall_ms;
    }
    telemetry_clear(&totals->last);
    totals->last = telemetry_copy(telemetry);
    totals->read_age_ms = state->watch.age_ms;
}

static void open_usage(struct usage_totals *totals, const struct node_state *state,
                       const struct holding *holding)
{
    for (size_t i = 0; i < totals->count; i++)
        if (holding_equal(&totals->open[i].holding, holding))
            return;
    int64_t now_ms = state->watch.tick_wall_ms;
    const struct gpu_state *gpu = node_state_find_gpu(state, holding->pci.text);
    totals->open = xgrow(totals->open, totals->count, sizeof *totals->open);
    struct usage *usage = &totals->open[totals->count++];
    *usage = (struct usage){*holding, .from_ms = now_ms, .to_ms = now_ms};
    if (gpu)
        memcpy(usage->uuid, gpu->uuid, sizeof usage->uuid);
}

json_t *usage_totals_set_owners(struct usage_totals *totals, const struct node_state *state,
                                const struct holdings *holdings)
{
    json_t *records = json_array();
    size_t kept = 0;
    for (size_t i = 0; i < totals->count; i++) {
        struct usage *usage = &totals->open[i];
        add_findings(usage, state, totals->read_age_ms + 1);
        if (holdings_have(holdings, &usage->holding) &&
            llabs(usage->to_ms - usage->from_ms) < USAGE_MAX_MS)
            totals->open[kept++] = *usage;
        else
            usage_record(records, usage);
    }
    totals->count = kept;
    for (size_t i = 0; i < holdings->count; i++)
        open_usage(totals, state, &holdings->items[i]);
    return records;
}

json_t *usage_totals_records(const struct usage_totals *totals)
{
    json_t *records = json_array();
    for (size_t i = 0; i < totals->count; i++)
        usage_record(records, &totals->open[i]);
    return records;
}

void usage_totals_clear(struct usage_totals *totals)
{
    free(totals->open);
    telemetry_clear(&totals->last);
    *totals = (struct usage_totals){0};
}
