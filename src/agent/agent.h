/* SPDX-License-Identifier: Apache-2.0 */
/* agent: the event loop that joins the kernel log, the probe, the judge, the history and the
 * scheduler. */
#pragma once

#include "agent/batch.h"
#include "agent/cluster.h"
#include "agent/driller.h"
#include "agent/mender.h"
#include "agent/meter.h"
#include "agent/saver.h"
#include "agent/shipper.h"
#include "agent/watchman.h"
#include "engine/options.h"

struct agent {
    const struct options *options;
    struct site *site;
    struct event_base *base;
    struct keeper *keeper;
    struct prober prober;
    struct saver saver;
    struct driller driller;
    struct meter *meter;
    struct watchman *watchman;
    struct mender *mender;
    struct routes *routes;
    struct shipper *shipper;
    struct cluster *cluster; /* may be NULL */
    struct batch *batch;     /* likewise */

    struct event *log_ready, *log_more, *tick;
    int64_t started_ms, trimmed_ms, tick_ms;
    uint64_t surveys_at_start;
    bool warm; /* it has had a first look at the node, and has begun to report */
};

/* Runs until SIGTERM or SIGINT. Fails only if it cannot start. */
int agent_run(const struct options *options, struct error *err);

/* Lets time pass, then saves, reports and acts on whatever has changed. */
void agent_settle(struct agent *agent);

/* Starts to keep the node's drain, if it has not. A hook's call is as good a reason as
 * slurm.enabled. */
struct drainer *agent_join_slurm(struct agent *agent);
