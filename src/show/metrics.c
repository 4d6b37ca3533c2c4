/* SPDX-License-Identifier: Apache-2.0 */
#include "show/metrics.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>

#include "base/text.h"
#include "catalog/gpu/vendor.h"
#include "model/usage.h"

// clang-format off
static const struct {
    const char *name, *help;
} figure_families[FIGURE_COUNT] = {
    [FIGURE_PROBE_DURATION] = {"probe_duration_seconds", "How long the last probe took."},
    [FIGURE_PROBE_TIME] = {"probe_timestamp_seconds", "When the last probe ended."},
    [FIGURE_PROBE_CRASHES] = {"probe_crashes_total", "Probes that died."},
    [FIGURE_PAUSED] = {"paused", "1 while an operator has paused the probe."},
    [FIGURE_DRILL] = {"drill", "1 during a drill."},
    [FIGURE_RELAPSES] = {"relapses", "Times in a row taken out within 7 days of a return."},
    [FIGURE_LOG_LINES] = {"kernel_log_lines_total", "Lines read from the kernel log."},
    [FIGURE_LOG_GAPS] = {"kernel_log_gaps_total", "Times that log lines were lost."},
    [FIGURE_DRIVER_MAINTENANCE] = {"driver_maintenance",
        "1 while the GPU Operator installs or changes the driver."},
    [FIGURE_TAINTED] = {"tainted", "1 while the node has our taint."},
    [FIGURE_GPUS_WITHDRAWN] = {"gpus_withdrawn", "GPUs not offered to the kubelet."},
    [FIGURE_BUDGET_EXCEEDED] = {"budget_exceeded",
        "1 while this and too many other nodes have certain findings."},
    [FIGURE_DRAINED] = {"drained", "1 while the node is drained with our reason."},
    [FIGURE_JOBS_STALLED] = {"jobs_stalled", "Jobs that the last sweep found stalled."},
    [FIGURE_JOBS_STARVED] = {"jobs_starved", "Jobs that the last sweep found starved."},
    [FIGURE_JOB_WAIT] = {"job_wait_seconds", "How long the longest current stall has lasted."},
    [FIGURE_REPAIR_ATTEMPTS] = {"repair_attempts", "Resets and reboots in the last 7 days."},
    [FIGURE_REPAIRING] = {"repairing", "1 during any step of a repair."},
};
// clang-format on

void metrics_begin(struct metrics_page *page, const char *name, const char *help)
{
    page->family = name;
    fprintf(page->out, "# HELP %s_%s %s\n# TYPE %s_%s %s\n", page->prefix, name, help, page->prefix,
            name, strstr(name, "_total") ? "counter" : "gauge");
}

/* `value` must be printable, so it has no newline to escape. It may be NULL. */
static void put_label(FILE *out, char separator, const char *name, const char *value)
{
    fprintf(out, "%c%s=\"", separator, name);
    for (; value && *value; value++) {
        if (*value == '"' || *value == '\\')
            fputc('\\', out);
        fputc(*value, out);
    }
    fputc('"', out);
}

void metrics_put(const struct metrics_page *page, double value, ...)
{
    va_list labels;
    va_start(labels, value);
    size_t count = page->node != NULL;
    fprintf(page->out, "%s_%s", page->prefix, page->family);
    if (page->node)
        put_label(page->out, '{', "node", page->node);
    for (const char *name; (name = va_arg(labels, const char *));)
        put_label(page->out, count++ ? ',' : '{', name, va_arg(labels, const char *));
    fprintf(page->out, "%s %.15g\n", count ? "}" : "", value);
    va_end(labels);
}

