/* SPDX-License-Identifier: Apache-2.0 */
/* settings: holds the current value of each setting, and where it came from. Invalid settings fail
 * with -EINVAL. Any other error means that the file could not be read. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "catalog/settings.h"

#define SETTINGS_PATH "/etc/sickbay/sickbay.yaml"
#define ORIGIN_ASSIGNED "--set"
#define ORIGIN_HOST_NAME "the host name"
#define URL_WITHHELD "https://withheld.invalid" /* replaces a URL that may hold a password */

struct settings {
    json_t *entries; /* maps each key to {"value": ..., "origin": ...} */
};

/* Starts from the defaults. */
void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);

/* Replaces `copy` with a deep copy of `settings`, which another thread can use. */
void settings_copy(struct settings *copy, const struct settings *settings);

int settings_read_file(struct settings *settings, const char *path, struct error *err);

/* Applies "key=value". A list or map is written as YAML, and null restores the default. */
int settings_assign(struct settings *settings, const char *assignment, struct error *err);

/* These take ownership of `value`, and do not check it. */
void settings_store(struct settings *settings, const struct setting *setting, json_t *value,
                    const char *origin);
void settings_set(struct settings *settings, enum setting_id id, json_t *value);

/* If `node` is not set, sets it from the environment or the host name. */
void settings_name_node(struct settings *settings);

/* Copies one setting from `old`. Returns whether that changed its value. */
bool settings_carry_over(struct settings *settings, const struct settings *old, enum setting_id id);

/* Puts the setting's origin and key before the message in err. Returns -EINVAL. */
int settings_error(const struct settings *settings, enum setting_id id, struct error *err);

/* The pointers that these return are valid until the settings change. */
json_t *settings_value(const struct settings *settings, const struct setting *setting);
const char *settings_origin(const struct settings *settings, /* NULL for a default */
                            const struct setting *setting);
const char *settings_text(const struct settings *settings, enum setting_id id);
int64_t settings_duration_ms(const struct settings *settings, enum setting_id id);
bool settings_flag(const struct settings *settings, enum setting_id id);
int64_t settings_number(const struct settings *settings, enum setting_id id);
