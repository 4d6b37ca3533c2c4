/* SPDX-License-Identifier: Apache-2.0 */
/* scrape: reads an exporter's page, line by line, into each node's telemetry. Blank values are
 * skipped. Series that repeat a GPU, for partitions or for jobs, are merged. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "catalog/gpu/vendor.h"
#include "model/observation.h"

enum {
    SCRAPE_GPUS_MAX = 100000
};

struct scraped_node {
    char name[NODE_NAME_SIZE]; /* printable */
    struct telemetry telemetry;
};

/* Set `origin`, and zero the rest. From an exporter, all series count as one node's. */
struct scrape {
    enum telemetry_origin origin;
    struct map nodes;
    size_t gpu_count;

    struct field_name last_name; /* a cache: series with one name are adjacent */
    struct field_part last_field;
};

/* A quick first test, for every line of a saved kernel log. It refuses an indented line, which may
 * continue a user's message. */
static inline bool scrape_may_start(struct span line)
{
    bool may = span_peek(line, 0) == '#';
    for (size_t i = 0; i < GPU_VENDOR_COUNT; i++)
        may |= span_peek(line, 0) == *gpu_vendors[i]->series_prefix;
    return may;
}

/* Returns the vendor whose series start as `line` does, or NULL. */
const struct gpu_vendor *scrape_sample_vendor(struct span line);

bool scrape_is_heading(struct span line);

/* A series without a host belongs to node `name`. Returns 1 for a sample, 0 for any other line, or
 * an error if a limit is exceeded. */
int scrape_add(struct scrape *scrape, struct span line, const char *name, struct error *err);

/* Finds or adds a node. */
struct scraped_node *scrape_node(struct scrape *scrape, struct span name);

/* Moves all of `from` into `into`, as if `into` had read the same lines. If `from` has a whole
 * scrape of a node, that node no longer counts as an excerpt. */
int scrape_merge(struct scrape *into, struct scrape *from, struct error *err);

void scrape_clear(struct scrape *scrape);
