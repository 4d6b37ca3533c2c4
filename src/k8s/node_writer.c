/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/node_writer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "k8s/conditions.h"
#include "k8s/kube_worker.h"

enum {
    WATCH_MIN_S = 300, /* and up to twice that, so that agents do not all reconnect together */
    WATCH_WORKED_MS = 30000,   /* a watch that lasts this long resets the back-off */
    WATCH_ACCEPTED_MS = 10000, /* one that lasts this long was probably not refused */
    WATCH_LAG_MS = 5000,

    HEARTBEAT_MS = 300000,     /* the same as the kubelet's */
    REFUSAL_SHOWN_MS = 600000, /* longer than the budget waits between claims */
    CONFLICTS_RETRIED_AT_ONCE = 5,
    /* If something keeps removing the marks, write at most twice a second after a burst. */
    WRITE_INTERVAL_MS = 500,
    BURST_WRITES = 50,
};

struct node_watch {
    const struct loop *loop;
    struct kube_worker *worker;
    struct timer *retry;
    struct node_writer_callbacks callbacks;
    char *name;

    json_t *node;
    int64_t sent_ms, written_ms;
    unsigned failures;
    bool listed;            /* by the current request */
    bool failed_after_list; /* so a list that works does not end the failure */
    struct error failure, not_found;
};

struct write_state {
    int64_t resume_ms;
    int64_t refused_until_ms; /* the error is shown until then, even with nothing to write */
    unsigned conflicts, failures;
    struct error error;
};

struct node_writer {
    const struct loop *loop;
    struct node_writer_callbacks callbacks;
    struct node_watch watch;
    struct kube_worker *worker;
    struct timer *resume;

    struct write_state states[NODE_PART_COUNT];
    enum node_part writing;
    json_t *before; /* the Node before that write */
    int64_t heartbeat_ms, rate_limit_ms;

    bool dry_run;
    json_t *dry_node;
};

/* Used only on the worker's thread. */
struct watch_request {
    struct kube_request *request;
    char version[64];
    bool found, expired;
};

static void notify_node(struct watch_request *watch, json_t *node)
{
    /* These two fields are most of its size. */
    json_object_del(json_path_at(node, "metadata"), "managedFields");
    json_object_del(json_path_at(node, "status"), "images");
    kube_request_notify(watch->request, json_deep_copy(node));
}

static void set_version(struct watch_request *watch, const json_t *object)
{
    const char *version = json_path_text(object, "metadata", "resourceVersion");
    watch->expired |= !kube_is_name(version);
    text_copy(watch->version, sizeof watch->version, span_of(version));
}

static bool read_listed(void *context, json_t *node)
{
    struct watch_request *watch = context;
    watch->found = true;
    notify_node(watch, node);
    return true;
}

static bool read_event(void *context, json_t *event)
{
    struct watch_request *watch = context;
    json_t *object = json_object_get(event, "object");
    set_version(watch, object); /* an ERROR has none */
    if (!watch->expired && !json_path_equals(event, "type", "BOOKMARK"))
        notify_node(watch, json_path_equals(event, "type", "DELETED") ? json_null() : object);
    return !watch->expired;
}

/* Lists first to get a current resourceVersion. The Node's own may be too old for a watch. */
static void list_and_watch(struct kube_request *request)
{
    struct watch_request watch = {request};
    AUTO_FREE char *path = xasprintf(KUBE_NODES "?fieldSelector=metadata.name%%3D%s",
                                     json_string_value(request->input));
    if (!kube_list(request->kube, path, NULL, false, (struct kube_reader){read_listed, &watch},
                   &request->reply))
        return;
    if (!watch.found)
        kube_request_notify(request, json_null());
    set_version(&watch, request->reply.body);

    while (!watch.expired && !kube_request_is_cancelled(request)) {
        AUTO_FREE char *from = xasprintf("%s&resourceVersion=%s", path, watch.version);
        int64_t began_ms = clock_uptime_ms();
        kube_watch(request->kube, from, WATCH_MIN_S + (int)(random_number() % WATCH_MIN_S),
                   (struct kube_reader){read_event, &watch}, &request->reply);
        if (clock_uptime_ms() - began_ms < WATCH_WORKED_MS)
            return;
    }
}

static void send_watch(void *argument)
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

/* The reply to a write can arrive before older watch events, so ignore those for a short time.
 * Otherwise trust the watch, even if versions go backwards after etcd is restored. */
static void on_node(void *context, json_t *node)
{
    struct node_watch *watch = context;
    if (json_is_null(node) || !is_older(node, watch->node) ||
        loop_now_ms(watch->loop) - watch->written_ms > WATCH_LAG_MS)
        replace_node(watch, node);

    watch->listed = true;
    watch->callbacks.changed(watch->callbacks.context);
}

