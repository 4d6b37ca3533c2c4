/* SPDX-License-Identifier: Apache-2.0 */
/* action_log: records what the agent does in Kubernetes, in the history and as Events. A dry run
 * records what it would do in the history, and posts no Event. */
#pragma once

#include "engine/monitor.h"
#include "k8s/kube_worker.h"
#include "k8s/node_writer.h"

struct action_log {
    struct monitor *monitor;
    const struct node_writer *writer; /* if NULL, no Events are posted */

    /* Events are posted in order, and wait here while the API server is down. */
    json_t *waiting;
    struct kube_worker *worker;
    struct timer *retry;
    unsigned failures;
};

void action_log_start(struct action_log *log, const struct loop *loop, struct monitor *monitor,
                      const struct node_writer *writer);
void action_log_stop(struct action_log *log);

void action_log_add_write(struct action_log *log, enum node_part part, const json_t *before,
                          const json_t *after);

/* The proxy has withdrawn or restored a GPU. `cause` may be NULL. */
void action_log_add_device(struct action_log *log, const struct gpu_state *gpu, bool withdrawn,
                           const struct fault_key *cause);

/* Posts an Event on the Node, and adds nothing to the history. */
void action_log_notify(struct action_log *log, bool warning, const char *reason,
                       const char *message);

/* Posts an Event on a pod, given as "namespace/name". The API server stores only one Event for the
 * same pod, finding and `began`. Returns false if no Event may be posted now. */
bool action_log_warn_pod(struct action_log *log, const char *pod, const struct finding *finding,
                         int64_t began);
