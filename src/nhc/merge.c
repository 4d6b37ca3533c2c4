/* SPDX-License-Identifier: Apache-2.0 */
/* Merges the lines' settings. In NHC every line must pass, but in sickbay a later setting replaces
 * an earlier one. So lines about the same thing are joined into one value, and a group's value
 * includes the value for all nodes. */
#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/keys.h"
#include "config/range.h"
#include "config/value.h"
#include "nhc/line.h"

enum {
    LIST_MAX = 64,
    ENTRIES_TEXT_MAX = EXPECTED_TEXT_MAX * 9 / 10,
};

struct merger {
    struct nhc_import *import;
    struct nhc_line *line;
    json_t *commands; /* maps each command's name to its entry without the name */

    /* A node may be in every group, so the limits apply to the entries of all groups together. */
    json_t *identities; /* maps each setting's key to the set of its entries' names */
    json_t *entries;    /* the set of all entries, as text */
    size_t entries_size;
};

static json_t *join_lists(const json_t *first, const json_t *second)
{
    json_auto_t *both = json_array();
    for (size_t i = 0; i < json_array_size(first) + json_array_size(second); i++) {
        json_t *item =
            json_array_get(first, i) ?: json_array_get(second, i - json_array_size(first));
        size_t at = 0;
        while (at < json_array_size(both) && !json_equal(json_array_get(both, at), item))
            at++;
        if (at == LIST_MAX)
            return NULL;
        if (at == json_array_size(both))
            json_array_append(both, item);
    }
    return STEAL(both);
}

/* Returns the index (0 or 1) of the stricter bound, or -1 if only one is a percentage. */
static int stricter(struct bound first, struct bound second, double sign)
{
    if (!first.is_set || !second.is_set)
        return second.is_set;
    return first.is_percent == second.is_percent ? sign * (second.amount - first.amount) > 0 : -1;
}

/* Returns NULL if the intersection cannot be written as a range. The caller owns the result. */
static json_t *intersect_ranges(const char *first, const char *second)
{
    const char *texts[] = {first, second};
    struct range ranges[2];
    if (!range_parse(first, &ranges[0]) || !range_parse(second, &ranges[1]))
        return NULL;
    int min = stricter(ranges[0].least, ranges[1].least, 1);
    int max = stricter(ranges[0].most, ranges[1].most, -1);
    if (min < 0 || max < 0)
        return NULL;

    /* Every range that the import writes contains "..". */
    AUTO_FREE char *both = xasprintf("%.*s%s", (int)(strstr(texts[min], "..") - texts[min]),
                                     texts[min], strstr(texts[max], ".."));
    return range_parse(both, &ranges[0]) ? json_string(both) : NULL;
}

/* Returns a value that requires both, or refuses the line and returns NULL. `old` may be NULL. */
static json_t *join(struct nhc_line *line, const struct setting *setting, json_t *old, json_t *new)
{
    bool has_any = strcmp(setting->key, "mode") == 0 || strcmp(setting->key, "state") == 0;
    if (json_is_array(new)) {
        json_t *both = join_lists(old, new);
        if (!both)
            nhc_refuse(line, "it exceeds the limit of %d matches in %s", LIST_MAX, setting->key);
        return both;
    }
    if (!old || json_equal(old, new) || (has_any && strcmp(json_path_string(old), "any") == 0))
        return json_incref(new);
    if (has_any && strcmp(json_path_string(new), "any") == 0)
        return json_incref(old);

    json_t *both = setting->type == TYPE_RANGE
                       ? intersect_ranges(json_path_string(old), json_path_string(new))
                       : NULL;
    if (!both && json_is_integer(new))
        nhc_refuse(line, "its %s, %lld, cannot be joined with another line's %lld", setting->key,
                   json_integer_value(new), json_integer_value(old));
    else if (!both)
        nhc_refuse(line, "its %s, %.60s, cannot be joined with another line's %.60s", setting->key,
                   json_path_string(new), json_path_string(old));
    return both;
}

/* Adds a note if another group that may overlap has a different value for this setting or field. */
static void note_conflict(const struct merger *merger, const struct setting *setting,
                          const char *identity, const char *field, const json_t *value)
{
    const char *ours = merger->line->nodes, *nodes;
    json_t *group;
    json_object_foreach (merger->import->groups, nodes, group) {
        if (!ours || strcmp(nodes, ours) == 0 || nhc_targets_are_disjoint(nodes, ours))
            continue;
        const json_t *theirs = json_object_get(group, setting->key);
        if (field)
            theirs =
                json_object_get(json_path_find(theirs, setting->fields[0].key, identity), field);
        if (theirs && !json_equal(theirs, value)) {
            nhc_differ(merger->line,
                       "If a node is also in the group %.60s, only the later group's %s applies "
                       "to it. NHC checked both",
                       nodes, field ?: setting->key);
            return;
        }
    }
}

/* An entry has one status. If one line only warns and another fails, the result is unhealthy. */
static json_t *join_status(struct nhc_line *line, const json_t *old, const json_t *new)
{
    if (!old ||
        json_path_equals(old, "status", "degraded") == json_path_equals(new, "status", "degraded"))
        return json_incref(json_path_at(new, "status"));
    nhc_differ(line, "Only some of the lines about this have -0. Any failure is unhealthy");
    return json_string("unhealthy");
}

/* An entry is optional only if every line about it says so. */
static json_t *join_optional(const json_t *old, const json_t *new)
{
    if (old && !json_is_true(json_path_at(old, "optional")))
        return NULL;
    return old ? json_boolean(json_path_at(new, "optional")) : json_path_at(new, "optional");
}

