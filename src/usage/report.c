/* SPDX-License-Identifier: Apache-2.0 */
#include "usage/report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "catalog/gpu/vendor.h"
#include "usage/show_gpus.h"

/* Throttling for a smaller share of the time is not mentioned. */
#define REMARK_SHARE_MIN 0.01

/* Our own threshold, used only in reports. A synchronous job is noticeably slower at a tenth. */
#define LAG_SHARE 0.1

enum lag {
    LAG_NONE,
    LAG_CLOCK,
    LAG_POWER,
    LAG_HEAT,
};

/* Returns a key that is the same for an open usage and its saved record. The caller owns it. */
static char *key_of(const struct usage *usage)
{
    return xasprintf("%s %" PRId64 " %s", usage->holding.pci.text, usage->from_ms,
                     usage->holding.owner);
}

/* Returns the set of the keys of all usages in `records`. The caller owns it. */
static json_t *keys_of(const json_t *records)
{
    json_t *keys = json_object();
    struct usage usage;
    for (size_t i = 0; i < json_array_size(records); i++) {
        for (size_t j = 0; usage_read(json_array_get(records, i), j, &usage); j++) {
            AUTO_FREE char *key = key_of(&usage);
            json_object_set_new_nocheck(keys, key, json_true());
        }
    }
    return keys;
}

static void add_usage(struct usage_report *report, const struct usage *more)
{
    size_t at = 0;
    while (at < report->count && !holding_equal(&report->gpus[at].holding, &more->holding))
        at++;
    if (at < report->count)
        usage_add(&report->gpus[at], more);
    else if (at < GPUS_MAX)
        report->gpus[report->count++] = *more;
}

/* Leaves out the usages whose keys are in `counted`, which may be NULL. */
static int add_records(struct usage_report *report, const char *name, const json_t *records,
                       const json_t *counted, struct error *err)
{
    const char *owner = report->gpus[0].holding.owner;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (report->count && !json_path_equals(record, "subject", owner))
            return error_set(err, -EINVAL, "%s could be %s or %s; give the whole name", name, owner,
                             json_path_text(record, "subject"));
        struct usage more;
        for (size_t j = 0; usage_read(record, j, &more); j++) {
            AUTO_FREE char *key = key_of(&more);
            if (!json_object_get(counted, key))
                add_usage(report, &more);
        }
    }
    return 0;
}

/* Appends the record if its owner or alias is `name`, and returns whether it did. */
static bool add_if_named(json_t *list, const char *name, json_t *record)
{
    bool is_named =
        json_path_equals(record, "subject", name) || json_path_equals(record, "target", name);
    if (is_named)
        json_array_append(list, record);
    return is_named;
}

int usage_report_collect(struct usage_report *report, const char *name, const json_t *usage,
                         const json_t *events, struct error *err)
{
    json_auto_t *saved = json_array();
    for (size_t i = 0; i < json_array_size(events); i++)
        if (json_path_equals(json_array_get(events, i), "event-type", USAGE_EVENT))
            add_if_named(saved, name, json_path_at(json_array_get(events, i), "detail"));

    json_auto_t *in_agent = json_array();
    const json_t *unsaved = json_path_at(usage, "unsaved"), *open = json_path_at(usage, "open");
    for (size_t i = 0; i < json_array_size(unsaved); i++)
        add_if_named(in_agent, name, json_array_get(unsaved, i));
    for (size_t i = 0; i < json_array_size(open); i++)
        report->running |= add_if_named(in_agent, name, json_array_get(open, i));

    json_auto_t *counted = keys_of(in_agent);
    int rc = add_records(report, name, saved, counted, err);
    return rc < 0 ? rc : add_records(report, name, in_agent, NULL, err);
}

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns NaN if the amount is not known for any other GPU. */
static double median_of_others(const struct usage *gpus, size_t count, size_t which,
                               enum usage_sum amount)
{
    double means[GPUS_MAX];
    size_t known = 0;
    for (size_t i = 0; i < count && known < GPUS_MAX; i++)
        if (i != which && !isnan(means[known] = usage_mean(&gpus[i], amount)))
            known++;
    qsort(means, known, sizeof *means, compare_numbers);
    return known ? (means[(known - 1) / 2] + means[known / 2]) / 2 : NAN;
}

/* Whether gpus[which] was slower than the median of the owner's other GPUs, and why. */
static enum lag find_lag(const struct usage *gpus, size_t count, size_t which)
{
    const struct usage *gpu = &gpus[which];
    double clock = usage_mean(gpu, SUM_MHZ_S) / median_of_others(gpus, count, which, SUM_MHZ_S);
    double heat = usage_mean(gpu, SUM_HEAT_S) - median_of_others(gpus, count, which, SUM_HEAT_S);
    double power = usage_mean(gpu, SUM_POWER_S) - median_of_others(gpus, count, which, SUM_POWER_S);

