/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_gpus: the command that lists the GPUs, or reports on the GPUs that a job or pod used. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "catalog/gpu/vendor.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "engine/local_run.h"
#include "jobs/gpu_jobs.h"
#include "show/json.h"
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

struct usage_report {
    struct usage gpus[GPUS_MAX];
    size_t count;
    bool running;
    struct error no_history; /* why the history could not be read; empty if it was read */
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

/* Adds up the records of `name` (an owner or an alias) from the agent's `usage` and the history's
 * `events`. Either may be NULL. A record that is in both counts once. Fails if two owners have that
 * alias. */
static int add_named_records(struct usage_report *report, const char *name, const json_t *usage,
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

/* Returns the input for show_usage(), which the caller owns. The report must have a GPU. */
static json_t *usage_report_json(const struct usage_report *report, const char *node)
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

/* The caller owns *out. Fails with -ENOENT if no agent runs. */
static int request_table(const struct run_config *config, json_t **out, struct error *err)
{
    json_auto_t *request = json_pack("{ss}", "command", "gpus");
    ask_add_settings(request, config, false);
    return ask_agent_once(config, request, out, err);
}

static json_t *read_table(const struct run_config *config)
{
    AUTO(local_run_end) struct local_run local = {0};
    local_run_check_unsaved(&local, config, 0);
    const struct inspection *inspection = local.inspection;
    const struct gpu_use *use = &inspection->measured.use;

    json_auto_t *gpu_jobs = json_object();
    AUTO(holdings_clear) struct holdings holdings = {0};
    if (use->count)
        gpu_jobs_look_up(gpu_jobs, use, &(struct job_reader){&config->settings});
    gpu_jobs_add_holdings(gpu_jobs, use, &holdings);

    AUTO(node_report_clear) struct node_report node = {0};
    monitor_node_report(local.monitor, &node);
    AUTO(telemetry_clear)
    struct telemetry all = telemetry_join(&inspection->measured.telemetry, &inspection->scraped);
    return gpus_json(&node, &all, &holdings);
}

static int list_gpus(const struct call *call)
{
    json_auto_t *table = NULL;
    struct error err;
    int rc = request_table(call->config, &table, &err);
    if (rc == -ENOENT)
        table = read_table(call->config);
    else if (rc < 0)
        return fail(call->options, &err);

    json_object_del(table, "usage");
    if (call->options->json)
        show_json(stdout, json_incref(table));
    else
        show_gpus(stdout, table);
    return EXIT_OK;
}

/* The agent is queried before the history, so a record that is saved in between is not missed. An
 * agent without a history still has its most recent records. */
static int collect(const struct run_config *config, const char *name, struct usage_report *report,
                   struct error *err)
{
    json_auto_t *table = NULL;
    int rc = request_table(config, &table, err);
    if (rc < 0 && rc != -ENOENT)
        return rc;

    json_auto_t *request = json_pack("{ss ss}", "command", "history", "target", name);
    json_auto_t *history = NULL;
    if (ask(config, request, &history, err) < 0)
        report->no_history = *err;

    rc = add_named_records(report, name, json_path_at(table, "usage"),
                           json_path_at(history, "events"), err);
    if (rc < 0 || report->count)
        return rc;
    if (!history)
        return error_set(err, -ENOENT, "only the agent records GPU usage: %s",
                         report->no_history.text);
    return error_set(err, -ENOENT, "the agent has not seen %s use a GPU of %s%s", name,
                     config->node, geteuid() ? ", or it is not your job" : "");
}

static int run_gpus(const struct call *call)
{
    const struct options *options = call->options;
    const char *job = options->values[OPTION_JOB], *pod = options->values[OPTION_POD];
    if (job && pod)
        return fail_with(options, "give --job or --pod, not both");
    if (!job && !pod)
        return list_gpus(call);

    char name[OWNER_SIZE];
    AUTO_FREE char *typed = xasprintf("%s%s", job ? OWNER_JOB : OWNER_POD, job ? job : pod);
    text_clean(name, sizeof name, span_of(typed));
    AUTO_FREE struct usage_report *report = xcalloc(1, sizeof *report);
    struct error err;
    if (collect(call->config, name, report, &err) < 0)
        return fail(options, &err);

    json_auto_t *answer = usage_report_json(report, call->config->node);
    if (options->json)
        show_json(stdout, json_incref(answer));
    else
        show_usage(stdout, answer);
    return EXIT_OK;
}

const struct command gpus_command = {
    .name = "gpus",
    .group = GROUP_DIAGNOSE,
    .summary = "list the GPUs, or show how they performed during a job",
    .help = "Lists each GPU with its links, its throttling, and the job or pod that uses it.\n\n"
            "With --job or --pod, shows each GPU of that job: how much of the time it was\n"
            "throttled, its link errors and Xids, and whether it was slower than the others.\n"
            "The agent (sickbayd) must have been running during the job. Without root, you\n"
            "see only your own jobs.",
    .examples = {"sickbay gpus", "sickbay gpus --job 12"},
    .options =
        OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_JOB) | OPTION_BIT(OPTION_POD) | CONFIG_OPTIONS,
    .run = run_gpus,
};
