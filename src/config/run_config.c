/* SPDX-License-Identifier: Apache-2.0 */
#include "config/run_config.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "config/expected.h"
#include "config/groups.h"
#include "config/metric_rules.h"
#include "config/tuning.h"

static void add_plugin_variable(struct site *site, struct xid_set *set, const char *name)
{
    if (xid_set_add_plugin_list(set, getenv(name), &site->warning) < 0)
        error_prefix(&site->warning, "%s", name);
}

int site_read(struct site *site, const char *path, char *const *assignments, size_t count,
              struct error *err)
{
    settings_init(&site->settings);
    site->has_config = path != NULL;
    int rc = settings_read_file(&site->settings, path ? path : SETTINGS_PATH, err);
    if (rc == -ENOENT && !path)
        rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = settings_assign(&site->settings, assignments[i], err);
    return rc;
}

static int refuse_without(const struct site *site, enum setting_id step, const char *need,
                          struct error *err)
{
    error_write(err, "it needs %s", need);
    return settings_blame(&site->settings, step, err);
}

/* No command is right for every node, and none this grave should run unless it was written down. */
static int check_repair(const struct site *site, struct error *err)
{
    bool resets = site_flag(site, SETTING_REPAIR_RESET_GPU);
    bool reboots = site_flag(site, SETTING_REPAIR_REBOOT);
    bool repairs = resets || reboots || site_text(site, SETTING_REPAIR_PROOF_COMMAND);

    if (resets && !site_text(site, SETTING_REPAIR_RESET_COMMAND))
        return refuse_without(
            site, SETTING_REPAIR_RESET_GPU,
            "repair.reset_command, such as nvidia-smi --gpu-reset -i $SICKBAY_GPUS", err);
    if (reboots && !site_text(site, SETTING_REPAIR_REBOOT_COMMAND) &&
        !site_flag(site, SETTING_SLURM_ENABLED))
        return refuse_without(site, SETTING_REPAIR_REBOOT,
                              "slurm.enabled, or repair.reboot_command such as systemctl reboot",
                              err);
    if (repairs && site_flag(site, SETTING_KUBERNETES_PROXY) &&
        !site_flag(site, SETTING_KUBERNETES_ENABLED))
        return refuse_without(site, SETTING_KUBERNETES_PROXY,
                              "kubernetes.enabled for repair, to know of the node's pods", err);
    return 0;
}

int site_complete(struct site *site, struct error *err)
{
    settings_name_node(&site->settings);
    groups_apply(&site->settings);
    if (site_flag(site, SETTING_KUBERNETES_PROXY) && site_flag(site, SETTING_KUBERNETES_BY_LABEL))
        return error_set(err, -EINVAL, "%s and %s are two ways to withdraw GPUs; choose one",
                         settings_table[SETTING_KUBERNETES_PROXY].key,
                         settings_table[SETTING_KUBERNETES_BY_LABEL].key);

    if (check_repair(site, err) < 0)
        return -EINVAL;

    text_clean(site->node, sizeof site->node, span_of(site_text(site, SETTING_NODE)));
    policy_init(&site->policy, &site->settings);
    add_plugin_variable(site, &site->policy.ignored, PLUGIN_DISABLE_VARIABLE);
    add_plugin_variable(site, &site->policy.enforced, PLUGIN_ENABLE_VARIABLE);
    if (promotions_read(&site->policy, &site->settings, err) < 0 ||
        tunings_read(&site->policy, &site->settings, err) < 0)
        return -EINVAL;
    return expected_check(site->policy.expected, &site->settings, err);
}

int site_load(struct site *site, const char *path, char *const *assignments, size_t count,
              struct error *err)
{
    int rc = site_read(site, path, assignments, count, err);
    return rc < 0 ? rc : site_complete(site, err);
}

void site_clear(struct site *site)
{
    policy_clear(&site->policy);
    settings_clear(&site->settings);
}
