/* SPDX-License-Identifier: Apache-2.0 */
#include "usage/show_gpus.h"

#include <math.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "catalog/gpu/fields.h"
#include "show/table.h"

static json_t *whole_or_null(double value)
{
    return isnan(value) ? json_null() : json_integer(llround(fmin(value, 0x1p62)));
}

static json_t *share_or_null(double value)
{
    return isnan(value) ? json_null() : json_real(round(value * 1024) / 1024);
}

static json_t *throttling_json(const struct gpu_metrics *gpu)
{
    static const struct {
        unsigned bit;
        const char *name;
    } reasons[] = {
        {CLOCKS_POWER_CAP, "power-cap"},     {CLOCKS_SW_THERMAL, "heat"},
        {CLOCKS_HW_SLOWDOWN, "hw-slowdown"}, {CLOCKS_HW_THERMAL, "hw-heat"},
        {CLOCKS_POWER_BRAKE, "power-brake"},
    };
    double events = gpu_metrics_value(gpu, FIELD_CLOCK_EVENTS);
    json_t *list = isnan(events) ? json_null() : json_array();
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++)
        if (metric_count(events) & reasons[i].bit)
            json_array_append_new(list, json_string(reasons[i].name));
    return list;
}

static json_t *gpu_json(const struct gpu_report *report, const struct gpu_metrics *gpu,
                        const struct holdings *holdings)
{
    static const struct {
        const char *key;
        unsigned field;
    } readings[] = {
        {"celsius", FIELD_GPU_TEMP},
        {"watts", FIELD_POWER_USAGE},
        {"mhz", FIELD_SM_CLOCK},
        {"load_percent", FIELD_GPU_UTIL},
        {"pcie_generation", FIELD_PCIE_GEN},
        {"pcie_lanes", FIELD_PCIE_WIDTH},
        {"pcie_max_lanes", FIELD_PCIE_MAX_WIDTH},
        {"nvlinks_up", FIELD_LINKS_UP},
    };
    const struct gpu_model *model = gpu_model_recognise(gpu->model);
    json_t *owners = json_array();
    for (size_t i = 0; report->pci && i < holdings->count; i++)
        if (strcmp(holdings->items[i].pci.text, report->pci) == 0)
            json_array_append_new(owners, json_string(holdings->items[i].owner));

    json_t *row = json_pack(
        "{so ss? ss? ss? ss}", "index", whole_or_null(gpu->count ? (double)gpu->index : NAN), "pci",
        report->pci, "uuid", report->uuid, "model", gpu->model[0] ? gpu->model : NULL, "status",
        status_names[report->status]);
    for (size_t i = 0; i < ARRAY_LEN(readings); i++)
        json_object_set_new(row, readings[i].key,
                            whole_or_null(gpu_metrics_value(gpu, readings[i].field)));
    json_object_set_new(row, "nvlinks_max", whole_or_null(model ? (double)model->links : NAN));
    json_object_set_new(row, "throttling", throttling_json(gpu));
    json_object_set_new(row, "owners", owners);
    return row;
}

json_t *gpus_json(const struct node_report *node, const struct telemetry *telemetry,
                  const struct holdings *holdings)
{
    static const struct gpu_metrics unread;
    json_t *gpus = json_array(), *blind = json_array();
    for (const struct gpu_report *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++) {
        struct pci_address pci;
        text_copy(pci.text, sizeof pci.text, span_of(gpu->pci ? gpu->pci : ""));
        const struct gpu_metrics *metrics =
            telemetry_find_gpu(telemetry, gpu->uuid ? gpu->uuid : "", &pci);
        json_array_append_new(gpus, gpu_json(gpu, metrics ? metrics : &unread, holdings));
    }
    for (size_t i = 0; i < node->coverage_count; i++) {
        const struct coverage_report *source = &node->coverage[i];
        if (source->state == COVERAGE_BLIND && source->source >= SOURCE_PCI &&
            source->source <= SOURCE_GPU_METRICS)
            json_array_append_new(blind, json_sprintf("%s: %s", source_names[source->source],
                                                      source->detail ? source->detail : ""));
    }
    return json_pack("{ss so so}", "node", node->name, "gpus", gpus, "blind", blind);
}

json_t *usage_json(const struct usage *usage)
{
    json_t *errors = json_array();
    for (size_t i = 0; i < usage->error_count; i++)
        json_array_append_new(errors, json_integer(usage->errors[i].code));
    json_t *findings = json_array();
    for (size_t i = 0; i < USAGE_RULES_MAX && usage->rules[i][0]; i++)
        json_array_append_new(findings, json_string(usage->rules[i]));
    bool has_links = usage->sums[SUM_LINKS_KNOWN_S] > 0;
    // clang-format off
    return json_pack("{ss ss? so so so so so so so so}",
        "pci", usage->holding.pci.text,
        "uuid", usage->uuid[0] ? usage->uuid : NULL,
        "watched_seconds", whole_or_null(usage->sums[SUM_WATCHED_S]),
        "power_throttled", share_or_null(usage_mean(usage, SUM_POWER_S)),
        "heat_throttled", share_or_null(usage_mean(usage, SUM_HEAT_S)),
        "hardware_slowed", share_or_null(usage_mean(usage, SUM_SLOWED_S)),
        "mean_mhz", whole_or_null(usage_mean(usage, SUM_MHZ_S)),
        "link_errors", whole_or_null(has_links ? usage->sums[SUM_LINK_ERRORS] : NAN),
        "xids", errors,
        "findings", findings);
    // clang-format on
}

