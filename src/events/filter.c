/* SPDX-License-Identifier: Apache-2.0 */
#include "events/filter.h"

#include <stdlib.h>

#include "events/operand.h"
#include "events/selector.h"

enum test {
    TEST_AT_MOST,
    TEST_AT_LEAST,
    TEST_BELOW,
    TEST_ABOVE,
    TEST_DIFFERS,
    TEST_EQUALS,
    TEST_NULL,
    TEST_TRUE,
    TEST_FALSE,
    TEST_ABSENT,
};

/* Tried in this order, so "<=" comes before "<". */
static const struct {
    const char *first, *second;
} operators[] = {
    [TEST_AT_MOST] = {"<="},        [TEST_AT_LEAST] = {">="},
    [TEST_BELOW] = {"<"},           [TEST_ABOVE] = {">"},
    [TEST_DIFFERS] = {"!="},        [TEST_EQUALS] = {"="},
    [TEST_NULL] = {"IS", "NULL"},   [TEST_TRUE] = {"IS", "TRUE"},
    [TEST_FALSE] = {"IS", "FALSE"}, [TEST_ABSENT] = {"NOT", "EXISTS"},
};

/* One test of a pattern, in written order. `next` is the index of the next term, or a verdict. */
struct term {
    struct selector selector;
    enum test test;
    struct operand operand;
    int next[2]; /* [0] if the test fails, [1] if it passes */
};

enum {
    VERDICT_NO = -1,
    VERDICT_YES = -2,
};

struct filter {
    struct term *terms;
    int count;
    unsigned regexes, wildcards;
};

static bool take_operator(struct cursor *cursor, enum test test)
{
    struct cursor ahead = *cursor;
    if (!cursor_take(&ahead, operators[test].first))
        return false;
    if (operators[test].second) {
        const char *gap = ahead.rest.at;
        cursor_skip_space(&ahead);
        if (ahead.rest.at == gap ||
            !span_equals(cursor_take_word(&ahead, "_"), operators[test].second))
            return false;
    }
    *cursor = ahead;
    return true;
}

static int parse_operand(struct filter *filter, struct term *term, struct cursor *cursor)
{
    cursor_skip_space(cursor);
    const char *at = cursor->rest.at;
    int rc = operand_parse(&term->operand, cursor);
    if (rc < 0)
        return rc;
    if (term->test < TEST_DIFFERS && (!term->operand.numeric || term->operand.quoted))
        return cursor_fail(cursor, at, "only a number can be compared by size");
    if (term->operand.regex && ++filter->regexes > FILTER_REGEXES_MAX)
        return cursor_fail(cursor, at, "a pattern may have only 2 regexes");
    return 0;
}

static int parse_test(struct filter *filter, struct cursor *cursor)
{
    filter->terms = xgrow(filter->terms, (size_t)filter->count, sizeof *filter->terms);
    struct term *term = &filter->terms[filter->count++];
    *term = (struct term){.next = {VERDICT_NO, VERDICT_YES}};

    int rc = selector_parse(&term->selector, cursor);
    if (rc < 0)
        return rc;
    if (term->selector.wildcard && ++filter->wildcards > FILTER_WILDCARDS_MAX)
        return cursor_fail(cursor, term->selector.wildcard,
                           "a pattern may have only 3 wildcard selectors");

    cursor_skip_space(cursor);
    while (!take_operator(cursor, term->test))
        if (++term->test == ARRAY_LEN(operators))
            return cursor_expected(cursor,
                                   "= != < <= > >=, IS NULL, IS TRUE, IS FALSE or NOT EXISTS");
    return operators[term->test].second ? 0 : parse_operand(filter, term, cursor);
}

/* From term `first` on, replaces each jump to `verdict` with a jump to the term parsed next. */
static void continue_from(struct filter *filter, int first, int verdict)
{
    for (struct term *term = &filter->terms[first]; term < &filter->terms[filter->count]; term++)
        for (size_t i = 0; i < ARRAY_LEN(term->next); i++)
            if (term->next[i] == verdict)
                term->next[i] = filter->count;
}

