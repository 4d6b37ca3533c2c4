/* SPDX-License-Identifier: Apache-2.0 */
#include "config/groups.h"

#include "base/json_path.h"
#include "base/match.h"
#include "config/keys.h"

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

static void apply(struct settings *settings, json_t *group, const char *origin)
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

void groups_apply(struct settings *settings)
{
    const struct setting *setting = &settings_table[SETTING_GROUPS];
    const json_t *groups = settings_value(settings, setting);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        json_t *group = json_array_get(groups, i);
        if (!match_host(json_path_text(group, GROUP_NODES), settings_text(settings, SETTING_NODE)))
            continue;
        AUTO_FREE char *origin =
            xasprintf("%s, group %zu", settings_origin(settings, setting), i + 1);
        apply(settings, group, origin);
    }
}
