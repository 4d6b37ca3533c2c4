/* SPDX-License-Identifier: Apache-2.0 */
#include "config/overrides.h"

#include <stdlib.h>
#include <zlib.h>

#include "base/json_path.h"
#include "base/span.h"

#define COMMAND_PREFIX "commands/"
#define ORIGIN_AGENT "the agent"

static const char *const variables[] = {PLUGIN_DISABLE_VARIABLE, PLUGIN_ENABLE_VARIABLE};

enum role {
    ROLE_NONE,
    ROLE_SOURCE, /* it sets where the node is read from */
    ROLE_POLICY,
};

static enum role role_of(enum setting_id id)
{
    switch (id) {
    case SETTING_NODE: /* it only selects groups, whose settings are compared */
    case SETTING_GROUPS:
    case SETTING_GPU_TIMEOUT:
    case SETTING_GPU_INTERVAL:
    case SETTING_GPU_EXPORT:
    case SETTING_GPU_MAX_SERIES:
    case SETTING_HOST_INTERVAL:
    case SETTING_HOST_COMMAND_INTERVAL:
        return ROLE_NONE;
    case SETTING_ROOT:
    case SETTING_KERNEL_LOG:
    case SETTING_GPU_NVML_LIBRARY:
    case SETTING_GPU_DRIVER_ROOT:
    case SETTING_GPU_EXPORTER_URL:
        return ROLE_SOURCE;
    case SETTING_RECOVERY_PROBATION:
    case SETTING_RECOVERY_GRACE:
        return ROLE_POLICY;
    default:
        return id <= SETTING_LAST_EXPECTED ? ROLE_POLICY : ROLE_NONE;
    }
}

#define FOR_EACH_COMPARED(id)                                    \
    for (enum setting_id id = 0; settings_table[id].key; (id)++) \
        if (role_of(id) != ROLE_NONE)

static json_t *value_of(const struct run_config *config, enum setting_id id)
{
    return settings_value(&config->settings, &settings_table[id]);
}

static bool is_assigned(const struct run_config *config, enum setting_id id)
{
    const char *origin = settings_origin(&config->settings, &settings_table[id]);
    return origin && span_starts(span_of(origin), ORIGIN_ASSIGNED);
}

static bool is_from_file(const struct run_config *config, enum setting_id id)
{
    return settings_origin(&config->settings, &settings_table[id]) && !is_assigned(config, id);
}

static json_int_t digest_text(const char *text)
{
    return text ? (json_int_t)crc32_z(0, (const Bytef *)text, strlen(text)) : 0;
}

static json_int_t digest(const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    return digest_text(text);
}

/* The caller owns the result. */
static char *command_key(const json_t *command)
{
    return xasprintf(COMMAND_PREFIX "%s", json_path_text(command, "name"));
}

static void add_digests(json_t *digests, const struct run_config *config, enum setting_id id)
{
    const json_t *value = value_of(config, id);
    json_object_set_new(digests, settings_table[id].key, json_integer(digest(value)));
    for (size_t i = 0; id == SETTING_COMMANDS && i < json_array_size(value); i++) {
        AUTO_FREE char *key = command_key(json_array_get(value, i));
        json_object_set_new(digests, key, json_integer(digest(json_array_get(value, i))));
    }
}

static void add_variable_digests(json_t *digests)
{
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (getenv(variables[i]))
            json_object_set_new(digests, variables[i],
                                json_integer(digest_text(getenv(variables[i]))));
}

json_t *overrides_describe(const struct run_config *given)
{
    /* The agent reads the default file itself, so that file counts only if `node` was set. */
    bool file_counts = given->has_config || is_assigned(given, SETTING_NODE);
    bool replaces_file = false;
    json_auto_t *digests = json_object();

    FOR_EACH_COMPARED (id) {
        bool from_file = file_counts && is_from_file(given, id);
        replaces_file |= from_file;
        if (from_file || is_assigned(given, id))
            add_digests(digests, given, id);
    }
    add_variable_digests(digests);
    return json_object_size(digests)
               ? json_pack("{sO sb}", "digests", digests, "replaces_file", replaces_file)
               : NULL;
}

json_t *overrides_compare(const struct run_config *agent, const json_t *described)
{
    json_auto_t *own = json_object();
    json_auto_t *given = json_object();
    json_object_update(given, json_path_at(described, "digests"));
    add_variable_digests(own);

    /* A setting that the caller's file omits has its default, not the agent's value. */
    AUTO(run_config_clear) struct run_config defaults = {0};
    if (json_is_true(json_path_at(described, "replaces_file")))
        settings_init(&defaults.settings);
    FOR_EACH_COMPARED (id) {
        add_digests(own, agent, id);
        if (defaults.settings.entries && role_of(id) == ROLE_POLICY && is_from_file(agent, id) &&
            !json_object_get(given, settings_table[id].key))
            add_digests(given, &defaults, id);
    }

    json_t *differing = json_object();
    const char *key;
    const json_t *value;
    json_object_foreach (given, key, value)
        if (json_integer_value(value) != json_path_integer(own, key))
            json_object_set_new(differing, key, json_true());
    return differing;
}

json_t *overrides_export(const struct run_config *agent)
{
    json_t *exported = json_object();
    FOR_EACH_COMPARED (id) {
        json_t *value = json_deep_copy(value_of(agent, id));
        if (settings_table[id].type == TYPE_URL)
            json_string_set(value, URL_WITHHELD);
        for (size_t i = 0; id == SETTING_COMMANDS && i < json_array_size(value); i++)
            json_object_del(json_array_get(value, i), "run");
        json_object_set_new(exported, settings_table[id].key, value);
    }
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        json_object_set_new(exported, variables[i], json_string(getenv(variables[i])));
    return exported;
}

int overrides_merge(const struct run_config *given, const json_t *exported, const json_t *differing,
                    struct run_config *out, struct error *err)
{
    settings_copy(&out->settings, &given->settings);
    /* both sides have applied their groups */
    settings_set(&out->settings, SETTING_GROUPS, json_array());
    FOR_EACH_COMPARED (id) {
        json_t *value = json_object_get(exported, settings_table[id].key);
        if (value && !overrides_have(differing, id))
            settings_store(&out->settings, &settings_table[id], json_incref(value), ORIGIN_AGENT);
    }
    int rc = run_config_complete(out, err);

    struct code_set *sets[] = {&out->policy.ignored, &out->policy.enforced};
    struct error ignored; /* the agent has already warned about any bad item */
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (!getenv(variables[i]))
            code_set_add_plugin_list(sets[i], json_path_text(exported, variables[i]), &ignored);
    return rc;
}

bool overrides_have(const json_t *differing, enum setting_id id)
{
    return json_object_get(differing, settings_table[id].key) != NULL;
}

bool overrides_have_command(const json_t *differing, const json_t *command)
{
    AUTO_FREE char *key = command_key(command);
    return json_object_get(differing, key) != NULL;
}

char *overrides_list(const json_t *differing)
{
    json_auto_t *names = json_array();
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)differing, key, value)
        if (!span_starts(span_of(key), COMMAND_PREFIX))
            json_array_append_new(names, json_string(key));
    return json_path_join(names, ", ");
}