/* Parses up to and including `closing`. The limit on a pattern's length bounds the recursion. */
// NOLINTNEXTLINE(misc-no-recursion)
static int parse_group(struct filter *filter, struct cursor *cursor, const char *closing)
{
    int group = filter->count, conjunction = group;
    for (;;) {
        int rc = cursor_take(cursor, "(") ? parse_group(filter, cursor, ")")
                                          : parse_test(filter, cursor);
        if (rc < 0 || cursor_take(cursor, closing))
            return rc;

        if (cursor_take(cursor, "&&")) {
            continue_from(filter, conjunction, VERDICT_YES);
        } else if (cursor_take(cursor, "||")) {
            continue_from(filter, group, VERDICT_NO);
            conjunction = filter->count;
        } else {
            return cursor_expected(cursor, *closing == ')' ? "&&, || or )" : "&&, || or }");
        }
    }
}

static int parse_pattern(struct filter *filter, struct cursor *cursor)
{
    if (span_len(cursor->rest) > FILTER_LENGTH_MAX)
        return cursor_fail(cursor, cursor->start + FILTER_LENGTH_MAX,
                           "a pattern may have only 1024 bytes");
    if (cursor_take(cursor, "{")) {
        int rc = parse_group(filter, cursor, "}");
        if (rc < 0)
            return rc;
        cursor_skip_space(cursor);
    }
    if (span_empty(cursor->rest))
        return 0;
    return cursor_expected(cursor, filter->count ? "nothing after }"
                                                 : "a JSON pattern such as { $.level = ERROR }");
}

int filter_compile(const char *text, struct filter **out, struct error *err)
{
    AUTO(filter_free) struct filter *filter = xcalloc(1, sizeof *filter);
    struct cursor cursor = cursor_at(text, err);
    int rc = parse_pattern(filter, &cursor);
    if (rc == 0)
        *out = STEAL(filter);
    return rc;
}

static bool passes_by_size(const struct term *term, const json_t *value)
{
    long double number = 0;
    if (!number_of(value, &number))
        return false;
    if (number == term->operand.number)
        return term->test == TEST_AT_MOST || term->test == TEST_AT_LEAST;
    return (number < term->operand.number) ==
           (term->test == TEST_BELOW || term->test == TEST_AT_MOST);
}

static bool passes(const void *context, const json_t *value)
{
    const struct term *term = context;
    switch (term->test) {
    case TEST_EQUALS:
    case TEST_DIFFERS:
        return (json_is_string(value) || json_is_number(value)) &&
               operand_equals(&term->operand, value) == (term->test == TEST_EQUALS);
    case TEST_NULL:
        return json_is_null(value);
    case TEST_TRUE:
        return json_is_true(value);
    case TEST_FALSE:
        return json_is_false(value);
    default:
        return passes_by_size(term, value);
    }
}

static bool holds(const struct term *term, const json_t *event)
{
    if (term->test == TEST_ABSENT)
        return !selector_find(&term->selector, event, NULL, NULL);
    return selector_find(&term->selector, event, passes, term) != NULL;
}

bool filter_matches(const struct filter *filter, const json_t *event)
{
    if (!json_is_object(event))
        return false;
    int at = filter->count ? 0 : VERDICT_YES;
    while (at >= 0)
        at = filter->terms[at].next[holds(&filter->terms[at], event)];
    return at == VERDICT_YES;
}

bool filter_has_regex(const struct filter *filter)
{
    return filter->regexes > 0;
}

void filter_free(struct filter **filter)
{
    if (!*filter)
        return;
    for (int i = 0; i < (*filter)->count; i++) {
        selector_clear(&(*filter)->terms[i].selector);
        operand_clear(&(*filter)->terms[i].operand);
    }
    free((*filter)->terms);
    free(STEAL(*filter));
}
