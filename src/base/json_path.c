/* SPDX-License-Identifier: Apache-2.0 */
#include "base/json_path.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"

json_t *json_path_follow(const json_t *root, const char *const *keys)
{
    json_t *value = (json_t *)root;
    while (*keys)
        value = json_object_get(value, *keys++);
    return json_is_null(value) ? NULL : value;
}

const char *json_path_string(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

bool json_path_equals(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_path_text(object, key), text) == 0;
}

json_t *json_path_find(const json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_path_equals(json_array_get(list, i), key, text))
            return json_array_get(list, i);
    return NULL;
}

void json_path_count_up(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_integer(json_path_integer(object, key) + 1));
}

char *json_path_join(const json_t *list, const char *separator)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&text, &length));
    for (size_t i = 0; i < json_array_size(list); i++)
        fprintf(out, "%s%s", i ? separator : "", json_path_string(json_array_get(list, i)));
    fclose(out);
    return text;
}
