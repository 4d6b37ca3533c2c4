/* SPDX-License-Identifier: Apache-2.0 */
/* Prints the result of importing an nhc.conf. */
#include "base/json_path.h"
#include "base/text.h"
#include "catalog/settings.h"
#include "nhc/import.h"

/* Values are written as JSON, which is valid YAML and quotes any text safely. */
static void put_value(FILE *out, const char *before, const char *key, const json_t *value)
{
    fprintf(out, "%s%s: ", before, key);
    json_dumpf(value, out, JSON_ENCODE_ANY);
}

static void put_entries(FILE *out, const char *margin, const char *key,
                        const struct setting *setting, const json_t *entries)
{
    fprintf(out, "%s%s:\n", margin, key);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        fprintf(out, "%s  - {", margin);
        for (const struct setting *field = setting->fields; field->key; field++) {
            const json_t *value = json_object_get(json_array_get(entries, i), field->key);
            if (value)
                put_value(out, field == setting->fields ? "" : ", ", field->key, value);
        }
        fputs("}\n", out);
    }
}

/* This relies on settings_table listing the settings of a section, such as gpu, together. */
static void put_settings(FILE *out, const char *margin, const json_t *settings)
{
    const char *previous = "";
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        const json_t *value = json_object_get(settings, setting->key);
        const char *dot = strchr(setting->key, '.'), *key = dot ? dot + 1 : setting->key;
        if (!value)
            continue;
        if (dot && strncmp(previous, setting->key, (size_t)(key - setting->key)) != 0)
            fprintf(out, "%s%.*s:\n", margin, (int)(dot - setting->key), setting->key);
        previous = setting->key;

        AUTO_FREE char *inner = xasprintf("%s%s", margin, dot ? "  " : "");
        if (setting->fields) {
            put_entries(out, inner, key, setting, value);
        } else {
            put_value(out, inner, key, value);
            fputc('\n', out);
        }
    }
}

void show_nhc_notes(FILE *out, const struct nhc_import *import, const char *margin)
{
    size_t left_out = json_array_size(import->left_out);
    size_t differences = json_object_size(import->differences);
    fprintf(out, "%sFrom NHC: %zu line%s translated, with %zu difference%s; %zu not translated.\n",
            margin, import->translated, plural(import->translated), differences,
            plural(differences), left_out);
    for (size_t i = 0; i < left_out; i++) {
        const json_t *line = json_array_get(import->left_out, i);
        fprintf(out, "%sline %lld: not translated: %s.\n%s    %s\n", margin,
                json_path_integer(line, "line"), json_path_text(line, "why"), margin,
                json_path_text(line, "text"));
    }

    const char *sentence;
    json_t *numbers;
    json_object_foreach (import->differences, sentence, numbers) {
        fprintf(out, "%sline%s", margin, plural(json_array_size(numbers)));
        for (size_t i = 0; i < json_array_size(numbers); i++)
            fprintf(out, "%s %lld", i ? "," : "", json_integer_value(json_array_get(numbers, i)));
        fprintf(out, ": differs: %s.\n", sentence);
    }
}

void show_nhc_settings(FILE *out, const struct nhc_import *import)
{
    show_nhc_notes(out, import, "# ");
    fputs("# On every line: sickbay's own rules apply too, the budget limits how many nodes are "
          "taken out,\n# and a node returns after recovery.probation, not at its first pass.\n\n",
          out);
    put_settings(out, "", import->common);
    if (json_object_size(import->groups))
        fputs("groups:\n", out);

    const char *nodes;
    json_t *settings;
    json_object_foreach (import->groups, nodes, settings) {
        json_auto_t *text = json_string(nodes);
        put_value(out, "  - ", GROUP_NODES, text);
        fputc('\n', out);
        put_settings(out, "    ", settings);
    }
}
