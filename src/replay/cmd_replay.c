/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_replay: the command that tests settings on histories and saved logs. */
#include "replay/replay.h"

#include <unistd.h>

#include "base/clock.h"
#include "cmdline/command.h"
#include "replay/show_replay.h"
#include "show/json.h"

enum {
    PROGRESS_EVERY_MS = 100
};

static void erase_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static void show_progress(const char *activity, double share)
{
    static const char *shown;
    static int64_t shown_ms;
    if ((activity == shown && clock_uptime_ms() - shown_ms < PROGRESS_EVERY_MS) ||
        !isatty(STDERR_FILENO))
        return;
    shown = activity;
    shown_ms = clock_uptime_ms();
    erase_progress();
    fputs(activity, stderr);
    if (share >= 0)
        fprintf(stderr, ": %d%%", (int)(share * 100));
}

static void erase_and_print_error(const struct error *err)
{
    erase_progress();
    print_failure(err);
}

static bool is_standard_input(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static void print_settings_warning(const struct plan *plan)
{
    size_t position = 0;
    const struct variant *variant = map_next(&plan->variants, &position);
    if (variant && variant->config.warning.text[0])
        print_failure(&variant->config.warning);
}

static int run_replay(const struct call *call)
{
    const struct options *options = call->options;
    const char *against = options->values[OPTION_AGAINST];
    size_t piped = (size_t)is_standard_input(options->config) + is_standard_input(against);
    for (size_t i = 0; i < call->count; i++)
        piped += is_standard_input(call->operands[i]);
    if (!call->count)
        return fail_with(options, "replay needs a history, a state directory or a saved log");
    if (piped > 1)
        return fail_with(options, "standard input can be read only once");

    struct plan plans[2] = {0};
    struct replay_request request = {plans,       against ? 2 : 1,       call->operands,
                                     call->count, erase_and_print_error, show_progress};
    json_t *report = NULL;
    struct error err;
    int rc = plan_load(&plans[0], options->config, options->assignments, options->assignment_count,
                       &err);
    if (rc == 0 && against)
        rc = plan_load(&plans[1], against, NULL, 0, &err);
    if (rc == 0)
        rc = replay_run(&request, &report, &err);
    erase_progress();
    print_settings_warning(&plans[0]);
    for (size_t i = 0; i < ARRAY_LEN(plans); i++)
        plan_clear(&plans[i]);
    if (rc < 0)
        return fail(options, &err);

    if (options->json)
        show_json(stdout, json_incref(report));
    else
        show_replay(stdout, report);
    json_decref(report);
    return EXIT_OK;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "SOURCE...",
    .group = GROUP_SETUP,
    .summary = "try new settings on a node's history or on saved logs",
    .help = "Shows what the settings in --config would have done in the past: which nodes\n"
            "they take out of service, when, why, and at what cost. It changes nothing. A\n"
            "SOURCE is a node's history.db, its state directory, or any log that sickbay scan\n"
            "reads. --set does not change the settings in --against.\n\n"
            "Exit status: 0, or 3 for bad usage, settings or input.",
    .examples = {"sickbay replay --config mine.yaml kern.log",
                 "sudo sickbay replay --config mine.yaml --against old.yaml /var/lib/sickbay"},
    .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_AGAINST) | CONFIG_OPTIONS,
    .operands_max = SIZE_MAX,
    .loads_config = true,
    .run = run_replay,
};