static void show_statuses(struct metrics_page *page, const struct node_report *node)
{
    metrics_begin(page, "node_status", "1 for the node's status.");
    for (enum status status = 0; status < STATUS_COUNT; status++)
        metrics_put(page, node->status == status, "status", status_names[status], NULL);

    metrics_begin(page, "gpu_status", "1 for each GPU's status.");
    for (const struct gpu_report *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++)
        for (enum status status = 0; status < STATUS_COUNT; status++)
            metrics_put(page, gpu->status == status, "pci", gpu->pci, "uuid", gpu->uuid, "status",
                        status_names[status], NULL);

    metrics_begin(page, "source_state", "1 for the coverage of each source.");
    for (size_t i = 0; i < node->coverage_count; i++)
        for (enum coverage_state state = COVERAGE_OK; state <= COVERAGE_BLIND; state++)
            metrics_put(page, node->coverage[i].state == state, "source",
                        source_names[node->coverage[i].source], "state",
                        coverage_state_names[state], NULL);
}

static void sample_finding(const struct metrics_page *page, const struct finding *finding,
                           const char *code)
{
    if (finding->state != FINDING_HISTORY)
        metrics_put(page, 1, "rule", finding->rule, "subject", finding->subject, "code", code,
                    "status", status_names[finding->status], "state",
                    finding_state_names[finding->state], "remedy", remedy_names[finding->remedy],
                    "certain", finding->certain ? "true" : "false", finding->drill ? "drill" : NULL,
                    "true", NULL);
}

/* Alerts use this metric and the next, so both leave out drills. */
static void sample_failure(const struct metrics_page *page, const struct finding *finding,
                           const char *code)
{
    if (finding->state == FINDING_ACTIVE && finding->status == STATUS_UNHEALTHY && !finding->drill)
        metrics_put(page, 1, "rule", finding->rule, "subject", finding->subject, "code", code,
                    "uuid", finding->uuid, "reason", finding->reason, "remedy",
                    remedy_names[finding->remedy], "certain", finding->certain ? "true" : "false",
                    NULL);
}

static void sample_held_back(const struct metrics_page *page, const struct finding *finding,
                             const char *code)
{
    if (finding_is_held_back(finding) && !finding->drill)
        metrics_put(page, 1, "rule", finding->rule, "subject", finding->subject, "code", code,
                    "reason", finding->reason, NULL);
}

static void show_findings(struct metrics_page *page, const struct node_report *node)
{
    static const struct {
        const char *name, *help;
        void (*sample)(const struct metrics_page *page, const struct finding *finding,
                       const char *code);
    } families[] = {
        {"finding", "1 for each finding that is not history.", sample_finding},
        {"failure", "1 for each active, unhealthy finding.", sample_failure},
        {"held_back", "1 for each finding that the budget holds back.", sample_held_back},
    };
    for (size_t kind = 0; kind < ARRAY_LEN(families); kind++) {
        metrics_begin(page, families[kind].name, families[kind].help);
        for (size_t i = 0; i < node->finding_count && i < METRICS_FINDINGS_MAX; i++) {
            const struct finding *finding = &node->findings[i];
            char code[16] = "";
            if (finding->code_name)
                snprintf(code, sizeof code, "%u", finding->code);
            families[kind].sample(page, finding, code);
        }
    }
}

void show_metrics(FILE *out, const struct node_report *node, const double figures[FIGURE_COUNT])
{
    struct metrics_page page = {out, "sickbay", node->name};
    show_statuses(&page, node);
    show_findings(&page, node);
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        metrics_begin(&page, figure_families[i].name, figure_families[i].help);
        if (!isnan(figures[i]))
            metrics_put(&page, figures[i], NULL);
    }
    metrics_begin(&page, "build_info", "The versions in use.");
    metrics_put(&page, 1, "version", SICKBAY_VERSION, "xid_catalog",
                gpu_vendor_of_rule(rules[RULE_XID].name)->catalog_version, NULL);
}

struct writer {
    FILE *out; /* NULL only to count */
    const struct series_page *page;
    size_t owners_max; /* for each GPU */
    size_t written;
};

static void put_owner(FILE *out, const struct holding *holding)
{
    struct span rest = span_of(holding ? holding->owner : "");
    if (span_take(&rest, OWNER_JOB)) {
        put_label(out, ',', "hpc_job", rest.at);
    } else if (span_take(&rest, OWNER_POD)) {
        char space[OWNER_SIZE];
        text_copy(space, sizeof space, span_take_field(&rest, '/'));
        put_label(out, ',', "namespace", space);
        put_label(out, ',', "pod", rest.at);
    }
}

