/* SPDX-License-Identifier: Apache-2.0 */
/* codec: saves a struct as JSON and loads it again from one description. Enums are saved by name,
 * so their order may change. Zero and empty values are left out, so a later release can add a
 * field and still load what an earlier one saved. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct codec {
    json_t *object;
    bool loading;
    const char **damaged; /* the first key that could not be loaded */
};

void codec_note_damage(const struct codec *codec, const char *key);

/* These return the value to assign: the one loaded, or the one given. */
int64_t codec_number(const struct codec *codec, const char *key, int64_t value, int64_t max);
double codec_real(const struct codec *codec, const char *key, double value);
int codec_name(const struct codec *codec, const char *key, int value, const char *const *names);

/* Text is made printable in both directions. NULL is the same as empty. */
void codec_text(const struct codec *codec, const char *key, char *text, size_t size);
void codec_owned_text(const struct codec *codec, const char *key, char **text);

/* Codecs for the object under `key`, or at `index` of the list there. Saving creates them. */
struct codec codec_member(const struct codec *codec, const char *key);
struct codec codec_item(const struct codec *codec, const char *key, size_t index);

/* How many items the list has when loading, or `count` when saving. */
size_t codec_count(const struct codec *codec, const char *key, size_t count, size_t max);

/* These need a variable named `codec`. They assign to the field even when saving, so save a
 * copy. */
#define CODE_NUMBER(key, field, max) \
    ((field) = (__typeof__(field))codec_number(codec, key, (int64_t)(field), max))
#define CODE_FLAG(key, field) CODE_NUMBER(key, field, 1)
#define CODE_NAME(key, field, names) ((field) = codec_name(codec, key, (int)(field), names))
#define CODE_TEXT(key, field) codec_text(codec, key, field, sizeof(field))
