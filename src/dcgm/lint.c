/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/lint.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/text.h"
#include "dcgm/counters_file.h"
#include "dcgm/manifest.h"
#include "dcgm/promql.h"

enum {
    FIELD_IDS = UINT16_MAX + 1,
    QUOTED_MAX = 40,
};

enum severity {
    SEVERITY_WARNING,
    SEVERITY_ERROR,
};

/* Adds a problem. The message may quote the file. Line 0 means the whole file. */
PRINTF_LIKE(4)
static void lint_note(struct lint *lint, enum severity severity, size_t line, const char *format,
                      ...)
{
    size_t *count = severity == SEVERITY_ERROR ? &lint->errors : &lint->warnings;
    if (++*count > LINT_LISTED_MAX)
        return;

    struct error message;
    FORMAT_INTO(message.text, format);
    json_array_append_new(lint->problems,
                          json_pack("{so ss ss}", "line",
                                    line ? json_integer((json_int_t)line) : json_null(), "severity",
                                    severity == SEVERITY_ERROR ? "error" : "warning", "message",
                                    error_printable(&message).text));
}

struct list {
    struct lint *lint;
    size_t line;
    size_t records, watched;
};

#define ERROR(list, ...) lint_note((list)->lint, SEVERITY_ERROR, (list)->line, __VA_ARGS__)
#define WARN(list, ...) lint_note((list)->lint, SEVERITY_WARNING, (list)->line, __VA_ARGS__)

static bool names_a_field(struct span text)
{
    return span_find(text, "DCGM_") || span_find(text, "dcgm_");
}

/* Returns NULL if the record has three valid cells. */
static const char *explain_bad_record(const struct counter_record *record)
{
    static const char *const quote_faults[] = {
        [QUOTE_BARE] = "a double quote in an unquoted field; to quote a field, put the quote "
                       "straight after the comma",
        [QUOTE_STRAY] = "text after a closing quote; double a quote that is part of the field",
        [QUOTE_UNCLOSED] = "a quote that is never closed",
    };
    struct span text = span_trim(record->text), name = record->cells[CELL_NAME];
    if (span_empty(text))
        return "a line of only spaces or tabs; remove them";
    if (span_starts(text, "#"))
        return "an indented comment; the # must be in the first column";
    if (span_starts(text, "\"#"))
        return "a comment in quotes; the # must be in the first column";
    if (record->cell_count < COUNTER_CELLS && span_find(record->text, ";"))
        return "fields are separated by semicolons; the exporter accepts only commas";
    if (record->cell_count < COUNTER_CELLS && span_find(span_trim(name), "\t"))
        return "fields are separated by tabs; the exporter accepts only commas";
    if (record->fault)
        return quote_faults[record->fault];
    if (span_empty(name))
        return "a row with no name; the exporter skips only empty lines and comments";
    if (!names_a_field(name) && record->cell_count == COUNTER_CELLS &&
        (span_starts(record->cells[CELL_TYPE], "DCGM_") ||
         span_starts(record->cells[CELL_HELP], "DCGM_")))
        return "the fields are out of order; they must be name, type and help";
    if (!names_a_field(name) &&
        (record->cell_count != COUNTER_CELLS || span_empty(record->cells[CELL_TYPE])))
        return "a title or other text that names no field; begin the line with #";
    if (record->cell_count > COUNTER_CELLS)
        return "more than the three fields name, type and help; is there a comma in the help, or "
               "after it?";
    if (record->cell_count < COUNTER_CELLS)
        return "fewer than the three fields name, type and help; an empty help needs its comma";
    return NULL;
}

/* Returns NULL if the cell is plain printable ASCII. */
static const char *explain_bad_character(struct span cell)
{
    for (; !span_empty(cell); cell.at++) {
        if (*cell.at == '\t')
            return "a tab, and the exporter trims only spaces";
        if (*cell.at < ' ' || *cell.at > '~')
            return "a character that is not plain ASCII, such as a no-break space";
    }
    return NULL;
}

static bool is_type(const struct list *list, struct span type)
{
    for (const char *const *name = dcgm_release_types(list->lint->plan.release); *name; name++)
        if (span_equals(type, *name))
            return true;
    return false;
}

/* A number that rarely changes, such as a link's maximum width, is acceptable as a label. */
static bool may_be_label(const struct dcgm_name *name)
{
    const struct field *field = name->known.field;
    if (!field)
        return !dcgm_name_type(name);
    for (const struct field_rule *row = nvidia_field_rules; row->rule; row++)
        if (field_rule_reads(row, name->id))
            return false;
    return field->kind == KIND_GAUGE && field->profile != PROFILE_BASELINE;
}

