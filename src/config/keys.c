/* SPDX-License-Identifier: Apache-2.0 */
#include "config/keys.h"

#include <errno.h>
#include <sys/param.h>

#include "base/text.h"

const struct setting *keys_find(const struct setting *table, const char *key)
{
    for (; table->key; table++)
        if (strcmp(table->key, key) == 0)
            return table;
    return NULL;
}

bool keys_have_section(const struct setting *table, const char *name)
{
    for (; table->key; table++) {
        struct span rest = span_of(table->key);
        if (span_take(&rest, name) && span_starts(rest, "."))
            return true;
    }
    return false;
}

static const char *last_part(const char *key)
{
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}

int keys_refuse(const struct setting *table, const char *key, bool has_children, struct error *err)
{
    struct span nearest = span_of(table->key);
    size_t least = SIZE_MAX;

    for (; table->key; table++) {
        /* Comparing last parts finds a key that was indented under the wrong section. */
        size_t whole = text_distance(key, table->key);
        size_t misplaced = 2 * text_distance(last_part(key), last_part(table->key)) + 2;
        if (MIN(whole, misplaced) < least) {
            least = MIN(whole, misplaced);
            nearest = span_of(table->key);
        }

        char section[64];
        struct span head = {table->key, strchrnul(table->key, '.')};
        text_copy(section, sizeof section, head);
        if (has_children && text_distance(key, section) < least) {
            least = text_distance(key, section);
            nearest = head;
        }
    }
    return error_set(err, -EINVAL, "unknown key \"%.80s\"; did you mean \"%.*s\"?", key,
                     SPAN_ARGS(nearest));
}

int keys_refuse_section(const struct setting *table, const char *section, struct error *err)
{
    while (table->key && strcmp(last_part(table->key), section) != 0)
        table++;
    return error_set(err, -EINVAL, "%s must hold lines of the form \"key: value\"%s%s",
                     *section ? section : "the file", table->key ? "; or you may mean " : "",
                     table->key ? table->key : "");
}
