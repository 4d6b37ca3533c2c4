/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_clear: the commands that change a node's state: clear, silence, pause, resume and accept. */
#include "base/clock.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "engine/control.h"
#include "show/json.h"

#define OPERATOR_OPTIONS (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_REASON) | CONFIG_OPTIONS)
#define PAUSE_MS (30 * MINUTE_MS)

static json_t *printable(const char *text)
{
    char clean[OPERATOR_REASON_MAX + 1];
    text_clean(clean, sizeof clean, span_of(text ? text : ""));
    return json_string(clean);
}

static int send_command(const struct call *call, int64_t for_ms)
{
    const struct options *options = call->options;
    const char *reason = options->values[OPTION_REASON];
    struct error err;
    if (option_duration(options, OPTION_FOR, &for_ms, &err) < 0)
        return fail(options, &err);
    if (reason && strlen(reason) > OPERATOR_REASON_MAX)
        return fail_with(options, "--reason is longer than the limit of %d bytes",
                         OPERATOR_REASON_MAX);

    json_auto_t *request = json_pack("{ss ss* sI so so}", "command", call->command->name, "target",
                                     call_target(call), "for_ms", (json_int_t)for_ms, "user",
                                     printable(call_user()), "reason", printable(reason));
    json_auto_t *answer = NULL;
    if (ask(call->config, request, &answer, &err) < 0)
        return fail(options, &err);

    if (json_is_false(json_object_get(answer, "saved")))
        fputs("sickbay: this is not saved yet, so a restart could undo it; see sickbay status\n",
              stderr);
    if (options->json) {
        show_json(stdout, json_incref(answer));
        return EXIT_OK;
    }
    error_write(&err, "%s; %s is now %s", request_text(answer, "done"), call->config->node,
                request_text(answer, "status"));
    puts(error_printable(&err).text);
    return EXIT_OK;
}

static int run_operator_command(const struct call *call)
{
    return send_command(call, 0);
}

static int run_pause(const struct call *call)
{
    return send_command(call, PAUSE_MS);
}

static int run_silence(const struct call *call)
{
    if (!call->count || !option_given(call->options, OPTION_FOR))
        return fail_with(call->options,
                         "silence needs a rule and a time, as in: silence gpu.xid --for 2h");
    return send_command(call, 0);
}

const struct command clear_command = {
    .name = "clear",
    .operands = "[TARGET]",
    .summary = "clear findings now, with no probation",
    .help = "Clears every finding that is not healthy, or those of TARGET, and records who did and "
            "why.\n"
            "One whose cause the probe still sees comes straight back.\n" TARGET_HELP,
    .options = OPERATOR_OPTIONS,
    .operands_max = 1,
    .run = run_operator_command,
};

const struct command silence_command = {
    .name = "silence",
    .operands = "TARGET",
    .summary = "let a rule's findings set no status for a time",
    .help = "They are still shown. --for is needed, and --for 0 lifts the silence.\n" TARGET_HELP,
    .options = OPERATOR_OPTIONS | OPTION_BIT(OPTION_FOR),
    .operands_max = 1,
    .run = run_silence,
};

const struct command pause_command = {
    .name = "pause",
    .summary = "let go of the NVIDIA driver",
    .help =
        "Frees the driver for a GPU reset, a MIG change or an upgrade, for 30m unless --for says\n"
        "otherwise. The kernel log is still read, and the node is at best unknown meanwhile.",
    .options = OPERATOR_OPTIONS | OPTION_BIT(OPTION_FOR),
    .run = run_pause,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "end a pause",
    .help = "Takes the driver again, and probes at once.",
    .options = OPERATOR_OPTIONS,
    .run = run_operator_command,
};

const struct command accept_command = {
    .name = "accept",
    .summary = "accept that GPUs were removed on purpose",
    .help =
        "Takes the GPUs that are there now to be all that this node should have, and clears the\n"
        "findings of those that are gone. It does not change gpu.expect.",
    .options = OPERATOR_OPTIONS,
    .run = run_operator_command,
};
