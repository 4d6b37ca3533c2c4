/* SPDX-License-Identifier: Apache-2.0 */
/* value: turns the text of one setting into a checked JSON value. The type comes from the setting's
 * row and is never guessed from the text, so `no` and `0123` can be strings. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"
#include "catalog/settings.h"

enum {
    VALUE_TEXT_MAX = 4096,
    VALUE_ITEMS_MAX = 1024,
};

/* A number becomes a JSON integer, a boolean a JSON boolean, and a list of error codes an array of
 * codes or "all". Other single values become strings in canonical form. Empty text is an empty list
 * or map. The caller owns *out. */
int value_parse(const struct setting *setting, const char *text, json_t **out, struct error *err);

/* Returns the setting's default, or JSON null. The caller owns it. */
json_t *value_default(const struct setting *setting);

/* Reads one GPU error code, from 1 to ERROR_CODE_MAX. */
int value_parse_code(struct span text, uint32_t *out, struct error *err);

/* Parses a rate such as "5/m". A percentage is a share of the time, in nanoseconds per second. */
bool rate_parse(const char *text, double *out_per_second);

/* Describes what the setting accepts, such as "a whole number from 0 to 64". */
void value_describe(const struct setting *setting, char *out, size_t size);

static inline bool value_is_list(const struct setting *setting)
{
    return setting->type == TYPE_CODE_LIST || setting->type == TYPE_GLOB_LIST ||
           setting->type == TYPE_MATCH_LIST || setting->type == TYPE_CHOICE_LIST;
}

static inline bool value_is_collection(const struct setting *setting)
{
    return value_is_list(setting) || setting->type == TYPE_CODE_ACTIONS ||
           setting->type == TYPE_RECORDS || setting->type == TYPE_GROUPS;
}
