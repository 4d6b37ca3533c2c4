/* SPDX-License-Identifier: Apache-2.0 */
#include "show/settings.h"

#include "base/text.h"
#include "config/keys.h"

json_t *settings_json(const struct settings *settings)
{
    json_t *tree = json_object();
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        AUTO_FREE char *key = xstrdup(setting->key);
        char *leaf = strchr(key, '.');
        json_t *parent = tree;
        if (leaf) {
            *leaf++ = '\0';
            if (!json_object_get(tree, key))
                json_object_set_new(tree, key, json_object());
            parent = json_object_get(tree, key);
        }
        json_object_set(parent, leaf ? leaf : key, settings_value(settings, setting));
    }
    return tree;
}

static void print_setting(FILE *out, const struct settings *settings, const char *section,
                          const char *name)
{
    AUTO_FREE char *key = section ? xasprintf("%s.%s", section, name) : xstrdup(name);
    const struct setting *setting = keys_find(settings_table, key);
    const char *origin = settings_origin(settings, setting);

    fprintf(out, "%s%s: ", section ? "  " : "", name);
    json_dumpf(settings_value(settings, setting), out, JSON_ENCODE_ANY); /* JSON is YAML */
    if (origin) {
        char printable[512];
        text_clean(printable, sizeof printable, span_of(origin));
        fprintf(out, "  # from %s", printable);
    }
    fputc('\n', out);
}

void show_settings(FILE *out, const struct settings *settings)
{
    json_auto_t *tree = settings_json(settings);
    const char *name, *leaf;
    json_t *branch, *value;

    json_object_foreach (tree, name, branch) {
        if (!keys_have_section(settings_table, name)) {
            print_setting(out, settings, NULL, name);
            continue;
        }
        fprintf(out, "%s:\n", name);
        json_object_foreach (branch, leaf, value)
            print_setting(out, settings, name, leaf);
    }
}
