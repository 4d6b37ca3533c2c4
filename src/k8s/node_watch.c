/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/node_watch.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "base/timer.h"

enum {
    WATCH_MIN_S = 300, /* and up to twice that, so that a cluster's watches do not end together */
    WORKED_MS = 30000, /* a watch that has lasted this long was not refused */
    PROVEN_MS = 1000,  /* nor, probably, was one that has lasted this long */
    OVERTAKEN_MS = 5000,
};

struct mirror {
    struct courier *courier;
    struct event *retry;
    void (*changed)(void *context);
    void *context;
    char *name;

    json_t *node;
    int64_t sent_ms, taken_ms;
    unsigned failures;
    bool listed; /* by the errand in hand */
    struct error failure, absence;
};

/* On the courier's thread. */
struct vigil {
    struct errand *errand;
    char version[64];
    bool found, expired;
};

static void post_node(struct vigil *vigil, json_t *node)
{
    /* These two are most of its bulk. */
    json_object_del(tree_at(node, "metadata"), "managedFields");
    json_object_del(tree_at(node, "status"), "images");
    errand_post(vigil->errand, json_deep_copy(node));
}

static void note_version(struct vigil *vigil, const json_t *object)
{
    const char *version = tree_text(object, "metadata", "resourceVersion");
    vigil->expired |= !kube_is_name(version);
    text_copy(vigil->version, sizeof vigil->version, span_of(version));
}

static bool read_listed(void *context, json_t *node)
{
    struct vigil *vigil = context;
    vigil->found = true;
    post_node(vigil, node);
    return true;
}

static bool read_event(void *context, json_t *event)
{
    struct vigil *vigil = context;
    json_t *object = json_object_get(event, "object");
    note_version(vigil, object); /* an ERROR has none */
    if (!vigil->expired && !tree_says(event, "type", "BOOKMARK"))
        post_node(vigil, tree_says(event, "type", "DELETED") ? json_null() : object);
    return !vigil->expired;
}

/* It lists, because the node's own version may be too old to watch from. */
static void keep_vigil(struct errand *errand)
{
    struct vigil vigil = {errand};
    AUTO_FREE char *path = xasprintf(KUBE_NODES "?fieldSelector=metadata.name%%3D%s",
                                     json_string_value(errand->brief));
    if (!kube_list(errand->kube, path, NULL, false, (struct kube_reader){read_listed, &vigil},
                   &errand->reply))
        return;
    if (!vigil.found)
        errand_post(errand, json_null());
    note_version(&vigil, errand->reply.body);

    while (!vigil.expired && !errand_is_abandoned(errand)) {
        AUTO_FREE char *from = xasprintf("%s&resourceVersion=%s", path, vigil.version);
        int64_t began_ms = clock_uptime_ms();
        kube_watch(errand->kube, from, WATCH_MIN_S + (int)(random_number() % WATCH_MIN_S),
                   (struct kube_reader){read_event, &vigil}, &errand->reply);
        if (clock_uptime_ms() - began_ms < WORKED_MS)
            return;
    }
}

static void begin(int fd UNUSED, short what UNUSED, void *argument)
{
    struct mirror *mirror = argument;
    mirror->sent_ms = clock_uptime_ms();
    courier_send(mirror->courier, keep_vigil, json_string(mirror->name));
}

static bool is_older(const json_t *node, const json_t *than)
{
    return strverscmp(tree_text(node, "metadata", "resourceVersion"),
                      tree_text(than, "metadata", "resourceVersion")) < 0;
}

static void replace_node(struct mirror *mirror, json_t *node)
{
    json_decref(mirror->node);
    mirror->node = json_is_object(node) ? json_incref(node) : NULL;
}

/* The answer to a write can overtake the watch. Otherwise the watch is right, even if versions
 * have gone backwards with a restored etcd. */
static void on_news(void *context, json_t *node)
{
    struct mirror *mirror = context;
    if (json_is_null(node) || !is_older(node, mirror->node) ||
        clock_uptime_ms() - mirror->taken_ms > OVERTAKEN_MS)
        replace_node(mirror, node);

    mirror->listed = true;
    mirror->changed(mirror->context);
}

static void on_done(void *context, const struct errand *errand)
{
    struct mirror *mirror = context;
    const struct kube_reply *reply = &errand->reply;
    if (clock_uptime_ms() - mirror->sent_ms >= WORKED_MS)
        mirror->failures = 0;
    /* One watch that is cut says little; the list that follows it will say more. */
    bool troubled = !reply->ok && (mirror->failures || !mirror->listed);
    mirror->failure = troubled ? reply->err : (struct error){""};
    mirror->listed = false;
    timer_set(mirror->retry, kube_back_off_ms(mirror->failures++, reply));
    mirror->changed(mirror->context);
}

struct mirror *mirror_new(struct event_base *base, const char *kubeconfig, const char *name,
                          void (*changed)(void *context), void *context)
{
    struct mirror *mirror = xcalloc(1, sizeof *mirror);
    *mirror = (struct mirror){
        courier_new(base, kubeconfig, (struct courier_role){on_done, on_news, mirror}),
        xcheck(evtimer_new(base, begin, mirror)), changed, context, xstrdup(name)};
    error_write(&mirror->absence, "there is no Node named %s; set node or NODE_NAME", name);
    if (kube_is_name(name))
        begin(-1, 0, mirror);
    else
        error_write(&mirror->failure, "\"%s\" cannot be a Node's name; set node or NODE_NAME",
                    name);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    courier_free(mirror->courier);
    event_free(mirror->retry);
    json_decref(mirror->node);
    free(mirror->name);
    free(mirror);
}

json_t *mirror_node(const struct mirror *mirror)
{
    return mirror->node;
}

void mirror_take(struct mirror *mirror, json_t *node)
{
    mirror->taken_ms = clock_uptime_ms();
    if (mirror->node && !is_older(node, mirror->node))
        replace_node(mirror, node);
}

const char *mirror_trouble(const struct mirror *mirror)
{
    bool watching = mirror->listed && clock_uptime_ms() - mirror->sent_ms >= PROVEN_MS;
    if (mirror->failure.text[0] && !watching)
        return mirror->failure.text;
    return mirror->listed && !mirror->node ? mirror->absence.text : NULL;
}
