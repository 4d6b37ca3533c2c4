/* SPDX-License-Identifier: Apache-2.0 */
/* settings: the table that defines the settings file, --set, `sickbay config` and their manual. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum setting_id {
#define SETTING(id, ...) id,
#include "catalog/settings.def"
#undef SETTING
};

#define SETTING_FIRST_EXPECTED SETTING_EXPECT_SOCKETS
#define SETTING_LAST_EXPECTED SETTING_COMMANDS
#define GROUP_NODES "nodes"

/* The properties that an entry of `files` may require. */
enum file_trait {
    FILE_REGULAR,
    FILE_DIRECTORY,
    FILE_CHARACTER,
    FILE_BLOCK,
    FILE_FIFO,
    FILE_SOCKET,
    FILE_SYMLINK,
    FILE_READABLE,
    FILE_WRITABLE,
    FILE_EXECUTABLE,
    FILE_NONEMPTY,
    FILE_STICKY,
    FILE_SETUID,
    FILE_SETGID,
};

extern const char *const file_trait_names[], *const rule_mode_names[];

enum setting_type {
    TYPE_TEXT,
    TYPE_NAME, /* lower-case letters, digits, "-" and "_" */
    TYPE_KUBERNETES_KEY,
    TYPE_BOOLEAN,
    TYPE_NUMBER,
    TYPE_REAL,
    TYPE_RATE,
    TYPE_DURATION,
    TYPE_CHOICE,
    TYPE_SHARE, /* a number or a percentage */
    TYPE_ADDRESS,
    TYPE_URL,
    TYPE_REGEX,
    TYPE_PATH, /* absolute */
    TYPE_PCI,
    TYPE_RANGE,
    TYPE_HOSTS,
    TYPE_MATCH,
    TYPE_MATCH_LIST,
    TYPE_CHOICE_LIST,
    TYPE_GLOB_LIST,
    TYPE_CODE_LIST,
    TYPE_CODE_ACTIONS,
    TYPE_RECORDS,
    TYPE_GROUPS,
};

struct setting {
    const char *key;
    enum setting_type type;
    const char *fallback; /* as it would be typed; NULL leaves it unset */
    const char *help;
    int64_t min, max;             /* of a number, a duration in ms, or a text's length */
    const char *const *choices;   /* ends with NULL */
    const char *const *actions;   /* the values of TYPE_CODE_ACTIONS; ends with NULL */
    const struct setting *fields; /* of a record; a field with no fallback is required */
    bool optional;                /* a field with no fallback that may be omitted */
};

/* Ends with a NULL key. So does `fields`. */
extern const struct setting settings_table[];
