/* SPDX-License-Identifier: Apache-2.0 */
#include "events/dashboard.h"

#include <math.h>

#include "base/json_path.h"

static json_t *number_json(double value)
{
    if (isnan(value))
        return json_null();
    bool whole = value == trunc(value) && fabs(value) < 0x1p53;
    return whole ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *metric_json(const struct tally *tally, size_t metric)
{
    const struct event_metric *row = &tally->set->items[metric].row;
    json_t *points = json_array();
    for (size_t i = 0; i < tally_periods(tally); i++) {
        struct bucket point = tally_point(tally, metric, i);
        if (point.count)
            json_array_append_new(
                points,
                json_pack("{ss so}", "time", clock_format(tally_period_start(tally, i)).text,
                          "value", number_json(bucket_value(&point, row->statistic))));
    }
    // clang-format off
    return json_pack("{so so ss ss}",
        "total", number_json(bucket_value(&tally->totals[metric], row->statistic)),
        "points", points,
        "statistic", statistic_names[row->statistic],
        "unit", row->unit);
    // clang-format on
}

static json_t *panel_json(const struct metric_set *set, const char *title)
{
    const struct event_panel *known = event_panel_find(title);
    bool has_line = strcmp(title, PANEL_IDLE) == 0 && set->scaledown_ms;
    // clang-format off
    return json_pack("{ss s[] ss* so*}",
        "title", title,
        "metrics",
        "advice", known ? known->advice : NULL,
        "scaledown_seconds", has_line ? number_json((double)set->scaledown_ms / SECOND_MS) : NULL);
    // clang-format on
}

static bool is_shown(const struct tally *tally, size_t metric)
{
    const struct metric_set *set = tally->set;
    enum feature feature = set->items[metric].row.feature;
    bool shown = set->enabled[feature];
    for (size_t i = 0; i < set->count && !shown; i++)
        shown = set->items[i].row.feature == feature && tally->totals[i].count;
    return shown;
}

json_t *dashboard_panels(const struct tally *tally)
{
    json_t *panels = xcheck(json_array());
    for (size_t i = 0; i < tally->set->count; i++) {
        const struct event_metric *row = &tally->set->items[i].row;
        if (!is_shown(tally, i))
            continue;
        if (!json_path_find(panels, "title", row->panel))
            json_array_append_new(panels, panel_json(tally->set, row->panel));
        json_array_append_new(json_path_at(json_path_find(panels, "title", row->panel), "metrics"),
                              json_string(row->name));
    }
    return panels;
}

json_t *dashboard_json(const struct tally *tally)
{
    size_t periods = tally_periods(tally);
    json_t *metrics = json_object();
    for (size_t i = 0; i < tally->set->count; i++)
        json_object_set_new(metrics, tally->set->items[i].row.name, metric_json(tally, i));
    // clang-format off
    return xcheck(json_pack("{ss? ss? sI so so}",
        "from", periods ? clock_format(tally_period_start(tally, 0)).text : NULL,
        "to", periods ? clock_format(tally_period_start(tally, periods)).text : NULL,
        "period_seconds", (json_int_t)(tally->period_ms / SECOND_MS),
        "metrics", metrics,
        "panels", dashboard_panels(tally)));
    // clang-format on
}