static void on_watch_ended(void *context, const struct kube_request *request)
{
    struct node_watch *watch = context;
    const struct kube_reply *reply = &request->reply;
    if (loop_now_ms(watch->loop) - watch->sent_ms >= WATCH_WORKED_MS)
        watch->failures = 0;
    /* One broken watch is not reported. The list that follows shows whether the server works. */
    bool has_failed = !reply->ok && (watch->failures || !watch->listed);
    watch->failure = has_failed ? reply->err : (struct error){""};
    watch->failed_after_list = watch->listed;
    watch->listed = false;
    timer_set(watch->retry, kube_back_off_ms(watch->failures++, reply));
    watch->callbacks.changed(watch->callbacks.context);
}

static void start_watch(struct node_watch *watch, const struct loop *loop, const char *kubeconfig,
                        const char *name, struct node_writer_callbacks callbacks)
{
    *watch = (struct node_watch){
        loop,
        kube_worker_new(loop->base, kubeconfig,
                        (struct kube_worker_callbacks){on_watch_ended, on_node, watch}),
        timer_new(loop, send_watch, watch), callbacks, xstrdup(name)};
    error_write(&watch->not_found, "there is no Node named %s; set node or NODE_NAME", name);
    if (kube_is_name(name))
        send_watch(watch);
    else
        error_write(&watch->failure, "\"%s\" cannot be a Node's name; set node or NODE_NAME", name);
}

/* Stores the Node from the reply to a write, unless the watch has delivered a newer one. */
static void update_from_write(struct node_watch *watch, json_t *node)
{
    watch->written_ms = loop_now_ms(watch->loop);
    if (watch->node && !is_older(node, watch->node))
        replace_node(watch, node);
}

/* Runs on the worker's thread. After a conflict, the reply's body is the current Node. */
static void write_node(struct kube_request *request)
{
    const json_t *patch = json_path_at(request->input, "patch");
    AUTO_FREE char *path = xasprintf(KUBE_NODES "/%s", json_path_text(request->input, "name"));
    kube_patch_node(request->kube, path, patch, &request->reply);

    AUTO(kube_reply_clear) struct kube_reply fresh = {0};
    if (request->reply.status == KUBE_CONFLICT && !json_path_at(patch, "status") &&
        kube_get(request->kube, path, &fresh)) {
        json_decref(request->reply.body);
        request->reply.body = STEAL(fresh.body);
    }
}

static void handle_failure(struct node_writer *writer, struct write_state *state,
                           const struct kube_reply *reply)
{
    if (reply->status == KUBE_CONFLICT && state->conflicts++ < CONFLICTS_RETRIED_AT_ONCE)
        return;
    state->error = reply->err;
    bool refused = !kube_reply_is_transient(reply) && reply->status != KUBE_CONFLICT;
    state->refused_until_ms = refused ? loop_now_ms(writer->loop) + REFUSAL_SHOWN_MS : 0;
    if (writer->writing == NODE_MARKS)
        writer->callbacks.marks_failed(writer->callbacks.context, reply->err.text);
    state->resume_ms = loop_now_ms(writer->loop) + kube_back_off_ms(state->failures++, reply);
    for (size_t i = 0; reply->status == KUBE_TOO_MANY && i < NODE_PART_COUNT; i++)
        writer->states[i].resume_ms = MAX(writer->states[i].resume_ms, state->resume_ms);
}

static void on_written(void *context, const struct kube_request *request)
{
    struct node_writer *writer = context;
    const struct kube_reply *reply = &request->reply;
    struct write_state *state = &writer->states[writer->writing];
    json_auto_t *before = STEAL(writer->before);

    if (json_path_equals(reply->body, "kind", "Node"))
        update_from_write(&writer->watch, reply->body);
    if (reply->ok) {
        *state = (struct write_state){0};
        if (writer->writing == NODE_CONDITIONS)
            writer->heartbeat_ms = loop_now_ms(writer->loop) + HEARTBEAT_MS;
        writer->callbacks.wrote(writer->callbacks.context, writer->writing, before, reply->body);
    } else {
        handle_failure(writer, state, reply);
    }
    writer->callbacks.changed(writer->callbacks.context);
}

/* For a dry run. A removed key stays in the copy as null, and is read as empty. */
static void write_to_copy(struct node_writer *writer, enum node_part part, json_t *patch)
{
    json_auto_t *before = writer->dry_node ? writer->dry_node : json_incref(writer->watch.node);
    writer->dry_node = json_deep_copy(before);
    json_object_update_recursive(writer->dry_node, patch);
    writer->callbacks.wrote(writer->callbacks.context, part, before, writer->dry_node);
    timer_set(writer->resume, 0);
}

