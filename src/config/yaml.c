/* SPDX-License-Identifier: Apache-2.0 */
#include "config/yaml.h"

#include <errno.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/value.h"

enum {
    DIRECTIVES_MAX = 256,
    DEPTH_MAX = 16,
    ANCHORS_MAX = 256,
    NODES_MAX = 500000,
    VALUES_MAX = 200000,
    VALUE_BYTES_MAX = 8 * 1024 * 1024,
};

struct reader {
    yaml_document_t document;
    const char *name;
    size_t line; /* of the node read last; used in errors */
    struct error *err;
    bool in_group;
    size_t values, value_bytes; /* totals so far; limited because aliases can multiply them */
};

static void reader_clear(struct reader *reader)
{
    yaml_document_delete(&reader->document);
}

int yaml_parser_open_text(yaml_parser_t *parser, struct span text, struct error *err)
{
    xcheck(yaml_parser_initialize(parser) ? parser : NULL);
    yaml_parser_set_input_string(parser, (const unsigned char *)text.at, span_len(text));

    /* libyaml compares every %TAG directive with every other before it returns an event. */
    for (int count = 0; span_take_through(&text, "%TAG");)
        if (++count > DIRECTIVES_MAX)
            return error_set(err, -EINVAL, "more than %d %%TAG directives", DIRECTIVES_MAX);
    return 0;
}

int yaml_parser_refuse(const yaml_parser_t *parser, struct span text, size_t *line,
                       struct error *err)
{
    xcheck(parser->error == YAML_MEMORY_ERROR ? NULL : err);
    *line = parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        /* libyaml gives the offset of bad bytes, but not their line. */
        for (size_t i = 0; i < parser->problem_offset; i++)
            *line += span_peek(text, i) == '\n';
        return error_set(err, -EINVAL, "not UTF-8 text: %s", parser->problem);
    }
    /* problem_mark counts characters, not bytes, so it cannot index the text. */
    bool at_tab = parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t';
    return error_set(err, -EINVAL, "not valid YAML: %s",
                     at_tab ? "indent with spaces, not tabs" : parser->problem);
}

/* libyaml takes quadratic time on deep nesting or many anchors, and 200 bytes for each node. So
 * check the limits before loading the document. */
static int check_limits(struct reader *reader, struct span text)
{
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    reader->line = 1;
    if (yaml_parser_open_text(&parser, text, reader->err) < 0)
        return -EINVAL;

    for (int depth = 0, anchors = 0, nodes = 0, documents = 0;;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return yaml_parser_refuse(&parser, text, &reader->line, reader->err);
        reader->line = event.start_mark.line + 1;

        switch (event.type) {
        case YAML_STREAM_END_EVENT:
            return 0;
        case YAML_DOCUMENT_START_EVENT:
            documents++;
            continue;
        case YAML_SEQUENCE_END_EVENT:
        case YAML_MAPPING_END_EVENT:
            depth--;
            continue;
        case YAML_SEQUENCE_START_EVENT:
            depth++;
            anchors += event.data.sequence_start.anchor != NULL;
            break;
        case YAML_MAPPING_START_EVENT:
            depth++;
            anchors += event.data.mapping_start.anchor != NULL;
            break;
        case YAML_SCALAR_EVENT:
            anchors += event.data.scalar.anchor != NULL;
            break;
        default:
            continue;
        }
        /* An empty one follows a closing "---". */
        if (documents > 1 && (event.type != YAML_SCALAR_EVENT || event.data.scalar.length))
            return error_set(reader->err, -EINVAL, "a second YAML document; only one is read");
        if (depth > DEPTH_MAX)
            return error_set(reader->err, -EINVAL, "nested deeper than %d levels", DEPTH_MAX);
        if (anchors > ANCHORS_MAX)
            return error_set(reader->err, -EINVAL, "more than %d anchors", ANCHORS_MAX);
        if (++nodes > NODES_MAX)
            return error_set(reader->err, -EINVAL, "more than %d keys and values", NODES_MAX);
    }
}

