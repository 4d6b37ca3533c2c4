/* SPDX-License-Identifier: Apache-2.0 */
/* json_path: reads untrusted JSON, where any step of a path may be missing or of the wrong type. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Returns the value under the keys (borrowed), or NULL. */
#define json_path_at(root, ...) json_path_follow(root, (const char *const[]){__VA_ARGS__, NULL})

/* The same for text, which is empty if there is none. */
#define json_path_text(root, ...) json_path_string(json_path_at(root, __VA_ARGS__))

/* The same for an integer, which is 0 if there is none. */
#define json_path_integer(root, ...) json_integer_value(json_path_at(root, __VA_ARGS__))

json_t *json_path_follow(const json_t *root, const char *const *keys);
const char *json_path_string(const json_t *value);

/* Whether the object's `key` holds exactly `text`. */
bool json_path_equals(const json_t *object, const char *key, const char *text);

/* Returns the first object of a list whose `key` holds `text` (borrowed), or NULL. */
json_t *json_path_find(const json_t *list, const char *key, const char *text);

/* Adds one to the integer under `key`, which is 0 if absent. */
void json_path_count_up(json_t *object, const char *key);

/* Joins a list of text. The caller owns the result. */
char *json_path_join(const json_t *list, const char *separator);
