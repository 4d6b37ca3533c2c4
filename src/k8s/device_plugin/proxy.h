/* SPDX-License-Identifier: Apache-2.0 */
/* proxy: a proxy between the vendor's device plugin and the kubelet. The plugin registers with the
 * proxy, and the proxy offers each of its resources to the kubelet.
 *
 * NVIDIA's plugin restarts whenever its registration socket is created, and cannot start while a
 * GPU is lost. So the registration socket is a symbolic link, which is created again only when the
 * plugin cannot be reached. Each registration is saved, with a hard link to the plugin's socket, in
 * a folder that a starting kubelet does not empty. The plugin then keeps running when the agent or
 * the kubelet restarts. */
#pragma once

#include "k8s/device_plugin/proxy_resource.h"

struct proxy;

/* It copies `env` and its folder. Nothing is served before the first review. */
struct proxy *proxy_new(struct proxy_resource_env env);
void proxy_free(struct proxy *proxy); /* accepts NULL */

/* Frees the resources that have ended, opens missing sockets, and sends changes to the kubelet.
 * Call it at least every second. */
void proxy_review(struct proxy *proxy);

/* Calls `visit` with the id of each device that the plugin offers. Returns how many there are. */
size_t proxy_visit_devices(const struct proxy *proxy, void (*visit)(void *context, const char *id),
                           void *context);

/* Whether the proxy or the plugin has just started, and a device list is still expected. */
bool proxy_is_settling(const struct proxy *proxy);

/* Returns why the kubelet may not be getting the devices, or NULL. */
const char *proxy_error(const struct proxy *proxy);