static int load(struct reader *reader, struct span text)
{
    AUTO(yaml_parser_delete) yaml_parser_t parser = {0};
    if (check_limits(reader, text) < 0 || yaml_parser_open_text(&parser, text, reader->err) < 0)
        return -EINVAL;
    return yaml_parser_load(&parser, &reader->document)
               ? 0
               : yaml_parser_refuse(&parser, text, &reader->line, reader->err);
}

static const yaml_node_t *node_at(struct reader *reader, int index)
{
    const yaml_node_t *node = yaml_document_get_node(&reader->document, index);
    if (node)
        reader->line = node->start_mark.line + 1;
    return node;
}

/* Returns NULL for a list, a map, or text with a NUL in it. */
static const char *scalar(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    static const char *const words[] = {"", "~", "null", NULL};
    return !node || (scalar(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                     text_index(words, scalar(node)) >= 0);
}

static int refuse_type(struct reader *reader, const struct setting *setting)
{
    char wanted[400];
    value_describe(setting, wanted, sizeof wanted);
    return error_set(reader->err, -EINVAL, "must be %s", wanted);
}

static int read_key(struct reader *reader, const yaml_node_pair_t *pair, const char **out)
{
    *out = scalar(node_at(reader, pair->key));
    return *out ? 0 : error_set(reader->err, -EINVAL, "a key must be plain text");
}

static int read_scalar(struct reader *reader, const struct setting *setting,
                       const yaml_node_t *node, json_t **out)
{
    if (!scalar(node))
        return refuse_type(reader, setting);
    if (++reader->values > VALUES_MAX)
        return error_set(reader->err, -EINVAL, "more than %d values", VALUES_MAX);
    if ((reader->value_bytes += node->data.scalar.length) > VALUE_BYTES_MAX)
        return error_set(reader->err, -EINVAL, "more than %d MiB of values", VALUE_BYTES_MAX >> 20);
    if (value_parse(setting, scalar(node), out, reader->err) < 0)
        return -EINVAL;
    reader->values += MAX(json_array_size(*out), 1) - 1; /* one text may be a whole list */
    return 0;
}

static int read_list(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                     json_t **out);
static int add_group(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                     json_t *list);

/* The recursion is bounded, even with aliases: a record cannot hold records, a group cannot hold
 * groups, and only the table's sections are read. */
// NOLINTBEGIN(misc-no-recursion)
static int read_field(struct reader *reader, const struct setting *setting,
                      const yaml_node_pair_t *pair, json_t *record)
{
    const char *key = NULL;
    if (read_key(reader, pair, &key) < 0)
        return -EINVAL;
    const struct setting *field = keys_find(setting->fields, key);
    if (!field)
        return keys_refuse(setting->fields, key, false, reader->err);
    if (json_object_get(record, key))
        return error_set(reader->err, -EINVAL, "%s is given twice", key);

    json_t *value = NULL;
    const yaml_node_t *node = node_at(reader, pair->value);
    bool is_list = node->type == YAML_SEQUENCE_NODE && value_is_list(field);
    if ((is_list ? read_list : read_scalar)(reader, field, node, &value) < 0) {
        error_prefix(reader->err, "%s", key);
        return -EINVAL;
    }
    return json_object_set_new(record, key, value);
}

static int add_record(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                      json_t *list)
{
    if (node->type != YAML_MAPPING_NODE)
        return refuse_type(reader, setting);

    json_auto_t *record = json_object();
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++)
        if (read_field(reader, setting, pair, record) < 0)
            return -EINVAL;

    reader->line = node->start_mark.line + 1;
    for (const struct setting *field = setting->fields; field->key; field++) {
        if (json_object_get(record, field->key) || field->optional)
            continue;
        if (!field->fallback)
            return error_set(reader->err, -EINVAL, "this entry needs a \"%s\"", field->key);
        json_object_set_new(record, field->key, value_default(field));
    }

    /* The first field identifies the entry. */
    const char *identity = setting->fields[0].key;
    if (json_path_find(list, identity, json_path_text(record, identity)))
        return error_set(reader->err, -EINVAL, "an earlier entry has this %s", identity);
    return json_array_append(list, record);
}

