/* SPDX-License-Identifier: Apache-2.0 */
#include "grafana.h"

#include <stdarg.h>

#include "base/json_path.h"
#include "show/json.h"

enum {
    GRID_WIDTH = 24,
    PANEL_WIDTH = 12,
    PANEL_HEIGHT = 8,
};

/* The node's label is "node" in the agent's series, and "Hostname" or "hostname" in exporters. */
#define NODES                                                                                  \
    "query_result(group by (node) (sickbay_build_info"                                         \
    " or label_replace(DCGM_FI_DEV_GPU_TEMP{Hostname!=\"\"}, \"node\", \"$1\", \"Hostname\", " \
    "\"(.+)\")"                                                                                \
    " or label_replace(DCGM_FI_DEV_GPU_TEMP{hostname!=\"\"}, \"node\", \"$1\", \"hostname\", " \
    "\"(.+)\")))"

static const char *grafana_unit(const char *unit)
{
    static const struct {
        const char *ours, *theirs;
    } units[] = {
        {"degrees C", "celsius"}, {"W", "watt"},   {"MHz", "suffix: MHz"}, {"percent", "percent"},
        {"ratio", "percentunit"}, {"MB/s", "MBs"}, {"bytes/s", "Bps"},
    };
    for (size_t i = 0; i < ARRAY_LEN(units); i++)
        if (strcmp(units[i].ours, unit) == 0)
            return units[i].theirs;
    return "short";
}

static json_t *datasource(void)
{
    return json_pack("{ss ss}", "type", "prometheus", "uid", "${datasource}");
}

static void end_row(struct dashboard *dashboard)
{
    dashboard->y += dashboard->x ? PANEL_HEIGHT : 0;
    dashboard->x = 0;
}

static json_t *place(struct dashboard *dashboard, const char *type, const char *title, int width,
                     int height)
{
    json_t *panel =
        json_pack("{si ss ss s{si si si si}}", "id", (int)json_array_size(dashboard->panels) + 1,
                  "type", type, "title", title, "gridPos", "x", dashboard->x, "y", dashboard->y,
                  "w", width, "h", height);
    json_array_append_new(dashboard->panels, panel);
    return panel;
}

struct dashboard grafana_begin(void)
{
    return (struct dashboard){json_array()};
}

void grafana_row(struct dashboard *dashboard, const char *title)
{
    end_row(dashboard);
    place(dashboard, "row", title, GRID_WIDTH, 1);
    dashboard->y++;
}

void grafana_panel(struct dashboard *dashboard, enum panel_type type, const char *title,
                   const char *unit, const char *description)
{
    if (dashboard->x == GRID_WIDTH)
        end_row(dashboard);
    json_t *panel = place(dashboard, type == PANEL_TABLE ? "table" : "timeseries", title,
                          PANEL_WIDTH, PANEL_HEIGHT);
    dashboard->x += PANEL_WIDTH;
    dashboard->targets = json_array();
    json_object_update_new(panel,
                           json_pack("{ss so s{s{ss}} so}", "description", description,
                                     "datasource", datasource(), "fieldConfig", "defaults", "unit",
                                     grafana_unit(unit), "targets", dashboard->targets));
    if (type == PANEL_TABLE)
        json_object_set_new(panel, "transformations",
                            json_pack("[{ss s{s{sb sb}}}]", "id", "organize", "options",
                                      "excludeByName", "Time", 1, "Value", 1));
}

void grafana_query(struct dashboard *dashboard, const char *legend, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_t *expression = json_vsprintf(format, args);
    va_end(args);

    const char letter[] = {(char)('A' + json_array_size(dashboard->targets)), '\0'};
    json_t *target =
        json_pack("{ss so ss}", "refId", letter, "expr", expression, "legendFormat", legend);
    if (json_path_equals(json_array_get(dashboard->panels, json_array_size(dashboard->panels) - 1),
                         "type", "table"))
        json_object_update_new(target, json_pack("{sb ss}", "instant", 1, "format", "table"));
    json_array_append_new(dashboard->targets, target);
}

void grafana_finish(struct dashboard *dashboard, const char *uid, const char *title)
{
    json_t *variables =
        json_pack("[{ss ss ss ss} {ss ss ss so ss ss si si}]", "name", "datasource", "label",
                  "Data source", "type", "datasource", "query", "prometheus", "name", "node",
                  "label", "Node", "type", "query", "datasource", datasource(), "query", NODES,
                  "regex", "/node=\"([^\"]+)\"/", "refresh", 2, "sort", 1);
    show_json(stdout, json_pack("{ss ss ss s[s] si si s{ss ss} s{so} so}", "uid", uid, "title",
                                title, "description", "Written by make docs from sickbay's tables.",
                                "tags", "sickbay", "schemaVersion", 39, "graphTooltip", 1, "time",
                                "from", "now-6h", "to", "now", "templating", "list", variables,
                                "panels", STEAL(dashboard->panels)));
}
