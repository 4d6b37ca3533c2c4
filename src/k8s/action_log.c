/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/action_log.h"

#include "base/json_path.h"
#include "base/random.h"
#include "engine/logger.h"
#include "k8s/conditions.h"
#include "k8s/events.h"
#include "k8s/names.h"

#define WAITING_MAX 256 /* Events; above this, the oldest are dropped */

struct action {
    const char *type, *reason, *did, *would;
};

/* In each row, the first action takes something out and the second brings it back. */
// clang-format off
static const struct {
    enum node_restriction restriction;
    const char *object;
    struct action actions[2];
} node_actions[] = {
    {HAS_TAINT, "the node", {{"action-taint", "Tainted", "tainted", "would taint"},
                               {"action-untaint", "Untainted", "untainted", "would untaint"}}},
    {HAS_CORDON, "the node", {{"action-cordon", "Cordoned", "cordoned", "would cordon"},
                                {"action-uncordon", "Uncordoned", "uncordoned", "would uncordon"}}},
    {HAS_PLUGIN_STOPPED, "all its GPUs", {{"action-withdraw", "GPUWithdrawn", "withdrew", "would withdraw"},
                                    {"action-restore", "GPURestored", "restored", "would restore"}}},
};
// clang-format on

#define WITHDRAWALS (node_actions[ARRAY_LEN(node_actions) - 1].actions)

static void post(struct kube_request *request)
{
    k8s_event_post(request->kube, request->input, &request->reply);
}

static void send_next(void *argument)
{
    struct action_log *log = argument;
    if (!json_array_size(log->waiting) || kube_worker_is_busy(log->worker))
        return;
    json_t *event = json_incref(json_array_get(log->waiting, 0));
    json_array_remove(log->waiting, 0);
    kube_worker_send(log->worker, post, event);
}

static void on_posted(void *context, const struct kube_request *request)
{
    struct action_log *log = context;
    const struct kube_reply *reply = &request->reply;
    if (kube_reply_is_transient(reply)) {
        json_array_insert_new(log->waiting, 0, json_deep_copy(request->input));
        timer_set(log->retry, kube_back_off_ms(log->failures++, reply));
        return;
    }
    if (!reply->ok)
        log_message("WARNING", "an Event was not written: %s", reply->err.text);
    log->failures = 0;
    timer_set(log->retry, 0);
}

void action_log_start(struct action_log *log, const struct loop *loop, struct monitor *monitor,
                      const struct node_writer *writer)
{
    *log = (struct action_log){monitor, writer};
    if (!writer)
        return;
    log->worker = kube_worker_new(
        loop->base, run_config_text(monitor_config(monitor), SETTING_KUBERNETES_KUBECONFIG),
        (struct kube_worker_callbacks){on_posted, NULL, log});
    log->retry = timer_new(loop, send_next, log);
    log->waiting = json_array();
}

void action_log_stop(struct action_log *log)
{
    if (!log->writer)
        return;
    kube_worker_free(log->worker);
    timer_free(log->retry);
    json_decref(log->waiting);
}

static bool is_dry_run(const struct action_log *log)
{
    return monitor_config(log->monitor)->policy.dry_run;
}

/* Returns NULL if no Event may be posted: in a dry run, or while the Node is unknown. */
static const json_t *node_metadata(const struct action_log *log)
{
    return log->writer && !is_dry_run(log) ? json_path_at(node_writer_node(log->writer), "metadata")
                                           : NULL;
}

static void post_event(struct action_log *log, const struct k8s_event *event)
{
    const char *host = json_path_text(node_metadata(log), "name");
    int64_t now_ms = monitor_clock(log->monitor)->wall_ms();
    json_array_append_new(log->waiting, k8s_event_json(event, host, now_ms));
    while (json_array_size(log->waiting) > WAITING_MAX)
        json_array_remove(log->waiting, 0);
    if (!timer_is_set(log->retry))
        timer_set(log->retry, 0);
}

void action_log_notify(struct action_log *log, bool warning, const char *reason,
                       const char *message)
{
    const json_t *node = node_metadata(log);
    struct k8s_event event = {.api_version = "v1",
                              .kind = "Node",
                              .name = json_path_text(node, "name"),
                              .uid = json_path_text(node, "uid"),
                              .reason = reason,
                              .message = message,
                              .warning = warning,
                              .identity = random_number()};
    if (node)
        post_event(log, &event);
}