static int add_items(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                     json_t *list)
{
    json_auto_t *items = NULL;
    return read_scalar(reader, setting, node, &items) < 0 ? -EINVAL
                                                          : json_array_extend(list, items);
}

static int read_list(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                     json_t **out)
{
    json_auto_t *list = json_array();
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++) {
        const yaml_node_t *entry = node_at(reader, *item);
        int rc = setting->type == TYPE_GROUPS ? add_group(reader, setting, entry, list)
                 : setting->fields            ? add_record(reader, setting, entry, list)
                                              : add_items(reader, setting, entry, list);
        if (rc < 0)
            return -EINVAL;
        if (json_array_size(list) > VALUE_ITEMS_MAX)
            return error_set(reader->err, -EINVAL, "more than %d entries", VALUE_ITEMS_MAX);
    }
    *out = STEAL(list);
    return 0;
}

static int read_code_actions(struct reader *reader, const struct setting *setting,
                             const yaml_node_t *node, json_t **out)
{
    const struct setting action = {.type = TYPE_CHOICE, .choices = setting->actions};
    json_auto_t *actions = json_object();

    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *key = NULL;
        uint32_t code = 0;
        if (read_key(reader, pair, &key) < 0 ||
            value_parse_code(span_of(key), &code, reader->err) < 0)
            return -EINVAL;
        AUTO_FREE char *canonical = xasprintf("%u", code);
        if (json_object_get(actions, canonical))
            return error_set(reader->err, -EINVAL, "Xid %u is given twice", code);
        if (json_object_size(actions) == VALUE_ITEMS_MAX)
            return error_set(reader->err, -EINVAL, "more than %d entries", VALUE_ITEMS_MAX);

        json_t *token = NULL;
        if (read_scalar(reader, &action, node_at(reader, pair->value), &token) < 0)
            return -EINVAL;
        json_object_set_new(actions, canonical, token);
    }
    *out = STEAL(actions);
    return 0;
}

static int read_value(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                      json_t **out)
{
    if (is_null(node)) {
        *out = value_default(setting);
        return 0;
    }
    if (node->type == YAML_MAPPING_NODE && setting->type == TYPE_CODE_ACTIONS)
        return read_code_actions(reader, setting, node, out);
    if (node->type == YAML_SEQUENCE_NODE &&
        (setting->fields || setting->type == TYPE_GROUPS || value_is_list(setting)))
        return read_list(reader, setting, node, out);
    return read_scalar(reader, setting, node, out);
}

static int read_setting(struct reader *reader, const char *key, const yaml_node_pair_t *pair,
                        json_t *found)
{
    static const struct setting nodes = {GROUP_NODES, TYPE_HOSTS};
    const struct setting *setting =
        reader->in_group && strcmp(key, nodes.key) == 0 ? &nodes : keys_find(settings_table, key);
    if (reader->in_group &&
        (setting == &settings_table[SETTING_GROUPS] || setting == &settings_table[SETTING_NODE]))
        return error_set(reader->err, -EINVAL, "a group cannot set %s", key);
    if (!setting) {
        const yaml_node_t *value = yaml_document_get_node(&reader->document, pair->value);
        return keys_refuse(settings_table, key, value->type == YAML_MAPPING_NODE, reader->err);
    }
    if (json_object_get(found, key))
        return error_set(reader->err, -EINVAL, "%s is set twice", key);

    AUTO_FREE char *origin = xasprintf("%s:%zu", reader->name ? reader->name : "", reader->line);
    json_t *value = NULL;
    if (read_value(reader, setting, node_at(reader, pair->value), &value) < 0) {
        error_prefix(reader->err, "%s", key);
        return -EINVAL;
    }
    return json_object_set_new(found, key, json_pack("{so ss}", "value", value, "origin", origin));
}

