/* SPDX-License-Identifier: Apache-2.0 */
/* affected_pods: finds the pods that use an unhealthy GPU. It lists them in the GPU's findings, and
 * posts an Event on each. */
#pragma once

#include "k8s/action_log.h"
#include "k8s/pods.h"

struct affected_pods {
    struct monitor *monitor;
    struct action_log *action_log;
    struct pod_lister lister;
    gpu_set bad;
    json_t *warned; /* may be NULL */
    int64_t next_list_ms;
    bool has_logged_error;
};

void affected_pods_start(struct affected_pods *affected, const struct loop *loop,
                         struct monitor *monitor, struct action_log *action_log);
void affected_pods_stop(struct affected_pods *affected);

/* Lists the pods when the set of unhealthy GPUs changes, and then every 10 seconds. */
void affected_pods_review(struct affected_pods *affected);
