/* SPDX-License-Identifier: Apache-2.0 */
#include "events/metric_set.h"

#include <math.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"

/* CloudWatch's limit. It also keeps every sum finite. */
#define VALUE_MAX 0x1p360

static bool value_of(const json_t *json, double *out)
{
    long double number = 0;
    if (!filter_number(json, &number) || fabsl(number) > VALUE_MAX)
        return false;
    *out = (double)number;
    return true;
}

static int compile_value(struct metric_entry *metric, struct error *err)
{
    json_auto_t *text = json_string(metric->row.value);
    if (value_of(text, &metric->constant))
        return 0;

    struct cursor cursor = {metric->row.value, span_of(metric->row.value), err};
    if (!span_starts(cursor.rest, "$"))
        return cursor_expected(&cursor, "a number or a selector");
    int rc = selector_parse(&metric->selector, &cursor);
    if (rc < 0)
        return rc;
    if (metric->selector.wildcard)
        return cursor_fail(&cursor, metric->selector.wildcard, "a value may have no wildcard");
    return span_empty(cursor.rest) ? 0 : cursor_expected(&cursor, "nothing after the selector");
}

static int add(struct metric_set *set, struct event_metric row, struct error *err)
{
    set->items = xgrow(set->items, set->count, sizeof *set->items);
    struct metric_entry *metric = &set->items[set->count++];
    *metric = (struct metric_entry){row};

    int rc = filter_compile(row.pattern, &metric->filter, err);
    if (rc == 0)
        rc = compile_value(metric, err);
    if (rc < 0)
        error_prefix(err, "%s: %s", row.name, metric->filter ? "value" : "pattern");
    return rc;
}

static int add_custom(struct metric_set *set, const json_t *record, struct error *err)
{
    const char *name = json_path_text(record, "name"), *typed_unit = json_path_text(record, "unit");
    int unit = text_index(unit_names, typed_unit);
    if (set->count == METRICS_MAX)
        return error_set(err, -EINVAL, "there is room for only %zu metrics of your own",
                         METRICS_MAX - event_metric_count);
    if (strpbrk(name, ":*$"))
        return error_set(err, -EINVAL, "%s: a metric's name may not hold :, * or $", name);
    if (metric_set_find(set, name) >= 0)
        return error_set(err, -EINVAL, "%s: there is already a metric of that name", name);
    if (unit < 0)
        return error_set(err, -EINVAL,
                         "%s: unit: \"%s\" is not one of CloudWatch's, such as Count, "
                         "Seconds, Bytes, Percent or None",
                         name, typed_unit);

    return add(set,
               (struct event_metric){
                   .name = name,
                   .panel = json_path_text(record, "panel"),
                   .pattern = json_path_text(record, "pattern"),
                   .value = json_path_text(record, "value"),
                   .statistic = text_index(statistic_names, json_path_text(record, "statistic")),
                   .unit = unit_names[unit],
               },
               err);
}

int metric_set_load(struct metric_set *set, const struct settings *settings, struct error *err)
{
    *set = (struct metric_set){
        .enabled[FEATURE_NONE] = true,
        .enabled[FEATURE_GPU_CHECKS] = settings_flag(settings, SETTING_EVENTS_GPU_CHECKS),
        .enabled[FEATURE_CUSTOM_ACTIONS] = settings_flag(settings, SETTING_EVENTS_CUSTOM_ACTIONS),
        .scaledown_ms = settings_duration_ms(settings, SETTING_EVENTS_SCALEDOWN_IDLE),
        .custom_rows =
            json_deep_copy(settings_value(settings, &settings_table[SETTING_EVENTS_METRICS])),
    };
    for (size_t i = 0; i < event_metric_count; i++)
        if (add(set, event_metrics[i], err) < 0)
            return -EINVAL;
    for (size_t i = 0; i < json_array_size(set->custom_rows); i++)
        if (add_custom(set, json_array_get(set->custom_rows, i), err) < 0)
            return settings_error(settings, SETTING_EVENTS_METRICS, err);
    return 0;
}

void metric_set_clear(struct metric_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        filter_free(&set->items[i].filter);
        selector_clear(&set->items[i].selector);
    }
    free(set->items);
    json_decref(set->custom_rows);
    *set = (struct metric_set){0};
}

int metric_set_check(const struct settings *settings, struct error *err)
{
    AUTO(metric_set_clear) struct metric_set set = {0};
    return metric_set_load(&set, settings, err);
}

int metric_set_find(const struct metric_set *set, const char *name)
{
    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->items[i].row.name, name) == 0)
            return (int)i;
    return -1;
}

size_t metric_set_match(const struct metric_set *set, const json_t *event,
                        struct metric_hit out[METRICS_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        const struct metric_entry *metric = &set->items[i];
        double value = metric->constant;
        if (filter_matches(metric->filter, event) &&
            (!metric->selector.count ||
             value_of(selector_find(&metric->selector, event, NULL, NULL), &value)))
            out[count++] = (struct metric_hit){i, value};
    }
    return count;
}
