/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_gpus: the command that lists the GPUs, or reports on the GPUs that a job or pod used. */
#include "usage/show_gpus.h"

#include <errno.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "engine/local_run.h"
#include "jobs/gpu_jobs.h"
#include "show/json.h"
#include "usage/report.h"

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

    rc = usage_report_collect(report, name, json_path_at(table, "usage"),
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