/* This works on copies, so that nothing changes if the line is refused later. */
static void merge_entry(const struct merger *merger, const struct setting *setting, json_t *list,
                        json_t *new)
{
    const char *id = setting->fields[0].key, *identity = json_path_text(new, id);
    json_t *own = json_path_find(list, id, identity);
    json_t *common =
        json_path_find(json_object_get(merger->import->common, setting->key), id, identity);
    const json_t *old = own ?: common;

    json_t *joined = own ? json_copy(own) : json_object();
    for (const struct setting *field = setting->fields; field->key; field++) {
        json_t *value = json_path_at(new, field->key);
        if (strcmp(field->key, "status") == 0)
            value = join_status(merger->line, old, new);
        else if (strcmp(field->key, "optional") == 0)
            value = join_optional(old, new);
        else if (value)
            value = join(merger->line, field,
                         json_path_at(own, field->key) ?: json_path_at(common, field->key), value);
        if (value && field != setting->fields)
            note_conflict(merger, setting, identity, field->key, value);
        json_object_set_new(joined, field->key, value);
    }

    size_t at = 0;
    while (at < json_array_size(list) && json_array_get(list, at) != own)
        at++;
    if (own)
        json_array_set_new(list, at, joined);
    else
        json_array_append_new(list, joined);
}

/* Different commands that run the same program get numbered names: id, id-2, and so on. */
static void name_command(const struct merger *merger, json_t *entry)
{
    AUTO_FREE char *program = xstrdup(json_path_text(entry, "name"));
    json_auto_t *without_name = json_copy(entry);
    json_object_del(without_name, "name");
    char name[64];
    text_copy(name, sizeof name, span_of(program));
    const json_t *existing;
    for (size_t i = 2; (existing = json_object_get(merger->commands, name)) &&
                       !json_equal(existing, without_name);
         i++)
        text_format(name, sizeof name, "%s-%zu", program, i);
    json_object_set(merger->commands, name, without_name);
    json_object_set_new(entry, "name", json_string(name));
}

static void count_entry(struct merger *merger, const struct setting *setting, const json_t *entry)
{
    size_t max = expected_entries_max((enum setting_id)(setting - settings_table));
    const char *identity = json_path_text(entry, setting->fields[0].key);
    AUTO_FREE char *text = xcheck(json_dumps(entry, 0));
    size_t size = json_object_get(merger->entries, text) ? 0 : strlen(text);
    if (!json_object_get(merger->identities, setting->key))
        json_object_set_new(merger->identities, setting->key, json_object());
    json_t *known = json_object_get(merger->identities, setting->key);

    if (!json_object_get(known, identity) && json_object_size(known) == max)
        nhc_refuse(merger->line, "it exceeds the limit of %zu %s", max, setting->key);
    if (merger->entries_size + size > ENTRIES_TEXT_MAX)
        nhc_refuse(merger->line, "it exceeds the limit of %d KiB of entries",
                   ENTRIES_TEXT_MAX / 1024);
    if (nhc_is_refused(merger->line))
        return;
    json_object_set_new(known, identity, json_true());
    json_object_set_new(merger->entries, text, json_true());
    merger->entries_size += size;
}

static json_t *merge_list(struct merger *merger, const struct setting *setting, json_t *old,
                          const json_t *entries)
{
    json_t *list = old ? json_copy(old) : json_array();
    for (size_t i = 0; i < json_array_size(entries) && !nhc_is_refused(merger->line); i++) {
        json_t *entry = json_array_get(entries, i);
        if (setting == &settings_table[SETTING_COMMANDS])
            name_command(merger, entry);
        merge_entry(merger, setting, list, entry);
        count_entry(merger, setting, entry);
    }
    return list;
}

static void merge_line(struct merger *merger, struct nhc_line *line)
{
    struct nhc_import *import = merger->import;
    json_t *group = line->nodes ? json_object_get(import->groups, line->nodes) : import->common;
    json_auto_t *changed = group ? json_copy(group) : json_object();
    merger->line = line;
    if (!group && json_object_size(import->groups) == VALUE_ITEMS_MAX)
        nhc_refuse(line, "it exceeds the limit of %d targets", VALUE_ITEMS_MAX);

    const char *key;
    json_t *value;
    json_object_foreach (line->settings, key, value) {
        const struct setting *setting = keys_find(settings_table, key);
        json_t *old = json_object_get(changed, key);
        json_t *joined = setting->fields
                             ? merge_list(merger, setting, old, value)
                             : join(line, setting, old ?: json_path_at(import->common, key), value);
        if (!setting->fields)
            note_conflict(merger, setting, NULL, NULL, joined);
        json_object_set_new(changed, key, joined);
    }

    if (nhc_is_refused(line) || !json_object_size(changed))
        return;
    if (group)
        json_object_update(group, changed);
    else
        json_object_set(import->groups, line->nodes, changed);
}

void nhc_merge(struct nhc_import *import, struct nhc_line *lines, size_t count)
{
    json_auto_t *commands = json_object(), *identities = json_object(), *entries = json_object();
    struct merger merger = {import, NULL, commands, identities, entries};
    for (size_t i = 0; i < count; i++)
        if (!nhc_is_refused(&lines[i]) && !lines[i].nodes)
            merge_line(&merger, &lines[i]);
    for (size_t i = 0; i < count; i++)
        if (!nhc_is_refused(&lines[i]) && lines[i].nodes)
            merge_line(&merger, &lines[i]);
}