static void check_type(struct list *list, const struct dcgm_name *name, struct span type)
{
    const char *text = name->spelling.text, *expected = dcgm_name_type(name);
    const struct field *field = name->known.field;
    bool is_label = span_equals(type, "label");
    bool is_number = span_equals(type, "gauge") || span_equals(type, "counter");

    if (!is_type(list, type))
        ERROR(list, "dcgm-exporter %s has no type \"%.*s\"; write %s",
              dcgm_release_format(list->lint->plan.release).text,
              SPAN_ARGS(span_head(type, QUOTED_MAX)),
              expected ? expected : "gauge, counter or label");
    else if (is_label && (name->flags & DCGM_BLOB))
        WARN(list, "%s is binary, so its label will hold only an error message", text);
    else if (expected ? span_equals(type, expected) : is_number || is_label)
        return;
    else if (expected && strcmp(expected, "label") == 0)
        ERROR(list, "%s is not a number: unless it is a label, the scrape will not parse", text);
    else if (span_equals(type, "untyped"))
        WARN(list, "%s is untyped; write %s", text, expected ? expected : "gauge or counter");
    else if (is_label && may_be_label(name))
        WARN(list,
             "%s is a number: as a label it has no series, and each change starts new "
             "series for the GPU's other fields",
             text);
    else if (is_number && field && (field->flags & FIELD_MISTYPED))
        WARN(list, "%s is a %s (%s), though NVIDIA's own file also says %.*s", text, expected,
             field->unit, SPAN_ARGS(type));
    else
        ERROR(list, "%s is a %s, not a %.*s", text, expected ? expected : "gauge or counter",
              SPAN_ARGS(type));
}

/* The exporter copies the help into the scrape without escaping it. */
static void check_help(struct list *list, struct span help)
{
    json_auto_t *as_utf8 = json_stringn(help.at, span_len(help));
    if (!as_utf8)
        ERROR(list, "the help is not UTF-8, so Prometheus will reject the scrape");
    else if (span_find(help, "\n"))
        ERROR(list, "the help has a line break, so the scrape will not parse");
    else if (span_find(help, "\\"))
        WARN(list, "the help has a backslash, which strict parsers of a scrape reject");
}

static void check_listed_availability(struct list *list, const struct dcgm_name *name)
{
    const struct exporter_plan *plan = &list->lint->plan;
    const struct field *field = name->known.field;
    if (field && plan->model && name->known.part >= field_parts_on(field, plan->model))
        WARN(list, "the model %s does not have %s, so expect no series", plan->model->name,
             name->spelling.text);
    if (plan->beside_aks && field && field->profile == PROFILE_BASELINE &&
        field->kind != KIND_LABEL)
        WARN(list, "AKS's exporter supplies %s too, so sums will double", name->spelling.text);
    else if (plan->beside_aks && span_starts(span_of(name->spelling.text), "DCGM_FI_PROF_"))
        WARN(list, "%s may contend with AKS's exporter for the profiler", name->spelling.text);
}

static void mark_listed(struct list *list, const struct dcgm_name *name)
{
    size_t *listed_at = &list->lint->listed_at[name->id];
    if (*listed_at) {
        ERROR(list, "%s is the same field as line %zu, so its samples will repeat",
              name->spelling.text, *listed_at);
        return;
    }
    *listed_at = list->line;

    /* Only GPUs have enough fields to reach the limit. */
    if (!(name->flags & DCGM_NOT_OF_GPU) && ++list->watched == WATCHED_FIELDS_MAX + 1 &&
        list->lint->plan.release < RELEASE_WITHOUT_LIMIT)
        ERROR(list, "more than %d GPU fields, which exporters before %s cannot watch",
              WATCHED_FIELDS_MAX, dcgm_release_format(RELEASE_WITHOUT_LIMIT).text);
}

static void check_record(struct list *list, const struct counter_record *record)
{
    const char *problem = explain_bad_record(record);
    if (problem) {
        ERROR(list, "%s", problem);
        return;
    }
    for (enum counter_cell cell = CELL_NAME; cell <= CELL_TYPE; cell++) {
        if ((problem = explain_bad_character(record->cells[cell]))) {
            ERROR(list, "the %s has %s", cell == CELL_NAME ? "name" : "type", problem);
            return;
        }
    }
    if (!names_a_field(record->cells[CELL_NAME]) && !is_type(list, record->cells[CELL_TYPE])) {
        ERROR(list, "a header row, which the exporter reads as a field; begin the line with #");
        return;
    }

    struct error err;
    const struct dcgm_name *name = name_index_look_up(&list->lint->index, record->cells[CELL_NAME],
                                                      list->lint->plan.release, &err);
    if (!name) {
        ERROR(list, "%s", err.text);
        return;
    }
    mark_listed(list, name);
    check_type(list, name, record->cells[CELL_TYPE]);
    check_help(list, record->cells[CELL_HELP]);
    check_listed_availability(list, name);
}

