/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a CloudFormation template of the metrics and panels, for CloudWatch. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "events/dashboard.h"

/* With ParallelCluster's namespace, its filters and ours would both count each event. */
#define NAMESPACE "sickbay"
#define TROUBLESHOOTING "https://docs.aws.amazon.com/parallelcluster/latest/ug/troubleshooting.html"

enum {
    REGEX_FILTERS_MAX = 5, /* in a log group */
    VALUE_LENGTH_MAX = 100,
    GRID_WIDTH = 24,
    PANEL_SIZE = 6,
    PANELS_ACROSS = GRID_WIDTH / PANEL_SIZE,
};

/* A logical id allows only letters and digits. A name with other characters gets a hash added. */
static void name_resource(char *out, size_t size, const char *name)
{
    text_format(out, size, "Filter");
    for (const char *at = name; *at; at++)
        if (is_letter(*at) || is_digit(*at))
            text_append(out, size, "%c", *at);
    if (strcmp(out + strlen("Filter"), name) != 0)
        text_append(out, size, "%016" PRIx64, span_hash(span_of(name)));
}

// clang-format off
static json_t *filter_resource(const struct event_metric *row)
{
    return json_pack("{ss s{s{ss} ss s[{ss ss ss ss s[{ss ss}]}]}}",
        "Type", "AWS::Logs::MetricFilter",
        "Properties",
            "LogGroupName", "Ref", "LogGroupName",
            "FilterPattern", row->pattern,
            "MetricTransformations",
                "MetricNamespace", NAMESPACE,
                "MetricName", row->name,
                "MetricValue", row->value,
                "Unit", row->unit,
                "Dimensions", "Key", "ClusterName", "Value", "$.cluster-name");
}

static json_t *widget(const char *type, size_t x, size_t y, int width, int height, json_t *properties)
{
    return json_pack("{ss si si si si so}", "type", type, "x", (int)x, "y", (int)y, "width", width,
                     "height", height, "properties", properties);
}

static json_t *text_widget(size_t y, const char *markdown)
{
    return widget("text", 0, y, GRID_WIDTH, 1, json_pack("{ss}", "markdown", markdown));
}

static json_t *scaledown_lines(json_t *seconds)
{
    return json_pack("{s[{sO ss ss sb} {sO ss ss sb ss}]}", "horizontal",
        "value", seconds, "color", "#2ca02c", "fill", "below", "visible", true,
        "value", seconds, "color", "#1f77b4", "fill", "above", "visible", true,
        "label", "Idle Time Scaledown");
}

/* Turns "${" into "${!", so that Fn::Sub does not read it as a variable. */
static json_t *escape_for_sub(const char *text)
{
    char escaped[512] = "";
    for (const char *at = text; *at; at++)
        text_append(escaped, sizeof escaped, at > text && at[-1] == '$' && *at == '{' ? "%c!" : "%c", *at);
    return json_string(escaped);
}

static json_t *chart(const struct metric_set *set, const json_t *panel)
{
    json_t *series = json_array(), *names = json_path_at(panel, "metrics");
    json_t *scaledown = json_path_at(panel, "scaledown_seconds");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_path_string(json_array_get(names, i));
        enum statistic statistic = set->items[metric_set_find(set, name)].row.statistic;
        json_array_append_new(series, json_pack("[ssss {ss si}]",
            NAMESPACE, name, "ClusterName", "${ClusterName}",
            "stat", statistic_names[statistic], "period", 60));
    }
    return json_pack("{so ss ss so s{s{si}} so*}",
        "title", escape_for_sub(json_path_text(panel, "title")),
        "view", "timeSeries",
        "region", "${AWS::Region}",
        "metrics", series,
        "yAxis", "left", "min", 0,
        "annotations", scaledown ? scaledown_lines(scaledown) : NULL);
}

static json_t *parameters(void)
{
    return json_pack("{s{ss ss} s{ss ss ss}}",
        "LogGroupName", "Type", "String", "Description", "The log group that holds the events",
        "ClusterName", "Type", "String", "Description", "The cluster-name in those events",
            "AllowedPattern", "[-_.A-Za-z0-9]+");
}
// clang-format on

static json_t *dashboard_resource(const struct metric_set *set)
{
    struct tally empty;
    tally_init(&empty, set);
    json_auto_t *panels = dashboard_panels(&empty);
    size_t count = json_array_size(panels);

    json_auto_t *body = json_pack("{s[o]}", "widgets", text_widget(0, "# Cluster Health Metrics"));
    json_t *widgets = json_path_at(body, "widgets");
    for (size_t i = 0; i < count; i++)
        json_array_append_new(widgets, widget("metric", i % PANELS_ACROSS * PANEL_SIZE,
                                              1 + i / PANELS_ACROSS * PANEL_SIZE, PANEL_SIZE,
                                              PANEL_SIZE, chart(set, json_array_get(panels, i))));
    json_array_append_new(widgets, text_widget(1 + howmany(count, PANELS_ACROSS) * PANEL_SIZE,
                                               "[Troubleshooting](" TROUBLESHOOTING ")"));

    AUTO_FREE char *text = xcheck(json_dumps(body, JSON_COMPACT));
    return json_pack("{ss s{s{ss}}}", "Type", "AWS::CloudWatch::Dashboard", "Properties",
                     "DashboardBody", "Fn::Sub", text);
}

static int check_limits(const struct metric_set *set, struct error *err)
{
    size_t with_regex = 0;
    for (const struct metric_entry *metric = set->items; metric < set->items + set->count;
         metric++) {
        with_regex += filter_has_regex(metric->filter);
        if (with_regex > REGEX_FILTERS_MAX)
            return error_set(err, -E2BIG, "%s: CloudWatch takes only %d patterns with a regex",
                             metric->row.name, REGEX_FILTERS_MAX);
        if (strlen(metric->row.value) > VALUE_LENGTH_MAX)
            return error_set(err, -E2BIG, "%s: CloudWatch takes a value of only %d characters",
                             metric->row.name, VALUE_LENGTH_MAX);
    }
    return 0;
}

int cloudformation_make(const struct metric_set *set, json_t **out, struct error *err)
{
    int rc = check_limits(set, err);
    if (rc < 0)
        return rc;

    json_t *resources = json_object();
    for (size_t i = 0; i < set->count; i++) {
        char id[256];
        name_resource(id, sizeof id, set->items[i].row.name);
        json_object_set_new(resources, id, filter_resource(&set->items[i].row));
    }
    json_object_set_new(resources, "Dashboard", dashboard_resource(set));
    *out = xcheck(json_pack("{ss ss so so}", "AWSTemplateFormatVersion", "2010-09-09",
                            "Description", "Cluster health metrics, from sickbay events",
                            "Parameters", parameters(), "Resources", resources));
    return 0;
}