bool action_log_warn_pod(struct action_log *log, const char *pod, const struct finding *finding,
                         int64_t began)
{
    const json_t *node = node_metadata(log);
    AUTO_FREE char *name_space = xstrdup(pod);
    char *name = strchr(name_space, '/');
    *name++ = '\0';
    AUTO_FREE char *message =
        xasprintf("This pod uses an unhealthy GPU: %s on %s: %s; remedy %s.", finding->subject,
                  json_path_text(node, "name"), finding->summary, remedy_names[finding->remedy]);
    AUTO_FREE char *identity =
        xasprintf("%s %s %s %lld", pod, json_path_text(node, "uid"), finding->id, (long long)began);

    struct k8s_event event = {.api_version = "v1",
                              .kind = "Pod",
                              .name = name,
                              .name_space = name_space,
                              .reason = finding->reason,
                              .message = message,
                              .warning = true,
                              .identity = span_hash(span_of(identity))};
    if (node)
        post_event(log, &event);
    return node != NULL;
}

/* Takes over `detail`. */
static void record(struct action_log *log, const char *type, const char *message, json_t *detail)
{
    json_object_set_new(detail, "dry_run", json_boolean(is_dry_run(log)));
    monitor_announce(log->monitor, type, STATUS_HEALTHY, message, detail);
}

static void add_action(struct action_log *log, const struct action actions[2], bool out,
                       const char *object, const struct fault_key *cause)
{
    const struct action *action = &actions[!out];
    AUTO_FREE char *message =
        xasprintf("%s %s%s%s", is_dry_run(log) ? action->would : action->did, object,
                  !cause ? ""
                  : out  ? " for "
                         : " after ",
                  cause ? fault_key_id(cause).text : "");
    record(log, action->type, message, cause ? monitor_name_fault(cause) : json_object());
    action_log_notify(log, out, action->reason, message);
}

void action_log_add_device(struct action_log *log, const struct gpu_state *gpu, bool withdrawn,
                           const struct fault_key *cause)
{
    AUTO_FREE char *object = xasprintf("GPU %s (%s)", gpu->pci.text, gpu->uuid);
    add_action(log, WITHDRAWALS, withdrawn, object, cause);
}

static void add_mark_actions(struct action_log *log, const json_t *before, const json_t *after)
{
    for (size_t i = 0; i < ARRAY_LEN(node_actions); i++) {
        bool out = node_restrictions(after) & node_actions[i].restriction;
        bool was_out = node_restrictions(before) & node_actions[i].restriction;
        struct fault_key cause = node_cause(out ? after : before);
        bool became_real = out && node_cause(before).drill && !cause.drill;
        if (out != was_out || became_real)
            add_action(log, node_actions[i].actions, out, node_actions[i].object,
                       cause.rule[0] ? &cause : NULL);
    }
}

/* Records nothing for a node that starts healthy, or for the short wait for the budget. */
static void add_condition_action(struct action_log *log, const char *type, const json_t *before,
                                 const json_t *after)
{
    const json_t *was = node_condition(before, type), *now = node_condition(after, type);
    const char *status = json_path_text(now, "status"), *reason = json_path_text(now, "reason");
    bool fit = strcmp(status, "False") == 0;
    if (!now || (!was && fit) || strstr(reason, REASON_AWAITING_BUDGET) ||
        (json_path_equals(was, "status", status) && json_path_equals(was, "reason", reason)))
        return;

    bool ends_drill = fit && condition_is_drill(was);
    struct error message, event;
    error_write(&message, "%s %s to %s (%s)%s", is_dry_run(log) ? "would set" : "set", type, status,
                reason, ends_drill ? " after a drill" : "");
    error_write(&event, "The drill is over. %s", json_path_text(now, "message"));
    record(log, "action-condition", error_printable(&message).text,
           json_pack("{ss ss ss so*}", "condition", type, "status", status, "reason", reason,
                     "drill", ends_drill || condition_is_drill(now) ? json_true() : NULL));
    action_log_notify(log, !fit, reason, ends_drill ? event.text : json_path_text(now, "message"));
}

void action_log_add_write(struct action_log *log, enum node_part part, const json_t *before,
                          const json_t *after)
{
    if (part == NODE_MARKS) {
        add_mark_actions(log, before, after);
        return;
    }
    add_condition_action(log, CONDITION_GPU, before, after);
    add_condition_action(log, CONDITION_HOST, before, after);
}
