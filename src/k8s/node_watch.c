/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/node_watch.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"

enum {
    WATCH_MIN_S = 300, /* and up to twice that, so that a cluster's watches do not end together */
    WORKED_MS = 30000, /* a watch that has lasted this long was not refused */
    PROVEN_MS = 1000,  /* nor, probably, was one that has lasted this long */
    OVERTAKEN_MS = 5000,
};

struct node_watch {
    const struct loop *loop;
    struct kube_worker *worker;
    struct timer *retry;
    void (*changed)(void *context);
    void *context;
    char *name;

    json_t *node;
    int64_t sent_ms, taken_ms;
    unsigned failures;
    bool listed; /* by the current request */
    struct error failure, absence;
};

/* On the worker's thread. */
struct watch_state {
    struct kube_request *request;
    char version[64];
    bool found, expired;
};

static void post_node(struct watch_state *watch, json_t *node)
{
    /* These two fields are most of its size. */
    json_object_del(json_path_at(node, "metadata"), "managedFields");
    json_object_del(json_path_at(node, "status"), "images");
    kube_request_post(watch->request, json_deep_copy(node));
}

static void note_version(struct watch_state *watch, const json_t *object)
{
    const char *version = json_path_text(object, "metadata", "resourceVersion");
    watch->expired |= !kube_is_name(version);
    text_copy(watch->version, sizeof watch->version, span_of(version));
}

static bool read_listed(void *context, json_t *node)
{
    struct watch_state *watch = context;
    watch->found = true;
    post_node(watch, node);
    return true;
}

static bool read_event(void *context, json_t *event)
{
    struct watch_state *watch = context;
    json_t *object = json_object_get(event, "object");
    note_version(watch, object); /* an ERROR has none */
    if (!watch->expired && !json_path_equals(event, "type", "BOOKMARK"))
        post_node(watch, json_path_equals(event, "type", "DELETED") ? json_null() : object);
    return !watch->expired;
}

/* It lists, because the node's own version may be too old to watch from. */
static void list_and_watch(struct kube_request *request)
{
    struct watch_state watch = {request};
    AUTO_FREE char *path = xasprintf(KUBE_NODES "?fieldSelector=metadata.name%%3D%s",
                                     json_string_value(request->brief));
    if (!kube_list(request->kube, path, NULL, false, (struct kube_reader){read_listed, &watch},
                   &request->reply))
        return;
    if (!watch.found)
        kube_request_post(request, json_null());
    note_version(&watch, request->reply.body);

    while (!watch.expired && !kube_request_is_abandoned(request)) {
        AUTO_FREE char *from = xasprintf("%s&resourceVersion=%s", path, watch.version);
        int64_t began_ms = clock_uptime_ms();
        kube_watch(request->kube, from, WATCH_MIN_S + (int)(random_number() % WATCH_MIN_S),
                   (struct kube_reader){read_event, &watch}, &request->reply);
        if (clock_uptime_ms() - began_ms < WORKED_MS)
            return;
    }
}

static void begin(void *argument)
{
    struct node_watch *watch = argument;
    watch->sent_ms = loop_now_ms(watch->loop);
    kube_worker_send(watch->worker, list_and_watch, json_string(watch->name));
}

static bool is_older(const json_t *node, const json_t *than)
{
    return strverscmp(json_path_text(node, "metadata", "resourceVersion"),
                      json_path_text(than, "metadata", "resourceVersion")) < 0;
}

static void replace_node(struct node_watch *watch, json_t *node)
{
    json_decref(watch->node);
    watch->node = json_is_object(node) ? json_incref(node) : NULL;
}

/* The answer to a write can arrive before the watch shows it. At other times trust the watch, even
 * if versions have gone backwards after a restore of etcd. */
static void on_node(void *context, json_t *node)
{
    struct node_watch *watch = context;
    if (json_is_null(node) || !is_older(node, watch->node) ||
        loop_now_ms(watch->loop) - watch->taken_ms > OVERTAKEN_MS)
        replace_node(watch, node);

    watch->listed = true;
    watch->changed(watch->context);
}

static void on_done(void *context, const struct kube_request *request)
{
    struct node_watch *watch = context;
    const struct kube_reply *reply = &request->reply;
    if (loop_now_ms(watch->loop) - watch->sent_ms >= WORKED_MS)
        watch->failures = 0;
    /* One broken watch is not reported. The list that follows shows whether the server works. */
    bool has_failed = !reply->ok && (watch->failures || !watch->listed);
    watch->failure = has_failed ? reply->err : (struct error){""};
    watch->listed = false;
    timer_set(watch->retry, kube_back_off_ms(watch->failures++, reply));
    watch->changed(watch->context);
}

struct node_watch *node_watch_new(const struct loop *loop, const char *kubeconfig, const char *name,
                                  void (*changed)(void *context), void *context)
{
    struct node_watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct node_watch){
        loop,
        kube_worker_new(loop->base, kubeconfig,
                        (struct kube_worker_callbacks){on_done, on_node, watch}),
        timer_new(loop, begin, watch),
        changed,
        context,
        xstrdup(name)};
    error_write(&watch->absence, "there is no Node named %s; set node or NODE_NAME", name);
    if (kube_is_name(name))
        begin(watch);
    else
        error_write(&watch->failure, "\"%s\" cannot be a Node's name; set node or NODE_NAME", name);
    return watch;
}

void node_watch_free(struct node_watch *watch)
{
    kube_worker_free(watch->worker);
    timer_free(watch->retry);
    json_decref(watch->node);
    free(watch->name);
    free(watch);
}

json_t *node_watch_node(const struct node_watch *watch)
{
    return watch->node;
}

void node_watch_take(struct node_watch *watch, json_t *node)
{
    watch->taken_ms = loop_now_ms(watch->loop);
    if (watch->node && !is_older(node, watch->node))
        replace_node(watch, node);
}

const char *node_watch_error(const struct node_watch *watch)
{
    bool watching = watch->listed && loop_now_ms(watch->loop) - watch->sent_ms >= PROVEN_MS;
    if (watch->failure.text[0] && !watching)
        return watch->failure.text;
    return watch->listed && !watch->node ? watch->absence.text : NULL;
}
