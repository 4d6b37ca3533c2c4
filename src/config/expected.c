/* SPDX-License-Identifier: Apache-2.0 */
#include "config/expected.h"

#include <errno.h>

#include "base/clock.h"
#include "base/json_path.h"

json_t *expected_make(const struct settings *settings)
{
    json_t *expected = json_object();
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++) {
        json_t *value = settings_value(settings, &settings_table[id]);
        if (json_is_string(value) || json_array_size(value))
            json_object_set(expected, settings_table[id].key, value);
    }
    return expected;
}

size_t expected_entries_max(enum setting_id id)
{
    return id == SETTING_COMMANDS ? COMMANDS_MAX : EXPECTED_MAX;
}

int expected_check(const json_t *expected, const struct settings *settings, struct error *err)
{
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++) {
        size_t most = expected_entries_max(id);
        if (json_array_size(expected_get(expected, id)) > most) {
            error_write(err, "more than %zu entries for this node", most);
            return settings_error(settings, id, err);
        }
    }
    if (json_dumpb(expected, NULL, 0, JSON_COMPACT) > EXPECTED_TEXT_MAX)
        return error_set(err, -EINVAL, "the expectations for this node exceed the limit of %d KiB",
                         EXPECTED_TEXT_MAX / 1024);
    return 0;
}

const json_t *expected_get(const json_t *expected, enum setting_id id)
{
    return json_object_get(expected, settings_table[id].key);
}

int64_t entry_duration_ms(const json_t *entry, const char *key, int64_t otherwise_ms)
{
    int64_t ms = 0;
    return duration_parse(json_path_text(entry, key), &ms) ? ms : otherwise_ms;
}

int64_t command_timeout_ms(const json_t *command)
{
    return entry_duration_ms(command, "timeout", 5 * SECOND_MS);
}
