/* SPDX-License-Identifier: Apache-2.0 */
/* events: builds and posts Kubernetes Events. */
#pragma once

#include "k8s/kube.h"

struct k8s_event {
    const char *api_version, *kind, *name; /* of the involved object */
    const char *name_space;                /* its namespace; NULL for a Node */
    const char *uid;                       /* looked up if it is NULL for a Pod */
    const char *reason, *message;
    bool warning;
    uint64_t identity; /* makes the Event's name, so a repeated post adds no second Event */
};

/* The caller owns the result. `host` may be NULL. */
json_t *k8s_event_json(const struct k8s_event *event, const char *host, int64_t wall_ms);

/* Blocks. It also succeeds if the Event already exists. */
bool k8s_event_post(struct kube *kube, json_t *event, struct kube_reply *reply);
