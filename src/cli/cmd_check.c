/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_check: the commands that print a report: check, scan and status. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "engine/local_run.h"
#include "engine/node_set.h"
#include "engine/scan.h"
#include "net/socket.h"
#include "read/kernel/log.h"

#define REPORT_OPTIONS (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_FORMAT) | CONFIG_OPTIONS)
#define EXIT_CODES                                                                      \
    "Exit status: 0 healthy or degraded, 1 unhealthy, 2 unknown (something could not\n" \
    "be read), 3 bad usage, settings or input. The formats nagios and npd use the\n"    \
    "exit statuses that those programs expect."

static enum report_format format_of(const struct options *options)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    bool colour = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
                  !(terminal && strcmp(terminal, "dumb") == 0);
    return options->format == FORMAT_TEXT && colour ? FORMAT_COLOUR : options->format;
}

static int exit_code(const struct options *options, enum status status)
{
    static const int codes[STATUS_COUNT] = {
        [STATUS_UNKNOWN] = EXIT_UNKNOWN,
        [STATUS_UNHEALTHY] = EXIT_UNHEALTHY,
    };
    return (options->plugin ? options->plugin->exit_codes : codes)[status];
}

static enum status show(FILE *out, struct report report, enum report_format format)
{
    show_report(out, &report, format);
    return report.status;
}

/* Reports the node as unknown, because the agent or the history cannot be reached. */
static enum status show_unreachable(FILE *out, const struct run_config *config,
                                    enum report_format format, const struct error *err)
{
    AUTO(node_set_clear) struct node_set node_set = {&config->policy};
    struct observer observer = node_set_observer(&node_set);
    observer.observe(observer.context,
                     &(struct observation){OBSERVED_COVERAGE, config->node, BOOT_FIRST,
                                           SOURCE_AGENT, .text = span_of(err->text),
                                           .coverage = {COVERAGE_BLIND}});
    return show(out, node_set_report(&node_set, clock_wall_ms()), format);
}

/* The caller owns the result. */
static json_t *status_request(enum report_format format, bool watch)
{
    return json_pack("{ss ss sb}", "command", "status", "format", report_format_names[format],
                     "watch", watch);
}

/* Returns the status of the report that it printed, or an error. */
static int print_report(FILE *out, const json_t *answer, bool one_line, struct error *err)
{
    const char *output = request_text(answer, "output"), *name = request_text(answer, "status");
    int status = output && name ? text_index(status_names, name) : -1;
    if (status < 0)
        return error_set(err, -EPROTO, "the agent's answer is not a report");

    for (; *output; output++)
        if (!one_line || *output != '\n' || !output[1])
            fputc(*output, out);
    return status;
}

static int print_next_report(FILE *out, FILE *agent, bool one_line, struct error *err)
{
    json_auto_t *answer = NULL;
    int rc = ask_receive(agent, &answer, err);
    return rc < 0 ? rc : print_report(out, answer, one_line, err);
}

static int check_with_agent(FILE *out, const struct run_config *config, enum report_format format,
                            struct error *err)
{
    json_auto_t *request = status_request(format, false);
    json_auto_t *answer = NULL;
    AUTO(recheck_clear) struct recheck recheck = {0};
    ask_add_settings(request, config, true);
    int rc = ask_agent_once(config, request, &answer, err);
    if (rc == 0)
        rc = ask_recheck(config, answer, &recheck, err);
    if (rc < 0)
        return rc;
    return rc ? (int)show(out, monitor_report(recheck.monitor), format)
              : print_report(out, answer, false, err);
}

static enum status check_alone(FILE *out, const struct run_config *config,
                               enum report_format format)
{
    AUTO(local_run_end) struct local_run local = {0};
    struct error err;
    if (log_is_saved_copy(run_config_text(config, SETTING_KERNEL_LOG)) ||
        !local_run_is_possible(config))
        local_run_check_unsaved(&local, config, INSPECT_NODE);
    else if (local_run_begin(&local, config, &err) == 0)
        local_run_check(&local);
    else
        return show_unreachable(out, config, format, &err);
    return show(out, monitor_report(local.monitor), format);
}

int show_this_node(FILE *out, const struct run_config *config, enum report_format format,
                   struct error *err)
{
    int rc = check_with_agent(out, config, format, err);
    if (rc >= 0 || rc == -ENOTSUP)
        return rc;
    return (int)(rc == -ENOENT ? check_alone(out, config, format)
                               : show_unreachable(out, config, format, err));
}

