/* SPDX-License-Identifier: Apache-2.0 */
/* affected_pods: names the pods that hold a bad GPU, in its findings and in an Event on each. */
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

/* Asks the kubelet when another GPU has gone bad, and now and then while any is. */
void affected_pods_review(struct affected_pods *affected);
