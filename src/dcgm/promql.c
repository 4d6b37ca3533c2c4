/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/promql.h"

#include <errno.h>

#include "base/text.h"

enum {
    DEPTH_MAX = 128,
};

struct scan {
    struct span rest;
    struct span over_time[DEPTH_MAX + 1]; /* one for each open parenthesis */
    size_t depth;
    void (*on_use)(void *context, const struct metric_use *use);
    void *context;
    struct error *err;
};

static bool is_among(struct span word, const char *const *words)
{
    char text[32];
    text_copy(text, sizeof text, word);
    return text_index(words, text) >= 0;
}

static bool takes_range(struct span function)
{
    static const char *const names[] = {"rate",   "irate", "increase", "resets",         "delta",
                                        "idelta", "deriv", "changes",  "predict_linear", NULL};
    return is_among(function, names) || span_find(function, "_over_time");
}

static bool takes_labels(struct span keyword)
{
    static const char *const names[] = {"by",         "without",     "on", "ignoring",
                                        "group_left", "group_right", NULL};
    return is_among(keyword, names);
}

static void skip_space(struct span *text)
{
    for (;;) {
        span_skip_blanks(text);
        if (span_starts(*text, "#"))
            span_take_field(text, '\n');
        else if (!span_take(text, "\n"))
            return;
    }
}

static struct span take_word(struct span *text)
{
    struct span word = {text->at, text->at};
    while (word.end < text->end &&
           (is_letter(*word.end) || is_digit(*word.end) || *word.end == '_' || *word.end == ':'))
        word.end++;
    text->at = word.end;
    return word;
}

static bool at_string(struct span text)
{
    return span_starts(text, "\"") || span_starts(text, "'") || span_starts(text, "`");
}

static int take_string(struct scan *scan, struct span *out)
{
    struct span *rest = &scan->rest;
    char quote = *rest->at++;
    for (const char *start = rest->at; !span_empty(*rest); rest->at++) {
        if (*rest->at == quote) {
            *out = (struct span){start, rest->at++};
            return 0;
        }
        if (*rest->at == '\\' && quote != '`' && span_len(*rest) > 1)
            rest->at++;
    }
    return error_set(scan->err, -EINVAL, "a %c is never closed", quote);
}

static void report(const struct scan *scan, struct span name, bool compared)
{
    scan->on_use(scan->context, &(struct metric_use){name, scan->over_time[scan->depth], compared});
}

/* A pattern with parentheses is skipped, because its alternatives are only parts of names. */
static void report_alternatives(const struct scan *scan, struct span pattern)
{
    if (span_find(pattern, "("))
        return;
    while (!span_empty(pattern)) {
        struct span choice = span_take_field(&pattern, '|'), name = take_word(&choice);
        if (!span_empty(name) && span_empty(choice))
            report(scan, name, false);
    }
}

/* Call this after the "{". */
static int take_matchers(struct scan *scan)
{
    struct span *rest = &scan->rest;
    bool names_metric = false;
    for (skip_space(rest); !span_take(rest, "}"); skip_space(rest)) {
        struct span word = take_word(rest), value;
        if (!span_empty(word)) {
            skip_space(rest);
            names_metric = span_equals(word, "__name__") && span_starts(*rest, "=");
        } else if (span_empty(*rest)) {
            return error_set(scan->err, -EINVAL, "a { is never closed");
        } else if (!at_string(*rest)) {
            rest->at++;
        } else if (take_string(scan, &value) < 0) {
            return -EINVAL;
        } else if (names_metric) {
            report_alternatives(scan, value);
        }
    }
    return 0;
}

static int take_selector(struct scan *scan, struct span name)
{
    struct span *rest = &scan->rest;
    if (span_take(rest, "{") && take_matchers(scan) < 0)
        return -EINVAL;
    skip_space(rest);
    report(scan, name,
           span_starts(*rest, ">") || span_starts(*rest, "==") || span_starts(*rest, "!="));
    return 0;
}

/* Call this after the "(". `function` may be empty. */
static int enter(struct scan *scan, struct span function)
{
    if (takes_labels(function))
        return span_take_through(&scan->rest, ")")
                   ? 0
                   : error_set(scan->err, -EINVAL, "a ( is never closed");
    if (scan->depth == DEPTH_MAX)
        return error_set(scan->err, -EINVAL, "nested deeper than %d levels", DEPTH_MAX);
    scan->over_time[scan->depth + 1] =
        takes_range(function) ? function : scan->over_time[scan->depth];
    scan->depth++;
    return 0;
}

static int take_token(struct scan *scan)
{
    struct span *rest = &scan->rest, word = take_word(rest);
    skip_space(rest);
    if (span_take(rest, "("))
        return enter(scan, word);
    if (!span_empty(word))
        return take_selector(scan, word);
    if (span_take(rest, "{"))
        return take_matchers(scan);
    if (at_string(*rest))
        return take_string(scan, &word);
    if (*rest->at++ != ')')
        return 0;
    if (!scan->depth)
        return error_set(scan->err, -EINVAL, "a ) has no matching (");
    scan->depth--;
    return 0;
}

int promql_scan(struct span expression, void (*on_use)(void *context, const struct metric_use *use),
                void *context, struct error *err)
{
    struct scan scan = {
        expression, {span_of("")}, .on_use = on_use, .context = context, .err = err};
    for (skip_space(&scan.rest); !span_empty(scan.rest); skip_space(&scan.rest))
        if (take_token(&scan) < 0)
            return -EINVAL;
    return scan.depth ? error_set(err, -EINVAL, "a ( is never closed") : 0;
}