static int run_check(const struct call *call)
{
    if (call->count)
        return fail_with(call->options,
                         "check reads this node and takes no file; try sickbay scan %.200s",
                         call->operands[0]);
    struct error err;
    int status = show_this_node(stdout, call->config, format_of(call->options), &err);
    return status < 0 ? fail(call->options, &err) : exit_code(call->options, status);
}

static int run_status(const struct call *call)
{
    enum report_format format = format_of(call->options);
    bool watch = option_given(call->options, OPTION_WATCH);
    AUTO(ask_close) FILE *agent = NULL;
    struct error err;

    json_auto_t *request = status_request(format, watch);
    ask_add_settings(request, call->config, false);
    int rc = ask_agent(call->config, request, &agent, &err);
    if (rc == -ENOENT)
        text_append(err.text, sizeof err.text, "; start sickbayd, or run sickbay check");
    while (rc >= 0 &&
           (rc = print_next_report(stdout, agent, watch && format == FORMAT_JSON, &err)) >= 0) {
        if (watch && (format == FORMAT_TEXT || format == FORMAT_COLOUR))
            printf("  as of      %s\n\n", clock_format(clock_wall_ms()).text);
        if (!watch || fflush(stdout) != 0)
            return exit_code(call->options, rc);
        socket_set_timeout(fileno(agent), 0);
    }

    if (watch)
        print_failure(&err);
    return exit_code(call->options,
                     watch ? STATUS_UNKNOWN : show_unreachable(stdout, call->config, format, &err));
}

static int run_scan(const struct call *call)
{
    static char *standard_input[] = {"-"};
    const struct options *options = call->options;
    if (!call->count && isatty(STDIN_FILENO))
        return fail_with(options, "scan needs a file, or - for standard input");
    size_t count = call->count ? call->count : ARRAY_LEN(standard_input);

    AUTO(node_set_clear) struct node_set node_set = {&call->config->policy};
    size_t failures =
        scan_files(node_set.policy, node_set_observer(&node_set),
                   call->count ? call->operands : standard_input, count, print_failure);
    struct report report = node_set_report(&node_set, clock_wall_ms());
    if (failures < count || options->plugin || report.status == STATUS_UNHEALTHY)
        show_report(stdout, &report, format_of(options));
    return failures && !options->plugin ? EXIT_BAD_INPUT : exit_code(options, report.status);
}

const struct command check_command = {
    .name = "check",
    .group = GROUP_CHECK,
    .summary = "check this node now",
    .help = "Checks whether jobs can run on this node, and prints each problem with what to\n"
            "do about it. It changes no hardware and no scheduler.\n\n"
            "If the agent (sickbayd) runs, the report comes from it, with your --set and\n"
            "--config applied. Otherwise the check reads the kernel log, the GPUs and the\n"
            "rest of the node. It saves the result if it may write to state_dir\n"
            "(/var/lib/sickbay). Reading the kernel log may need root; without the log, the\n"
            "status is at best unknown.\n\n" EXIT_CODES,
    .examples = {"sudo sickbay check", "sudo sickbay check --set gpu.expect=8 --json"},
    .options = REPORT_OPTIONS,
    .operands_max = SIZE_MAX,
    .run = run_check,
};

const struct command scan_command = {
    .name = "scan",
    .operands = "FILE...",
    .group = GROUP_CHECK,
    .summary = "check nodes from their saved kernel logs or GPU metrics",
    .help = "Finds problems in saved files, and prints a report for each host in them. A FILE\n"
            "can hold the output of dmesg or journalctl, a syslog, an NVIDIA bug report, text\n"
            "from a ticket, or metrics from dcgm-exporter. It may be compressed with gzip.\n"
            "Use - for standard input.\n\n" EXIT_CODES,
    .examples = {"sickbay scan nvidia-bug-report.log.gz", "sickbay scan --json - < kern.log"},
    .options = REPORT_OPTIONS,
    .operands_max = SIZE_MAX,
    .run = run_scan,
};

const struct command status_command = {
    .name = "status",
    .group = GROUP_CHECK,
    .summary = "show the report of this node's agent, sickbayd",
    .help = "Prints the latest report of the agent, sickbayd. If no agent runs, the status is\n"
            "unknown; use sickbay check instead.\n\n" EXIT_CODES,
    .examples = {"sickbay status", "sickbay status --json"},
    .options = REPORT_OPTIONS | OPTION_BIT(OPTION_WATCH),
    .run = run_status,
};
