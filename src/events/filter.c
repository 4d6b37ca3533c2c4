/* SPDX-License-Identifier: Apache-2.0 */
#include "events/filter.h"

#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/pattern.h"
#include "events/selector.h"

#define REGEX_SYMBOLS ":_#=@/;,- ^$?*+.|[]{}"

/* CloudWatch's regular expressions are a small subset of PCRE2's. The rest is refused here too. */
struct regex {
    struct pattern *pattern;
    pthread_mutex_t lock; /* a pattern stores its last match, so it is not thread-safe */
};

/* The right side of a test: text, a number or a regex. */
struct operand {
    char *text;                /* without its wildcards; NULL for a regular expression */
    bool quoted;               /* so a string is compared as text, even if it looks like a number */
    bool open_start, open_end; /* it began or ended with a wildcard */
    bool numeric;
    long double number; /* wide enough for any of JSON's integers */
    struct regex *regex;
};

/* Returns the length of the character or escape at `at`, or 0 if CloudWatch does not allow it. */
static size_t atom_length(const char *at)
{
    if (*at != '\\')
        return is_letter(*at) || is_digit(*at) || strchr(REGEX_SYMBOLS, *at);
    if (at[1] == 'x')
        return isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3]) ? 4 : 0;
    return at[1] && strchr("dDsSwW\\" REGEX_SYMBOLS, at[1]) ? 2 : 0;
}

static const char *bad_atom_message(const char *at)
{
    if (*at == '(' || *at == ')')
        return "a regex may have no parentheses; match them with \\x28 and \\x29";
    if (*at == '\\')
        return "a regex's escapes are \\d \\D \\s \\S \\w \\W, \\xhh, and \\ before an operator";
    return "a regex needs this character written as \\xhh";
}

/* Copies up to the closing %. PCRE2 before 10.43 needs "{,3}" written as "{0,3}". */
static int translate_regex(struct cursor *cursor, char *out)
{
    const char *at = cursor->rest.at;
    for (size_t length = 0; *at != '%'; at += length) {
        if (!*at)
            return cursor_fail(cursor, cursor->rest.at - 1, "this % is not closed");
        length = atom_length(at);
        if (!length)
            return cursor_fail(cursor, at, bad_atom_message(at));
        out = mempcpy(out, at, length);
        if (at[0] == '{' && at[1] == ',' && at[2 + strspn(at + 2, "0123456789")] == '}')
            *out++ = '0';
    }
    cursor->rest.at = at + 1;
    return 0;
}

