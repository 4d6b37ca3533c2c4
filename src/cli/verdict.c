/* SPDX-License-Identifier: Apache-2.0 */
/* verdict: the commands that give a verdict, check and scan. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/command.h"
#include "engine/check.h"
#include "engine/scan.h"
#include "show/json.h"
#include "show/text.h"

#define REPORT_OPTIONS                                                                 \
    (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_FORMAT) | OPTION_BIT(OPTION_CONFIG) | \
     OPTION_BIT(OPTION_SET))
#define EXIT_CODES \
    "Exit: 0 healthy or degraded, 1 unhealthy, 2 unknown, 3 bad usage, settings or input."

static bool wants_colour(void)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

/* Returns the exit code that goes with the report. */
static int show_report(const struct options *options, const struct report *report)
{
    static const int exit_codes[STATUS_COUNT] = {
        [STATUS_UNKNOWN] = EXIT_UNKNOWN,
        [STATUS_UNHEALTHY] = EXIT_UNHEALTHY,
    };
    if (options->plugin) {
        options->plugin->show_report(stdout, report);
        return options->plugin->exit_codes[report->status];
    }
    if (options->json)
        show_report_json(stdout, report);
    else
        show_report_text(stdout, report, wants_colour());
    return exit_codes[report->status];
}

static int run_check(const struct options *options, char **operands, size_t count)
{
    if (count)
        return fail_with(options,
                         "check judges this node and takes no file; try sickbay scan %.200s",
                         operands[0]);

    AUTO(site_clear) struct site site = {0};
    struct error err;
    if (site_load(&site, options->config, options, &err) < 0)
        return fail(options, &err);

    AUTO(ward_clear) struct ward ward = {&site.policy};
    check_node(&ward, &site.settings);
    struct report report = ward_report(&ward, clock_wall_ms());
    return show_report(options, &report);
}

static int run_scan(const struct options *options, char **operands, size_t count)
{
    static char *standard_input[] = {"-"};
    if (!count && isatty(STDIN_FILENO))
        return fail_with(options, "scan needs a file, or - for standard input");
    if (!count) {
        operands = standard_input;
        count = ARRAY_LEN(standard_input);
    }

    AUTO(site_clear) struct site site = {0};
    struct error err;
    if (site_load(&site, options->config, options, &err) < 0)
        return fail(options, &err);

    AUTO(ward_clear) struct ward ward = {&site.policy};
    size_t failures = scan_files(&ward, operands, count, complain);
    struct report report = ward_report(&ward, clock_wall_ms());
    if (!failures || options->plugin)
        return show_report(options, &report);

    if (failures < count || report.status == STATUS_UNHEALTHY)
        show_report(options, &report);
    return EXIT_BAD_INPUT;
}

const struct command check_command = {
    "check",
    "",
    "judge this node now",
    "Reads this boot's kernel log and probes each GPU through NVML. It changes nothing.\n"
    "Reading /dev/kmsg may need root; without it the verdict is at best unknown.\n\n" EXIT_CODES,
    REPORT_OPTIONS,
    run_check,
};

const struct command scan_command = {
    "scan",
    "FILE...",
    "judge the nodes in saved kernel logs",
    "Reads dmesg, journalctl, syslog, nvidia-bug-report.log.gz or text from a ticket, plain or\n"
    "gzip, and gives a result for each host. - is standard input.\n\n" EXIT_CODES,
    REPORT_OPTIONS,
    run_scan,
};
