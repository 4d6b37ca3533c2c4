/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/device_plugin/proxy_resource.h"

#include <errno.h>
#include <stdlib.h>

#include "base/map.h"

#define METHOD_LIST "/v1beta1.DevicePlugin/ListAndWatch"
#define METHOD_PREFER "/v1beta1.DevicePlugin/GetPreferredAllocation"
#define HEALTHY "Healthy"

enum {
    REGISTER_TIMEOUT_MS = 10000,
    REGISTER_PAUSE_MS = 500,
    WATCH_WAIT_MS = 5000,     /* after the kubelet has accepted the registration */
    PREFER_TIMEOUT_MS = 3000, /* the kubelet admits no other pod meanwhile */
    OTHER_TIMEOUT_MS = 120000,
};

struct forward {
    struct grpc_call *kubelet_call, *plugin_call;
    V1beta1__PreferredAllocationRequest *preference; /* NULL for other methods */
    LIST_ENTRY(forward) peers;
};

static void forward_free(struct forward *forward)
{
    LIST_REMOVE(forward, peers);
    grpc_release(&forward->preference);
    free(forward);
}

/* Chooses the required devices, then the first available ones. The result borrows the ids. */
static V1beta1__ContainerPreferredAllocationResponse *
choose_devices(const V1beta1__ContainerPreferredAllocationRequest *request)
{
    size_t required = request->n_must_include, all = required + request->n_available;
    V1beta1__ContainerPreferredAllocationResponse *choice = xcalloc(1, sizeof *choice);
    v1beta1__container_preferred_allocation_response__init(choice);
    choice->ids = xcalloc(all + 1, sizeof(char *));

    AUTO(map_clear) struct map chosen = {0};
    for (size_t i = 0; i < all && (i < required || (int64_t)choice->n_ids < request->size); i++) {
        char *id = i < required ? request->must_include[i] : request->available[i - required];
        if (!map_get(&chosen, span_of(id)))
            map_add(&chosen, choice->ids[choice->n_ids++] = id, id);
    }
    return choice;
}

/* Answers GetPreferredAllocation when the plugin fails. NVIDIA's plugin queries every GPU for this
 * call, so one lost GPU would stop pods from starting on all of them. */
static void answer_preference(const struct forward *forward)
{
    V1beta1__PreferredAllocationResponse answer = V1BETA1__PREFERRED_ALLOCATION_RESPONSE__INIT;
    answer.n_containers = forward->preference->n_containers;
    answer.containers = xcalloc(answer.n_containers + 1, sizeof(void *));
    for (size_t i = 0; i < answer.n_containers; i++)
        answer.containers[i] = choose_devices(forward->preference->containers[i]);

    AUTO(packed_clear) struct packed packed = grpc_pack(&answer.base);
    grpc_answer(forward->kubelet_call, packed.bytes);
    for (size_t i = 0; i < answer.n_containers; i++) {
        free(answer.containers[i]->ids);
        free(answer.containers[i]);
    }
    free(answer.containers);
}

static void on_plugin_answer(void *context, const struct grpc_reply *reply)
{
    struct forward *forward = context;
    if (reply->code == GRPC_OK)
        grpc_answer(forward->kubelet_call, reply->message);
    else if (forward->preference)
        answer_preference(forward);
    else
        grpc_finish(forward->kubelet_call, reply->code, reply->cause);
    forward_free(forward);
}

static void on_call_cancelled(void *context, const struct grpc_reply *reply UNUSED)
{
    struct forward *forward = context;
    grpc_cancel(forward->plugin_call);
    forward_free(forward);
}

/* Passes a call from the kubelet to the vendor's plugin, unchanged. */
static void forward_call(struct proxy_resource *resource, struct grpc_call *call,
                         const char *method, struct span request)
{
    struct forward *forward = xcalloc(1, sizeof *forward);
    LIST_INSERT_HEAD(&resource->forwards, forward, peers);
    if (strcmp(method, METHOD_PREFER) == 0)
        forward->preference =
            grpc_unpack(&v1beta1__preferred_allocation_request__descriptor, request);
    forward->kubelet_call = call;
    forward->plugin_call = grpc_ask(resource->plugin, method, request,
                                    forward->preference ? PREFER_TIMEOUT_MS : OTHER_TIMEOUT_MS,
                                    (struct grpc_handler){on_plugin_answer, forward});
    grpc_keep(call, (struct grpc_handler){on_call_cancelled, forward});
}

/* An unhealthy device stays in the list, because the GPU Operator's validator waits for
 * capacity. */
static struct packed pack_devices(const struct proxy_resource *resource)
{
    V1beta1__ListAndWatchResponse list = *resource->devices;
    AUTO_FREE V1beta1__Device *devices = xcalloc(list.n_devices + 1, sizeof *devices);
    AUTO_FREE V1beta1__Device **pointers = xcalloc(list.n_devices + 1, sizeof(V1beta1__Device *));

    for (size_t i = 0; i < list.n_devices; i++) {
        V1beta1__Device *device = pointers[i] = &devices[i];
        *device = *list.devices[i];
        bool healthy = resource->env->is_healthy(resource->env->context, device->id,
                                                 strcmp(device->health, HEALTHY) == 0);
        device->health = healthy ? HEALTHY : "Unhealthy";
    }
    list.devices = pointers;
    return grpc_pack(&list.base);
}