/* Takes over `patch`, which may be NULL. Returns whether a write has been made or started. */
static bool try_write(struct node_writer *writer, enum node_part part, json_t *patch)
{
    json_auto_t *owned = patch;
    struct write_state *state = &writer->states[part];
    int64_t now_ms = loop_now_ms(writer->loop);
    int64_t wait_ms =
        MAX(state->resume_ms, writer->rate_limit_ms - BURST_WRITES * WRITE_INTERVAL_MS) - now_ms;

    if (!patch) {
        if (now_ms >= state->refused_until_ms)
            state->error.text[0] = '\0';
        return false;
    }
    if (wait_ms > 0) {
        timer_set(writer->resume, wait_ms);
        return false;
    }
    writer->rate_limit_ms = MAX(writer->rate_limit_ms, now_ms) + WRITE_INTERVAL_MS;
    if (writer->dry_run) {
        write_to_copy(writer, part, patch);
        return true;
    }
    writer->writing = part;
    writer->before = json_incref(writer->watch.node);
    kube_worker_send(writer->worker, write_node,
                     json_pack("{ss so}", "name",
                               json_path_text(writer->before, "metadata", "name"), "patch",
                               STEAL(owned)));
    return true;
}

void node_writer_converge(struct node_writer *writer, const struct node_marks *marks,
                          const json_t *conditions)
{
    const json_t *node = node_writer_node_as_marked(writer);
    if (!node || kube_worker_is_busy(writer->worker))
        return;
    bool heartbeat = !writer->dry_run && loop_now_ms(writer->loop) >= writer->heartbeat_ms;

    /* Write the marks first. But if their last write failed, write the conditions first, so that
     * slow failures do not block them. */
    bool marks_wait = writer->states[NODE_MARKS].error.text[0] && writer->writing == NODE_MARKS;
    if (!marks_wait && try_write(writer, NODE_MARKS, node_marks_patch(marks, node)))
        return;
    if (try_write(writer, NODE_CONDITIONS,
                  conditions_patch(conditions, node, heartbeat, writer->loop->clock->wall_ms())))
        return;
    if (marks_wait)
        try_write(writer, NODE_MARKS, node_marks_patch(marks, node));
}

struct node_writer *node_writer_new(const struct loop *loop, const char *kubeconfig,
                                    const char *name, struct node_writer_callbacks callbacks)
{
    struct node_writer *writer = xcalloc(1, sizeof *writer);
    writer->loop = loop;
    writer->callbacks = callbacks;
    start_watch(&writer->watch, loop, kubeconfig, name, callbacks);
    writer->worker = kube_worker_new(loop->base, kubeconfig,
                                     (struct kube_worker_callbacks){on_written, NULL, writer});
    writer->resume = timer_new(loop, callbacks.changed, callbacks.context);
    writer->heartbeat_ms = loop_now_ms(writer->loop) + HEARTBEAT_MS;
    return writer;
}

void node_writer_free(struct node_writer *writer)
{
    if (!writer)
        return;
    kube_worker_free(writer->worker);
    kube_worker_free(writer->watch.worker);
    timer_free(writer->watch.retry);
    json_decref(writer->watch.node);
    free(writer->watch.name);
    timer_free(writer->resume);
    json_decref(writer->before);
    json_decref(writer->dry_node);
    free(writer);
}

void node_writer_set_dry_run(struct node_writer *writer, bool dry_run)
{
    writer->dry_run = dry_run;
    json_decref(STEAL(writer->dry_node));
}

const json_t *node_writer_node(const struct node_writer *writer)
{
    return writer->watch.node;
}

const json_t *node_writer_node_as_marked(const struct node_writer *writer)
{
    return writer->dry_node ? writer->dry_node : node_writer_node(writer);
}

const char *node_writer_read_error(const struct node_writer *writer)
{
    const struct node_watch *watch = &writer->watch;
    bool has_lasted = loop_now_ms(watch->loop) - watch->sent_ms >= WATCH_ACCEPTED_MS;
    bool works_again = watch->listed && (!watch->failed_after_list || has_lasted);
    if (watch->failure.text[0] && !works_again)
        return watch->failure.text;
    return watch->listed && !watch->node ? watch->not_found.text : NULL;
}

const char *node_writer_error(const struct node_writer *writer)
{
    const char *error = node_writer_read_error(writer);
    for (size_t i = 0; !error && i < NODE_PART_COUNT; i++)
        if (writer->states[i].error.text[0])
            error = writer->states[i].error.text;
    return error;
}
