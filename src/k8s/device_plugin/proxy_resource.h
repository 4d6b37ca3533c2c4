/* SPDX-License-Identifier: Apache-2.0 */
/* proxy_resource: one resource of the vendor's device plugin, as the proxy offers it to the
 * kubelet. It ends when its ListAndWatch stream from the plugin ends. It registers with the kubelet
 * whenever the kubelet is not watching it. */
#pragma once

#include <deviceplugin.pb-c.h>
#include <sys/queue.h>

#include "base/loop.h"
#include "net/grpc.h"

#define DEVICE_PLUGIN_VERSION "v1beta1"
#define METHOD_REGISTER "/v1beta1.Registration/Register"
#define WATCHERS_MAX 4

struct proxy_resource_env {
    const struct loop *loop;
    const char *folder; /* the kubelet's device-plugins */
    bool (*is_healthy)(void *context, const char *id, bool plugin_healthy);
    void *context;
    struct timer *review; /* is set when the devices change, or the resource ends */
};

struct proxy_resource {
    const struct proxy_resource_env *env;
    V1beta1__RegisterRequest *registration;
    char *endpoint;

    struct grpc_client *plugin;             /* kept open: a starting kubelet unlinks its socket */
    V1beta1__ListAndWatchResponse *devices; /* NULL until the first list arrives */
    LIST_HEAD(, forward) forwards;
    bool ended;

    struct grpc_server *server;
    struct grpc_call *watchers[WATCHERS_MAX];
    struct packed last_sent;

    struct grpc_client *kubelet; /* set during registration */
    int64_t register_ms;
    struct error error; /* why registration failed, or empty */
};

/* `registration` is the plugin's request. `endpoint` is the socket to listen on, relative to the
 * folder. It borrows `env`. */
int proxy_resource_open(const struct proxy_resource_env *env, struct span registration,
                        const char *plugin_socket, const char *endpoint,
                        struct proxy_resource **out, struct error *err);
void proxy_resource_free(struct proxy_resource *resource); /* accepts NULL */

/* Sends changes to the kubelet, or registers with it. Call it at least every second. */
void proxy_resource_review(struct proxy_resource *resource);