static int read_section(struct reader *reader, const char *section, const yaml_node_t *node,
                        json_t *found)
{
    if (is_null(node))
        return 0;
    if (node->type != YAML_MAPPING_NODE)
        return keys_refuse_section(settings_table, section, reader->err);

    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name = NULL;
        if (read_key(reader, pair, &name) < 0)
            return -EINVAL;
        AUTO_FREE char *key = xasprintf("%s%s%s", section, *section ? "." : "", name);
        int rc = keys_have_section(settings_table, key)
                     ? read_section(reader, key, node_at(reader, pair->value), found)
                     : read_setting(reader, key, pair, found);
        if (rc < 0)
            return rc;
    }
    return 0;
}

/* A group is stored with dotted keys, which are also valid in a settings file. */
static int add_group(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                     json_t *list)
{
    json_auto_t *found = json_object();
    if (node->type != YAML_MAPPING_NODE)
        return refuse_type(reader, setting);
    reader->in_group = true;
    if (read_section(reader, "", node, found) < 0)
        return -EINVAL;
    reader->in_group = false;
    reader->line = node->start_mark.line + 1;
    if (!json_is_string(json_path_at(found, GROUP_NODES, "value")))
        return error_set(reader->err, -EINVAL, "this entry needs its \"" GROUP_NODES "\"");

    json_t *group = json_object(), *entry;
    const char *key;
    json_object_foreach (found, key, entry)
        json_object_set(group, key, json_path_at(entry, "value"));
    return json_array_append_new(list, group);
}
// NOLINTEND(misc-no-recursion)

int yaml_read_settings(const char *name, struct span text, json_t **out, struct error *err)
{
    char printable[VALUE_TEXT_MAX];
    text_clean(printable, sizeof printable, span_of(name));
    AUTO(reader_clear) struct reader reader = {.name = printable, .err = err};
    json_auto_t *found = json_object();

    if (load(&reader, text) < 0 || read_section(&reader, "", node_at(&reader, 1), found) < 0) {
        error_prefix(err, "%s: line %zu", name, reader.line);
        return -EINVAL;
    }
    *out = STEAL(found);
    return 0;
}

int yaml_read_value(const struct setting *setting, struct span text, json_t **out,
                    struct error *err)
{
    AUTO(reader_clear) struct reader reader = {.err = err};
    return load(&reader, text) < 0 ? -EINVAL
                                   : read_value(&reader, setting, node_at(&reader, 1), out);
}

/* `made` caches the value of each node, so an alias is not expanded again and cannot loop. */
// NOLINTNEXTLINE(misc-no-recursion)
static json_t *read_tree(struct reader *reader, int index, json_t **made)
{
    const yaml_node_t *node = node_at(reader, index);
    if (is_null(node) || made[index])
        return is_null(node) ? json_null() : json_incref(made[index]);

    made[index] = json_null();
    json_t *value = NULL;
    if (node->type == YAML_SEQUENCE_NODE) {
        value = json_array();
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             item < node->data.sequence.items.top; item++)
            json_array_append_new(value, read_tree(reader, *item, made));
    } else if (node->type == YAML_MAPPING_NODE) {
        value = json_object();
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             pair < node->data.mapping.pairs.top; pair++)
            json_object_set_new(value, scalar(node_at(reader, pair->key)),
                                read_tree(reader, pair->value, made));
    } else {
        value = json_string(scalar(node));
    }
    made[index] = value ? value : json_null();
    return json_incref(made[index]);
}

int yaml_read_tree(const char *name, struct span text, json_t **out, struct error *err)
{
    AUTO(reader_clear) struct reader reader = {.err = err};
    if (load(&reader, text) < 0) {
        error_prefix(err, "%s: line %zu", name, reader.line);
        return -EINVAL;
    }

    size_t count = (size_t)(reader.document.nodes.top - reader.document.nodes.start) + 1;
    AUTO_FREE json_t **made = xcalloc(count, sizeof(json_t *));
    *out = read_tree(&reader, 1, made);
    for (size_t i = 0; i < count; i++)
        json_decref(made[i]);
    return 0;
}
