/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/name_index.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

/* Exceptions to the rule that a name is accepted in every release from its `since` on. */
static const struct {
    const char *pattern;
    unsigned first, last;
    bool accepted;
} exceptions[] = {
    {"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", RELEASE(4, 7, 1), RELEASE(4, 8, 1), false},
    {"DCGM_FI_DEV_NVLINK_THROUGHPUT_*", RELEASE(4, 8, 2), RELEASE(4, 8, 2), true},
    {"DCGM_FI_PROF_NVLINK_L16_RX_BYTES", RELEASE(4, 1, 0), RELEASE(4, 5, 2), false},
    {"DCGM_FI_PROF_NVLINK_L17_?X_BYTES", RELEASE(4, 1, 0), RELEASE(4, 5, 2), false},
    {"DCGM_FI_DEV_NVSWITCH_LINK_DEVICE_UUID", RELEASE(4, 0, 1), UINT_MAX, false},
    {"DCGM_FI_DEV_CPU_TEMP_CRITICAL", RELEASE(4, 1, 0), RELEASE(4, 7, 0), false},
    {"DCGM_FI_DEV_CPU_POWER_UTIL_CURRENT", RELEASE(4, 1, 0), RELEASE(4, 7, 0), false},
    {"DCGM_FI_DEV_CPU_TEMP_SHUTDOWN", RELEASE(4, 7, 1), UINT_MAX, false},
    {"DCGM_FI_DEV_CPU_POWER_CURRENT", RELEASE(4, 7, 1), UINT_MAX, false},
};

static void add(struct name_index *index, const char *name, unsigned part, struct dcgm_name entry)
{
    if (!name)
        return;
    entry.spelling = field_spell(name, part);
    entry.known = field_by_id(entry.id);
    index->names = xgrow(index->names, index->count, sizeof entry);
    index->names[index->count++] = entry;
}

static void add_row(struct name_index *index, const struct dcgm_row *row, unsigned part)
{
    struct dcgm_name entry = {.id = row->id + part * row->step, row->flags, row->since};
    add(index, row->name, part, entry);
    entry.since = RELEASE_OF_NEW_NAMES;
    add(index, row->new_name, part, entry);
}

static void add_field(struct name_index *index, const struct field *field, unsigned part)
{
    uint16_t id = field->ids[part];
    unsigned flags = field->by_link_label ? DCGM_NOT_OF_GPU : 0;
    add_row(index, &(struct dcgm_row){id, field->name, field->new_name, flags, field->since}, part);
    add_row(index, &(struct dcgm_row){id, field->old_name}, part);
}

struct name_index name_index_make(void)
{
    struct name_index index = {0};
    for (const struct field *field = nvidia_fields; field->name; field++)
        for (unsigned part = 0; field_is_exported(field) && part < field->parts; part++)
            add_field(&index, field, part);
    for (const struct dcgm_row *row = dcgm_rows; row->name; row++)
        for (unsigned part = 0; part < MAX(row->parts, 1); part++)
            add_row(&index, row, part);

    /* If a name is in both tables, the field table is used. */
    for (size_t i = 0; i < index.count; i++)
        if (!name_index_find(&index, span_of(index.names[i].spelling.text)))
            map_add(&index.by_text, index.names[i].spelling.text, &index.names[i]);
    return index;
}

void name_index_clear(struct name_index *index)
{
    map_clear(&index->by_text);
    free(index->names);
}

const struct dcgm_name *name_index_find(const struct name_index *index, struct span text)
{
    return map_get(&index->by_text, text);
}

static bool is_accepted(const struct dcgm_name *name, unsigned release)
{
    for (size_t i = 0; i < ARRAY_LEN(exceptions); i++)
        if (release >= exceptions[i].first && release <= exceptions[i].last &&
            fnmatch(exceptions[i].pattern, name->spelling.text, 0) == 0)
            return exceptions[i].accepted;
    return release >= name->since;
}

/* Whether some word of `name` equals `word`, or one of the two is an abbreviation of the other. */
static bool has_similar_word(struct span name, struct span word)
{
    while (!span_empty(name)) {
        struct span other = span_take_field(&name, '_');
        size_t shared = MIN(span_len(word), span_len(other));
        if ((shared >= 3 || span_len(word) == span_len(other)) &&
            strncasecmp(word.at, other.at, shared) == 0)
            return true;
    }
    return false;
}

/* Counts the letters in those words of `name` that have no similar word in `other`. */
static size_t count_unmatched(const char *name, const char *other)
{
    size_t count = 0;
    for (struct span rest = span_of(name); !span_empty(rest);) {
        struct span word = span_take_field(&rest, '_');
        count += has_similar_word(span_of(other), word) ? 0 : span_len(word);
    }
    return count;
}

/* Edit distance finds typing errors, but a badly remembered name needs a comparison by words: by
 * edit distance alone, TEMPERATURE is nearer to PSTATE than to GPU_TEMP. */
static size_t name_distance(const char *typed, const char *name)
{
    size_t edits = text_distance(typed, name);
    if (edits <= 1)
        return edits;
    return edits + 3 * count_unmatched(typed, name) + count_unmatched(name, typed);
}

/* Returns the name most similar to `text`, among those that the release accepts. */
static const struct dcgm_name *find_nearest(const struct name_index *index, const char *text,
                                            unsigned release)
{
    const struct dcgm_name *nearest = index->names;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < index->count; i++) {
        const struct dcgm_name *name = &index->names[i];
        if (!is_accepted(name, release))
            continue;
        size_t cost = name_distance(text, name->spelling.text);
        if (cost < least) {
            least = cost;
            nearest = name;
        }
    }
    return nearest;
}

/* Returns a name for the same field that the release accepts, or NULL. */
static const struct dcgm_name *find_synonym(const struct name_index *index,
                                            const struct dcgm_name *name, unsigned release)
{
    for (size_t i = 0; i < index->count; i++)
        if (index->names[i].id == name->id && is_accepted(&index->names[i], release))
            return &index->names[i];
    return NULL;
}

const struct dcgm_name *name_index_look_up(const struct name_index *index, struct span text,
                                           unsigned release, struct error *err)
{
    const struct dcgm_name *name = name_index_find(index, text);
    if (name && is_accepted(name, release))
        return name;

    struct field_name typed;
    text_clean(typed.text, sizeof typed.text, text);
    if (!name) {
        error_write(err, "\"%s\" is not a DCGM field; the nearest is %s", typed.text,
                    find_nearest(index, typed.text, release)->spelling.text);
        return NULL;
    }
    const struct dcgm_name *synonym = find_synonym(index, name, release);
    error_write(err, "dcgm-exporter %s does not accept %s", dcgm_release_format(release).text,
                typed.text);
    if (synonym)
        text_append(err->text, sizeof err->text, "; write %s", synonym->spelling.text);
    else if (release < name->since)
        text_append(err->text, sizeof err->text, ", which was added in %s",
                    dcgm_release_format(name->since).text);
    return NULL;
}

const char *dcgm_name_type(const struct dcgm_name *name)
{
    if (name->known.field)
        return field_type(name->known.field);
    if (name->flags & (DCGM_TEXT | DCGM_BLOB))
        return field_kind_names[KIND_LABEL];
    if (name->flags & (DCGM_GAUGE | DCGM_COUNTER))
        return field_kind_names[name->flags & DCGM_GAUGE ? KIND_GAUGE : KIND_COUNTER];
    return NULL;
}
