/* SPDX-License-Identifier: Apache-2.0 */
#include "config/run_config.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/keys.h"
#include "config/tuning.h"

static void add_plugin_variable(struct run_config *config, struct code_set *set, const char *name)
{
    if (code_set_add_plugin_list(set, getenv(name), &config->warning) < 0)
        error_prefix(&config->warning, "%s", name);
}

int run_config_read(struct run_config *config, const char *path, char *const *assignments,
                    size_t count, struct error *err)
{
    settings_init(&config->settings);
    config->has_config = path != NULL;
    int rc = settings_read_file(&config->settings, path ? path : SETTINGS_PATH, err);
    if (rc == -ENOENT && !path)
        rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = settings_assign(&config->settings, assignments[i], err);
    return rc;
}

static int refuse_without(const struct run_config *config, enum setting_id step, const char *need,
                          struct error *err)
{
    error_write(err, "it needs %s", need);
    return settings_error(&config->settings, step, err);
}

/* Repair commands have no defaults: none suits every node, and a disruptive command should run only
 * if the site has configured it. */
static int check_repair(const struct run_config *config, struct error *err)
{
    bool resets = run_config_flag(config, SETTING_REPAIR_RESET_GPU);
    bool reboots = run_config_flag(config, SETTING_REPAIR_REBOOT);
    bool repairs = resets || reboots || run_config_text(config, SETTING_REPAIR_PROOF_COMMAND);

    if (resets && !run_config_text(config, SETTING_REPAIR_RESET_COMMAND)) {
        char need[200] = "repair.reset_command, such as";
        FOR_EACH_GPU_VENDOR (vendor)
            text_append(need, sizeof need, "%s %s", vendor->id ? " or" : "", vendor->reset_command);
        return refuse_without(config, SETTING_REPAIR_RESET_GPU, need, err);
    }
    if (reboots && !run_config_text(config, SETTING_REPAIR_REBOOT_COMMAND) &&
        !run_config_flag(config, SETTING_SLURM_ENABLED))
        return refuse_without(config, SETTING_REPAIR_REBOOT,
                              "slurm.enabled, or repair.reboot_command such as systemctl reboot",
                              err);
    if (repairs && run_config_flag(config, SETTING_KUBERNETES_PROXY) &&
        !run_config_flag(config, SETTING_KUBERNETES_ENABLED))
        return refuse_without(config, SETTING_KUBERNETES_PROXY,
                              "kubernetes.enabled for repair, to list the node's pods", err);
    return 0;
}

/* The caller owns the result. */
static json_t *join_records(const struct setting *setting, const json_t *first, const json_t *more)
{
    const char *identity = setting->fields[0].key;
    json_t *joined = json_deep_copy(first);
    for (size_t i = 0; i < json_array_size(more); i++) {
        json_t *record = json_array_get(more, i);
        json_t *same = json_path_find(joined, identity, json_path_text(record, identity));
        if (same)
            json_object_update(same, record);
        else
            json_array_append_new(joined, json_deep_copy(record));
    }
    return joined;
}

static void apply_group(struct settings *settings, json_t *group, const char *origin)
{
    const char *key;
    json_t *value;
    json_object_foreach (group, key, value) {
        const struct setting *setting = keys_find(settings_table, key);
        const char *was_from = setting ? settings_origin(settings, setting) : NULL;
        if (!setting || (was_from && strcmp(was_from, ORIGIN_ASSIGNED) == 0))
            continue;
        settings_store(settings, setting,
                       setting->fields
                           ? join_records(setting, settings_value(settings, setting), value)
                           : json_incref(value),
                       origin);
    }
}

/* Applies, in order, each group that includes this node. A group's lists of entries are added to
 * the current lists, and entries with the same name are merged. Its other settings replace the
 * current values. A value from --set is never changed. */
static void apply_groups(struct settings *settings)
{
    const struct setting *setting = &settings_table[SETTING_GROUPS];
    const json_t *groups = settings_value(settings, setting);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        json_t *group = json_array_get(groups, i);
        if (!match_host(json_path_text(group, GROUP_NODES), settings_text(settings, SETTING_NODE)))
            continue;
        AUTO_FREE char *origin =
            xasprintf("%s, group %zu", settings_origin(settings, setting), i + 1);
        apply_group(settings, group, origin);
    }
}

int run_config_complete(struct run_config *config, struct error *err)
{
    settings_name_node(&config->settings);
    apply_groups(&config->settings);
    if (run_config_flag(config, SETTING_KUBERNETES_PROXY) &&
        run_config_flag(config, SETTING_KUBERNETES_BY_LABEL))
        return error_set(err, -EINVAL, "%s and %s are two ways to withdraw GPUs; choose one",
                         settings_table[SETTING_KUBERNETES_PROXY].key,
                         settings_table[SETTING_KUBERNETES_BY_LABEL].key);

    if (check_repair(config, err) < 0)
        return -EINVAL;

    text_clean(config->node, sizeof config->node, span_of(run_config_text(config, SETTING_NODE)));
    policy_init(&config->policy, &config->settings);
    add_plugin_variable(config, &config->policy.ignored, PLUGIN_DISABLE_VARIABLE);
    add_plugin_variable(config, &config->policy.enforced, PLUGIN_ENABLE_VARIABLE);
    if (tuning_read(&config->policy, &config->settings, err) < 0)
        return -EINVAL;
    return expected_check(config->policy.expected, &config->settings, err);
}

int run_config_load(struct run_config *config, const char *path, char *const *assignments,
                    size_t count, struct error *err)
{
    int rc = run_config_read(config, path, assignments, count, err);
    return rc < 0 ? rc : run_config_complete(config, err);
}

void run_config_clear(struct run_config *config)
{
    policy_clear(&config->policy);
    settings_clear(&config->settings);
}