/* An unknown value is shown as a dash. */
static json_t *cell(const json_t *row, const char *key, const char *unit)
{
    const json_t *value = json_object_get(row, key);
    if (json_is_integer(value))
        return json_sprintf("%" JSON_INTEGER_FORMAT "%s", json_integer_value(value), unit);
    if (json_is_real(value))
        return json_sprintf("%.1f%%", 100 * json_real_value(value));
    if (!json_is_array(value))
        return json_string(json_is_string(value) ? json_string_value(value) : "-");

    char text[256] = "";
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        text_append(text, sizeof text, "%s%s", i ? "," : "", json_path_string(item));
        if (json_is_integer(item))
            text_append(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
    }
    return json_string(*text ? text : "none");
}

static json_t *pcie_cell(const json_t *gpu)
{
    json_int_t generation = json_path_integer(gpu, "pcie_generation");
    json_int_t lanes = json_path_integer(gpu, "pcie_lanes");
    json_int_t max = json_path_integer(gpu, "pcie_max_lanes");
    if (lanes < max && lanes)
        return json_sprintf("Gen%lld x%lld of %lld", generation, lanes, max);
    return lanes ? json_sprintf("Gen%lld x%lld", generation, lanes) : json_string("-");
}

static json_t *link_cell(const json_t *gpu)
{
    json_int_t max = json_path_integer(gpu, "nvlinks_max");
    if (json_is_integer(json_object_get(gpu, "nvlinks_up")) && max)
        return json_sprintf("%lld/%lld", json_path_integer(gpu, "nvlinks_up"), max);
    return cell(gpu, "nvlinks_up", "");
}

static void print_lines(FILE *out, const json_t *lines, const char *prefix)
{
    for (size_t i = 0; i < json_array_size(lines); i++)
        fprintf(out, "%s%s\n", prefix, json_path_string(json_array_get(lines, i)));
}

void show_gpus(FILE *out, const json_t *table)
{
    const json_t *gpus = json_object_get(table, "gpus");
    json_auto_t *rows =
        json_pack("[[ssssssssssss]]", "GPU", "ADDRESS", "MODEL", "STATUS", "TEMP", "POWER", "CLOCK",
                  "LOAD", "PCIE", "NVLINK", "THROTTLING", "OWNER");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        json_array_append_new(
            rows, json_pack("[oooooooooooo]", cell(gpu, "index", ""), cell(gpu, "pci", ""),
                            cell(gpu, "model", ""), cell(gpu, "status", ""),
                            cell(gpu, "celsius", "C"), cell(gpu, "watts", "W"),
                            cell(gpu, "mhz", "MHz"), cell(gpu, "load_percent", "%"), pcie_cell(gpu),
                            link_cell(gpu), cell(gpu, "throttling", ""), cell(gpu, "owners", "")));
    }
    if (json_array_size(gpus))
        show_table(out, rows, "");
    else
        fprintf(out, "%s has no NVIDIA GPU that can be seen.\n", json_path_text(table, "node"));
    print_lines(out, json_object_get(table, "blind"), "blind  ");
}

void show_usage(FILE *out, const json_t *report)
{
    const json_t *gpus = json_object_get(report, "gpus");
    json_auto_t *rows = json_pack("[[sssssss]]", "GPU", "WATCHED", "POWER-THROTTLED",
                                  "HEAT-THROTTLED", "CLOCK", "LINK-ERRORS", "XIDS");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        int64_t ms = (int)json_path_integer(gpu, "watched_seconds") * SECOND_MS;
        json_array_append_new(
            rows, json_pack("[osooooo]", cell(gpu, "pci", ""),
                            duration_format(ms > 10 * MINUTE_MS ? ms - ms % MINUTE_MS : ms).text,
                            cell(gpu, "power_throttled", ""), cell(gpu, "heat_throttled", ""),
                            cell(gpu, "mean_mhz", "MHz"), cell(gpu, "link_errors", ""),
                            cell(gpu, "xids", "")));
    }
    fprintf(out, "%s on %s: from %s to %s%s\n", json_path_text(report, "owner"),
            json_path_text(report, "node"), json_path_text(report, "from"),
            json_path_text(report, "to"),
            json_is_true(json_object_get(report, "running")) ? ", still running" : "");
    show_table(out, rows, "  ");
    print_lines(out, json_object_get(report, "remarks"), "  ");
}
