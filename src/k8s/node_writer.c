/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/node_writer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/timer.h"
#include "k8s/conditions.h"

enum {
    HEARTBEAT_MS = 300000,      /* as the kubelet's own */
    REFUSAL_STANDS_MS = 600000, /* longer than the budget waits between claims */
    CONFLICTS_RETRIED_AT_ONCE = 5,
    /* Should something else keep undoing our marks, the fight costs two writes a second. */
    WRITE_COST_MS = 500,
    BURST_WRITES = 50,
};

struct track {
    int64_t resume_ms;
    int64_t refused_until_ms; /* the trouble stands until then, even if there is nothing to write */
    unsigned conflicts, failures;
    struct error trouble;
};

struct marker {
    struct marker_role role;
    struct mirror *mirror;
    struct courier *courier;
    struct event *resume;

    struct track tracks[PART_COUNT];
    enum node_part writing;
    json_t *before; /* the node from which that write was made */
    int64_t heartbeat_ms, paid_until_ms;

    bool dry_run;
    json_t *rehearsed;
};

/* On the courier's thread. After a conflict the reply has the node as it now is. */
static void write_node(struct errand *errand)
{
    const char *name = tree_text(errand->brief, "name");
    bool of_status = tree_at(errand->brief, "patch", "status") != NULL;
    AUTO_FREE char *path = xasprintf(KUBE_NODES "/%s%s", name, of_status ? "/status" : "");
    kube_patch(errand->kube, path, of_status ? KUBE_STRATEGIC : KUBE_MERGE,
               tree_at(errand->brief, "patch"), &errand->reply);

    AUTO(kube_reply_clear) struct kube_reply fresh = {0};
    if (errand->reply.status == KUBE_CONFLICT && !of_status &&
        kube_get(errand->kube, path, &fresh)) {
        json_decref(errand->reply.body);
        errand->reply.body = STEAL(fresh.body);
    }
}

static void note_failure(struct marker *marker, struct track *track, const struct kube_reply *reply)
{
    if (reply->status == KUBE_CONFLICT && track->conflicts++ < CONFLICTS_RETRIED_AT_ONCE)
        return;
    track->trouble = reply->err;
    bool refused = !kube_reply_is_passing(reply) && reply->status != KUBE_CONFLICT;
    track->refused_until_ms = refused ? clock_uptime_ms() + REFUSAL_STANDS_MS : 0;
    if (marker->writing == PART_MARKS)
        marker->role.marks_failed(marker->role.context, reply->err.text);
    track->resume_ms = clock_uptime_ms() + kube_back_off_ms(track->failures++, reply);
    for (size_t i = 0; reply->status == KUBE_TOO_MANY && i < PART_COUNT; i++)
        marker->tracks[i].resume_ms = MAX(marker->tracks[i].resume_ms, track->resume_ms);
}

static void on_written(void *context, const struct errand *errand)
{
    struct marker *marker = context;
    const struct kube_reply *reply = &errand->reply;
    struct track *track = &marker->tracks[marker->writing];
    json_auto_t *before = STEAL(marker->before);

    if (tree_says(reply->body, "kind", "Node"))
        mirror_take(marker->mirror, reply->body);
    if (reply->ok) {
        *track = (struct track){0};
        if (marker->writing == PART_CONDITIONS)
            marker->heartbeat_ms = clock_uptime_ms() + HEARTBEAT_MS;
        marker->role.wrote(marker->role.context, marker->writing, before, reply->body);
    } else {
        note_failure(marker, track, reply);
    }
    marker->role.changed(marker->role.context);
}

static void on_resume(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct marker *marker = argument;
    marker->role.changed(marker->role.context);
}

/* A null stays in the copy, where it reads as absent. */
static void rehearse(struct marker *marker, enum node_part part, json_t *patch)
{
    json_auto_t *before =
        marker->rehearsed ? marker->rehearsed : json_incref(mirror_node(marker->mirror));
    marker->rehearsed = json_deep_copy(before);
    json_object_update_recursive(marker->rehearsed, patch);
    marker->role.wrote(marker->role.context, part, before, marker->rehearsed);
    timer_set(marker->resume, 0);
}