    /* Time at the power cap is not a lag by itself: the busiest GPU has the most. */
    if (heat > LAG_SHARE)
        return LAG_HEAT;
    if (clock < 1 - LAG_SHARE)
        return power > LAG_SHARE ? LAG_POWER : LAG_CLOCK;
    return LAG_NONE;
}

/* Returns whether any of its errors is a fault of the GPU. */
static bool add_error_remarks(json_t *remarks, const struct usage *gpu)
{
    bool suspect = false;
    for (const struct usage_error *error = gpu->errors; error < gpu->errors + gpu->error_count;
         error++) {
        const struct gpu_vendor *vendor = gpu_vendors[gpu->vendor];
        AUTO_FREE char *text = vendor->describe_error(vendor->error_rule, error->code);
        suspect |= error->is_fault;
        json_array_append_new(
            remarks, json_sprintf("%s had %s%s.", gpu->holding.pci.text, text,
                                  error->is_fault ? "" : "; that is not a fault of the GPU"));
    }
    return suspect;
}

static bool add_remarks(json_t *remarks, const struct usage *gpu, enum lag lag)
{
    static const char *const causes[] = {
        [LAG_CLOCK] = "its clock was more than 10% lower",
        [LAG_POWER] = "the power cap kept its clock more than 10% lower",
        [LAG_HEAT] = "it was throttled by heat for longer",
    };
    const char *pci = gpu->holding.pci.text;
    double heat = usage_mean(gpu, SUM_HEAT_S), errors = gpu->sums[SUM_LINK_ERRORS];
    size_t before = json_array_size(remarks);

    if (lag)
        json_array_append_new(remarks, json_sprintf("%s lags its peers: %s.", pci, causes[lag]));
    else if (heat >= REMARK_SHARE_MIN)
        json_array_append_new(remarks, json_sprintf("%s was throttled by heat.", pci));
    if (usage_mean(gpu, SUM_SLOWED_S) >= REMARK_SHARE_MIN)
        json_array_append_new(remarks,
                              json_sprintf("%s was slowed by its hardware for %.0f%% of the time.",
                                           pci, 100 * usage_mean(gpu, SUM_SLOWED_S)));
    for (size_t i = 0; i < USAGE_RULES_MAX && gpu->rules[i][0]; i++)
        json_array_append_new(remarks, json_sprintf("%s had the finding %s.", pci, gpu->rules[i]));
    if (errors > 0)
        json_array_append_new(remarks, json_sprintf("%s counted %.0f %s errors.", pci, errors,
                                                    gpu_vendors[gpu->vendor]->link_name));
    return json_array_size(remarks) > before;
}

json_t *usage_report_json(const struct usage_report *report, const char *node)
{
    static const char *const lags[] = {NULL, "clock", "power", "heat"};
    json_t *gpus = json_array(), *remarks = json_array();
    struct usage all = report->gpus[0];
    bool suspect = false, is_known = !report->no_history.text[0];

    if (!is_known)
        json_array_append_new(
            remarks, json_sprintf("The history was not read, so earlier parts may be missing: %s.",
                                  error_printable(&report->no_history).text));
    for (size_t i = 0; i < report->count; i++) {
        const struct usage *gpu = &report->gpus[i];
        enum lag lag = find_lag(report->gpus, report->count, i);
        json_t *row = usage_json(gpu);
        json_object_set_new(row, "lags", lag ? json_string(lags[lag]) : json_null());
        json_array_append_new(gpus, row);
        suspect |= add_remarks(remarks, gpu, lag);
        suspect |= add_error_remarks(remarks, gpu);
        is_known &=
            2 * gpu->sums[SUM_HEAT_KNOWN_S] * SECOND_MS > (double)(gpu->to_ms - gpu->from_ms);
        usage_add(&all, gpu);
    }
    if (!suspect)
        json_array_append_new(
            remarks,
            json_string(is_known ? "No sign of a GPU fault. Reaching the power cap is normal "
                                   "under load."
                                 : "There is too little data to rule out a GPU fault."));

    // clang-format off
    return json_pack("{ss ss sb ss ss so so so}",
        "owner", all.holding.owner,
        "node", node,
        "running", report->running,
        "from", clock_format(all.from_ms).text,
        "to", clock_format(all.to_ms).text,
        "hardware_suspected", suspect || is_known ? json_boolean(suspect) : json_null(),
        "gpus", gpus,
        "remarks", remarks);
    // clang-format on
}
