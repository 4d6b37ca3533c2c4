/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_stalls: `sickbay stalls`, which finds bad filesystem clients, or exports stall episodes. */
#include <errno.h>

#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "slurm/drain.h"
#include "stalls/episodes.h"
#include "stalls/show_clients.h"
#include "stalls/show_episodes.h"
#include "store/store.h"

#define NODES_HELP "the number of nodes that could have stalled, counting those that never did"

static int read_files(const struct call *call, struct episodes *episodes, struct error *err)
{
    const char *busy = call->options->values[OPTION_BUSY];
    size_t piped = busy && strcmp(busy, "-") == 0;
    for (size_t i = 0; i < call->count; i++)
        piped += strcmp(call->operands[i], "-") == 0;
    if (piped > 1)
        return error_set(err, -EINVAL, "standard input can be read only once");

    int rc = 0;
    for (size_t i = 0; i < call->count && rc == 0; i++)
        rc = episodes_read(episodes, call->operands[i], err);
    return rc == 0 && busy ? episodes_read_busy(episodes, busy, err) : rc;
}

static int read_history(const struct run_config *config, struct episodes *episodes,
                        struct error *err)
{
    json_auto_t *request = json_pack("{ss ss si}", "command", "history", "target",
                                     "filesystem.stall", "limit", STORE_EVENTS_MAX);
    json_auto_t *answer = NULL;
    int rc = ask(config, request, &answer, err);
    if (rc < 0)
        return rc;

    const json_t *events = json_object_get(answer, "events");
    if (json_array_size(events) == STORE_EVENTS_MAX)
        fprintf(stderr, "sickbay: warning: only the latest %d events were read\n",
                STORE_EVENTS_MAX);
    return episodes_add_events(episodes, events, err);
}

static int export_episodes(const struct call *call)
{
    AUTO(episodes_clear) struct episodes episodes = {0};
    struct error err;
    if (options_restrict(call->options, CONFIG_OPTIONS | OPTION_BIT(OPTION_EXPORT),
                         "stalls --export", &err) < 0 ||
        (call->count ? read_files(call, &episodes, &err)
                     : read_history(call->config, &episodes, &err)) < 0)
        return fail(call->options, &err);
    if (episodes.busy.count)
        fputs("sickbay: warning: busy_hours is not exported; keep it in a file for --busy\n",
              stderr);

    episodes_merge(&episodes);
    show_episode_header(stdout);
    for (size_t i = 0; i < episodes.count; i++)
        show_episode(stdout, &episodes.items[i]);
    return EXIT_OK;
}

static void warn_of_mixed_clusters(const struct episodes *episodes)
{
    const char *first = "";
    for (size_t i = 0; i < episodes->count; i++) {
        const char *cluster = episodes->items[i].cluster;
        first = *first ? first : cluster;
        if (*cluster && strcmp(cluster, first) != 0) {
            fprintf(stderr,
                    "sickbay: warning: the clusters %s and %s are analysed together; nodes "
                    "with the same name count as one\n",
                    first, cluster);
            return;
        }
    }
}

/* The clients borrow their names from the episodes. */
static int judge_files(const struct call *call, struct episodes *episodes, struct clients *out,
                       struct error *err)
{
    const char *typed = call->options->values[OPTION_NODES];
    uint64_t pool = 0;
    if (!call->count)
        return error_set(
            err, -EINVAL,
            "name a CSV file of episodes, or - for standard input; stalls --export writes one");
    if (!typed)
        return error_set(err, -EINVAL, "stalls needs --nodes N: " NODES_HELP);
    if (!span_to_number(span_of(typed), &pool) || !pool || pool > CLIENTS_POOL_MAX)
        return error_set(err, -EINVAL, "--nodes: \"%.40s\" is not a number from 1 to %d", typed,
                         CLIENTS_POOL_MAX);

    int rc = read_files(call, episodes, err);
    if (rc < 0)
        return rc;
    warn_of_mixed_clusters(episodes);
    episodes_merge(episodes);
    episodes_assume_lengths(episodes);

    struct error why;
    rc = clients_judge(
        &(struct stall_input){episodes->items, episodes->count, pool, &episodes->busy}, out, &why);
    return rc < 0 ? error_set(err, rc, "--nodes is %s, but %s; give " NODES_HELP, typed, why.text)
                  : 0;
}

static int drain_bad_clients(const struct run_config *config, const struct clients *clients)
{
    AUTO(slurm_clear) struct slurm slurm = slurm_make(&config->settings, SLURM_TIMEOUT_MS);
    int code = EXIT_OK;
    fflush(stdout);
    for (size_t i = 0; i < clients->verdicts[CLIENT_BAD]; i++) {
        const char *node = clients->items[i].name;
        struct error outcome;
        if (drain_other(&slurm, config, node, &rules[RULE_BAD_CLIENT], &outcome) == 0) {
            error_write(&outcome, "%s %s", config->policy.dry_run ? "would drain" : "drained",
                        node);
        } else {
            error_prefix(&outcome, "%s is not drained", node);
            code = EXIT_INCOMPLETE;
        }
        print_failure(&outcome);
    }
    return code;
}

static int run_stalls(const struct call *call)
{
    if (option_given(call->options, OPTION_EXPORT))
        return export_episodes(call);

    AUTO(episodes_clear) struct episodes episodes = {0};
    AUTO(clients_clear) struct clients clients = {0};
    struct error err;
    if (judge_files(call, &episodes, &clients, &err) < 0)
        return fail(call->options, &err);

    if (call->options->json)
        show_clients_json(stdout, &clients);
    else
        show_clients(stdout, &clients);
    return option_given(call->options, OPTION_DRAIN) ? drain_bad_clients(call->config, &clients)
                                                     : EXIT_OK;
}

const struct command stalls_command = {
    .name = "stalls",
    .operands = "[FILE...]",
    .group = GROUP_JOBS,
    .summary = "find nodes that stall on a filesystem more than the others",
    .help = "Reads CSV files of filesystem stalls, with the columns\n"
            "node,filesystem,start,end. It leaves out the times when many nodes stalled\n"
            "together, and then compares each node with the others. The result for a node is\n"
            "bad_client, transient or insufficient_data; the exit status is 0 for all three.\n\n"
            "--export joins the files into one CSV. With no FILE, it prints the stalls in\n"
            "this node's history.",
    .examples = {"sickbay stalls --export > this-node.csv", "sickbay stalls stalls.csv --nodes 40"},
    .options = CONFIG_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_NODES) |
               OPTION_BIT(OPTION_BUSY) | OPTION_BIT(OPTION_EXPORT) | OPTION_BIT(OPTION_DRAIN),
    .operands_max = SIZE_MAX,
    .run = run_stalls,
};