/* Takes over `patch`, which may be NULL. Returns whether a write has been made or started. */
static bool try_write(struct marker *marker, enum node_part part, json_t *patch)
{
    json_auto_t *owned = patch;
    struct track *track = &marker->tracks[part];
    int64_t now_ms = clock_uptime_ms();
    int64_t wait_ms =
        MAX(track->resume_ms, marker->paid_until_ms - BURST_WRITES * WRITE_COST_MS) - now_ms;

    if (!patch) {
        if (now_ms >= track->refused_until_ms)
            track->trouble.text[0] = '\0';
        return false;
    }
    if (wait_ms > 0) {
        timer_set(marker->resume, wait_ms);
        return false;
    }
    marker->paid_until_ms = MAX(marker->paid_until_ms, now_ms) + WRITE_COST_MS;
    if (marker->dry_run) {
        rehearse(marker, part, patch);
        return true;
    }
    marker->writing = part;
    marker->before = json_incref(mirror_node(marker->mirror));
    courier_send(marker->courier, write_node,
                 json_pack("{ss so}", "name", tree_text(marker->before, "metadata", "name"),
                           "patch", STEAL(owned)));
    return true;
}

void marker_converge(struct marker *marker, const struct wish *wish, const json_t *conditions)
{
    const json_t *node = marker_node_as_marked(marker);
    if (!node || courier_is_busy(marker->courier))
        return;
    bool heartbeat = !marker->dry_run && clock_uptime_ms() >= marker->heartbeat_ms;

    /* Marks come first, unless they are failing, and perhaps slowly, while conditions are not. */
    bool marks_wait = marker->tracks[PART_MARKS].trouble.text[0] && marker->writing == PART_MARKS;
    if (!marks_wait && try_write(marker, PART_MARKS, wish_patch(wish, node)))
        return;
    if (try_write(marker, PART_CONDITIONS,
                  conditions_patch(conditions, node, heartbeat, clock_wall_ms())))
        return;
    if (marks_wait)
        try_write(marker, PART_MARKS, wish_patch(wish, node));
}

struct marker *marker_new(struct event_base *base, const char *kubeconfig, const char *name,
                          struct marker_role role)
{
    struct marker *marker = xcalloc(1, sizeof *marker);
    marker->role = role;
    marker->mirror = mirror_new(base, kubeconfig, name, role.changed, role.context);
    marker->courier =
        courier_new(base, kubeconfig, (struct courier_role){on_written, NULL, marker});
    marker->resume = xcheck(evtimer_new(base, on_resume, marker));
    marker->heartbeat_ms = clock_uptime_ms() + HEARTBEAT_MS;
    return marker;
}

void marker_free(struct marker *marker)
{
    if (!marker)
        return;
    courier_free(marker->courier);
    mirror_free(marker->mirror);
    event_free(marker->resume);
    json_decref(marker->before);
    json_decref(marker->rehearsed);
    free(marker);
}

void marker_set_dry_run(struct marker *marker, bool dry_run)
{
    marker->dry_run = dry_run;
    json_decref(STEAL(marker->rehearsed));
}

const json_t *marker_node(const struct marker *marker)
{
    return mirror_node(marker->mirror);
}

const json_t *marker_node_as_marked(const struct marker *marker)
{
    return marker->rehearsed ? marker->rehearsed : marker_node(marker);
}

const char *marker_read_trouble(const struct marker *marker)
{
    return mirror_trouble(marker->mirror);
}

const char *marker_trouble(const struct marker *marker)
{
    const char *trouble = mirror_trouble(marker->mirror);
    for (size_t i = 0; !trouble && i < PART_COUNT; i++)
        if (marker->tracks[i].trouble.text[0])
            trouble = marker->tracks[i].trouble.text;
    return trouble;
}
