/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/lint.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"

void lint_note(struct lint *lint, enum severity severity, size_t line, const char *format, ...)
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

const struct dcgm_name *lint_look_up(const struct lint *lint, struct span text, struct error *err)
{
    unsigned release = lint->plan.release;
    const struct dcgm_name *name = name_index_find(&lint->index, text);
    if (name && dcgm_name_is_accepted(name, release))
        return name;

    struct field_name typed;
    text_clean(typed.text, sizeof typed.text, text);
    if (!name) {
        error_write(err, "\"%s\" is not a DCGM field; the nearest is %s", typed.text,
                    name_index_nearest(&lint->index, typed.text, release)->spelling.text);
        return NULL;
    }
    const struct dcgm_name *synonym = name_index_synonym(&lint->index, name, release);
    error_write(err, "dcgm-exporter %s does not accept %s", dcgm_release_format(release).text,
                typed.text);
    if (synonym)
        text_append(err->text, sizeof err->text, "; write %s", synonym->spelling.text);
    else if (release < name->since)
        text_append(err->text, sizeof err->text, ", which was added in %s",
                    dcgm_release_format(name->since).text);
    return NULL;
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
