/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_history: the commands history and explain. */
#include "base/clock.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "show/history.h"
#include "show/json.h"
#include "store/store.h"

enum {
    EVENTS_SHOWN = 200
};

static int run_history(const struct call *call)
{
    const struct options *options = call->options;
    int64_t since_ms = 0;
    uint64_t limit = options->json ? STORE_EVENTS_MAX : EVENTS_SHOWN;
    struct error err;

    if (option_duration(options, OPTION_SINCE, &since_ms, &err) < 0)
        return fail(options, &err);
    const char *typed = options->values[OPTION_LIMIT];
    if (typed && (!span_to_number(span_of(typed), &limit) || !limit || limit > STORE_EVENTS_MAX))
        return fail_with(options, "--limit: \"%.40s\" is not a number from 1 to %d", typed,
                         STORE_EVENTS_MAX);

    json_auto_t *request = json_pack(
        "{ss ss* sI sI}", "command", "history", "target", call_target(call), "since_ms",
        (json_int_t)(since_ms ? clock_wall_ms() - since_ms : 0), "limit", (json_int_t)limit);
    json_auto_t *answer = NULL;
    if (ask(call->config, request, &answer, &err) < 0)
        return fail(options, &err);

    const json_t *events = json_object_get(answer, "events");
    if (json_array_size(events) == limit && !typed)
        fprintf(stderr, "sickbay: showing the latest %zu events; see --limit and --since\n",
                json_array_size(events));
    if (options->json)
        show_json(stdout, json_incref(answer));
    else if (json_array_size(events))
        show_events(stdout, events, "");
    else
        puts("No events.");
    return EXIT_OK;
}

static int run_explain(const struct call *call)
{
    json_auto_t *explanation = NULL;
    struct error err;
    if (ask_explanation(call->config, call_target(call), &explanation, &err) < 0)
        return fail(call->options, &err);
    if (call->options->json)
        show_json(stdout, json_incref(explanation));
    else
        show_explanation(stdout, explanation);
    return EXIT_OK;
}

const struct command history_command = {
    .name = "history",
    .operands = "[TARGET]",
    .group = GROUP_DIAGNOSE,
    .summary = "list what has happened to this node",
    .help = "Lists this node's events, oldest first: problems found, actions taken and\n"
            "operators' commands.\n\n" TARGET_HELP,
    .examples = {"sickbay history --since 2h", "sickbay history gpu.xid --limit 10"},
    .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_SINCE) | OPTION_BIT(OPTION_LIMIT) |
               CONFIG_OPTIONS,
    .operands_max = 1,
    .run = run_history,
};

const struct command explain_command = {
    .name = "explain",
    .operands = "[TARGET]",
    .group = GROUP_DIAGNOSE,
    .summary = "explain each problem of this node, and how it ends",
    .help = "For each finding (a problem that a rule has found), prints the evidence, the\n"
            "rule and its reasons, what has been done, and what will clear the "
            "finding.\n\n" TARGET_HELP,
    .examples = {"sickbay explain", "sickbay explain --json"},
    .options = OPTION_BIT(OPTION_JSON) | CONFIG_OPTIONS,
    .operands_max = 1,
    .run = run_explain,
};
