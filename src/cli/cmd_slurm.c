/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_slurm: Slurm's health, prolog and epilog hooks. If a hook fails, Slurm drains the node with
 * its own reason, outside our budget. So only the prolog can fail, and only after we have drained
 * the node. */
#include <errno.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "engine/control.h"
#include "jobs/job_check.h"
#include "show/json.h"
#include "slurm/hook.h"

/* The caller owns the answer, which may be an error. */
static json_t *ask_admission(const struct run_config *config, bool is_prolog)
{
    json_auto_t *request = json_pack("{ss}", "command", "admit");
    ask_add_settings(request, config, false);
    json_t *answer = NULL;
    struct error err;
    int rc = ask_agent_once(config, request, &answer, &err);
    if (rc == -ENOENT)
        return hook_run(config, is_prolog);
    return rc < 0 ? control_error("%s", err.text) : answer;
}

/* Runs the health hook or the prolog. */
static int run_admission(const struct call *call)
{
    bool is_prolog = strcmp(call->operands[0], "prolog") == 0;
    json_auto_t *answer = ask_admission(call->config, is_prolog);
    bool refused = json_is_false(json_path_at(answer, "admit"));
    const char *warning =
        json_path_text(answer, json_path_at(answer, "error") ? "error" : "trouble");
    if (call->options->json)
        show_json(stdout, json_incref(answer));
    else if (refused)
        printf("%s is drained: %s\n", call->config->node, json_path_text(answer, "reason"));
    if (*warning)
        fprintf(stderr, "sickbay: %s\n", warning);
    return refused && is_prolog ? EXIT_UNHEALTHY : EXIT_OK;
}

static void describe_leftovers(const json_t *leftovers, struct error *out)
{
    const json_t *processes = json_path_at(leftovers, "processes");
    json_int_t count = json_path_integer(leftovers, "process_count");
    error_write(out, "job %s left %lld process%s and %lld MiB of GPU memory",
                json_path_text(leftovers, "job_id"), count, count == 1 ? "" : "es",
                json_path_integer(leftovers, "gpu_bytes") >> 20);
    for (size_t i = 0; i < json_array_size(processes) && i < 8; i++)
        text_append(out->text, sizeof out->text, "%s %s (pid %lld)", i ? "," : ":",
                    json_path_text(json_array_get(processes, i), "name"),
                    json_path_integer(json_array_get(processes, i), "pid"));
}

static int run_epilog(const struct call *call)
{
    const struct settings *settings = &call->config->settings;
    const char *id = getenv("SLURM_JOB_ID"), *user = getenv("SLURM_JOB_UID");
    uint64_t number = 0, uid = 0;
    if (!id || !user || !span_to_number(span_of(id), &number) ||
        !span_to_number(span_of(user), &uid))
        return fail_with(call->options, "the epilog needs SLURM_JOB_ID and SLURM_JOB_UID");

    struct job_checker job_checker = {
        .job_reader = {settings}, .node = slurm_node_name(settings), .may_use_gpus = true};
    json_auto_t *leftovers = NULL;
    json_auto_t *answer = NULL;
    struct error err, message;
    if (job_check_leftovers(&job_checker, id, (uid_t)uid, &leftovers, &err) < 0)
        return fail(call->options, &err);
    if (call->options->json)
        show_json(stdout, json_incref(leftovers));
    if (json_path_at(leftovers, "gpu_error"))
        fprintf(stderr, "sickbay: %s\n", json_path_text(leftovers, "gpu_error"));
    if (!json_path_integer(leftovers, "process_count") &&
        !json_path_integer(leftovers, "gpu_bytes"))
        return EXIT_OK;

    describe_leftovers(leftovers, &message);
    if (!call->options->json)
        puts(message.text);
    json_auto_t *request = json_pack("{ss ss sO}", "command", "leftovers", "message", message.text,
                                     "detail", leftovers);
    hook_make_state(call->config);
    return ask(call->config, request, &answer, &err) < 0 ? fail(call->options, &err) : EXIT_OK;
}

static const struct {
    const char *name;
    int (*run)(const struct call *call);
    const char *context; /* what slurmd sets SLURM_SCRIPT_CONTEXT to, if it does */
} hooks[] = {
    {"health", run_admission},
    {"prolog", run_admission, "prolog_slurmd"},
    {"epilog", run_epilog, "epilog_slurmd"},
};

/* A hook always turns on slurm.enabled and the budget, whatever the settings say. */
static int run_slurm(const struct call *call)
{
    for (size_t i = 0; call->count && i < ARRAY_LEN(hooks); i++) {
        if (strcmp(call->operands[0], hooks[i].name) != 0)
            continue;
        AUTO(run_config_clear) struct run_config config = {0};
        struct error err;
        if (load_config(&config, call->options->config, call->options, &err) < 0)
            return fail(call->options, &err);
        settings_set(&config.settings, SETTING_SLURM_ENABLED, json_true());
        config.policy.budgeted = true;
        return hooks[i].run(
            &(struct call){call->command, call->options, call->operands, call->count, &config});
    }
    return fail_with(call->options,
                     "slurm needs health, prolog or epilog; see sickbay slurm --help");
}

/* The name decides first, because a site's epilog may run sickbay-slurm-health. */
const char *slurm_implied_hook(const char *program)
{
    struct span name = span_of(program), context = span_of(getenv("SLURM_SCRIPT_CONTEXT") ?: "");
    const char *implied = span_take(&name, "sickbay-slurm-") ? name.at : NULL;
    for (size_t i = 0; implied && i < ARRAY_LEN(hooks); i++)
        if (strcmp(implied, hooks[i].name) == 0)
            return implied;
    for (size_t i = 0; i < ARRAY_LEN(hooks); i++)
        if (hooks[i].context && span_equals(context, hooks[i].context))
            return hooks[i].name;
    return implied;
}

bool slurm_is_hook(const struct options *options)
{
    for (size_t i = 0; options->operand_count > 1 && i < ARRAY_LEN(hooks); i++)
        if (strcmp(options->operands[0], slurm_command.name) == 0 &&
            strcmp(options->operands[1], hooks[i].name) == 0)
            return true;
    return false;
}

const struct command slurm_command = {
    .name = "slurm",
    .operands = "HOOK",
    .group = GROUP_CONNECT,
    .summary = "run as Slurm's health check, prolog or epilog",
    .help = "Slurm runs these hooks on each node. They use the agent (sickbayd) if it runs,\n"
            "and also work without it. HOOK is one of:\n\n"
            "  health   drain the node if it is unhealthy, and resume it once it recovers\n"
            "  prolog   drain it likewise, and refuse the job if sickbay has drained it\n"
            "  epilog   report the processes and GPU memory that the job has left behind\n\n"
            "A second line for a hook in slurm.conf turns off your own script. In the\n"
            "manual, slurm.md shows how to run both. If you have no script, name\n"
            "sickbay-slurm-health, sickbay-slurm-prolog or sickbay-slurm-epilog there.\n"
            "The setting budget.nodes limits how many nodes are drained for faults that\n"
            "are not certain.\n\n"
            "Exit status: 1 if the prolog refuses the job. Otherwise 0, even for bad\n"
            "settings.",
    .examples = {"sudo sickbay slurm health --set dry_run=true"},
    .options = CONFIG_OPTIONS | OPTION_BIT(OPTION_JSON),
    .operands_max = 1,
    .loads_config = true,
    .run = run_slurm,
};