static void put_series(struct writer *writer, struct field_part it, const struct gpu_metrics *gpu,
                       const struct holding *holding)
{
    FILE *out = writer->out;
    writer->written++;
    if (!out)
        return;

    /* The exporter writes an address in capitals, with eight digits for its domain. */
    char address[32];
    int width = pci_address_known(&gpu->pci) ? (int)strlen("00000000:00:00.0") : 0;
    text_format(address, sizeof address, "%*s", width, gpu->pci.text);
    for (char *at = address; *at; at++)
        *at = (char)(*at == ' ' ? '0' : toupper((unsigned char)*at));

    fprintf(out, "%s{gpu=\"%u\"", field_name(it).text, gpu->index);
    put_label(out, ',', "UUID", gpu->uuid);
    put_label(out, ',', "pci_bus_id", address);
    fprintf(out, ",device=\"%s%u\"",
            basename(gpu_vendors[writer->page->telemetry->vendor]->device_file), gpu->index);
    put_label(out, ',', "modelName", gpu->model);
    put_label(out, ',', "Hostname", writer->page->node);
    put_label(out, ',', "DCGM_FI_DRIVER_VERSION", writer->page->driver_version);
    put_owner(out, holding);
    fprintf(out, "} %.15g\n", gpu_metrics_value(gpu, field_id(it)));
}

static void put_gpu(struct writer *writer, struct field_part it, const struct gpu_metrics *gpu)
{
    const struct holdings *holdings = writer->page->holdings;
    size_t owners = 0;
    for (size_t i = 0; i < holdings->count && owners < writer->owners_max; i++) {
        if (pci_address_equal(&holdings->items[i].pci, &gpu->pci)) {
            put_series(writer, it, gpu, &holdings->items[i]);
            owners++;
        }
    }
    if (!owners)
        put_series(writer, it, gpu, NULL);
}

static void put_part(struct writer *writer, struct field_part it)
{
    const struct telemetry *telemetry = writer->page->telemetry;
    bool has_heading = !writer->out;
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        const struct gpu_metrics *gpu = &telemetry->gpus[i];
        const struct gpu_model *model = gpu_model_recognise(gpu->model);
        if (isnan(gpu_metrics_value(gpu, field_id(it))) ||
            (model && it.part >= field_parts_on(it.field, model)))
            continue;
        if (!has_heading)
            fprintf(writer->out, "# HELP %s %s (%s).\n# TYPE %s %s\n", field_name(it).text,
                    it.field->help, it.field->unit, field_name(it).text, field_type(it.field));
        has_heading = true;
        put_gpu(writer, it, gpu);
    }
}

static size_t put_field(struct writer writer, const struct field *field)
{
    for (unsigned part = 0; field->profile <= writer.page->profile && part < field->parts; part++)
        put_part(&writer, (struct field_part){field, part});
    return writer.written;
}

void show_series(FILE *out, const struct series_page *page)
{
    const struct field *fields = gpu_vendors[page->telemetry->vendor]->fields;
    size_t wanted = 0, written = 0;
    for (const struct field *field = fields; field->name; field++)
        wanted += put_field((struct writer){NULL, page, SIZE_MAX}, field);

    size_t owners_max = wanted > page->limit ? 1 : SIZE_MAX;
    for (const struct field *field = fields; field->name; field++) {
        if (wanted > page->limit &&
            written + put_field((struct writer){NULL, page, owners_max}, field) > page->limit)
            break;
        written += put_field((struct writer){out, page, owners_max}, field);
    }

    struct metrics_page own = {out, "sickbay", page->node};
    metrics_begin(&own, "gpu_series_dropped", "Series of the profile left out for gpu.max_series.");
    metrics_put(&own, (double)(wanted - written), NULL);
}
