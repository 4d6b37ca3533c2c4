/* SPDX-License-Identifier: Apache-2.0 */
/* clients: finds the nodes that stall on a filesystem more often than chance explains. Stalls in
 * storms are excluded, and each node's other stalls are tested against the rate of the other nodes.
 * docs/jobs.md gives the method and its basis. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "model/episode.h"
#include "stalls/storms.h"

enum {
    CLIENTS_POOL_MAX = 1000 * 1000
};

enum client_verdict { /* worst first */
    CLIENT_BAD,
    CLIENT_INSUFFICIENT_DATA,
    CLIENT_TRANSIENT,
    CLIENT_VERDICTS,
};

extern const char *const client_verdict_names[CLIENT_VERDICTS];

struct busy {
    const char *node;
    double hours;
};

struct stall_input {
    const struct episode *episodes; /* grouped by node */
    size_t count;
    size_t pool;            /* the nodes that could have stalled: 1 to CLIENTS_POOL_MAX */
    const struct map *busy; /* a struct busy for each node; a missing node gets the mean */
};

struct client {
    const char *name; /* borrowed from an episode */
    enum client_verdict verdict;
    size_t episodes, storm_episodes, open_episodes; /* an open episode has no end */
    int64_t stalled_ms, longest_ms;
    size_t stalls;     /* outside storms; overlapping stalls on several filesystems count once */
    double busy_hours; /* 1 for every node if no hours are known */
    double expected;   /* stalls expected at the other nodes' rate */
    double chance;     /* of this many stalls or more, times the size of the pool; at most 1 */
};

struct clients {
    struct client *items; /* the nodes that have an episode, worst first */
    size_t count;
    size_t verdicts[CLIENT_VERDICTS]; /* the number of nodes with each verdict */
    struct storms storms;
    size_t pool, episodes, storm_episodes;
    int64_t start_ms, end_ms;
    bool has_busy_hours;
};

/* Fails if the input names more nodes than its pool has. */
int clients_judge(const struct stall_input *input, struct clients *out, struct error *err);

void clients_clear(struct clients *clients);
