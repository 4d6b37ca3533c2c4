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

static int send_command(const struct call *call)
{
    int64_t for_ms = call->command == &pause_command ? PAUSE_MS : 0;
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

static int run_silence(const struct call *call)
{
    if (!call->count || !option_given(call->options, OPTION_FOR))
        return fail_with(call->options,
                         "silence needs a rule and a time, as in: silence gpu.xid --for 2h");
    return send_command(call);
}

const struct command clear_command = {
    .name = "clear",
    .operands = "[TARGET]",
    .group = GROUP_MAINTAIN,
    .summary = "mark problems as fixed, so that the node returns to service now",
    .help = "Clears the findings of TARGET at once, without the usual waiting time\n"
            "(probation). With no TARGET, clears every finding that is not healthy. The\n"
            "history records who did it and why. If the fault is still there, its finding\n"
            "comes back at once.\n\n" TARGET_HELP,
    .examples = {"sudo sickbay clear --reason 'replaced the GPU'"},
    .options = OPERATOR_OPTIONS,
    .operands_max = 1,
    .run = send_command,
};

const struct command silence_command = {
    .name = "silence",
    .operands = "TARGET",
    .group = GROUP_MAINTAIN,
    .summary = "ignore a problem for a time",
    .help = "For the time given by --for, the findings of TARGET do not affect the node's\n"
            "status. They are still shown. --for is required; --for 0 ends the "
            "silence.\n\n" TARGET_HELP,
    .examples = {"sudo sickbay silence gpu.xid.79 --for 2h"},
    .options = OPERATOR_OPTIONS | OPTION_BIT(OPTION_FOR),
    .operands_max = 1,
    .run = run_silence,
};

const struct command pause_command = {
    .name = "pause",
    .group = GROUP_MAINTAIN,
    .summary = "stop using the GPU driver, so that you can reset or upgrade it",
    .help = "Makes sickbay close the GPU driver, so that you can reset a GPU, change MIG or\n"
            "upgrade the driver. The pause lasts 30 minutes, unless you give --for or run\n"
            "sickbay resume. During it the kernel log is still read, and the status is at\n"
            "best unknown.",
    .examples = {"sudo sickbay pause --for 1h --reason 'driver upgrade'"},
    .options = OPERATOR_OPTIONS | OPTION_BIT(OPTION_FOR),
    .run = send_command,
};

const struct command resume_command = {
    .name = "resume",
    .group = GROUP_MAINTAIN,
    .summary = "end a pause",
    .help = "Ends a sickbay pause: sickbay opens the GPU driver again and checks the GPUs at\n"
            "once.",
    .examples = {"sudo sickbay resume"},
    .options = OPERATOR_OPTIONS,
    .run = send_command,
};

const struct command accept_command = {
    .name = "accept",
    .group = GROUP_MAINTAIN,
    .summary = "confirm that hardware was removed on purpose",
    .help = "Records the hardware that is present now as all that this node should have, and\n"
            "clears the findings about missing parts. It does not change the setting\n"
            "gpu.expect.",
    .examples = {"sudo sickbay accept --reason 'moved one GPU to another node'"},
    .options = OPERATOR_OPTIONS,
    .run = send_command,
};