static size_t send_to_watchers(struct proxy_resource *resource)
{
    AUTO(packed_clear) struct packed was = resource->last_sent;
    resource->last_sent = pack_devices(resource);
    struct span now = resource->last_sent.bytes;
    bool has_changed = !was.bytes.at || span_len(was.bytes) != span_len(now) ||
                       memcmp(was.bytes.at, now.at, span_len(now)) != 0;

    size_t count = 0;
    for (size_t i = 0; i < WATCHERS_MAX; i++) {
        count += resource->watchers[i] != NULL;
        if (resource->watchers[i] && has_changed)
            grpc_send(resource->watchers[i], now);
    }
    return count;
}

static void on_watcher_gone(void *context, const struct grpc_reply *reply)
{
    struct proxy_resource *resource = context;
    for (size_t i = 0; i < WATCHERS_MAX; i++)
        if (resource->watchers[i] == reply->call)
            resource->watchers[i] = NULL;
    resource->register_ms = loop_now_ms(resource->env->loop) + REGISTER_PAUSE_MS;
}

static void add_watcher(struct proxy_resource *resource, struct grpc_call *call)
{
    struct grpc_call **slot = resource->watchers;
    while (slot < resource->watchers + WATCHERS_MAX && *slot)
        slot++;
    if (slot == resource->watchers + WATCHERS_MAX) {
        grpc_finish(call, GRPC_RESOURCE_EXHAUSTED, "too many ListAndWatch streams");
        return;
    }
    *slot = call;
    grpc_keep(call, (struct grpc_handler){on_watcher_gone, resource});
    if (resource->last_sent.bytes.at)
        grpc_send(call, resource->last_sent.bytes);
    resource->error.text[0] = '\0';
}

/* The plugin sends each change of health to only one stream, so ListAndWatch is not forwarded. */
static void serve(void *context, struct grpc_call *call, const char *method, struct span request)
{
    struct proxy_resource *resource = context;
    if (strcmp(method, METHOD_LIST) == 0)
        add_watcher(resource, call);
    else
        forward_call(resource, call, method, request);
}

static void on_registered(void *context, const struct grpc_reply *reply)
{
    struct proxy_resource *resource = context;
    if (reply->code)
        error_write(&resource->error, "the kubelet did not register %s: %s",
                    resource->registration->resource_name, reply->cause);
    resource->register_ms =
        loop_now_ms(resource->env->loop) + (reply->code ? REGISTER_PAUSE_MS : WATCH_WAIT_MS);
    grpc_client_free(STEAL(resource->kubelet));
}

static void register_with_kubelet(struct proxy_resource *resource)
{
    AUTO_FREE char *socket = xasprintf("%s/kubelet.sock", resource->env->folder);
    resource->register_ms = loop_now_ms(resource->env->loop) + REGISTER_PAUSE_MS;
    if (grpc_connect(resource->env->loop->base, socket, &resource->kubelet, &resource->error) < 0)
        return;

    V1beta1__RegisterRequest registration = *resource->registration;
    registration.endpoint = resource->endpoint;
    AUTO(packed_clear) struct packed request = grpc_pack(&registration.base);
    grpc_ask(resource->kubelet, METHOD_REGISTER, request.bytes, REGISTER_TIMEOUT_MS,
             (struct grpc_handler){on_registered, resource});
}

void proxy_resource_review(struct proxy_resource *resource)
{
    if (resource->devices && !send_to_watchers(resource) && !resource->kubelet &&
        loop_now_ms(resource->env->loop) >= resource->register_ms)
        register_with_kubelet(resource);
}

static void on_device_list(void *context, const struct grpc_reply *reply)
{
    struct proxy_resource *resource = context;
    V1beta1__ListAndWatchResponse *devices =
        reply->ended ? NULL
                     : grpc_unpack(&v1beta1__list_and_watch_response__descriptor, reply->message);
    grpc_release(&resource->devices);
    resource->devices = devices;
    resource->ended = !devices;
    timer_set(resource->env->review, 0);
}

int proxy_resource_open(const struct proxy_resource_env *env, struct span registration,
                        const char *plugin_socket, const char *endpoint,
                        struct proxy_resource **out, struct error *err)
{
    AUTO_FREE char *socket = xasprintf("%s/%s", env->folder, endpoint);
    struct proxy_resource *resource = xcalloc(1, sizeof *resource);
    *resource = (struct proxy_resource){
        env, grpc_unpack(&v1beta1__register_request__descriptor, registration), xstrdup(endpoint)};

    int rc = resource->registration
                 ? grpc_connect(env->loop->base, plugin_socket, &resource->plugin, err)
                 : error_set(err, -EINVAL, "not a registration");
    if (rc == 0)
        rc = grpc_listen(env->loop->base, socket, (struct grpc_service){serve, resource},
                         &resource->server, err);
    if (rc < 0) {
        proxy_resource_free(resource);
        return rc;
    }
    grpc_follow(resource->plugin, METHOD_LIST, span_of(""),
                (struct grpc_handler){on_device_list, resource});
    *out = resource;
    return 0;
}

void proxy_resource_free(struct proxy_resource *resource)
{
    if (!resource)
        return;
    grpc_server_free(resource->server);
    grpc_client_free(resource->plugin);
    grpc_client_free(resource->kubelet);
    while (!LIST_EMPTY(&resource->forwards))
        forward_free(LIST_FIRST(&resource->forwards));
    grpc_release(&resource->registration);
    grpc_release(&resource->devices);
    packed_clear(&resource->last_sent);
    free(resource->endpoint);
    free(resource);
}
