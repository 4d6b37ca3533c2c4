/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/scrape.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "catalog/nvidia/field_rules.h"

enum label {
    LABEL_UUID,
    LABEL_PCI,
    LABEL_INDEX,
    LABEL_MODEL,
    LABEL_HOST,
    LABEL_TARGET,
    LABEL_INSTANCE,
    LABEL_LINK,
    LABEL_COUNT,
};

static const struct {
    const char *name;
    enum label label;
} label_names[] = {
    {"gpu", LABEL_INDEX},        {"UUID", LABEL_UUID},         {"uuid", LABEL_UUID},
    {"gpu_uuid", LABEL_UUID},    {"pci_bus_id", LABEL_PCI},    {"modelName", LABEL_MODEL},
    {"model_name", LABEL_MODEL}, {"Hostname", LABEL_HOST},     {"hostname", LABEL_HOST},
    {"instance", LABEL_TARGET},  {"GPU_I_ID", LABEL_INSTANCE}, {"nvlink", LABEL_LINK},
};

struct series {
    struct span name, labels[LABEL_COUNT];
    double value;
};

/* Exporters up to 4.8.2 do not escape their labels, and a user names a job. The GPU's own come
 * before any such, so the first of each name stands. */
static void take_labels(struct span text, struct series *series)
{
    while (!span_empty(text)) {
        struct span name = span_trim(span_take_field(&text, '='));
        span_take_field(&text, '"');
        struct span value = {text.at, text.at};
        while (value.end < text.end && *value.end != '"')
            value.end += *value.end == '\\' && value.end + 1 < text.end ? 2 : 1;
        text.at = value.end;
        span_take_field(&text, ',');

        if (span_equals(name, "hpc_job"))
            return;
        for (size_t i = 0; i < ARRAY_LEN(label_names); i++)
            if (span_equals(name, label_names[i].name) && !series->labels[label_names[i].label].at)
                series->labels[label_names[i].label] = value;
    }
}

/* DCGM's blank, and its three reasons for one, in each of its types. Counters pass the lower two on
 * their way up, so only the exact values count. */
static bool is_blank_value(double value)
{
    return !isfinite(value) || value >= 0x1p63 || (value >= 0x7ffffff0 && value <= 0x7ffffff3) ||
           (value >= 0x1p47 && value <= 0x1p47 + 3);
}

static bool parse(struct span line, struct series *series)
{
    span_skip_blanks(&line);
    const char *open = memchr(line.at, '{', span_len(line));
    const char *close = memrchr(line.at, '}', span_len(line));
    if (!open || !close || close < open)
        return false;
    *series = (struct series){span_trim((struct span){line.at, open})};
    take_labels((struct span){open + 1, close}, series);

    char number[48], *end = NULL;
    text_copy(number, sizeof number, span_trim((struct span){close + 1, line.end}));
    series->value = strtod(number, &end);
    if (end == number || (*end && !is_blank(*end)) || is_blank_value(series->value))
        series->value = NAN;
    return number[0];
}

struct scraped_node *scrape_node(struct scrape *scrape, struct span name)
{
    char printable[NODE_NAME_SIZE];
    text_clean(printable, sizeof printable, name);
    struct scraped_node *node = map_get(&scrape->nodes, span_of(printable));
    if (node)
        return node;
    node = xcalloc(1, sizeof *node);
    memcpy(node->name, printable, strlen(printable));
    node->telemetry.origin = scrape->origin;
    map_add(&scrape->nodes, node->name, node);
    return node;
}

/* An exporter that reaches its engine over loopback calls every host localhost. */
static struct span host_of(const struct series *series, const char *name)
{
    struct span host = series->labels[LABEL_HOST], target = series->labels[LABEL_TARGET];
    if (!span_empty(host) && !span_equals(host, "localhost"))
        return host;
    return span_empty(target) ? span_of(name) : target;
}

/* The scrape takes over the identity of a GPU that is new to it. */
static int find_gpu(struct scrape *scrape, struct scraped_node *node,
                    const struct gpu_metrics *like, struct gpu_metrics **out, struct error *err)
{
    struct telemetry *telemetry = &node->telemetry;
    struct gpu_metrics *gpu = telemetry_find_gpu(telemetry, like->uuid, &like->pci);
    bool is_nameless = !like->uuid[0] && !pci_address_known(&like->pci);
    for (size_t i = 0; is_nameless && i < telemetry->gpu_count; i++)
        gpu = telemetry->gpus[i].index == like->index ? &telemetry->gpus[i] : gpu;

    if (!gpu) {
        if (telemetry->gpu_count == GPUS_MAX)
            return error_set(err, -E2BIG, "%s passes the limit of %d GPUs on a node", node->name,
                             GPUS_MAX);
        if (scrape->gpu_count++ >= SCRAPE_GPUS_MAX)
            return error_set(err, -E2BIG, "it passes the limit of %d GPUs", SCRAPE_GPUS_MAX);
        gpu = telemetry_add_gpu(telemetry);
        memcpy(gpu, like, offsetof(struct gpu_metrics, count));
    }
    if (!pci_address_known(&gpu->pci))
        gpu->pci = like->pci;
    gpu->has_partitions |= like->has_partitions;
    *out = gpu;
    return 0;
}

