/* SPDX-License-Identifier: Apache-2.0 */
#include "base/match.h"

#include <fnmatch.h>

#include "base/pattern.h"
#include "base/text.h"

enum {
    NAME_LENGTH_MAX = 255,
    LINE_SIZE = 4096,
};

static bool is_expression(struct span pattern)
{
    return span_len(pattern) > 2 && *pattern.at == '/' && pattern.end[-1] == '/';
}

/* Returns NULL unless it is a valid /regular expression/. It is anchored, because in a search PCRE2
 * may restart its step count at each position. */
static struct pattern *compile(struct span pattern)
{
    if (!is_expression(pattern))
        return NULL;
    AUTO_FREE char *anywhere =
        xasprintf("(?s:.*?)(?:%.*s)", (int)span_len(pattern) - 2, pattern.at + 1);
    struct pattern *compiled = NULL;
    pattern_compile(anywhere, &compiled, &(struct error){""});
    return compiled;
}

bool match_is_valid(const char *pattern)
{
    struct span rest = span_of(pattern + (*pattern == '!'));
    struct pattern *compiled = compile(rest);
    bool is_valid = compiled || (!span_empty(rest) && !is_expression(rest));
    pattern_free(compiled);
    return is_valid;
}

static bool match_parts(const char *pattern, struct span text, char separator)
{
    bool is_negated = *pattern == '!', found = false;
    struct pattern *compiled = compile(span_of(pattern + is_negated));
    do {
        char part[LINE_SIZE];
        text_copy(part, sizeof part, span_take_field(&text, separator));
        found = compiled ? pattern_match(compiled, span_of(part)) > 0
                         : fnmatch(pattern + is_negated, part, 0) == 0;
    } while (!found && !span_empty(text));
    pattern_free(compiled);
    return found != is_negated;
}

bool match_text(const char *pattern, const char *text)
{
    return match_parts(pattern, span_of(text), '\0');
}

bool match_lines(const char *pattern, struct span text)
{
    return match_parts(pattern, text, '\n');
}

static struct span take_term(struct span *list)
{
    struct span term = {list->at, list->at};
    for (bool in_range = false; term.end < list->end && (in_range || *term.end != ','); term.end++)
        in_range = *term.end == '[' || (in_range && *term.end != ']');
    list->at = term.end + (term.end < list->end);
    return span_trim(term);
}

/* Takes "7" or "01-20". A number has at least as many digits as the first is written with. */
static bool take_range(struct span *ranges, uint64_t *low, uint64_t *high, size_t *width)
{
    struct span range = span_trim(span_take_field(ranges, ','));
    const char *start = range.at;
    if (!span_take_number(&range, low))
        return false;
    *width = (size_t)(range.at - start);
    *high = *low;
    return span_empty(range) ||
           (span_take(&range, "-") && span_to_number(range, high) && *low <= *high);
}

static bool ranges_have(struct span ranges, struct span digits)
{
    uint64_t low = 0, high = 0, number = 0;
    size_t width = 0;
    if (!span_to_number(digits, &number))
        return false;
    while (take_range(&ranges, &low, &high, &width))
        if (number >= low && number <= high &&
            (span_len(digits) == width || (span_len(digits) > width && *digits.at != '0')))
            return true;
    return false;
}

/* Tracks every position in the name that the term so far can reach, so that it never backtracks. */
static bool term_matches(struct span term, struct span name)
{
    size_t length = span_len(name);
    bool reached[NAME_LENGTH_MAX + 1] = {true};
    while (!span_empty(term)) {
        char symbol = *term.at++;
        struct span ranges = symbol == '[' ? span_take_field(&term, ']') : span_of("");
        bool next[NAME_LENGTH_MAX + 1] = {false};
        for (size_t from = 0; from <= length; from++) {
            for (size_t to = from; reached[from] && to <= length; to++) {
                if (symbol == '[')
                    next[to] |= ranges_have(ranges, (struct span){name.at + from, name.at + to});
                else
                    next[to] |= symbol == '*' ||
                                (to == from + 1 && (symbol == '?' || symbol == name.at[from]));
            }
        }
        memcpy(reached, next, sizeof next);
    }
    return reached[length];
}

static bool term_is_valid(struct span term)
{
    span_take(&term, "!");
    bool is_valid = !span_empty(term);
    while (is_valid && !span_empty(term)) {
        char symbol = *term.at++;
        if (symbol != '[') {
            is_valid = is_letter(symbol) || is_digit(symbol) || strchr("-_.*?", symbol);
            continue;
        }
        is_valid = span_find(term, "]");
        struct span ranges = span_take_field(&term, ']');
        do
            is_valid &= take_range(&ranges, &(uint64_t){0}, &(uint64_t){0}, &(size_t){0});
        while (!span_empty(ranges));
    }
    return is_valid;
}

bool match_hosts_is_valid(const char *pattern)
{
    if (is_expression(span_of(pattern + (*pattern == '!'))))
        return match_is_valid(pattern);
    bool is_valid = *pattern;
    for (struct span list = span_of(pattern); !span_empty(list);)
        is_valid &= term_is_valid(take_term(&list));
    return is_valid;
}

bool match_host(const char *pattern, const char *name)
{
    struct span whole = span_head(span_of(name), NAME_LENGTH_MAX), rest = whole;
    struct span short_name = span_take_field(&rest, '.');
    if (is_expression(span_of(pattern + (*pattern == '!')))) {
        AUTO_FREE char *both = xasprintf("%s\n%.*s", name, SPAN_ARGS(short_name));
        return match_lines(pattern, span_of(both));
    }

    bool has_inclusions = false, is_included = false;
    for (struct span list = span_of(pattern); !span_empty(list);) {
        struct span term = take_term(&list);
        bool excludes = span_take(&term, "!");
        bool matches = term_matches(term, whole) || term_matches(term, short_name);
        if (excludes && matches)
            return false;
        has_inclusions |= !excludes;
        is_included |= matches;
    }
    return is_included || !has_inclusions;
}
