/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/manifest.h"

#include <errno.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/yaml.h"

enum {
    DEPTH_MAX = 32,
};

/* A YAML list or map that is still open. */
struct level {
    bool is_map, has_key;
    char key[256];       /* a ConfigMap key can have 253 bytes */
    struct excerpt rule; /* the parts of a rule found in this map so far */
};

struct walk {
    struct manifest *manifest;
    struct manifest *files; /* YAML files found in a ConfigMap; NULL while reading such a file */
    struct level levels[DEPTH_MAX + 1];
    size_t depth;
    json_t *anchors; /* maps each anchor to the text of its scalar */
};

static void excerpt_clear(struct excerpt *excerpt)
{
    free(excerpt->name);
    free(excerpt->text);
    *excerpt = (struct excerpt){0};
}

static void walk_clear(struct walk *walk)
{
    for (size_t i = 0; i <= DEPTH_MAX; i++)
        excerpt_clear(&walk->levels[i].rule);
    json_decref(walk->anchors);
}

static void add_excerpt(struct manifest *manifest, struct excerpt *excerpt)
{
    manifest->excerpts = xgrow(manifest->excerpts, manifest->count, sizeof *excerpt);
    manifest->excerpts[manifest->count++] = *excerpt;
    *excerpt = (struct excerpt){0};
}

static void set_text(struct excerpt *excerpt, const char *text, const yaml_event_t *event)
{
    free(excerpt->text);
    excerpt->text = xstrdup(text);
    excerpt->keeps_lines =
        event->type == YAML_SCALAR_EVENT && event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE;
    excerpt->line = event->start_mark.line + 1 + excerpt->keeps_lines;
}

static bool is_at_key(const struct level *level, const char *key)
{
    return level->has_key && strcmp(level->key, key) == 0;
}

static bool is_at_counters(const struct level *level, const struct level *parent)
{
    const char *suffix = strrchr(level->key, '.');
    return is_at_key(level, "customMetrics") ||                         /* the exporter's chart */
           (is_at_key(parent, "config") && is_at_key(level, "data")) || /* the GPU Operator */
           (is_at_key(parent, "data") &&
            (is_at_key(level, "metrics") || (suffix && !strcmp(suffix, ".csv"))));
}

static bool is_at_rule_file(const struct level *level, const struct level *parent)
{
    return is_at_key(parent, "data") &&
           fnmatch("@(*.yaml|*.yml|*.rules|rules|alerts)", level->key, FNM_EXTMATCH) == 0;
}

static void take_value(struct walk *walk, const char *text, const yaml_event_t *event)
{
    static const char *const rule_keys[] = {"alert", "record", NULL}; /* as in excerpt_kind */
    struct level *level = &walk->levels[walk->depth];
    int kind = text_index(rule_keys, level->key);

    if (kind >= 0) {
        free(level->rule.name);
        level->rule.name = xasprintf("%.200s", text);
        level->rule.kind = kind;
    } else if (is_at_key(level, "expr")) {
        set_text(&level->rule, text, event);
    } else if (is_at_counters(level, level - 1)) {
        struct excerpt list = {EXCERPT_COUNTERS};
        set_text(&list, text, event);
        add_excerpt(walk->manifest, &list);
    } else if (walk->files && is_at_rule_file(level, level - 1)) {
        struct excerpt file = {0};
        set_text(&file, text, event);
        add_excerpt(walk->files, &file);
    }
}

/* `text` is NULL for a list or a map. */
static void take_node(struct walk *walk, const char *text, const yaml_event_t *event)
{
    struct level *level = &walk->levels[walk->depth];
    if (!level->is_map)
        return;
    if (!level->has_key)
        text_copy(level->key, sizeof level->key, span_of(text ? text : ""));
    else if (text)
        take_value(walk, text, event);
    level->has_key = !level->has_key;
}

static void take_scalar(struct walk *walk, const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    if (event->data.scalar.anchor)
        json_object_set_new(walk->anchors, (const char *)event->data.scalar.anchor,
                            json_string(text));
    take_node(walk, text, event);
}

/* Only aliases of an expr are followed, and each anchor once, so aliases cannot multiply the
 * work. */
static void take_alias(struct walk *walk, const yaml_event_t *event)
{
    const char *anchor = (const char *)event->data.alias.anchor;
    bool wanted = is_at_key(&walk->levels[walk->depth], "expr");
    take_node(walk, wanted ? json_string_value(json_path_at(walk->anchors, anchor)) : NULL, event);
    if (wanted)
        json_object_del(walk->anchors, anchor);
}

static void end_level(struct walk *walk, const yaml_event_t *event)
{
    struct excerpt *rule = &walk->levels[walk->depth--].rule;
    const struct level *parent = &walk->levels[walk->depth];
    if (rule->text && !is_at_key(parent, "labels") && !is_at_key(parent, "annotations"))
        add_excerpt(walk->manifest, rule);
    excerpt_clear(rule);
    take_node(walk, NULL, event);
}

static int take_event(struct walk *walk, const yaml_event_t *event, struct error *err)
{
    bool is_map = event->type == YAML_MAPPING_START_EVENT;
    if (is_map || event->type == YAML_SEQUENCE_START_EVENT) {
        if (walk->depth == DEPTH_MAX)
            return error_set(err, -EINVAL, "nested deeper than %d levels", DEPTH_MAX);
        walk->levels[++walk->depth] = (struct level){is_map};
    } else if (event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT) {
        end_level(walk, event);
    } else if (event->type == YAML_SCALAR_EVENT) {
        take_scalar(walk, event);
    } else if (event->type == YAML_ALIAS_EVENT) {
        take_alias(walk, event);
    }
    return 0;
}

static int walk_text(struct manifest *manifest, struct manifest *files, struct span text,
                     struct error *err)
{
    AUTO(walk_clear) struct walk walk = {manifest, files, .anchors = json_object()};
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    if (yaml_parser_open_text(&parser, text, err) < 0)
        return -EINVAL;

    for (;;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return yaml_parser_refuse(&parser, text, &manifest->line, err);
        manifest->line = event.start_mark.line + 1;
        if (event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (take_event(&walk, &event, err) < 0)
            return -EINVAL;
    }
}

static size_t outer_line(const struct excerpt *file, size_t line)
{
    return file->line + (file->keeps_lines && line ? line - 1 : 0);
}

static int walk_file(struct manifest *manifest, const struct excerpt *file, struct error *err)
{
    size_t first = manifest->count;
    int rc = walk_text(manifest, NULL, span_of(file->text), err);
    manifest->line = outer_line(file, manifest->line);
    for (size_t i = first; i < manifest->count; i++) {
        manifest->excerpts[i].line = outer_line(file, manifest->excerpts[i].line);
        manifest->excerpts[i].keeps_lines &= file->keeps_lines;
    }
    return rc;
}

int manifest_read(struct manifest *manifest, struct span text, struct error *err)
{
    AUTO(manifest_clear) struct manifest files = {0};
    int rc = walk_text(manifest, &files, text, err);
    for (size_t i = 0; rc == 0 && i < files.count; i++)
        rc = walk_file(manifest, &files.excerpts[i], err);
    return rc;
}

void manifest_clear(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        excerpt_clear(&manifest->excerpts[i]);
    free(manifest->excerpts);
}
