/* SPDX-License-Identifier: Apache-2.0 */
/* nodes: loads the nodes table for the API. A node that has missed three heartbeats is "silent",
 * and its status is unknown, whatever it last reported. */
#pragma once

#include "base/map.h"
#include "fleet/api/query.h"
#include "fleet/ingest/heartbeats.h"

struct node_row {
    char *cluster, *machine, *name, *scheduler, *gone_reason;
    char *attention; /* JSON, or empty */
    char *key;       /* cluster and machine */
    int64_t first_ms, heard_ms, interval_ms, gone_ms;
    enum status status;
    enum removal_kind removal;
    size_t gpus;
    bool silent, gone;
};

struct nodes {
    struct node_row *items; /* sorted by name */
    size_t count;
    struct map machines;
};

/* Loads the nodes of the query's cluster, except those that were gone before its time range. */
struct nodes nodes_load(const struct query *query);

/* Loads every row that has this name or this machine. */
struct nodes nodes_load_matching(const struct query *query, const char *name, const char *machine);
void nodes_clear(struct nodes *nodes);

/* Returns the machine's row with its latest name, or NULL. */
const struct node_row *nodes_find(const struct nodes *nodes, const char *cluster,
                                  const char *machine);

/* Whether `a` is used instead of `b` when they have the same name or the same machine. */
bool node_takes_precedence(const struct node_row *a, const struct node_row *b);

/* {"node", "machine", "cluster", "status"}. The caller owns it. */
json_t *node_json(const struct node_row *node);

/* The node's part of a report, as JSON text. The caller owns it. */
char *node_report_text(struct sql *db, const struct node_row *node);

struct fleet_count {
    size_t nodes, in_service, gone, by_status[STATUS_COUNT];
    size_t gpus, gpus_in_service;
    size_t by_removal[REMOVAL_CERTAIN + 1], budget;
};

struct fleet_count nodes_count(const struct nodes *nodes, struct share budget);
