/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_gpus: the command that shows the GPUs, and how they served a job or a pod. */
#include "usage/show_gpus.h"

#include <errno.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "engine/check.h"
#include "jobs/gpu_jobs.h"
#include "show/json.h"
#include "usage/report.h"

/* The caller owns *out. Fails with -ENOENT if no agent runs. */
static int ask_for_table(const struct site *site, json_t **out, struct error *err)
{
    json_auto_t *request = json_pack("{ss}", "command", "gpus");
    ask_add_settings(request, site, false);
    return ask_agent_once(site, request, out, err);
}

static json_t *read_table(const struct site *site)
{
    AUTO(ward_clear) struct ward ward = {&site->policy};
    AUTO(inspection_free) struct inspection *inspection = check_node(&ward, site, 0);
    const struct gpu_use *use = &inspection->measured.use;

    json_auto_t *claims = json_object();
    AUTO(holdings_clear) struct holdings holdings = {0};
    if (use->count)
        claims_look_up(claims, use, &(struct scout){&site->settings});
    claims_add_holdings(claims, use, &holdings);

    AUTO(node_report_clear) struct node_report node = {0};
    struct report report = ward_report(&ward, 0);
    report.get_node(report.context, 0, &node);
    AUTO(telemetry_clear)
    struct telemetry all = telemetry_join(&inspection->measured.telemetry, &inspection->scraped);
    return gpus_json(&node, &all, &holdings);
}

static int show_table_of_gpus(const struct call *call)
{
    json_auto_t *table = NULL;
    struct error err;
    int rc = ask_for_table(call->site, &table, &err);
    if (rc == -ENOENT)
        table = read_table(call->site);
    else if (rc < 0)
        return fail(call->options, &err);

    json_object_del(table, "usage");
    if (call->options->json)
        show_json(stdout, json_incref(table));
    else
        show_gpus(stdout, table);
    return EXIT_OK;
}

/* Records move from the agent to the history, so asking in that order misses none. An agent with no
 * history still knows of the latest. */
static int gather(const struct site *site, const char *name, struct account *account,
                  struct error *err)
{
    json_auto_t *table = NULL;
    int rc = ask_for_table(site, &table, err);
    if (rc < 0 && rc != -ENOENT)
        return rc;

    json_auto_t *request = json_pack("{ss ss}", "command", "history", "target", name);
    json_auto_t *history = NULL;
    if (ask(site, request, &history, err) < 0)
        account->no_history = *err;

    rc = account_gather(account, name, tree_at(table, "usage"), tree_at(history, "events"), err);
    if (rc < 0 || account->count)
        return rc;
    if (!history)
        return error_set(err, -ENOENT, "only the agent keeps such a record: %s",
                         account->no_history.text);
    return error_set(err, -ENOENT, "the agent has not seen %s hold a GPU of %s%s", name, site->node,
                     geteuid() ? ", or it is not a job of yours" : "");
}

static int run_gpus(const struct call *call)
{
    const struct options *options = call->options;
    const char *job = options->values[OPTION_JOB], *pod = options->values[OPTION_POD];
    if (job && pod)
        return fail_with(options, "give --job or --pod, not both");
    if (!job && !pod)
        return show_table_of_gpus(call);

    char name[OWNER_SIZE];
    AUTO_FREE char *typed = xasprintf("%s%s", job ? OWNER_JOB : OWNER_POD, job ? job : pod);
    text_clean(name, sizeof name, span_of(typed));
    AUTO_FREE struct account *account = xcalloc(1, sizeof *account);
    struct error err;
    if (gather(call->site, name, account, &err) < 0)
        return fail(options, &err);

    json_auto_t *answer = account_json(account, call->site->node);
    if (options->json)
        show_json(stdout, json_incref(answer));
    else
        show_usage(stdout, answer);
    return EXIT_OK;
}

const struct command gpus_command = {
    .name = "gpus",
    .summary = "show the GPUs, or how they served a job",
    .help = "Lists each GPU with its links, throttling and owner. With --job or --pod, it says for "
            "what\n"
            "share of the time each GPU was throttled, with its link errors and Xids, and points "
            "out one\n"
            "that lags its peers. That needs the agent to have run beside the job. Without\n"
            "root, only your own jobs are shown.",
    .options =
        OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_JOB) | OPTION_BIT(OPTION_POD) | SITE_OPTIONS,
    .run = run_gpus,
};
