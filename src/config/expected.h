/* SPDX-License-Identifier: Apache-2.0 */
/* expected: collects the settings that describe what this node should have into one JSON object. It
 * has the same keys as the settings: "mounts", "ports", "expect.memory" and so on. */
#pragma once

#include "config/settings.h"

enum {
    EXPECTED_MAX = 256, /* entries of one list */
    COMMANDS_MAX = 32,
    EXPECTED_TEXT_MAX = 100 * 1024, /* it is sent to a child as one record */
};

/* The caller owns the result. */
json_t *expected_make(const struct settings *settings);

/* How many entries the setting may have for one node. */
size_t expected_entries_max(enum setting_id id);

/* Fails if a list, or the whole object, is too large. */
int expected_check(const json_t *expected, const struct settings *settings, struct error *err);

/* Returns a setting's value, borrowed; or NULL if it is unset or empty. */
const json_t *expected_get(const json_t *expected, enum setting_id id);

/* Returns the duration under `key` in a list's entry, or `otherwise_ms` if there is none. */
int64_t entry_duration_ms(const json_t *entry, const char *key, int64_t otherwise_ms);

int64_t command_timeout_ms(const json_t *command);
