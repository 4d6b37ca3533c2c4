/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/scrape.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "read/gpu/backend.h"

const struct gpu_vendor *scrape_sample_vendor(struct span line)
{
    span_skip_blanks(&line);
    FOR_EACH_GPU_VENDOR (vendor)
        if (span_starts(line, vendor->series_prefix))
            return vendor;
    return NULL;
}

bool scrape_is_heading(struct span line)
{
    span_skip_blanks(&line);
    return (span_take(&line, "# TYPE ") || span_take(&line, "# HELP ")) &&
           !is_blank(span_peek(line, 0)) && scrape_sample_vendor(line);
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

/* An exporter that connects to its engine over loopback reports every host as localhost. */
static struct span host_of(const struct series *series, const char *name)
{
    struct span host = series->labels[LABEL_HOST], target = series->labels[LABEL_TARGET];
    if (!span_empty(host) && !span_equals(host, "localhost"))
        return host;
    return span_empty(target) ? span_of(name) : target;
}

/* Finds the GPU with the same identity as `like`, or adds it. */
static int find_gpu(struct scrape *scrape, struct scraped_node *node,
                    const struct gpu_metrics *like, struct gpu_metrics **out, struct error *err)
{
    struct telemetry *telemetry = &node->telemetry;
    struct gpu_metrics *gpu = telemetry_find_gpu(telemetry, like->uuid, &like->pci);
    bool has_no_id = !like->uuid[0] && !pci_address_known(&like->pci);
    for (size_t i = 0; has_no_id && i < telemetry->gpu_count; i++)
        gpu = telemetry->gpus[i].index == like->index ? &telemetry->gpus[i] : gpu;

    if (!gpu) {
        if (telemetry->gpu_count == GPUS_MAX)
            return error_set(err, -E2BIG, "%s exceeds the limit of %d GPUs on a node", node->name,
                             GPUS_MAX);
        if (scrape->gpu_count++ >= SCRAPE_GPUS_MAX)
            return error_set(err, -E2BIG, "it exceeds the limit of %d GPUs", SCRAPE_GPUS_MAX);
        gpu = telemetry_add_gpu(telemetry);
        memcpy(gpu, like, offsetof(struct gpu_metrics, count));
    }
    if (!pci_address_known(&gpu->pci))
        gpu->pci = like->pci;
    gpu->has_partitions |= like->has_partitions;
    *out = gpu;
    return 0;
}

static void keep_other_error(struct gpu_metrics *gpu, double code)
{
    size_t at = 0;
    while (at < OTHER_ERRORS_MAX && gpu->other_errors[at] && gpu->other_errors[at] != code)
        at++;
    if (at < OTHER_ERRORS_MAX && code >= 1 && code <= UINT16_MAX)
        gpu->other_errors[at] = (uint16_t)code;
}

/* Repeated series have the same value, unless scrapes were joined. Keep a fault from any of
 * them. */
static double join_values(unsigned field, double a, double b)
{
    FOR_EACH_FIELD_RULE (row) {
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
            keep_other_error(gpu, fmin(before, value));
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

/* A partition's value is not the GPU's. Also, an exporter sometimes gives a load far above 100%. */
static bool is_usable(const struct field *field, const struct series *series)
{
    return field && !isnan(series->value) &&
           !((field->flags & FIELD_PER_INSTANCE) && !span_empty(series->labels[LABEL_INSTANCE])) &&
           !(strcmp(field->unit, "percent") == 0 && series->value > 100);
}

int scrape_add(struct scrape *scrape, struct span line, const char *name, struct error *err)
{
    struct series series;
    const struct gpu_vendor *vendor = scrape_sample_vendor(line);
    if (!vendor || !gpu_readers[vendor->id]->parse_series(line, &series))
        return 0;

    struct gpu_metrics like, *gpu = NULL;
    uint64_t index = 0;
    memset(&like, 0, offsetof(struct gpu_metrics, metrics));
    if (!span_to_number(series.labels[LABEL_INDEX], &index) &&
        span_empty(series.labels[LABEL_UUID]))
        return 1; /* the series of a switch or a CPU */
    like.index = (uint32_t)index;
    like.has_partitions = !span_empty(series.labels[LABEL_INSTANCE]);
    text_clean(like.uuid, sizeof like.uuid, series.labels[LABEL_UUID]);
    text_clean(like.model, sizeof like.model, series.labels[LABEL_MODEL]);
    pci_address_take(&series.labels[LABEL_PCI], &like.pci);

    struct span host = scrape->origin == FROM_EXPORTER ? span_of(name) : host_of(&series, name);
    struct scraped_node *node = scrape_node(scrape, host);
    node->telemetry.vendor = vendor->id;
    int rc = find_gpu(scrape, node, &like, &gpu, err);
    struct field_part it = field_of(scrape, &series);
    if (rc == 0 && is_usable(it.field, &series))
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
        same->telemetry.vendor = node->telemetry.vendor;
        if (node->telemetry.origin == FROM_SAVED_SCRAPE)
            same->telemetry.origin = FROM_SAVED_SCRAPE;
        for (size_t i = 0; rc == 0 && i < node->telemetry.gpu_count; i++) {
            const struct gpu_metrics *like = &node->telemetry.gpus[i];
            struct gpu_metrics *gpu = NULL;
            rc = find_gpu(into, same, like, &gpu, err);
            for (size_t j = 0; rc == 0 && j < like->count; j++)
                keep(into, gpu, like->metrics[j].field, like->metrics[j].value);
            for (size_t j = 0; rc == 0 && j < OTHER_ERRORS_MAX; j++)
                keep_other_error(gpu, like->other_errors[j]);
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
