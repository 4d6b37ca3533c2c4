/* SPDX-License-Identifier: Apache-2.0 */
/* proxy: stands between the vendor's device plugin and the kubelet. The vendor registers with us,
 * and we offer each of its resources to the kubelet.
 *
 * NVIDIA's plugin restarts whenever its registration socket is created, and cannot start while a
 * GPU is lost. So that name is a link, which we make anew only when we cannot reach the plugin; and
 * we keep each registration, with a hard link to the plugin's socket, where a kubelet that starts
 * does not unlink it. Neither our restart nor the kubelet's then disturbs the plugin. */
#pragma once

#include "k8s/device_plugin/resource.h"

struct proxy;

/* It copies `env` and its folder. Nothing is served before the first review. */
struct proxy *proxy_new(struct proxy_resource_env env);
void proxy_free(struct proxy *proxy); /* accepts NULL */

/* Frees the resources that have ended, opens what is not open, and brings the kubelet up to date.
 * Call it at least every second. */
void proxy_review(struct proxy *proxy);

/* Calls `visit` with the id of each device that the vendor offers. Returns how many there are. */
size_t proxy_visit_devices(const struct proxy *proxy, void (*visit)(void *context, const char *id),
                           void *context);

/* Whether it is waiting for a list that should come in a moment. */
bool proxy_is_settling(const struct proxy *proxy);

/* Why the kubelet may not be hearing from it, or NULL. */
const char *proxy_error(const struct proxy *proxy);
