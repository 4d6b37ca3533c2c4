/* SPDX-License-Identifier: Apache-2.0 */
#include "base/codec.h"

#include "base/text.h"

enum {
    TEXT_SIZE = 512
};

void codec_note_damage(const struct codec *codec, const char *key)
{
    if (!*codec->damaged)
        *codec->damaged = key;
}

int64_t codec_number(const struct codec *codec, const char *key, int64_t value, int64_t max)
{
    if (!codec->loading) {
        if (value)
            json_object_set_new(codec->object, key, json_integer(value < 0 ? max : value));
        return value;
    }
    const json_t *saved = json_object_get(codec->object, key);
    value = json_integer_value(saved);
    if (!saved || (json_is_integer(saved) && value >= 0 && value <= max))
        return value;
    codec_note_damage(codec, key);
    return 0;
}

double codec_real(const struct codec *codec, const char *key, double value)
{
    if (!codec->loading) {
        if (value != 0)
            json_object_set_new(codec->object, key, json_real(value));
        return value;
    }
    const json_t *saved = json_object_get(codec->object, key);
    if (saved && !json_is_number(saved))
        codec_note_damage(codec, key);
    return json_number_value(saved);
}

void codec_text(const struct codec *codec, const char *key, char *text, size_t size)
{
    if (!codec->loading) {
        char printable[TEXT_SIZE];
        text_clean(printable, sizeof printable, span_of(text));
        if (*text)
            json_object_set_new(codec->object, key, json_string(printable));
        return;
    }
    const json_t *saved = json_object_get(codec->object, key);
    if (saved && !json_is_string(saved))
        codec_note_damage(codec, key);
    text_clean(text, size, span_of(json_is_string(saved) ? json_string_value(saved) : ""));
}

void codec_owned_text(const struct codec *codec, const char *key, char **text)
{
    char buffer[TEXT_SIZE];
    text_copy(buffer, sizeof buffer, span_of(*text ? *text : ""));
    codec_text(codec, key, buffer, sizeof buffer);
    if (codec->loading && buffer[0])
        *text = xstrdup(buffer);
}

int codec_name(const struct codec *codec, const char *key, int value, const char *const *names)
{
    char name[32];
    text_copy(name, sizeof name, span_of(names[value]));
    codec_text(codec, key, name, sizeof name);
    if (!codec->loading)
        return value;
    value = name[0] ? text_index(names, name) : 0;
    if (value < 0)
        codec_note_damage(codec, key);
    return value < 0 ? 0 : value;
}

struct codec codec_member(const struct codec *codec, const char *key)
{
    if (!codec->loading)
        json_object_set_new(codec->object, key, json_object());
    return (struct codec){json_object_get(codec->object, key), codec->loading, codec->damaged};
}

struct codec codec_item(const struct codec *codec, const char *key, size_t index)
{
    if (!codec->loading) {
        if (index == 0)
            json_object_set_new(codec->object, key, json_array());
        json_array_append_new(json_object_get(codec->object, key), json_object());
    }
    json_t *item = json_array_get(json_object_get(codec->object, key), index);
    return (struct codec){item, codec->loading, codec->damaged};
}

size_t codec_count(const struct codec *codec, const char *key, size_t count, size_t max)
{
    if (codec->loading)
        count = json_array_size(json_object_get(codec->object, key));
    if (count <= max)
        return count;
    codec_note_damage(codec, key);
    return 0;
}
