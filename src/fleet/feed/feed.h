/* SPDX-License-Identifier: Apache-2.0 */
/* feed: a source of events that the server polls on a separate thread. A feed gives an event the
 * same id every time, so any number of replicas may run it, and none has to store its position. */
#pragma once

#include <semaphore.h>

#include "fleet/fleet.h"

struct feed {
    int64_t interval_ms;
    int (*poll)(void *state, struct fleet *fleet, struct error *err);
    void (*free)(void *state);
    void *state;

    /* Set by feed_start(). */
    struct fleet *fleet;
    pthread_t thread;
    sem_t stop;
};

/* The struct must not move while the feed runs. feed_stop() frees its state. */
void feed_start(struct feed *feed, struct fleet *fleet);
void feed_stop(struct feed *feed);

/* Borrows `path`, which need not exist yet. */
struct feed follow_feed(const char *path);

/* With `only_gone`, it reports only the nodes that are gone. */
struct feed slurm_feed(const struct run_config *config, bool only_gone);
struct feed kubernetes_gone_feed(const struct run_config *config);
struct feed eviction_feed(const struct run_config *config);

/* Stores the simulated cluster's history before it returns. */
int demo_feed(struct fleet *fleet, struct feed *out, struct error *err);

/* Makes an event from the server itself. Frees `id` and `detail`; the caller owns the result. */
json_t *feed_event(const struct run_config *config, const char *scheduler, json_t *id,
                   int64_t time_ms, const char *type, const char *message, json_t *detail);

/* Stores a node-gone event for each node whose heartbeats have stopped, if it is powered off, or
 * belongs to this scheduler and is not listed. `present` maps each node that the scheduler lists to
 * whether it is powered on. */
int feed_report_gone(struct fleet *fleet, const char *scheduler, const json_t *present,
                     const char *reason, struct error *err);
