/* SPDX-License-Identifier: Apache-2.0 */
/* action_log: tells of what the agent does in Kubernetes: to its own history, and as Events. In a
 * dry run it tells the history what would be done, and Kubernetes nothing. */
#pragma once

#include "engine/monitor.h"
#include "k8s/events.h"
#include "k8s/node_writer.h"

struct herald {
    struct keeper *keeper;
    const struct marker *marker; /* may be NULL, and then so is `notices` */
    struct notices *notices;
    bool dry_run;
};

void herald_start(struct herald *herald, struct event_base *base, struct keeper *keeper,
                  const struct marker *marker);
void herald_stop(struct herald *herald);

void herald_tell_write(struct herald *herald, enum node_part part, const json_t *before,
                       const json_t *after);

/* The proxy has withdrawn or restored a GPU. `cause` may be NULL. */
void herald_tell_device(struct herald *herald, const struct gpu_state *gpu, bool withdrawn,
                        const struct fault_key *cause);

/* An Event alone, on the Node. */
void herald_notify(struct herald *herald, bool warning, const char *reason, const char *message);

/* An Event on a pod, given as "namespace/name". The server keeps one for each life of the finding.
 * Returns false if none can be written yet. */
bool herald_warn_pod(struct herald *herald, const char *pod, const struct finding *finding,
                     int64_t began);
