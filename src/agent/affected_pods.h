/* SPDX-License-Identifier: Apache-2.0 */
/* affected_pods: names the pods that hold a bad GPU, in its findings and in an Event on each. */
#pragma once

#include "agent/action_log.h"
#include "k8s/pods.h"

struct tenants {
    struct herald *herald;
    struct pod_lister lister;
    gpu_set bad;
    json_t *warned; /* may be NULL */
    int64_t ask_ms;
    bool complained;
};

void tenants_start(struct tenants *tenants, struct event_base *base, struct herald *herald);
void tenants_stop(struct tenants *tenants);

/* Asks the kubelet when another GPU has gone bad, and now and then while any is. */
void tenants_review(struct tenants *tenants);
