/* SPDX-License-Identifier: Apache-2.0 */
#include "events/operand.h"

#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/pattern.h"

#define REGEX_SYMBOLS ":_#=@/;,- ^$?*+.|[]{}"

/* CloudWatch's regular expressions are a small subset of PCRE2's. The rest is refused here too. */
struct regex {
    struct pattern *pattern;
    pthread_mutex_t lock; /* a pattern stores its last match, so it is not thread-safe */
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

bool number_of(const json_t *value, long double *out)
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

int operand_parse(struct operand *operand, struct cursor *cursor)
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

void operand_clear(struct operand *operand)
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

bool operand_equals(const struct operand *operand, const json_t *value)
{
    const char *text = json_string_value(value);
    long double number = 0;
    if (operand->numeric && !(operand->quoted && text) && number_of(value, &number))
        return number == operand->number;
    if (text)
        return text_matches(operand, (struct span){text, text + json_string_length(value)});

    char digits[40];
    size_t length =
        json_dumpb(value, digits, sizeof digits, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return text_matches(operand, (struct span){digits, digits + length});
}
