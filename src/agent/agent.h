/* SPDX-License-Identifier: Apache-2.0 */
/* agent: creates the agent's parts, connects them and runs the event loop. Only agent.c and
 * routes.c use this struct. */
#pragma once

#include "agent/gpu_poller.h"
#include "agent/host_poller.h"
#include "agent/pages.h"
#include "agent/store_thread.h"
#include "agent/uploader.h"
#include "cmdline/options.h"
#include "drill/drill_agent.h"
#include "jobs/job_agent.h"
#include "k8s/k8s_agent.h"
#include "repair/runner.h"
#include "slurm/slurm_agent.h"

struct agent {
    const struct options *options;
    struct run_config *config;
    const struct loop *loop;
    struct monitor *monitor;
    struct actor_env env;
    struct prober *prober;
    struct store_thread *store_thread;
    struct pages pages;
    struct drill_agent drill_agent;
    struct gpu_poller *gpu_poller;
    struct host_poller *host_poller;
    struct repair_runner *runner;
    struct routes *routes;
    struct uploader *uploader;
    struct k8s_agent *k8s_agent;     /* may be NULL */
    struct slurm_agent *slurm_agent; /* may be NULL */
    struct job_agent *job_agent;     /* may be NULL */

    struct event *log_ready;
    struct timer *log_more, *tick;
    int64_t started_ms, trimmed_ms, tick_ms, tick_due_ms;
    uint64_t rounds_at_start;
    bool is_stopping;
    bool is_ready; /* it has read the node once, and has begun to report */
};

/* Runs until SIGTERM or SIGINT. Fails only if it cannot start. */
int agent_run(const struct options *options, struct error *err);

/* Gives the judge the current time. Then saves, reports and acts on what has changed. */
void agent_settle(struct agent *agent);

/* Returns the drainer, and creates it if there is none. A request from a Slurm hook creates it
 * even without slurm.enabled. */
struct drainer *agent_start_drainer(struct agent *agent);

/* In routes.c. */

/* Listens on the socket, but answers no request until routes_open(). */
int routes_new(struct agent *agent, struct routes **out, struct error *err);
void routes_free(struct routes *routes); /* accepts NULL */

/* Starts to answer, and notifies systemd. Does nothing the second time. */
void routes_open(struct routes *routes);

/* Call it after each monitor_settle(). Answers the clients whose wait is over. */
void routes_settled(struct routes *routes, bool has_events);

void routes_answer_query(struct routes *routes, uint64_t client, const char *events,
                         const struct error *failure);
