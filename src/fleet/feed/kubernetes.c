/* SPDX-License-Identifier: Apache-2.0 */
/* kubernetes: the two feeds that poll Kubernetes. The first reports deleted Nodes as gone, so that
 * they are not shown as silent. The second evicts the pods that block a Node's repair. Kubernetes
 * cannot limit the right to evict to one node, so an agent only puts a request on its own Node. */
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/ingest.h"
#include "k8s/evict.h"
#include "k8s/kube.h"
#include "k8s/names.h"

static void free_kube(void *state)
{
    struct kube *kube = state;
    kube_free(&kube);
}

static struct feed make_feed(const struct run_config *config,
                             int (*poll)(void *kube, struct fleet *fleet, struct error *err))
{
    return (struct feed){settings_duration_ms(&config->settings, SETTING_FLEET_INTERVAL), poll,
                         free_kube,
                         kube_new(run_config_text(config, SETTING_KUBERNETES_KUBECONFIG), NULL)};
}

static bool note_name(void *present, json_t *node)
{
    json_object_set_new(present, json_path_text(node, "metadata", "name"), json_true());
    return true;
}

static int poll_nodes(void *kube, struct fleet *fleet, struct error *err)
{
    json_auto_t *present = json_object();
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (!kube_list(kube, KUBE_NODES, KUBE_AS_METADATA, true,
                   (struct kube_reader){note_name, present}, &reply))
        return error_set(err, -EIO, "cannot list the Nodes: %s", reply.err.text);
    return feed_report_gone(fleet, "kubernetes", present, "its Node was deleted", err);
}

struct feed kubernetes_gone_feed(const struct run_config *config)
{
    return make_feed(config, poll_nodes);
}

/* One Node's request, during one poll. */
struct evict_request {
    struct fleet *fleet;
    struct kube *kube;
    const json_t *node; /* its metadata */
    struct kube_reply *reply;
};

/* Stores an event: the pod is being evicted or, with a `reason`, cannot be. A NULL pod means all
 * pods. The id has a hash of the Node's marks, so each event is stored once for each repair. */
static int store_event(const struct evict_request *request, const json_t *pod, const char *reason,
                       const char *why, struct error *err)
{
    const struct run_config *config = &request->fleet->config;
    const char *node = json_path_text(request->node, "name");
    bool dry_run = config->policy.dry_run;
    AUTO_FREE char *key =
        pod ? xasprintf("%s/%s", json_path_text(pod, "namespace"), json_path_text(pod, "name"))
            : NULL;

    struct error message;
    if (reason)
        error_write(&message, "cannot evict %s from %s: %s", key ?: "pods", node, why);
    else
        error_write(&message, "%s %s from %s, %s", dry_run ? "dry run: would evict" : "evicting",
                    key, node, why);

    uint64_t repair =
        span_hash(span_of(json_path_text(request->node, "annotations", ANNOTATION_MARKS)));
    json_t *id =
        json_sprintf("%s/%" PRIx64 "/%s/%s%s", json_path_text(request->node, "uid"), repair,
                     json_path_text(pod, "uid"), reason ?: "", dry_run ? "/dry-run" : "");
    json_t *detail = json_pack("{s[{ss}] ss* ss* sb}", "nodes", "name", node, "pod", key, "reason",
                               reason, "dry_run", dry_run);
    json_t *event = feed_event(config, "kubernetes", id, clock_wall_ms(),
                               reason ? "eviction-blocked" : "eviction-requested",
                               error_printable(&message).text, detail);
    if (reason)
        json_object_set_new(event, "level", json_string("WARNING"));
    json_auto_t *events = json_pack("[o]", event);
    return ingest_submit_events(request->fleet, events, err);
}

/* Whether the failure is not about this pod, so that other requests would fail too. The status is
 * not enough: a pod with two budgets gets a 500, and a webhook may refuse with a 429. */
