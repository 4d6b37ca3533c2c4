/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/device_plugin/resource.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "k8s/device_plugin/forward.h"

#define METHOD_LIST "/v1beta1.DevicePlugin/ListAndWatch"
#define HEALTHY "Healthy"

enum {
    WATCHERS_MAX = 4,
    REGISTER_TIMEOUT_MS = 10000,
    REGISTER_PAUSE_MS = 500,
    WATCH_WAIT_MS = 5000, /* after the kubelet has accepted us */
};

struct front {
    const struct front_role *role;
    V1beta1__RegisterRequest *registration;
    char *endpoint;

    struct grpc_client *vendor; /* kept, since a kubelet that starts unlinks the vendor's socket */
    V1beta1__ListAndWatchResponse *devices;
    struct forwards forwards;
    bool ended;

    struct grpc_server *server;
    struct grpc_call *watchers[WATCHERS_MAX];
    struct packed told;

    struct grpc_client *kubelet; /* while we are registering */
    int64_t register_ms;
    struct error trouble;
};

/* A bad device stays in the list: the Operator's validator waits for capacity. */
static struct packed judge_devices(const struct front *front)
{
    V1beta1__ListAndWatchResponse list = *front->devices;
    AUTO_FREE V1beta1__Device *devices = xcalloc(list.n_devices + 1, sizeof *devices);
    AUTO_FREE V1beta1__Device **pointers = xcalloc(list.n_devices + 1, sizeof(V1beta1__Device *));

    for (size_t i = 0; i < list.n_devices; i++) {
        V1beta1__Device *device = pointers[i] = &devices[i];
        *device = *list.devices[i];
        bool healthy = front->role->is_healthy(front->role->context, device->id,
                                               strcmp(device->health, HEALTHY) == 0);
        device->health = healthy ? HEALTHY : "Unhealthy";
    }
    list.devices = pointers;
    return grpc_pack(&list.base);
}

static size_t tell_watchers(struct front *front)
{
    AUTO(packed_clear) struct packed was = front->told;
    front->told = judge_devices(front);
    struct span now = front->told.bytes;
    bool is_news = !was.bytes.at || span_len(was.bytes) != span_len(now) ||
                   memcmp(was.bytes.at, now.at, span_len(now)) != 0;

    size_t count = 0;
    for (size_t i = 0; i < WATCHERS_MAX; i++) {
        count += front->watchers[i] != NULL;
        if (front->watchers[i] && is_news)
            grpc_send(front->watchers[i], now);
    }
    return count;
}

static void on_watcher_gone(void *context, const struct grpc_news *news)
{
    struct front *front = context;
    for (size_t i = 0; i < WATCHERS_MAX; i++)
        if (front->watchers[i] == news->call)
            front->watchers[i] = NULL;
    front->register_ms = clock_uptime_ms() + REGISTER_PAUSE_MS;
}

static void add_watcher(struct front *front, struct grpc_call *call)
{
    struct grpc_call **place = front->watchers;
    while (place < front->watchers + WATCHERS_MAX && *place)
        place++;
    if (place == front->watchers + WATCHERS_MAX) {
        grpc_finish(call, GRPC_RESOURCE_EXHAUSTED, "too many are watching");
        return;
    }
    *place = call;
    grpc_keep(call, (struct grpc_ear){on_watcher_gone, front});
    if (front->told.bytes.at)
        grpc_send(call, front->told.bytes);
    front->trouble.text[0] = '\0';
}

/* The vendor gives each change of health to one stream only, so the kubelet's is not passed on. */
static void serve(void *context, struct grpc_call *call, const char *method, struct span request)
{
    struct front *front = context;
    if (strcmp(method, METHOD_LIST) == 0)
        add_watcher(front, call);
    else
        forward_call(&front->forwards, front->vendor, call, method, request);
}

static void on_registered(void *context, const struct grpc_news *news)
{
    struct front *front = context;
    if (news->code)
        error_write(&front->trouble, "the kubelet did not take %s: %s",
                    front->registration->resource_name, news->cause);
    front->register_ms = clock_uptime_ms() + (news->code ? REGISTER_PAUSE_MS : WATCH_WAIT_MS);
    grpc_client_free(STEAL(front->kubelet));
}

static void register_with_kubelet(struct front *front)
{
    AUTO_FREE char *socket = xasprintf("%s/kubelet.sock", front->role->folder);
    front->register_ms = clock_uptime_ms() + REGISTER_PAUSE_MS;
    if (grpc_connect(front->role->base, socket, &front->kubelet, &front->trouble) < 0)
        return;

    V1beta1__RegisterRequest ours = *front->registration;
    ours.endpoint = front->endpoint;
    AUTO(packed_clear) struct packed request = grpc_pack(&ours.base);
    grpc_ask(front->kubelet, METHOD_REGISTER, request.bytes, REGISTER_TIMEOUT_MS,
             (struct grpc_ear){on_registered, front});
}

void front_review(struct front *front)
{
    if (front->devices && !tell_watchers(front) && !front->kubelet &&
        clock_uptime_ms() >= front->register_ms)
        register_with_kubelet(front);
}

static void on_vendor_news(void *context, const struct grpc_news *news)
{
    struct front *front = context;
    V1beta1__ListAndWatchResponse *devices =
        news->ended ? NULL
                    : grpc_unpack(&v1beta1__list_and_watch_response__descriptor, news->message);
    grpc_release(&front->devices);
    front->devices = devices;
    front->ended = !devices;
    front->role->changed(front->role->context);
}

int front_open(const struct front_role *role, struct span registration, const char *vendor_socket,
               const char *endpoint, struct front **out, struct error *err)
{
    AUTO_FREE char *socket = xasprintf("%s/%s", role->folder, endpoint);
    struct front *front = xcalloc(1, sizeof *front);
    *front = (struct front){role, grpc_unpack(&v1beta1__register_request__descriptor, registration),
                            xstrdup(endpoint)};

    int rc = front->registration ? grpc_connect(role->base, vendor_socket, &front->vendor, err)
                                 : error_set(err, -EINVAL, "not a registration");
    if (rc == 0)
        rc = grpc_listen(role->base, socket, (struct grpc_service){serve, front}, &front->server,
                         err);
    if (rc < 0) {
        front_free(front);
        return rc;
    }
    grpc_follow(front->vendor, METHOD_LIST, span_of(""), (struct grpc_ear){on_vendor_news, front});
    *out = front;
    return 0;
}

void front_free(struct front *front)
{
    if (!front)
        return;
    grpc_server_free(front->server);
    grpc_client_free(front->vendor);
    grpc_client_free(front->kubelet);
    forwards_clear(&front->forwards);
    grpc_release(&front->registration);
    grpc_release(&front->devices);
    packed_clear(&front->told);
    free(front->endpoint);
    free(front);
}

bool front_has_ended(const struct front *front)
{
    return front->ended;
}

const V1beta1__ListAndWatchResponse *front_devices(const struct front *front)
{
    return front->devices;
}

const char *front_trouble(const struct front *front)
{
    return front->trouble.text[0] ? front->trouble.text : NULL;
}
