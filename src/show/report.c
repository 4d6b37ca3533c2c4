/* SPDX-License-Identifier: Apache-2.0 */
#include "show/report.h"

#include "base/text.h"
#include "show/json.h"

const char *const report_format_names[] = {"text", "json", "nagios", "npd", "colour", NULL};

enum {
    NAGIOS_LINE_SIZE = 512,
    NAGIOS_DETAIL_LINES = 12, /* Nagios reads 4 KiB */
    NPD_LINE_SIZE = 80,       /* node-problem-detector keeps 80 bytes */
};

static bool is_problem(const struct finding *finding)
{
    return finding_state_sets_status(finding->state) && finding->status != STATUS_HEALTHY;
}

/* Describes the node's worst problem. */
static void describe_worst(char *out, size_t size, const struct node_report *node)
{
    const struct finding *worst = node->findings;
    if (node->finding_count && is_problem(worst) && worst->status == node->status) {
        text_format(out, size, "%s: %s", worst->subject, worst->summary);
        return;
    }
    for (size_t i = 0; i < node->coverage_count; i++) {
        const struct coverage_report *source = &node->coverage[i];
        if (source->state == COVERAGE_BLIND) {
            text_format(out, size, "%s: %s", source_names[source->source],
                        source->detail ? source->detail : "blind");
            return;
        }
    }
    text_format(out, size, "%s", status_names[node->status]);
}

static void describe_report(char *out, size_t size, const struct report *report, bool with_name)
{
    AUTO(node_report_clear) struct node_report node = {0};
    char worst[2 * NAGIOS_LINE_SIZE], line[3 * NAGIOS_LINE_SIZE] = "";

    report->get_node(report->context, 0, &node);
    describe_worst(worst, sizeof worst, &node);
    if (report->node_count > 1)
        text_format(line, sizeof line, "%zu of %zu nodes %s",
                    report->nodes_by_status[report->status], report->node_count,
                    status_names[report->status]);
    if (report->node_count > 1 && report->status != STATUS_HEALTHY)
        text_append(line, sizeof line, "; %s: %s", node.name, worst);
    if (report->node_count == 1)
        text_format(line, sizeof line, "%s%s%s", with_name ? node.name : "", with_name ? ": " : "",
                    worst);
    text_clean(out, size, span_of(line));
}

/* After a "|", Nagios reads performance data. */
static void put_nagios_text(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(*text == '|' ? '/' : *text, out);
}

static void put_nagios_verdict(FILE *out, enum status status, const char *text)
{
    static const char *const words[] = {
        [STATUS_HEALTHY] = "OK",
        [STATUS_DEGRADED] = "WARNING",
        [STATUS_UNKNOWN] = "UNKNOWN",
        [STATUS_UNHEALTHY] = "CRITICAL",
    };
    fprintf(out, "SICKBAY %s - ", words[status]);
    put_nagios_text(out, text);
}

static void show_nagios_details(FILE *out, const struct report *report)
{
    size_t printed = 0;
    for (size_t i = 0; i < report->node_count - report->nodes_by_status[STATUS_HEALTHY]; i++) {
        AUTO(node_report_clear) struct node_report node = {0};
        report->get_node(report->context, i, &node);

        for (size_t j = 0; j < node.finding_count && is_problem(&node.findings[j]); j++) {
            if (printed++ == NAGIOS_DETAIL_LINES) {
                fputs("There are more; run sickbay without --format.\n", out);
                return;
            }
            const struct finding *finding = &node.findings[j];
            AUTO_FREE char *line =
                xasprintf("%s: %s %s: %s. %s\n", node.name, status_names[finding->status],
                          finding->subject, finding->summary, finding->next_step);
            put_nagios_text(out, line);
        }
    }
}

static void show_nagios(FILE *out, const struct report *report)
{
    char line[NAGIOS_LINE_SIZE];
    describe_report(line, sizeof line, report, true);
    put_nagios_verdict(out, report->status, line);

    fputs(" |", out);
    for (size_t status = STATUS_COUNT; status-- > STATUS_DEGRADED;)
        fprintf(out, " %s_nodes=%zu;;;0;%zu", status_names[status], report->nodes_by_status[status],
                report->node_count);
    fputc('\n', out);
    show_nagios_details(out, report);
}

static void show_nagios_failure(FILE *out, const char *message)
{
    put_nagios_verdict(out, STATUS_UNKNOWN, message);
    fputc('\n', out);
}

static void show_npd_line(FILE *out, const char *message)
{
    char line[NPD_LINE_SIZE];
    text_clean(line, sizeof line, span_of(message));
    fprintf(out, "%s\n", line);
}

static void show_npd(FILE *out, const struct report *report)
{
    char line[NAGIOS_LINE_SIZE];
    describe_report(line, sizeof line, report, false);
    show_npd_line(out, line);
}

const struct plugin_format *report_format_plugin(enum report_format format)
{
    static const struct plugin_format nagios = {
        {[STATUS_HEALTHY] = 0, [STATUS_DEGRADED] = 1, [STATUS_UNHEALTHY] = 2, [STATUS_UNKNOWN] = 3},
        show_nagios_failure};
    static const struct plugin_format npd = {
        {[STATUS_HEALTHY] = 0, [STATUS_DEGRADED] = 0, [STATUS_UNHEALTHY] = 1, [STATUS_UNKNOWN] = 2},
        show_npd_line};
    return format == FORMAT_NAGIOS ? &nagios : format == FORMAT_NPD ? &npd : NULL;
}

void show_report(FILE *out, const struct report *report, enum report_format format)
{
    if (format == FORMAT_NAGIOS)
        show_nagios(out, report);
    else if (format == FORMAT_NPD)
        show_npd(out, report);
    else if (format == FORMAT_JSON)
        show_report_json(out, report);
    else
        show_report_text(out, report, format == FORMAT_COLOUR);
}

char *report_render(const struct report *report, enum report_format format)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&text, &length));
    show_report(out, report, format);
    fclose(out);
    return xcheck(text);
}
