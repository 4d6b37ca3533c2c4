/* SPDX-License-Identifier: Apache-2.0 */
/* resource: one resource of the vendor's device plugin, as the proxy offers it to the kubelet. It
 * ends when its ListAndWatch stream from the plugin ends. It registers with the kubelet whenever
 * the kubelet is not watching it. */
#pragma once

#include <deviceplugin.pb-c.h>

#include "base/loop.h"
#include "net/grpc.h"

#define DEVICE_PLUGIN_VERSION "v1beta1"
#define METHOD_REGISTER "/v1beta1.Registration/Register"

struct proxy_resource;

struct proxy_resource_env {
    const struct loop *loop;
    const char *folder; /* the kubelet's device-plugins */
    bool (*is_healthy)(void *context, const char *id, bool plugin_healthy);
    void *context;
    struct timer *review; /* is set when the devices change, or the resource ends */
};

/* `registration` is the plugin's request. `endpoint` is the socket to listen on, relative to the
 * folder. It borrows `env`. */
int proxy_resource_open(const struct proxy_resource_env *env, struct span registration,
                        const char *plugin_socket, const char *endpoint,
                        struct proxy_resource **out, struct error *err);
void proxy_resource_free(struct proxy_resource *resource); /* accepts NULL */

/* Sends changes to the kubelet, or registers with it. Call it at least every second. */
void proxy_resource_review(struct proxy_resource *resource);

bool proxy_resource_has_ended(const struct proxy_resource *resource);

/* Returns the plugin's device list (borrowed), or NULL if none has arrived. Accepts NULL. */
const V1beta1__ListAndWatchResponse *proxy_resource_devices(const struct proxy_resource *resource);

/* Returns why registration with the kubelet failed, or NULL. Accepts NULL. */
const char *proxy_resource_error(const struct proxy_resource *resource);
