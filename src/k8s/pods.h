/* SPDX-License-Identifier: Apache-2.0 */
/* pods: asks the kubelet which pods use which devices. */
#pragma once

#include <jansson.h>

#include "net/grpc.h"

/* Set the first three fields, and zero the rest. */
struct pod_lister {
    struct event_base *base;
    /* `held` maps each "namespace/name" to a list of device ids. It is NULL on a failure. */
    void (*done)(void *context, json_t *pod_devices, const struct error *err);
    void *context;

    struct grpc_client *kubelet; /* set during a request */
};

/* Cancels the request in progress, if there is one. */
int pod_lister_ask(struct pod_lister *lister, const char *kubelet_dir, struct error *err);
void pod_lister_stop(struct pod_lister *lister);