/* The cursor is just past the opening %. */
static int parse_regex(struct cursor *cursor, struct regex **out)
{
    const char *opening = cursor->rest.at - 1;
    AUTO_FREE char *expression = xcalloc(span_len(cursor->rest) + 1, 2);
    int rc = translate_regex(cursor, expression);
    if (rc < 0)
        return rc;

    struct pattern *pattern = NULL;
    struct error why;
    if (pattern_compile_search(expression, &pattern, &why) < 0)
        return cursor_fail(cursor, opening, why.text);
    *out = xcalloc(1, sizeof **out);
    **out = (struct regex){pattern, PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

/* A search that exceeds its limit finds nothing. */
static bool regex_finds(struct regex *regex, struct span text)
{
    pthread_mutex_lock(&regex->lock);
    int rc = pattern_match(regex->pattern, text);
    pthread_mutex_unlock(&regex->lock);
    return rc > 0;
}

static bool skip_digits(const char **at)
{
    size_t count = strspn(*at, "0123456789");
    *at += count;
    return count > 0;
}

/* Stricter than strtod(), which also takes "0x1f", "inf" and leading blanks. */
static bool parse_number(const char *text, long double *out)
{
    const char *at = text + (*text == '-' || *text == '+');
    if (!skip_digits(&at))
        return false;
    bool whole = !*at;
    if (*at == '.' && (at++, !skip_digits(&at)))
        return false;
    if ((*at | 0x20) == 'e' && (at += 1 + (at[1] == '-' || at[1] == '+'), !skip_digits(&at)))
        return false;
    /* A fraction is parsed as a double, as jansson does, so that 0.1 equals the event's 0.1. */
    *out = whole ? strtold(text, NULL) : strtod(text, NULL);
    return !*at && isfinite(*out);
}

bool filter_number(const json_t *value, long double *out)
{
    if (json_is_string(value))
        return parse_number(json_string_value(value), out);
    *out = json_is_integer(value) ? (long double)json_integer_value(value) : json_real_value(value);
    return json_is_number(value);
}

static int parse_quoted(struct operand *operand, struct cursor *cursor)
{
    const char *at = cursor->rest.at;
    char *out = operand->text = xcalloc(span_len(cursor->rest) + 1, 1);
    for (; *at != '"'; at++) {
        if (!*at)
            return cursor_fail(cursor, cursor->rest.at - 1, "this quotation mark is not closed");
        at += *at == '\\' && (at[1] == '"' || at[1] == '\\');
        *out++ = *at;
    }
    cursor->rest.at = at + 1;
    operand->quoted = true;
    return 0;
}

static int parse_bare(struct operand *operand, struct cursor *cursor)
{
    struct span word = cursor_take_word(cursor, "_-.*+");
    if (span_empty(word))
        return cursor_expected(cursor, "a number, \"text\" or %regex%");
    if (!strchr(" \t\r\n&|)}", *word.end))
        return cursor_fail(cursor, word.end, "text with this character needs double quotes");
    operand->text = xasprintf("%.*s", SPAN_ARGS(word));
    return 0;
}

static void take_wildcards(struct operand *operand)
{
    struct span text = span_of(operand->text);
    operand->open_start = span_take(&text, "*");
    operand->open_end = !span_empty(text) && text.end[-1] == '*';
    text.end -= operand->open_end;
    memmove(operand->text, text.at, span_len(text));
    operand->text[span_len(text)] = '\0';
}

/* Call operand_clear() afterwards, also after an error. */
static int parse_operand(struct operand *operand, struct cursor *cursor)
{
    if (cursor_take(cursor, "%"))
        return parse_regex(cursor, &operand->regex);

    int rc =
        cursor_take(cursor, "\"") ? parse_quoted(operand, cursor) : parse_bare(operand, cursor);
    if (rc < 0)
        return rc;
    operand->numeric = parse_number(operand->text, &operand->number);
    take_wildcards(operand);
    return 0;
}

static void operand_clear(struct operand *operand)
{
    free(operand->text);
    if (operand->regex)
        pattern_free(operand->regex->pattern);
    free(operand->regex);
    *operand = (struct operand){0};
}

static bool text_matches(const struct operand *operand, struct span text)
{
    if (operand->regex)
        return regex_finds(operand->regex, text);

    size_t length = strlen(operand->text);
    if (operand->open_start && operand->open_end)
        return !length || span_find(text, operand->text);
    if (operand->open_start && span_len(text) > length)
        text.at = text.end - length;
    return operand->open_end ? span_starts(text, operand->text) : span_equals(text, operand->text);
}

/* `value` is a string or a number. Any thread may call it. */
static bool operand_equals(const struct operand *operand, const json_t *value)
{
    const char *text = json_string_value(value);
    long double number = 0;
    if (operand->numeric && !(operand->quoted && text) && filter_number(value, &number))
        return number == operand->number;
    if (text)
        return text_matches(operand, (struct span){text, text + json_string_length(value)});

    char digits[40];
    size_t length =
        json_dumpb(value, digits, sizeof digits, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return text_matches(operand, (struct span){digits, digits + length});
}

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

static int parse_right_side(struct filter *filter, struct term *term, struct cursor *cursor)
{
    cursor_skip_space(cursor);
    const char *at = cursor->rest.at;
    int rc = parse_operand(&term->operand, cursor);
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
    return operators[term->test].second ? 0 : parse_right_side(filter, term, cursor);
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
    struct cursor cursor = {text, span_of(text), err};
    int rc = parse_pattern(filter, &cursor);
    if (rc == 0)
        *out = STEAL(filter);
    return rc;
}

static bool passes_by_size(const struct term *term, const json_t *value)
{
    long double number = 0;
    if (!filter_number(value, &number))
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
