/* SPDX-License-Identifier: Apache-2.0 */
#include "config/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/value.h"
#include "config/yaml.h"
#include "model/observation.h"

enum {
    FILE_SIZE_MAX = 1024 * 1024
};

void settings_store(struct settings *settings, const struct setting *setting, json_t *value,
                    const char *origin)
{
    json_object_set_new(settings->entries, setting->key,
                        json_pack("{so ss*}", "value", value, "origin", origin));
}

void settings_init(struct settings *settings)
{
    settings->entries = json_object();
    for (const struct setting *setting = settings_table; setting->key; setting++)
        settings_store(settings, setting, value_default(setting), NULL);
}

void settings_clear(struct settings *settings)
{
    json_decref(STEAL(settings->entries));
}

void settings_copy(struct settings *copy, const struct settings *settings)
{
    settings_clear(copy);
    copy->entries = json_deep_copy(settings->entries);
}

int settings_read_file(struct settings *settings, const char *path, struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    int rc = file_read(path, FILE_SIZE_MAX, &text, &length, err);
    if (rc < 0)
        return rc;

    json_auto_t *found = NULL;
    rc = yaml_read_settings(file_title(path), (struct span){text, text + length}, &found, err);
    return rc < 0 ? rc : json_object_update(settings->entries, found);
}

void settings_set(struct settings *settings, enum setting_id id, json_t *value)
{
    settings_store(settings, &settings_table[id], value, "the command");
}

int settings_assign(struct settings *settings, const char *assignment, struct error *err)
{
    AUTO_FREE char *key = xstrdup(assignment);
    char *text = strchr(key, '=');
    if (!text)
        return error_set(err, -EINVAL, "--set %.80s: write it as key=value", assignment);
    *text++ = '\0';

    const struct setting *setting = keys_find(settings_table, key);
    if (!setting) {
        keys_refuse(settings_table, key, false, err);
        error_prefix(err, "--set");
        return -EINVAL;
    }

    /* A pattern must not be parsed as YAML, where a leading "*" is an alias. */
    bool is_pattern = setting->type == TYPE_GLOB_LIST && *text != '[';
    json_t *value = NULL;
    int rc = (value_is_collection(setting) && !is_pattern) || strcmp(text, "null") == 0
                 ? yaml_read_value(setting, span_of(text), &value, err)
                 : value_parse(setting, text, &value, err);
    if (rc < 0)
        error_prefix(err, "--set %s", key);
    else
        settings_store(settings, setting, value, ORIGIN_ASSIGNED);
    return rc;
}

void settings_name_node(struct settings *settings)
{
    static const char *const variables[] = {"NODE_NAME", "SLURMD_NODENAME"};
    if (settings_text(settings, SETTING_NODE))
        return;

    struct utsname system = {0};
    uname(&system);
    const char *name = system.nodename, *origin = ORIGIN_HOST_NAME;
    for (size_t i = ARRAY_LEN(variables); i-- > 0;) {
        const char *value = getenv(variables[i]);
        if (value && *value) {
            name = value;
            origin = variables[i];
        }
    }

    char printable[NODE_NAME_SIZE];
    text_clean(printable, sizeof printable, span_of(name));
    settings_store(settings, &settings_table[SETTING_NODE], json_string(printable), origin);
}

bool settings_carry_over(struct settings *settings, const struct settings *old, enum setting_id id)
{
    const struct setting *setting = &settings_table[id];
    bool differs = !json_equal(settings_value(settings, setting), settings_value(old, setting));
    json_object_set(settings->entries, setting->key, json_object_get(old->entries, setting->key));
    return differs;
}

int settings_error(const struct settings *settings, enum setting_id id, struct error *err)
{
    error_prefix(err, "%s: %s", settings_origin(settings, &settings_table[id]),
                 settings_table[id].key);
    return -EINVAL;
}

json_t *settings_value(const struct settings *settings, const struct setting *setting)
{
    return json_object_get(json_object_get(settings->entries, setting->key), "value");
}

const char *settings_origin(const struct settings *settings, const struct setting *setting)
{
    const json_t *entry = json_object_get(settings->entries, setting->key);
    return json_string_value(json_object_get(entry, "origin"));
}

const char *settings_text(const struct settings *settings, enum setting_id id)
{
    return json_string_value(settings_value(settings, &settings_table[id]));
}

int64_t settings_duration_ms(const struct settings *settings, enum setting_id id)
{
    int64_t ms = 0;
    duration_parse(settings_text(settings, id), &ms);
    return ms;
}

bool settings_flag(const struct settings *settings, enum setting_id id)
{
    return json_is_true(settings_value(settings, &settings_table[id]));
}

int64_t settings_number(const struct settings *settings, enum setting_id id)
{
    return json_integer_value(settings_value(settings, &settings_table[id]));
}
