/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/action_log.h"

#include "agent/logger.h"
#include "base/json_path.h"
#include "base/random.h"
#include "k8s/conditions.h"
#include "k8s/names.h"

struct deed {
    const char *type, *reason, *did, *would;
};

/* Each has the deed that takes something out, and then the one that brings it back. */
// clang-format off
static const struct {
    enum holding holding;
    const char *object;
    struct deed deeds[2];
} node_deeds[] = {
    {HOLDS_TAINT, "the node", {{"action-taint", "Tainted", "tainted", "would taint"},
                               {"action-untaint", "Untainted", "untainted", "would untaint"}}},
    {HOLDS_CORDON, "the node", {{"action-cordon", "Cordoned", "cordoned", "would cordon"},
                                {"action-uncordon", "Uncordoned", "uncordoned", "would uncordon"}}},
    {HOLDS_PLUGIN, "all its GPUs", {{"action-withdraw", "GPUWithdrawn", "withdrew", "would withdraw"},
                                    {"action-restore", "GPURestored", "restored", "would restore"}}},
};
// clang-format on

#define WITHDRAWALS (node_deeds[ARRAY_LEN(node_deeds) - 1].deeds)

static void on_refused(const struct error *err)
{
    log_message("WARNING", "an Event was not written: %s", err->text);
}

void herald_start(struct herald *herald, struct event_base *base, struct keeper *keeper,
                  const struct marker *marker)
{
    const char *kubeconfig = site_text(keeper->site, SETTING_KUBERNETES_KUBECONFIG);
    *herald =
        (struct herald){keeper, marker, marker ? notices_new(base, kubeconfig, on_refused) : NULL};
}

void herald_stop(struct herald *herald)
{
    notices_free(herald->notices);
}

/* NULL if no Event is to be written. */
static const json_t *node_metadata(const struct herald *herald)
{
    return herald->marker && !herald->dry_run ? tree_at(marker_node(herald->marker), "metadata")
                                              : NULL;
}

void herald_notify(struct herald *herald, bool warning, const char *reason, const char *message)
{
    const json_t *node = node_metadata(herald);
    struct notice notice = {.api_version = "v1",
                            .kind = "Node",
                            .name = tree_text(node, "name"),
                            .uid = tree_text(node, "uid"),
                            .reason = reason,
                            .message = message,
                            .warning = warning,
                            .identity = random_number()};
    if (node)
        notices_add(herald->notices, notice_event(&notice, notice.name));
}

bool herald_warn_pod(struct herald *herald, const char *pod, const struct finding *finding,
                     int64_t began)
{
    const json_t *node = node_metadata(herald);
    AUTO_FREE char *space = xstrdup(pod);
    char *name = strchr(space, '/');
    *name++ = '\0';
    AUTO_FREE char *message = xasprintf(
        "This pod holds a GPU that is not fit: %s on %s: %s; remedy %s.", finding->subject,
        tree_text(node, "name"), finding->summary, remedy_names[finding->remedy]);
    AUTO_FREE char *identity =
        xasprintf("%s %s %s %lld", pod, tree_text(node, "uid"), finding->id, (long long)began);

    struct notice notice = {.api_version = "v1",
                            .kind = "Pod",
                            .name = name,
                            .space = space,
                            .reason = finding->reason,
                            .message = message,
                            .warning = true,
                            .identity = span_hash(span_of(identity))};
    if (node)
        notices_add(herald->notices, notice_event(&notice, tree_text(node, "name")));
    return node != NULL;
}

/* Takes over `detail`. */
static void record(struct herald *herald, const char *type, const char *message, json_t *detail)
{
    json_object_set_new(detail, "dry_run", json_boolean(herald->dry_run));
    keeper_announce(herald->keeper, type, STATUS_HEALTHY, message, detail);
}

static void tell(struct herald *herald, const struct deed deeds[2], bool out, const char *object,
                 const struct fault_key *cause)
{
    const struct deed *deed = &deeds[!out];
    AUTO_FREE char *message =
        xasprintf("%s %s%s%s", herald->dry_run ? deed->would : deed->did, object,
                  !cause ? ""
                  : out  ? " for "
                         : " after ",
                  cause ? fault_key_id(cause).text : "");
    record(herald, deed->type, message, cause ? keeper_name_fault(cause) : json_object());
    herald_notify(herald, out, deed->reason, message);
}

void herald_tell_device(struct herald *herald, const struct gpu_state *gpu, bool withdrawn,
                        const struct fault_key *cause)
{
    AUTO_FREE char *object = xasprintf("GPU %s (%s)", gpu->pci.text, gpu->uuid);
    tell(herald, WITHDRAWALS, withdrawn, object, cause);
}

static void tell_marks(struct herald *herald, const json_t *before, const json_t *after)
{
    for (size_t i = 0; i < ARRAY_LEN(node_deeds); i++) {
        bool out = node_holdings(after) & node_deeds[i].holding;
        bool was_out = node_holdings(before) & node_deeds[i].holding;
        struct fault_key cause = node_cause(out ? after : before);
        bool turns_real = out && node_cause(before).drill && !cause.drill;
        if (out != was_out || turns_real)
            tell(herald, node_deeds[i].deeds, out, node_deeds[i].object,
                 cause.rule[0] ? &cause : NULL);
    }
}

/* A node that starts out fit is no news, and nor are the moments that the budget takes. */
static void tell_condition(struct herald *herald, const char *type, const json_t *before,
                           const json_t *after)
{
    const json_t *was = node_condition(before, type), *now = node_condition(after, type);
    const char *status = tree_text(now, "status"), *reason = tree_text(now, "reason");
    bool fit = strcmp(status, "False") == 0;
    if (!now || (!was && fit) || strstr(reason, REASON_AWAITING_BUDGET) ||
        (tree_says(was, "status", status) && tree_says(was, "reason", reason)))
        return;

    bool ends_drill = fit && condition_is_drill(was);
    struct error message, notice;
    error_write(&message, "%s %s to %s (%s)%s", herald->dry_run ? "would set" : "set", type, status,
                reason, ends_drill ? " after a drill" : "");
    error_write(&notice, "The drill is over. %s", tree_text(now, "message"));
    record(herald, "action-condition", error_printable(&message).text,
           json_pack("{ss ss ss so*}", "condition", type, "status", status, "reason", reason,
                     "drill", ends_drill || condition_is_drill(now) ? json_true() : NULL));
    herald_notify(herald, !fit, reason, ends_drill ? notice.text : tree_text(now, "message"));
}

void herald_tell_write(struct herald *herald, enum node_part part, const json_t *before,
                       const json_t *after)
{
    if (part == PART_MARKS) {
        tell_marks(herald, before, after);
        return;
    }
    tell_condition(herald, CONDITION_GPU, before, after);
    tell_condition(herald, CONDITION_HOST, before, after);
}