static bool server_is_unavailable(const struct kube_reply *reply)
{
    return !json_is_object(reply->body) || reply->status == KUBE_UNAUTHORIZED ||
           (reply->retry_after_ms && !evict_budget_in_reply(reply));
}

static int store_refusal(const struct evict_request *request, const json_t *pod, struct error *err)
{
    const struct kube_reply *reply = request->reply;
    const char *budget = evict_budget_in_reply(reply);
    if (server_is_unavailable(reply))
        return error_set(err, -EIO, "%s", reply->err.text);
    if (budget)
        return store_event(request, pod, "disruption-budget", budget, err);
    return store_event(request, pod, reply->status == KUBE_FORBIDDEN ? "forbidden" : "refused",
                       reply->err.text, err);
}

/* A conflict means that the pod has changed or been replaced. The next poll handles it. */
static int evict(struct evict_request *request, const json_t *pod, struct error *err)
{
    int rc = store_event(request, pod, NULL, "which is to be repaired", err);
    if (rc < 0 || request->fleet->config.policy.dry_run ||
        evict_pod(request->kube, pod, request->reply) || request->reply->status == KUBE_CONFLICT)
        return rc;
    return store_refusal(request, pod, err);
}

/* Stores an event for each pod that may not be evicted. Returns their number, or an error. */
static int store_protected(const struct evict_request *request, const json_t *pods,
                           struct error *err)
{
    const char *also = json_path_text(request->node, "annotations", ANNOTATION_EVICT_ALSO);
    int count = 0;
    for (size_t i = 0; i < json_array_size(pods); i++) {
        const json_t *pod = json_array_get(pods, i);
        const struct evict_protection *protection = evict_find_protection(pod, also);
        if (!protection)
            continue;
        AUTO_FREE char *why =
            xasprintf("it has %s, and the node's %s is off", protection->description,
                      settings_table[protection->setting].key);
        int rc = store_event(request, pod, protection->name, why, err);
        if (rc < 0)
            return rc;
        count++;
    }
    return count;
}

/* Reads the Node again after listing its pods. Otherwise a Node that has just returned to service
 * could have its new pods evicted. */
static int handle_request(struct fleet *fleet, struct kube *kube, const json_t *metadata,
                          struct error *err)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    struct evict_request request = {fleet, kube, metadata, &reply};
    const char *name = json_path_text(metadata, "name");
    json_auto_t *work = NULL, *requests = NULL;
    if (!evict_list_pods(kube, name, true, &work, &reply) ||
        !evict_list_requests(kube, name, &requests, &reply))
        return store_refusal(&request, NULL, err);

    request.node = json_object_get(requests, name);
    if (!request.node)
        return 0;
    if (!evict_is_allowed(request.node))
        return store_event(&request, NULL, "unmarked", "it has no mark of a real fault", err);

    /* If one pod must stay, the repair cannot start, so the others are not evicted either. */
    json_auto_t *pods = evict_choose(request.node, work);
    int rc = store_protected(&request, pods, err);
    for (size_t i = 0; rc == 0 && i < json_array_size(pods) && !fleet->stopping; i++)
        rc = evict(&request, json_array_get(pods, i), err);
    return rc < 0 ? rc : 0;
}

static int poll_requests(void *kube, struct fleet *fleet, struct error *err)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    json_auto_t *requests = NULL;
    if (!evict_list_requests(kube, NULL, &requests, &reply))
        return error_set(err, -EIO, "cannot list the Nodes that ask for eviction: %s",
                         reply.err.text);

    int rc = 0;
    const char *name;
    const json_t *metadata;
    json_object_foreach (requests, name, metadata) {
        struct error failure;
        if (!fleet->stopping && handle_request(fleet, kube, metadata, &failure) < 0)
            rc = error_set(err, -EIO, "cannot evict from %s: %s", name, failure.text);
    }
    return rc;
}

struct feed eviction_feed(const struct run_config *config)
{
    return make_feed(config, poll_requests);
}