/* Returns false if the text cannot be checked further. */
static bool check_encoding(struct list *list, struct span *text)
{
    if (memchr(text->at, '\0', span_len(*text))) {
        ERROR(list, "it has NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text");
        return false;
    }
    if (span_find(*text, "\r") && !span_find(*text, "\n")) {
        ERROR(list, "lines end with a carriage return alone, so the exporter reads one line");
        return false;
    }
    if (span_take(text, "\xef\xbb\xbf"))
        ERROR(list, "a byte-order mark, which the exporter reads as text; save it without one");
    return true;
}

/* With no model given, an unlisted field is an error only if every model has it. */
static void check_coverage(struct lint *lint)
{
    const struct exporter_plan *plan = &lint->plan;
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (!(field->flags & FIELD_REQUIRED) || !exporter_plan_parts(plan, field) ||
            lint->listed_at[field->ids[0]])
            continue;
        bool is_certain = plan->model || (!field->first && !field->last);
        lint_note(lint, is_certain ? SEVERITY_ERROR : SEVERITY_WARNING, 0,
                  "%s is not listed, and %s requires it%s", exporter_plan_name(plan, field),
                  profile_names[plan->profile], is_certain ? "" : " of some models; see --gpu");
    }
}

/* Checks a counters file: first for errors that stop the exporter from starting, then for mistakes
 * that make its scrape invalid or misleading. */
static void lint_counters(struct lint *lint, struct span text, size_t first_line)
{
    struct list list = {lint, first_line};
    free(STEAL(lint->listed_at));
    if (!check_encoding(&list, &text))
        return;

    lint->listed_at = xcalloc(FIELD_IDS, sizeof *lint->listed_at);
    struct counters_reader reader = {text, first_line};
    for (struct counter_record record; counters_file_next(&reader, &record); list.records++) {
        if (lint_is_full(lint))
            return;
        list.line = record.line;
        check_record(&list, &record);
    }
    if (!list.records)
        lint_note(lint, SEVERITY_ERROR, 0, "it lists no fields");
    else if (lint->plan.profile != PROFILE_NONE)
        check_coverage(lint);
}

struct rule_check {
    struct lint *lint;
    const struct excerpt *rule;
    const struct map *recorded; /* the names of the file's recording rules */
    const char *counted;        /* the expression's lines are counted up to here */
    size_t line;
};

#define NOTE(check, severity, format, ...)                           \
    lint_note((check)->lint, severity, (check)->line, "%s: " format, \
              (check)->rule->name ? (check)->rule->name : "a rule", __VA_ARGS__)

static void move_to(struct rule_check *check, const char *place)
{
    for (; check->rule->keeps_lines && check->counted < place; check->counted++)
        check->line += *check->counted == '\n';
}

static void check_used_availability(const struct rule_check *check, const struct dcgm_name *name)
{
    const struct exporter_plan *plan = &check->lint->plan;
    const struct field *field = name->known.field;
    const char *text = name->spelling.text;

    if (plan->profile != PROFILE_NONE && (!field || field->profile > plan->profile)) {
        bool is_deeper = field && field->profile != PROFILE_NONE;
        NOTE(check, SEVERITY_ERROR, "%s is outside the profile %s; %s has it", text,
             profile_names[plan->profile], is_deeper ? profile_names[field->profile] : "none");
    } else if (field && plan->model && name->known.part >= field_parts_on(field, plan->model)) {
        NOTE(check, SEVERITY_WARNING, "the model %s does not have %s", plan->model->name, text);
    } else if (field && plan->profile != PROFILE_NONE) {
        struct field_name served = field_spell(exporter_plan_name(plan, field), name->known.part);
        enum missing missing = exporter_plan_missing(plan, field);
        if (missing)
            NOTE(check, SEVERITY_ERROR, "%s", exporter_plan_explain(plan, field, missing).text);
        else if (strcmp(served.text, text) != 0)
            NOTE(check, SEVERITY_ERROR, "the profile serves %s under the name %s", text,
                 served.text);
    }
}

