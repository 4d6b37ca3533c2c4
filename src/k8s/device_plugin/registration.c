/* SPDX-License-Identifier: Apache-2.0 */
/* The proxy's socket, on which the plugin registers. proxy_resource.c passes on the kubelet's
 * calls. */
#include "k8s/device_plugin/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "k8s/names.h"

#define LISTENER "agent.sock"

enum {
    RESOURCES_MAX = 64,
    REGISTRATION_SIZE_MAX = 4096,
    SETTLE_MS = 5000,
    REOPEN_MS = 1000,
};

struct slot {
    uint64_t key; /* a hash of the resource's name, used in its file names */
    struct proxy_resource *resource;
};

struct proxy {
    struct proxy_resource_env env;
    char *folder; /* the kubelet's */
    struct grpc_server *server;
    struct slot slots[RESOURCES_MAX];
    int64_t reopen_ms, settled_ms;
    bool resource_ended; /* a resource has ended, but its plugin may still run */
    struct error error;
};

static char *proxy_file(const struct proxy *proxy, uint64_t key, const char *suffix)
{
    return xasprintf("%s/" PROXY_FOLDER "/%016" PRIx64 "%s", proxy->folder, key, suffix);
}

/* Returns the resource's slot, or else a free slot, or else NULL. */
static struct slot *find_slot(struct proxy *proxy, uint64_t key)
{
    struct slot *free_slot = NULL;
    for (struct slot *slot = proxy->slots; slot < proxy->slots + RESOURCES_MAX; slot++) {
        if (slot->resource && slot->key == key)
            return slot;
        if (!slot->resource && !free_slot)
            free_slot = slot;
    }
    return free_slot;
}

static int check_registration(const V1beta1__RegisterRequest *request, struct span bytes,
                              struct error *err)
{
    if (!request || span_len(bytes) > REGISTRATION_SIZE_MAX || !*request->resource_name)
        return error_set(err, -EINVAL, "this is not a registration");
    if (strcmp(request->version, DEVICE_PLUGIN_VERSION) != 0)
        return error_set(err, -EINVAL, "only version " DEVICE_PLUGIN_VERSION " is served");
    struct span endpoint = span_of(request->endpoint);
    if (span_empty(endpoint) || span_starts(endpoint, "/") || span_find(endpoint, "..") ||
        span_find(endpoint, PROXY_FOLDER "/"))
        return error_set(err, -EINVAL, "the endpoint must be a socket under device-plugins");
    return 0;
}

/* Errors are ignored. Without these files, the plugin must register again when the agent
 * restarts. */
