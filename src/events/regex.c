/* SPDX-License-Identifier: Apache-2.0 */
#include "events/regex.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/pattern.h"

#define SYMBOLS ":_#=@/;,- ^$?*+.|[]{}"

struct regex {
    struct pattern *pattern;
    pthread_mutex_t lock; /* a pattern stores its last match, so it is not thread-safe */
};

/* Returns the length of the character or escape at `at`, or 0 if CloudWatch does not allow it. */
static size_t atom_length(const char *at)
{
    if (*at != '\\')
        return is_letter(*at) || is_digit(*at) || strchr(SYMBOLS, *at);
    if (at[1] == 'x')
        return isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3]) ? 4 : 0;
    return at[1] && strchr("dDsSwW\\" SYMBOLS, at[1]) ? 2 : 0;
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
static int translate(struct cursor *cursor, char *out)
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

int regex_parse(struct cursor *cursor, struct regex **out)
{
    const char *opening = cursor->rest.at - 1;
    AUTO_FREE char *expression = xcalloc(span_len(cursor->rest) + 1, 2);
    int rc = translate(cursor, expression);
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

bool regex_finds(struct regex *regex, struct span text)
{
    pthread_mutex_lock(&regex->lock);
    int rc = pattern_match(regex->pattern, text);
    pthread_mutex_unlock(&regex->lock);
    return rc > 0;
}

void regex_free(struct regex *regex)
{
    if (regex)
        pattern_free(regex->pattern);
    free(regex);
}