static void check_meaning(const struct rule_check *check, const struct dcgm_name *name,
                          const struct metric_use *use)
{
    static const char *const for_counters[] = {"rate", "irate", "increase", "resets", NULL};
    static const char *const for_gauges[] = {"delta", "idelta", "deriv", NULL};
    const char *text = name->spelling.text, *type = dcgm_name_type(name);
    int kind = type ? text_index(field_kind_names, type) : -1;
    char function[32];
    text_copy(function, sizeof function, use->over_time);
    bool needs_counter = text_index(for_counters, function) >= 0;
    bool needs_gauge = text_index(for_gauges, function) >= 0;

    if (kind == KIND_LABEL)
        NOTE(check, SEVERITY_ERROR, "%s is a label, and has no series of its own", text);
    else if (name->id == FIELD_LAST_ERROR && (needs_counter || needs_gauge))
        NOTE(check, SEVERITY_ERROR, "%s() of %s means nothing: it holds the last Xid's code",
             function, text);
    else if (kind == KIND_GAUGE && needs_counter)
        NOTE(check, SEVERITY_ERROR, "%s() needs a counter, and %s is a gauge", function, text);
    else if (kind == KIND_COUNTER && needs_gauge)
        NOTE(check, SEVERITY_WARNING, "%s() misreads a reset of the counter %s; use increase()",
             function, text);
    else if (name->id == FIELD_CLOCK_EVENTS && use->compared)
        NOTE(check, SEVERITY_WARNING,
             "%s is compared as a number, but its bits for idle and the power cap are normal",
             text);
}

static void check_use(void *context, const struct metric_use *use)
{
    struct rule_check *check = context;
    struct lint *lint = check->lint;
    if (lint_is_full(lint) || span_find(use->name, ":") || map_get(check->recorded, use->name))
        return;
    if (!span_starts(use->name, "DCGM_") && !span_starts(use->name, "dcgm_fi_") &&
        !name_index_find(&lint->index, use->name))
        return;

    move_to(check, use->name.at);
    struct error err;
    const struct dcgm_name *name =
        name_index_look_up(&lint->index, use->name, lint->plan.release, &err);
    if (!name) {
        NOTE(check, SEVERITY_ERROR, "%s", err.text);
        return;
    }
    check_used_availability(check, name);
    check_meaning(check, name, use);
}

/* Checks a Prometheus rule: that its DCGM fields will exist, and that it uses each according to the
 * field's type. */
static void lint_rule(struct lint *lint, const struct excerpt *rule, const struct map *recorded)
{
    struct rule_check check = {lint, rule, recorded, rule->text, rule->line};
    struct error err;
    if (promql_scan(span_of(rule->text), check_use, &check, &err) < 0)
        NOTE(&check, SEVERITY_ERROR, "%s", err.text);
}

static void lint_manifest(struct lint *lint, struct span text)
{
    AUTO(manifest_clear) struct manifest manifest = {0};
    struct error err;
    if (manifest_read(&manifest, text, &err) < 0) {
        lint_note(lint, SEVERITY_ERROR, manifest.line, "%s", err.text);
        return;
    }
    if (!manifest.count)
        lint_note(lint, SEVERITY_ERROR, 0,
                  "it has neither a rule with an expr (in a ConfigMap, under data.*.yaml, *.yml, "
                  "*.rules, rules or alerts) nor a counters list under customMetrics, config.data, "
                  "data.metrics or data.*.csv");

    AUTO(map_clear) struct map recorded = {0};
    for (size_t i = 0; i < manifest.count; i++) {
        struct excerpt *rule = &manifest.excerpts[i];
        if (rule->kind == EXCERPT_RECORD && !map_get(&recorded, span_of(rule->name)))
            map_add(&recorded, rule->name, rule);
    }
    for (size_t i = 0; i < manifest.count && !lint_is_full(lint); i++) {
        const struct excerpt *excerpt = &manifest.excerpts[i];
        if (excerpt->kind == EXCERPT_COUNTERS)
            lint_counters(lint, span_of(excerpt->text), excerpt->line);
        else
            lint_rule(lint, excerpt, &recorded);
    }
}

/* Decides by the file's suffix, or else by whether the text starts with "---", "{" or "key:". */
static bool is_yaml(const char *path, struct span text)
{
    if (fnmatch("*.@(csv|yaml|yml|json)", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        return fnmatch("*.csv", path, FNM_CASEFOLD) != 0;

    span_take(&text, "\xef\xbb\xbf");
    while (!span_empty(text)) {
        struct span line = span_trim(span_take_field(&text, '\n'));
        if (span_empty(line) || span_starts(line, "#"))
            continue;
        span_take(&line, "- ");
        if (span_starts(line, "---") || span_starts(line, "{"))
            return true;
        while (is_letter(span_peek(line, 0)))
            line.at++;
        return span_starts(line, ":");
    }
    return false;
}

struct lint lint_file(const struct exporter_plan *plan, const char *path, struct span text)
{
    struct lint lint = {*plan, name_index_make(), json_array()};
    if (is_yaml(path, text))
        lint_manifest(&lint, text);
    else
        lint_counters(&lint, text, 1);
    return lint;
}

void lint_clear(struct lint *lint)
{
    name_index_clear(&lint->index);
    json_decref(lint->problems);
    free(lint->listed_at);
}
