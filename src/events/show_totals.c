/* SPDX-License-Identifier: Apache-2.0 */
#include "events/show_totals.h"

#include <math.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "events/dashboard.h"

enum {
    SPARKS_MAX = 48
};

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

void show_totals(FILE *out, const struct tally *tally)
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