static void save_registration(const char *record, struct span registration, const char *socket,
                              const char *link_path)
{
    AUTO_CLOSE int fd = open(record, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    unlink(link_path);
    if (fd < 0 || write(fd, registration.at, span_len(registration)) < 0 ||
        link(socket, link_path) < 0)
        unlink(record);
}

/* `is_new` is false for a saved registration, which does not replace an open resource. */
static int open_resource(struct proxy *proxy, struct span bytes, bool is_new, struct error *err)
{
    AUTO(grpc_release)
    V1beta1__RegisterRequest *request = grpc_unpack(&v1beta1__register_request__descriptor, bytes);
    if (check_registration(request, bytes, err) < 0)
        return -EINVAL;
    uint64_t key = span_hash(span_of(request->resource_name));
    struct slot *slot = find_slot(proxy, key);
    if (!slot)
        return error_set(err, -EINVAL, "there are %d resources already", RESOURCES_MAX);
    if (slot->resource && !is_new)
        return 0;

    AUTO_FREE char *record = proxy_file(proxy, key, ".registration");
    AUTO_FREE char *link_path = proxy_file(proxy, key, ".vendor");
    AUTO_FREE char *socket = xasprintf("%s/%s", proxy->folder, request->endpoint);
    AUTO_FREE char *endpoint = xasprintf(PROXY_FOLDER "/%016" PRIx64 ".sock", key);
    if (is_new)
        save_registration(record, bytes, socket, link_path);

    proxy_resource_free(STEAL(slot->resource));
    slot->key = key;
    int rc = proxy_resource_open(&proxy->env, bytes, is_new ? socket : link_path, endpoint,
                                 &slot->resource, err);
    if (rc < 0) {
        unlink(record);
        unlink(link_path);
    }
    return rc;
}

static void serve(void *context, struct grpc_call *call, const char *method, struct span request)
{
    struct proxy *proxy = context;
    struct error err;
    if (strcmp(method, METHOD_REGISTER) != 0)
        grpc_finish(call, GRPC_UNIMPLEMENTED, "only Register is served here");
    else if (open_resource(proxy, request, true, &err) < 0)
        grpc_finish(call, GRPC_INVALID_ARGUMENT, err.text);
    else
        grpc_answer(call, span_of(""));
}

/* Opens a resource for each saved registration. Returns true if there are any, and all opened. */
static bool reopen_saved(struct proxy *proxy)
{
    AUTO_FREE char *pattern = xasprintf("%s/" PROXY_FOLDER "/*.registration", proxy->folder);
    AUTO(globfree) glob_t records = {0};
    bool all_open = glob(pattern, 0, NULL, &records) == 0;

    for (size_t i = 0; i < records.gl_pathc; i++) {
        AUTO_FREE char *bytes = NULL;
        size_t length = 0;
        struct error ignored;
        if (file_read(records.gl_pathv[i], REGISTRATION_SIZE_MAX, &bytes, &length, &ignored) == 0 &&
            open_resource(proxy, (struct span){bytes, bytes + length}, false, &ignored) == 0)
            continue;
        unlink(records.gl_pathv[i]);
        all_open = false;
    }
    return all_open;
}

static int open_registration(struct proxy *proxy, const char *name, struct error *err)
{
    AUTO_FREE char *folder = xasprintf("%s/" PROXY_FOLDER, proxy->folder);
    AUTO_FREE char *socket = xasprintf("%s/" LISTENER, folder);
    grpc_server_free(STEAL(proxy->server));
    int rc = file_make_directory(folder, 0700, err);
    if (rc == 0)
        rc = grpc_listen(proxy->env.loop->base, socket, (struct grpc_service){serve, proxy},
                         &proxy->server, err);
    if (rc < 0 || (reopen_saved(proxy) && access(name, F_OK) == 0))
        return rc;

    unlink(name);
    return symlink(LISTENER, name) < 0 ? error_system(err, -errno, "cannot make %s", name) : 0;
}

static void reopen_sockets(struct proxy *proxy)
{
    AUTO_FREE char *name = xasprintf("%s/" PROXY_REGISTRATION, proxy->folder);
    if (!proxy->server || access(name, F_OK) < 0) {
        proxy->error.text[0] = '\0';
        open_registration(proxy, name, &proxy->error);
    } else if (proxy->resource_ended) {
        reopen_saved(proxy);
    }
    proxy->resource_ended = false;
}

void proxy_review(struct proxy *proxy)
{
    int64_t now_ms = loop_now_ms(proxy->env.loop);
    if (!proxy->settled_ms)
        proxy->settled_ms = now_ms + SETTLE_MS;
    if (now_ms >= proxy->reopen_ms) {
        proxy->reopen_ms = now_ms + REOPEN_MS;
        reopen_sockets(proxy);
    }

    /* When the plugin disconnects, disconnect from the kubelet at once. If the plugin first
     * registered directly with the kubelet, a later disconnect would remove its devices too. */
    for (struct slot *slot = proxy->slots; slot < proxy->slots + RESOURCES_MAX; slot++) {
        if (slot->resource && slot->resource->ended) {
            proxy_resource_free(STEAL(slot->resource));
            proxy->resource_ended = true;
            proxy->settled_ms = now_ms + SETTLE_MS;
        } else if (slot->resource) {
            proxy_resource_review(slot->resource);
        }
    }
}

struct proxy *proxy_new(struct proxy_resource_env env)
{
    struct proxy *proxy = xcalloc(1, sizeof *proxy);
    proxy->env = env;
    proxy->env.folder = proxy->folder = xstrdup(env.folder);
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    for (size_t i = 0; i < RESOURCES_MAX; i++)
        proxy_resource_free(proxy->slots[i].resource);
    grpc_server_free(proxy->server);
    free(proxy->folder);
    free(proxy);
}

size_t proxy_visit_devices(const struct proxy *proxy, void (*visit)(void *context, const char *id),
                           void *context)
{
    size_t count = 0;
    for (size_t i = 0; i < RESOURCES_MAX; i++) {
        const struct proxy_resource *resource = proxy->slots[i].resource;
        const V1beta1__ListAndWatchResponse *list = resource ? resource->devices : NULL;
        for (size_t j = 0; list && j < list->n_devices; j++, count++)
            visit(context, list->devices[j]->id);
    }
    return count;
}

static size_t count_resources(const struct proxy *proxy, bool with_devices)
{
    size_t count = 0;
    for (size_t i = 0; i < RESOURCES_MAX; i++) {
        const struct proxy_resource *resource = proxy->slots[i].resource;
        count += resource && (!with_devices || resource->devices);
    }
    return count;
}

bool proxy_is_settling(const struct proxy *proxy)
{
    size_t listed = count_resources(proxy, true);
    return (!proxy->settled_ms || loop_now_ms(proxy->env.loop) < proxy->settled_ms) &&
           (!listed || listed < count_resources(proxy, false));
}

const char *proxy_error(const struct proxy *proxy)
{
    if (proxy->error.text[0])
        return proxy->error.text;
    for (size_t i = 0; i < RESOURCES_MAX; i++)
        if (proxy->slots[i].resource && proxy->slots[i].resource->error.text[0])
            return proxy->slots[i].resource->error.text;
    if (count_resources(proxy, true) || proxy_is_settling(proxy))
        return NULL;
    return "no device plugin has registered; it must run with KUBELET_SOCKET set to "
           "/var/lib/kubelet/device-plugins/" PROXY_REGISTRATION;
}
