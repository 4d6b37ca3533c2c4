/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/observer.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "net/fleet.h"
#include "net/https.h"

static const struct {
    enum setting_id id;
    bool is_path; /* or an address */
} briefed[] = {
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

json_t *witness_brief(const struct site *site, bool drains)
{
    json_t *brief = json_pack("{ss}", "slurm_name", slurm_node_name(&site->settings).text);
    for (size_t i = 0; i < ARRAY_LEN(briefed); i++) {
        const struct setting *setting = &settings_table[briefed[i].id];
        json_object_set(brief, setting->key, settings_value(&site->settings, setting));
    }
    json_object_set_new(brief, settings_table[SETTING_SLURM_ENABLED].key, json_boolean(drains));
    return brief;
}

static char *path_of_node(const char *host)
{
    struct node_name node;
    kube_name_node(node.text, sizeof node.text, host);
    AUTO_FREE char *name = https_escape(node.text);
    return xasprintf(KUBE_NODES "/%s", name);
}

void witness_init(struct witness *witness, const struct settings *own, const json_t *brief,
                  bool trusted)
{
    struct settings *settings = &witness->settings;
    settings_copy(settings, own);
    for (size_t i = 0; i < ARRAY_LEN(briefed); i++) {
        const struct setting *setting = &settings_table[briefed[i].id];
        json_t *value = tree_at(brief, setting->key);
        bool is_taken = briefed[i].is_path ? trusted && !settings_origin(own, setting)
                                           : json_is_string(value) || json_is_boolean(value);
        if (value && is_taken)
            settings_set(settings, briefed[i].id, json_incref(value));
    }

    text_clean(witness->node_name, sizeof witness->node_name,
               span_of(tree_text(brief, settings_table[SETTING_NODE].key)));
    text_clean(witness->slurm_name.text, sizeof witness->slurm_name.text,
               span_of(tree_text(brief, "slurm_name")));
    witness->node_path = path_of_node(witness->node_name);
    witness->slurm = slurm_make(settings, SLURM_TIMEOUT_MS);
    if (settings_flag(settings, SETTING_KUBERNETES_ENABLED))
        witness->kube = kube_new(settings_text(settings, SETTING_KUBERNETES_KUBECONFIG), NULL);
}

void witness_clear(struct witness *witness)
{
    settings_clear(&witness->settings);
    free(witness->node_path);
    kube_free(&witness->kube);
    slurm_clear(&witness->slurm);
    testimony_set(&witness->node, NULL);
    testimony_set(&witness->drain, NULL);
    testimony_set(&witness->fleet, NULL);
}

static json_t *read_node(struct witness *witness, struct error *err)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (kube_get(witness->kube, witness->node_path, &reply))
        return STEAL(reply.body);
    *err = reply.err;
    return NULL;
}

static json_t *read_drain(struct witness *witness, struct error *err)
{
    struct drain_view view = {""};
    return drain_read(&witness->slurm, witness->slurm_name.text, &view, err) < 0
               ? NULL
               : json_pack("{sb ss}", "out", view.is_out, "reason", view.reason);
}

void witness_read_schedulers(struct witness *witness)
{
    if (witness->kube)
        testimony_set(&witness->node, read_node(witness, &witness->node.trouble));
    if (settings_flag(&witness->settings, SETTING_SLURM_ENABLED))
        testimony_set(&witness->drain, read_drain(witness, &witness->drain.trouble));
}

void witness_read_fleet(struct witness *witness)
{
    if (!settings_text(&witness->settings, SETTING_FLEET_URL))
        return;
    AUTO_FREE char *name = https_escape(witness->node_name);
    AUTO_FREE char *cluster =
        https_escape(settings_text(&witness->settings, SETTING_CLUSTER) ?: "");
    AUTO_FREE char *route = xasprintf("node?from=1s&name=%s&cluster=%s", name, cluster);
    json_auto_t *page = NULL;
    int rc =
        fleet_ask(&witness->settings, (struct fleet_call){route}, &page, &witness->fleet.trouble);
    testimony_set(&witness->fleet, rc < 0 ? NULL : json_incref(tree_at(page, "report") ?: page));
}
