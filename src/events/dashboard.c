/* SPDX-License-Identifier: Apache-2.0 */
#include "events/dashboard.h"

#include <math.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "show/assets.h"

enum {
    SPARKS_MAX = 48
};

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

static size_t periods_per_spark(const struct tally *tally)
{
    return howmany(tally_periods(tally), SPARKS_MAX);
}

/* Bar heights are measured from zero. A dot marks a period with no events. */
static void write_sparkline(FILE *out, const struct tally *tally, size_t metric)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    enum statistic statistic = tally->set->items[metric].row.statistic;
    struct bucket sparks[SPARKS_MAX] = {0};
    size_t count = 0, highest = ARRAY_LEN(bars) - 1;
    for (size_t i = 0; i < tally_periods(tally); i++) {
        struct bucket point = tally_point(tally, metric, i);
        count = i / periods_per_spark(tally) + 1;
        bucket_merge(&sparks[count - 1], &point);
    }

    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, bucket_value(&sparks[i], statistic));
    for (size_t i = 0; i < count; i++) {
        double value = bucket_value(&sparks[i], statistic);
        size_t height = value > 0 ? (size_t)lround(value / peak * (double)highest) : 0;
        fputs(sparks[i].count ? bars[height] : "·", out);
    }
}

static void write_metric(FILE *out, const struct tally *tally, size_t metric, int name_width)
{
    const struct event_metric *row = &tally->set->items[metric].row;
    double value = bucket_value(&tally->totals[metric], row->statistic);
    char total[32] = "-";
    if (!isnan(value))
        text_format(total, sizeof total, value == trunc(value) ? "%.15g" : "%.6g", value);
    fprintf(out, "  %-*s %8s", name_width, row->name, total);

    if (tally->totals[metric].count) {
        fputs("  ", out);
        write_sparkline(out, tally, metric);
        if (row->statistic != STATISTIC_SUM || strcmp(row->unit, "Count") != 0)
            fprintf(out, "  %s, %s", statistic_names[row->statistic], row->unit);
    }
    fputc('\n', out);
}

void dashboard_write_text(FILE *out, const struct tally *tally)
{
    int name_width = 0;
    for (size_t i = 0; i < tally->set->count; i++)
        name_width = MAX(name_width, (int)strlen(tally->set->items[i].row.name));

    json_auto_t *panels = dashboard_panels(tally);
    for (size_t i = 0; i < json_array_size(panels); i++) {
        const json_t *panel = json_array_get(panels, i), *names = json_path_at(panel, "metrics");
        fprintf(out, "%s\n", json_path_text(panel, "title"));
        for (size_t j = 0; j < json_array_size(names); j++) {
            int metric = metric_set_find(tally->set, json_path_string(json_array_get(names, j)));
            write_metric(out, tally, (size_t)metric, name_width);
        }
        fputc('\n', out);
    }
    if (tally_periods(tally))
        fprintf(out, "From %s to %s; each bar is %s.\n", clock_format(tally->first_ms).text,
                clock_format(tally->last_ms).text,
                duration_format(tally->period_ms * (int64_t)periods_per_spark(tally)).text);
}

/* Lines of web/saved.html that refer to a file, and the tags to put around the file's content. */
static const struct {
    const char *reference, *opening, *closing;
} inclusions[] = {
    {"<script src=\"", "<script>", "</script>"},
    {"<link rel=\"stylesheet\" href=\"", "<style>", "</style>"},
};

/* Escapes every "<", so that no string in the data can close the <script> element. */
static void write_data(FILE *out, const json_t *dashboard)
{
    AUTO_FREE char *text = xcheck(json_dumps(dashboard, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    for (const char *at = text; *at; at++)
        if (*at == '<')
            fputs("\\u003c", out);
        else
            fputc(*at, out);
}

static void write_html_line(FILE *out, struct span line)
{
    for (size_t i = 0; i < ARRAY_LEN(inclusions); i++) {
        if (!span_take(&line, inclusions[i].reference))
            continue;
        AUTO_FREE char *path = xasprintf("/%.*s", (int)strcspn(line.at, "\""), line.at);
        const struct asset *asset = asset_find(span_of(path));
        if (asset) /* a build may lack uPlot */
            fprintf(out, "%s\n%s%s", inclusions[i].opening, asset->bytes, inclusions[i].closing);
        return;
    }
    fprintf(out, "%.*s", SPAN_ARGS(line));
}

void dashboard_write_html(FILE *out, const json_t *dashboard)
{
    for (struct span rest = span_of(asset_find(span_of("/saved.html"))->bytes);
         !span_empty(rest);) {
        struct span line = span_take_field(&rest, '\n');
        if (span_equals(line, "null"))
            write_data(out, dashboard);
        else
            write_html_line(out, line);
        fputc('\n', out);
    }
}
