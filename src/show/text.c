/* SPDX-License-Identifier: Apache-2.0 */
/* text: the report for a person: the verdict, then each finding with its evidence and next step. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "show/report.h"

/* The indent that puts a line under the finding's subject. */
#define DETAIL "             "

struct page {
    FILE *out;
    bool colour;
};

static const char *const status_colours[] = {
    [STATUS_HEALTHY] = "32",
    [STATUS_DEGRADED] = "33",
    [STATUS_UNKNOWN] = "1;35",
    [STATUS_UNHEALTHY] = "1;31",
};

static void print_word(struct page page, const char *colour, const char *word, int width)
{
    if (page.colour)
        fprintf(page.out, "\033[%sm%-*s\033[0m", colour, width, word);
    else
        fprintf(page.out, "%-*s", width, word);
}

static void print_label(struct page page, const char *colour, const char *word)
{
    fputs("  ", page.out);
    print_word(page, colour, word, (int)strlen(DETAIL) - 2);
}

/* "1 unhealthy, 7 healthy" */
static void print_counts(FILE *out, const size_t counts[STATUS_COUNT])
{
    const char *separator = "";
    for (size_t status = STATUS_COUNT; status-- > 0;) {
        if (!counts[status])
            continue;
        fprintf(out, "%s%zu %s", separator, counts[status], status_names[status]);
        separator = ", ";
    }
}

static void print_qualifiers(FILE *out, const struct finding *finding)
{
    char text[128] = "";
    if (finding->status == STATUS_UNHEALTHY && finding->state == FINDING_ACTIVE &&
        !finding->certain)
        text_append(text, sizeof text, ", inferred");
    if (finding_is_held_back(finding))
        text_append(text, sizeof text, ", held back");
    if (finding->count > 1)
        text_append(text, sizeof text, ", %" PRIu64 " times", finding->count);
    if (finding->last_seen_ms != TIME_UNKNOWN)
        text_append(text, sizeof text, ", %s%s", finding->count > 1 ? "last " : "",
                    clock_format(finding->last_seen_ms).text);
    if (text[0])
        fprintf(out, " (%s)", text + strlen(", "));
}

static void print_finding(struct page page, const struct finding *finding)
{
    bool active = finding->state == FINDING_ACTIVE;
    print_label(page,
                finding_state_sets_status(finding->state) ? status_colours[finding->status] : "2",
                active ? status_names[finding->status] : finding_state_names[finding->state]);
    fprintf(page.out, "%s: %s", finding->subject, finding->summary);
    print_qualifiers(page.out, finding);
    fputc('\n', page.out);

    size_t shown = active && finding->status != STATUS_HEALTHY ? EVIDENCE_LINES : 1;
    for (size_t i = 0; i < shown && finding->evidence[i]; i++)
        fprintf(page.out, DETAIL "> %s\n", finding->evidence[i]);
    for (size_t i = 0; i < json_array_size(finding->pods); i++)
        fprintf(page.out, DETAIL "Pod:  %s\n", json_string_value(json_array_get(finding->pods, i)));
    if (active)
        fprintf(page.out, DETAIL "Next: %s\n", finding->next_step);
    else if (finding->state != FINDING_SILENCED)
        fprintf(page.out, DETAIL "%s\n", finding->clears);

    /* We cannot always detect a reset, so say what clears the finding. */
    if (active && finding->status == STATUS_UNHEALTHY && finding->remedy == REMEDY_RESET_GPU)
        fprintf(page.out, DETAIL "Clears: %s\n", finding->clears);
}

static void print_blind_sources(struct page page, const struct node_report *node)
{
    for (size_t i = 0; i < node->coverage_count; i++) {
        const struct coverage_report *source = &node->coverage[i];
        if (source->state != COVERAGE_BLIND)
            continue;
        print_label(page, status_colours[STATUS_UNKNOWN], coverage_state_names[source->state]);
        fprintf(page.out, "%s: %s\n", source_names[source->source],
                source->detail ? source->detail : "no cause given");
    }
}

static void print_sources_read(struct page page, const struct node_report *node)
{
    size_t printed = 0;
    for (size_t i = 0; i < node->coverage_count; i++) {
        const struct coverage_report *source = &node->coverage[i];
        if (source->state == COVERAGE_BLIND ||
            (source->state == COVERAGE_ABSENT && source_is_host(source->source)))
            continue;
        if (printed++)
            fputs(", ", page.out);
        else
            print_label(page, "2", "read");
        fprintf(page.out, "%s (%s)", source_names[source->source],
                source->detail ? source->detail : coverage_state_names[source->state]);
    }
    if (printed)
        fputc('\n', page.out);
}

static void print_node(struct page page, const struct node_report *node, bool alone)
{
    fprintf(page.out, "%s: ", node->name);
    print_word(page, status_colours[node->status], status_names[node->status], 0);

    /* A log names only GPUs that had an error, so without a probe there are no counts. */
    bool probed = node->coverage_count &&
                  node->coverage[node->coverage_count - 1].source != SOURCE_KERNEL_LOG;
    if (probed && node->gpu_count) {
        size_t counts[STATUS_COUNT] = {0};
        for (size_t i = 0; i < node->gpu_count; i++)
            counts[node->gpus[i].status]++;
        fputs(" (GPUs: ", page.out);
        print_counts(page.out, counts);
        fputc(')', page.out);
    }
    fputc('\n', page.out);

    size_t i = 0;
    for (; i < node->finding_count && finding_state_sets_status(node->findings[i].state) &&
           node->findings[i].status >= STATUS_UNKNOWN;
         i++)
        print_finding(page, &node->findings[i]);
    print_blind_sources(page, node);
    for (; i < node->finding_count; i++)
        print_finding(page, &node->findings[i]);

    if (node->repair_waiting) {
        print_label(page, status_colours[STATUS_DEGRADED], "repair");
        fprintf(page.out, "%s\n", node->repair_waiting);
    }
    if (node->left_out)
        fprintf(page.out, "  %" PRIu64 " more event%s left out, past the limit on findings\n",
                node->left_out, plural(node->left_out));
    if (alone)
        print_sources_read(page, node);
}

void show_report_text(FILE *out, const struct report *report, bool colour)
{
    struct page page = {out, colour};
    bool needs_gap = report->node_count > 1;

    if (report->node_count > 1) {
        fprintf(out, "%zu nodes: ", report->node_count);
        print_counts(out, report->nodes_by_status);
        fputc('\n', out);
    }
    for (size_t i = 0; i < report->node_count; i++) {
        AUTO(node_report_clear) struct node_report node = {0};
        report->get_node(report->context, i, &node);
        bool has_lines = node.finding_count || node.status != STATUS_HEALTHY;
        if (needs_gap || (i && has_lines))
            fputc('\n', out);
        needs_gap = has_lines;
        print_node(page, &node, report->node_count == 1);
    }
}
