/* SPDX-License-Identifier: Apache-2.0 */
#include "show/metrics.h"

#include <math.h>
#include <stdarg.h>

#include "base/mem.h"
#include "catalog/gpu/vendor.h"

struct family {
    const char *name, *type, *help;
};

// clang-format off
static const struct family figure_families[FIGURE_COUNT] = {
    [FIGURE_PROBE_DURATION] = {"probe_duration_seconds", "gauge", "How long the last probe took."},
    [FIGURE_PROBE_TIME] = {"probe_timestamp_seconds", "gauge", "When the last probe ended."},
    [FIGURE_PROBE_CRASHES] = {"probe_crashes_total", "counter", "Probes that died."},
    [FIGURE_PAUSED] = {"paused", "gauge", "1 while an operator has paused the probe."},
    [FIGURE_DRILL] = {"drill", "gauge", "1 during a drill."},
    [FIGURE_RELAPSES] = {"relapses", "gauge", "Times in a row taken out within 7 days of a return."},
    [FIGURE_LOG_LINES] = {"kernel_log_lines_total", "counter", "Lines read from the kernel log."},
    [FIGURE_LOG_GAPS] = {"kernel_log_gaps_total", "counter", "Times that log lines were lost."},
    [FIGURE_DRIVER_MAINTENANCE] = {"driver_maintenance", "gauge",
        "1 while the GPU Operator installs or changes the driver."},
    [FIGURE_TAINTED] = {"tainted", "gauge", "1 while the node has our taint."},
    [FIGURE_GPUS_WITHDRAWN] = {"gpus_withdrawn", "gauge", "GPUs not offered to the kubelet."},
    [FIGURE_BUDGET_EXCEEDED] = {"budget_exceeded", "gauge",
        "1 while this and too many other nodes have certain findings."},
    [FIGURE_DRAINED] = {"drained", "gauge", "1 while the node is drained with our reason."},
    [FIGURE_JOBS_STALLED] = {"jobs_stalled", "gauge", "Jobs that the last sweep found stalled."},
    [FIGURE_JOBS_STARVED] = {"jobs_starved", "gauge", "Jobs that the last sweep found starved."},
    [FIGURE_JOB_WAIT] = {"job_wait_seconds", "gauge", "How long the longest current stall has lasted."},
    [FIGURE_REPAIR_ATTEMPTS] = {"repair_attempts", "gauge", "Resets and reboots in the last 7 days."},
    [FIGURE_REPAIRING] = {"repairing", "gauge", "1 during any step of a repair."},
};
// clang-format on

struct page {
    FILE *out;
    const struct node_report *node;
    const char *name; /* of the current family */
};

static void begin(struct page *page, struct family family)
{
    page->name = family.name;
    fprintf(page->out, "# HELP sickbay_%s %s\n# TYPE sickbay_%s %s\n", family.name, family.help,
            family.name, family.type);
}

void metrics_put_label(FILE *out, char separator, const char *name, const char *value)
{
    fprintf(out, "%c%s=\"", separator, name);
    for (; value && *value; value++) {
        if (*value == '"' || *value == '\\')
            fputc('\\', out);
        fputc(*value, out);
    }
    fputc('"', out);
}

/* Labels follow as names and values. */
static __attribute__((sentinel)) void sample(const struct page *page, double value, ...)
{
    va_list labels;
    va_start(labels, value);
    fprintf(page->out, "sickbay_%s", page->name);
    metrics_put_label(page->out, '{', "node", page->node->name);
    for (const char *name; (name = va_arg(labels, const char *));)
        metrics_put_label(page->out, ',', name, va_arg(labels, const char *));
    fprintf(page->out, "} %.15g\n", value);
    va_end(labels);
}

static void show_statuses(struct page *page)
{
    const struct node_report *node = page->node;
    begin(page, (struct family){"node_status", "gauge", "1 for the node's status."});
    for (enum status status = 0; status < STATUS_COUNT; status++)
        sample(page, node->status == status, "status", status_names[status], NULL);

    begin(page, (struct family){"gpu_status", "gauge", "1 for each GPU's status."});
    for (const struct gpu_report *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++)
        for (enum status status = 0; status < STATUS_COUNT; status++)
            sample(page, gpu->status == status, "pci", gpu->pci, "uuid", gpu->uuid, "status",
                   status_names[status], NULL);

    begin(page, (struct family){"source_state", "gauge", "1 for the coverage of each source."});
    for (size_t i = 0; i < node->coverage_count; i++)
        for (enum coverage_state state = COVERAGE_OK; state <= COVERAGE_BLIND; state++)
            sample(page, node->coverage[i].state == state, "source",
                   source_names[node->coverage[i].source], "state", coverage_state_names[state],
                   NULL);
}

static void sample_finding(const struct page *page, const struct finding *finding, const char *code)
{
    if (finding->state != FINDING_HISTORY)
        sample(page, 1, "rule", finding->rule, "subject", finding->subject, "code", code, "status",
               status_names[finding->status], "state", finding_state_names[finding->state],
               "remedy", remedy_names[finding->remedy], "certain",
               finding->certain ? "true" : "false", finding->drill ? "drill" : NULL, "true", NULL);
}

/* Alerts use this metric and the next, so both leave out drills. */
static void sample_failure(const struct page *page, const struct finding *finding, const char *code)
{
    if (finding->state == FINDING_ACTIVE && finding->status == STATUS_UNHEALTHY && !finding->drill)
        sample(page, 1, "rule", finding->rule, "subject", finding->subject, "code", code, "uuid",
               finding->uuid, "reason", finding->reason, "remedy", remedy_names[finding->remedy],
               "certain", finding->certain ? "true" : "false", NULL);
}

static void sample_held_back(const struct page *page, const struct finding *finding,
                             const char *code)
{
    if (finding_is_held_back(finding) && !finding->drill)
        sample(page, 1, "rule", finding->rule, "subject", finding->subject, "code", code, "reason",
               finding->reason, NULL);
}

static void show_findings(struct page *page)
{
    static const struct {
        struct family family;
        void (*sample)(const struct page *page, const struct finding *finding, const char *code);
    } families[] = {
        {{"finding", "gauge", "1 for each finding that is not history."}, sample_finding},
        {{"failure", "gauge", "1 for each active, unhealthy finding."}, sample_failure},
        {{"held_back", "gauge", "1 for each finding that the budget holds back."},
         sample_held_back},
    };
    for (size_t kind = 0; kind < ARRAY_LEN(families); kind++) {
        begin(page, families[kind].family);
        for (size_t i = 0; i < page->node->finding_count && i < METRICS_FINDINGS_MAX; i++) {
            const struct finding *finding = &page->node->findings[i];
            char code[16] = "";
            if (finding->code_name)
                snprintf(code, sizeof code, "%u", finding->code);
            families[kind].sample(page, finding, code);
        }
    }
}

void show_metrics(FILE *out, const struct node_report *node, const double figures[FIGURE_COUNT])
{
    struct page page = {out, node};
    show_statuses(&page);
    show_findings(&page);
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        begin(&page, figure_families[i]);
        if (!isnan(figures[i]))
            sample(&page, figures[i], NULL);
    }
    begin(&page, (struct family){"build_info", "gauge", "The versions in use."});
    sample(&page, 1, "version", SICKBAY_VERSION, "xid_catalog",
           gpu_vendor_of_rule(rules[RULE_XID].name)->catalog_version, NULL);
}