static void keep_other_xid(struct gpu_metrics *gpu, double code)
{
    size_t at = 0;
    while (at < OTHER_ERRORS_MAX && gpu->other_errors[at] && gpu->other_errors[at] != code)
        at++;
    if (at < OTHER_ERRORS_MAX && code >= 1 && code <= UINT16_MAX)
        gpu->other_errors[at] = (uint16_t)code;
}

/* Repeats agree, unless scrapes have been joined. A fault in any of them must show. */
static double join_values(unsigned field, double a, double b)
{
    for (const struct field_rule *row = field_rules; row->rule; row++) {
        if (row->field == field && row->test == TEST_BITS)
            return (double)(metric_count(a) | metric_count(b));
        if (row->field == field && row->test == TEST_EQUALS && (a == row->limit || b == row->limit))
            return row->limit;
    }
    return fmax(a, b);
}

static void keep(const struct scrape *scrape, struct gpu_metrics *gpu, unsigned field, double value)
{
    double before = gpu_metrics_value(gpu, field);
    if (!isnan(before) && before != value) {
        if (field == FIELD_LAST_ERROR && scrape->origin != FROM_EXPORTER)
            keep_other_xid(gpu, fmin(before, value));
        value = join_values(field, before, value);
    }
    gpu_metrics_put(gpu, (struct metric){field, METRIC_READ, value});
}

static struct field_part field_of(struct scrape *scrape, const struct series *series)
{
    if (!span_equals(series->name, scrape->last_name.text)) {
        text_copy(scrape->last_name.text, sizeof scrape->last_name.text, series->name);
        scrape->last_field = field_by_name(series->name);
    }
    const struct field *field = scrape->last_field.field;
    uint64_t link = 0;
    if (!field || !span_to_number(series->labels[LABEL_LINK], &link))
        return scrape->last_field;
    const struct field *family =
        field->by_link_label ? field_by_id(field->by_link_label).field : NULL;
    if (!family || link >= family->parts)
        return (struct field_part){NULL};
    return (struct field_part){family, (unsigned)link};
}

/* An instance's share is not the GPU's; and DCGM now and then gives a load far above 100%. */
static bool is_of_use(const struct field *field, const struct series *series)
{
    return field && !isnan(series->value) &&
           !((field->flags & FIELD_PER_INSTANCE) && !span_empty(series->labels[LABEL_INSTANCE])) &&
           !(strcmp(field->unit, "percent") == 0 && series->value > 100);
}

int scrape_add(struct scrape *scrape, struct span line, const char *name, struct error *err)
{
    struct series series;
    if (!scrape_is_sample(line) || !parse(line, &series))
        return 0;

    struct gpu_metrics like, *gpu = NULL;
    uint64_t index = 0;
    memset(&like, 0, offsetof(struct gpu_metrics, metrics));
    if (!span_to_number(series.labels[LABEL_INDEX], &index) &&
        span_empty(series.labels[LABEL_UUID]))
        return 1; /* a switch's or a CPU's */
    like.index = (uint32_t)index;
    like.has_partitions = !span_empty(series.labels[LABEL_INSTANCE]);
    text_clean(like.uuid, sizeof like.uuid, series.labels[LABEL_UUID]);
    text_clean(like.model, sizeof like.model, series.labels[LABEL_MODEL]);
    pci_address_take(&series.labels[LABEL_PCI], &like.pci);

    struct span host = scrape->origin == FROM_EXPORTER ? span_of(name) : host_of(&series, name);
    int rc = find_gpu(scrape, scrape_node(scrape, host), &like, &gpu, err);
    struct field_part it = field_of(scrape, &series);
    if (rc == 0 && is_of_use(it.field, &series))
        keep(scrape, gpu, field_id(it), series.value);
    if (rc == 0 && gpu_metrics_value(gpu, FIELD_PARTITION_MODE) > 0)
        gpu->has_partitions = true;
    return rc < 0 ? rc : 1;
}

int scrape_merge(struct scrape *into, struct scrape *from, struct error *err)
{
    size_t position = 0;
    int rc = 0;
    for (struct scraped_node *node; rc == 0 && (node = map_next(&from->nodes, &position));) {
        struct scraped_node *same = scrape_node(into, span_of(node->name));
        if (node->telemetry.origin == FROM_SAVED_SCRAPE)
            same->telemetry.origin = FROM_SAVED_SCRAPE;
        for (size_t i = 0; rc == 0 && i < node->telemetry.gpu_count; i++) {
            const struct gpu_metrics *like = &node->telemetry.gpus[i];
            struct gpu_metrics *gpu = NULL;
            rc = find_gpu(into, same, like, &gpu, err);
            for (size_t j = 0; rc == 0 && j < like->count; j++)
                keep(into, gpu, like->metrics[j].field, like->metrics[j].value);
            for (size_t j = 0; rc == 0 && j < OTHER_ERRORS_MAX; j++)
                keep_other_xid(gpu, like->other_errors[j]);
        }
        telemetry_clear(&node->telemetry);
    }
    return rc;
}

void scrape_clear(struct scrape *scrape)
{
    size_t position = 0;
    for (struct scraped_node *node; (node = map_next(&scrape->nodes, &position));) {
        telemetry_clear(&node->telemetry);
        free(node);
    }
    map_clear(&scrape->nodes);
}
