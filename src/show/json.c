/* SPDX-License-Identifier: Apache-2.0 */
#include "show/json.h"

#include "base/clock.h"
#include "base/mem.h"

enum {
    REPORT_SCHEMA = 1
};

json_t *time_json(int64_t time_ms)
{
    return time_ms == TIME_UNKNOWN ? json_null() : json_string(clock_format(time_ms).text);
}

json_t *finding_json(const struct finding *finding)
{
    json_t *evidence = json_array();
    for (size_t i = 0; i < EVIDENCE_LINES && finding->evidence[i]; i++)
        json_array_append_new(evidence, json_string(finding->evidence[i]));

    // clang-format off
    return xcheck(json_pack("{ss ss ss so* ss ss sb sb sI so so ss ss so ss ss so* so*}",
        "id", finding->id,
        "rule", finding->rule,
        "subject", finding->subject,
        finding->code_name ?: "", finding->code_name ? json_integer(finding->code) : NULL,
        "status", status_names[finding->status],
        "state", finding_state_names[finding->state],
        "certain", finding->certain,
        "held_back", finding_is_held_back(finding),
        "count", (json_int_t)(finding->count > INT64_MAX ? INT64_MAX : finding->count),
        "first_seen", time_json(finding->first_seen_ms),
        "last_seen", time_json(finding->last_seen_ms),
        "remedy", remedy_names[finding->remedy],
        "summary", finding->summary,
        "evidence", evidence,
        "next_step", finding->next_step,
        "clears", finding->clears,
        "drill", finding->drill ? json_true() : NULL,
        "pods", json_deep_copy(finding->pods)));
    // clang-format on
}

static void write_new(FILE *out, json_t *value, size_t flags)
{
    json_dumpf(xcheck(value), out, flags | JSON_ENCODE_ANY);
    json_decref(value);
}

json_t *node_outline_json(const struct node_report *node)
{
    json_t *gpus = json_array(), *coverage = json_array();
    for (size_t i = 0; i < node->gpu_count; i++) {
        const struct gpu_report *gpu = &node->gpus[i];
        json_array_append_new(gpus, json_pack("{ss? ss? ss* ss}", "pci", gpu->pci, "uuid",
                                              gpu->uuid, "serial", gpu->serial, "status",
                                              status_names[gpu->status]));
    }
    for (size_t i = 0; i < node->coverage_count; i++) {
        const struct coverage_report *source = &node->coverage[i];
        json_array_append_new(
            coverage, json_pack("{ss ss ss?}", "source", source_names[source->source], "state",
                                coverage_state_names[source->state], "detail", source->detail));
    }
    return json_pack("{ss ss so so sI ss*}", "name", node->name, "status",
                     status_names[node->status], "gpus", gpus, "coverage", coverage, "left_out",
                     (json_int_t)node->left_out, "repair_waiting", node->repair_waiting);
}

static void write_node(FILE *out, const struct node_report *node)
{
    fputc('{', out);
    write_new(out, node_outline_json(node), JSON_EMBED);
    fputs(", \"findings\": [", out);
    for (size_t i = 0; i < node->finding_count; i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        write_new(out, finding_json(&node->findings[i]), 0);
    }
    fputs("]}", out);
}

void show_report_json(FILE *out, const struct report *report)
{
    fprintf(out, "{\"schema\": %d, \"time\": \"%s\", \"status\": \"%s\", \"nodes\": [",
            REPORT_SCHEMA, clock_format(report->time_ms).text, status_names[report->status]);
    for (size_t i = 0; i < report->node_count; i++) {
        AUTO(node_report_clear) struct node_report node = {0};
        report->get_node(report->context, i, &node);
        fputs(i ? ",\n " : "\n ", out);
        write_node(out, &node);
    }
    fputs("]}\n", out);
}

void show_json(FILE *out, json_t *value)
{
    write_new(out, value, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    fputc('\n', out);
}
