/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/observer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "k8s/conditions.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "net/fleet.h"
#include "net/https.h"
#include "slurm/reason.h"

static const struct {
    enum setting_id id;
    bool is_path; /* or an address */
} shared_settings[] = {
    {SETTING_NODE},
    {SETTING_CLUSTER},
    {SETTING_DRY_RUN},
    {SETTING_KUBERNETES_ENABLED},
    {SETTING_KUBERNETES_TAINT_KEY},
    {SETTING_KUBERNETES_CORDON},
    {SETTING_KUBERNETES_SCOPE},
    {SETTING_KUBERNETES_PROXY},
    {SETTING_KUBERNETES_BY_LABEL},
    {SETTING_SLURM_ENABLED},
    {SETTING_KUBERNETES_KUBECONFIG, true},
    {SETTING_SLURM_BIN_DIR, true},
    {SETTING_SLURM_CONF, true},
    {SETTING_FLEET_URL, true},
    {SETTING_FLEET_TOKEN_FILE, true},
    {SETTING_FLEET_CA_FILE, true},
};

json_t *drill_observer_settings(const struct run_config *config, bool drains)
{
    json_t *agent_settings =
        json_pack("{ss}", "slurm_name", slurm_node_name(&config->settings).text);
    for (size_t i = 0; i < ARRAY_LEN(shared_settings); i++) {
        const struct setting *setting = &settings_table[shared_settings[i].id];
        json_object_set(agent_settings, setting->key, settings_value(&config->settings, setting));
    }
    json_object_set_new(agent_settings, settings_table[SETTING_SLURM_ENABLED].key,
                        json_boolean(drains));
    return agent_settings;
}

void drill_observer_init(struct drill_observer *observer, const struct settings *own,
                         const json_t *agent_settings, bool trusted)
{
    struct settings *settings = &observer->settings;
    settings_copy(settings, own);
    for (size_t i = 0; i < ARRAY_LEN(shared_settings); i++) {
        const struct setting *setting = &settings_table[shared_settings[i].id];
        json_t *value = json_path_at(agent_settings, setting->key);
        bool is_taken = shared_settings[i].is_path
                            ? trusted && !settings_origin(own, setting)
                            : json_is_string(value) || json_is_boolean(value);
        if (value && is_taken)
            settings_set(settings, shared_settings[i].id, json_incref(value));
    }

    text_clean(observer->node_name, sizeof observer->node_name,
               span_of(json_path_text(agent_settings, settings_table[SETTING_NODE].key)));
    text_clean(observer->slurm_name.text, sizeof observer->slurm_name.text,
               span_of(json_path_text(agent_settings, "slurm_name")));
    struct node_name node;
    kube_name_node(node.text, sizeof node.text, observer->node_name);
    AUTO_FREE char *escaped = https_escape(node.text);
    observer->node_path = xasprintf(KUBE_NODES "/%s", escaped);
    observer->slurm = slurm_make(settings, SLURM_TIMEOUT_MS);
    if (settings_flag(settings, SETTING_KUBERNETES_ENABLED))
        observer->kube = kube_new(settings_text(settings, SETTING_KUBERNETES_KUBECONFIG), NULL);
}

void drill_observer_clear(struct drill_observer *observer)
{
    settings_clear(&observer->settings);
    free(observer->node_path);
    kube_free(&observer->kube);
    slurm_clear(&observer->slurm);
    drill_answer_set(&observer->node, NULL);
    drill_answer_set(&observer->drain, NULL);
    drill_answer_set(&observer->fleet, NULL);
}

static json_t *read_node(struct drill_observer *observer, struct error *err)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (kube_get(observer->kube, observer->node_path, &reply))
        return STEAL(reply.body);
    *err = reply.err;
    return NULL;
}

static json_t *read_drain(struct drill_observer *observer, struct error *err)
{
    struct drain_view view = {""};
    return drain_read(&observer->slurm, observer->slurm_name.text, &view, err) < 0
               ? NULL
               : json_pack("{sb ss}", "out", view.is_out, "reason", view.is_out ? view.reason : "");
}

void drill_observer_read_schedulers(struct drill_observer *observer)
{
    if (observer->kube)
        drill_answer_set(&observer->node, read_node(observer, &observer->node.error));
    if (settings_flag(&observer->settings, SETTING_SLURM_ENABLED))
        drill_answer_set(&observer->drain, read_drain(observer, &observer->drain.error));
}

void drill_observer_read_fleet(struct drill_observer *observer)
{
    if (!settings_text(&observer->settings, SETTING_FLEET_URL))
        return;
    AUTO_FREE char *name = https_escape(observer->node_name);
    AUTO_FREE char *cluster =
        https_escape(settings_text(&observer->settings, SETTING_CLUSTER) ?: "");
    AUTO_FREE char *route = xasprintf("node?from=1s&name=%s&cluster=%s", name, cluster);
    json_auto_t *page = NULL;
    int rc =
        fleet_ask(&observer->settings, (struct fleet_call){route}, &page, &observer->fleet.error);
    drill_answer_set(&observer->fleet,
                     rc < 0 ? NULL : json_incref(json_path_at(page, "report") ?: page));
}

/* Takes over `patch`, which may be NULL. */
static int patch_node(struct drill_observer *observer, json_t *patch, struct error *err)
{
    json_auto_t *owned = patch;
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    return !owned || kube_patch_node(observer->kube, observer->node_path, owned, &reply)
               ? 0
               : error_set(err, -EIO, "%s", reply.err.text);
}

static int undo_marks(struct drill_observer *observer, const json_t *node, struct error *err)
{
    struct fault_key cause = node_cause(node);
    if (cause.rule[0] && !cause.drill)
        return 0;
    const json_t *pool = json_path_at(node, "metadata", "labels", LABEL_POOL);
    AUTO(node_marks_clear) struct node_marks marks = {json_pack("{sO*}", LABEL_POOL, pool)};
    return patch_node(observer, node_marks_patch(&marks, node), err);
}

/* With no agent the node's health is not known, so the drill's conditions become Unknown. */
static int undo_conditions(struct drill_observer *observer, const json_t *node, struct error *err)
{
    static const char *const types[] = {CONDITION_GPU, CONDITION_HOST};
    json_auto_t *wanted = json_array();
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        const json_t *condition = node_condition(node, types[i]);
        json_array_append_new(wanted,
                              condition_is_drill(condition)
                                  ? json_pack("{ss ss ss ss}", "type", types[i], "status",
                                              "Unknown", "reason", REASON_COVERAGE_LOST, "message",
                                              "The agent stopped during a drill.")
                                  : json_deep_copy(condition));
    }
    return patch_node(observer, conditions_patch(wanted, node, false, clock_wall_ms()), err);
}

int drill_undo(struct drill_observer *observer, struct error *err)
{
    const json_t *node = observer->node.reply;
    if (settings_flag(&observer->settings, SETTING_DRY_RUN))
        return 0;
    const char *reason = json_path_text(observer->drain.reply, "reason");
    const char *name = observer->slurm_name.text;
    int rc = 0;
    if (reason_cause(reason).drill)
        rc = drain_undo(&observer->slurm, name, reason, err);
    if (node && undo_marks(observer, node, err) < 0)
        rc = -EIO;
    return node && undo_conditions(observer, node, err) < 0 ? -EIO : rc;
}
