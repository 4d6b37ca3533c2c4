/* SPDX-License-Identifier: Apache-2.0 */
/* Translates NHC's match strings: a glob, a /regular expression/ or a {host list}. Each can be
 * negated by a leading "!". */
#include <stdio.h>
#include <sys/param.h>

#include "base/match.h"
#include "base/text.h"
#include "config/value.h"
#include "nhc/line.h"

enum {
    EXPRESSION_SIZE = 8 * NHC_LINE_MAX
};

static bool is_enclosed(const char *text, char first, char last)
{
    return strlen(text) > 1 && *text == first && text[strlen(text) - 1] == last;
}

/* Returns the length of the [class] that begins here, or 0. */
static size_t class_length(const char *text)
{
    if (*text != '[')
        return 0;
    const char *at = text + 1;
    at += *at == '!' || *at == '^';
    at += *at == ']';
    for (; *at && *at != ']'; at++)
        if (at[0] == '[' && at[1] == ':' && strstr(at, ":]"))
            at = strstr(at, ":]") + 1;
    return *at ? (size_t)(at - text) + 1 : 0;
}

/* Appends the glob as a regular expression. `any` is the expression that matches one byte. */
static void append_glob(char *out, const char *glob, const char *any)
{
    for (const char *at = glob; *at; at += MAX(class_length(at), 1)) {
        bool is_negated = class_length(at) && at[1] == '!';
        if (class_length(at)) {
            text_append(out, EXPRESSION_SIZE, "[%s%.*s", is_negated ? "^" : "",
                        (int)class_length(at) - 1 - is_negated, at + 1 + is_negated);
        } else if (*at == '*' || *at == '?') {
            text_append(out, EXPRESSION_SIZE, "%s%s", any, *at == '*' ? "*" : "");
        } else {
            at += *at == '\\' && at[1];
            text_append(out, EXPRESSION_SIZE, "%s%c", strchr("\\^$.[]|()?*+{}", *at) ? "\\" : "",
                        *at);
        }
    }
}

const char *nhc_match(struct nhc_line *line, const char *match)
{
    static const char *const extended[] = {"?(", "*(", "+(", "@(", "!("};
    const char *body = match + (*match == '!');
    bool is_expression = is_enclosed(body, '/', '/');
    if (is_enclosed(body, '{', '}'))
        nhc_refuse(line, "%.60s is a host list, which only a target can be", body);
    if (is_expression && (strlen(body) == 2 || strstr(body, "\\<") || strstr(body, "\\>")))
        nhc_refuse(line, "%.60s has another meaning in PCRE2", body);
    for (size_t i = 0; !is_expression && i < ARRAY_LEN(extended); i++)
        if (strstr(body, extended[i]))
            nhc_refuse(line, "%.60s is an extended glob; write a /regular expression/", body);
    return match;
}

char *nhc_match_first_word(struct nhc_line *line, const char *match, const char *suffix)
{
    char out[EXPRESSION_SIZE] = "";
    if (*nhc_match(line, match) == '!')
        nhc_refuse(line, "it matches any process except %.60s", match + 1);
    if (!is_enclosed(match, '/', '/')) {
        append_glob(out, match, "\\S");
        return xasprintf("/^%s%s( |$)/", out, suffix);
    }

    const char *end = match + strlen(match) - 1;
    for (const char *at = match + 1; at < end;) {
        size_t length = *at == '\\' ? 2 : MAX(class_length(at), 1);
        if (*at == '$' || *at == '.')
            text_append(out, sizeof out, "%s", *at == '$' ? "(?!\\S)" : "\\S");
        else
            text_append(out, sizeof out, "%.*s", (int)length, at);
        at += length;
    }
    return xasprintf("/^\\S*(%s)/", out);
}

/* Whether the ends of a range differ in width, as in [1-10]. NHC pads to the wider end. */
static bool has_uneven_range(const char *list)
{
    for (const char *at = list; (at = strchr(at, '[')); at++) {
        size_t low = strspn(at + 1, "0123456789");
        if (at[low + 1] == '-' && strspn(at + low + 2, "0123456789") != low)
            return true;
    }
    return false;
}

static char *read_host_list(struct nhc_line *line, struct span list, bool is_negated)
{
    char out[EXPRESSION_SIZE] = "";
    bool in_range = false, nhc_cannot_read = false;
    size_t ranges = 0;
    for (const char *at = list.at; at < list.end; at++) {
        bool begins_term = at == list.at || (at[-1] == ',' && !in_range);
        in_range = *at == '[' || (in_range && *at != ']');
        ranges = (begins_term ? 0 : ranges) + (*at == '[');
        nhc_cannot_read |= (in_range && *at == ',') || ranges > 1 || strchr(" *?!", *at);
        text_append(out, sizeof out, "%s%c", begins_term && is_negated ? "!" : "", *at);
    }
    if (nhc_cannot_read)
        nhc_differ(line, "NHC cannot read this host list, so it skipped some of these nodes. "
                         "sickbay reads it as Slurm does");
    else if (has_uneven_range(out))
        nhc_differ(line, "In NHC, n[1-10] is n01 to n10. In sickbay and Slurm it is n1 to n10");
    return xstrdup(out);
}

static char *read_host_glob(struct nhc_line *line, const char *glob, bool is_negated)
{
    char out[EXPRESSION_SIZE] = "";
    if (is_made_of(glob, NAME_BYTES "*?"))
        return xasprintf("%s%s", is_negated ? "!" : "", glob);
    if (!is_made_of(glob, NAME_BYTES "*?[]!^:,") || (strchr(glob, ',') && !strchr(glob, '[')))
        nhc_refuse(line, "its target is not a glob, /regular expression/ or {host list}");
    if (match_hosts_is_valid(glob))
        nhc_differ(line, "Outside braces, [...] matches one character, as in NHC. For a range "
                         "of numbers, write {n[01-20]}");
    append_glob(out, glob, ".");
    return xasprintf("%s/^%s$/", is_negated ? "!" : "", out);
}

void nhc_read_target(struct nhc_line *line, const char *target)
{
    static const struct setting nodes = {GROUP_NODES, TYPE_HOSTS};
    bool is_negated = *target == '!';
    const char *body = target + is_negated;
    if (strcmp(target, "*") == 0)
        return;

    if (is_enclosed(body, '{', '}'))
        line->nodes =
            read_host_list(line, (struct span){body + 1, body + strlen(body) - 1}, is_negated);
    else if (is_enclosed(body, '/', '/'))
        line->nodes = xstrdup(nhc_match(line, target));
    else
        line->nodes = read_host_glob(line, body, is_negated);

    json_auto_t *value = NULL;
    struct error err;
    if (value_parse(&nodes, line->nodes, &value, &err) < 0)
        nhc_refuse(line, "for its target, %s", err.text);
    nhc_differ(line, "A target is compared with the setting node, both in full and up to its first "
                     "dot. NHC used the kernel's full host name");
}

bool nhc_targets_are_disjoint(const char *first, const char *second)
{
    size_t length = MIN(strspn(first, NAME_BYTES), strspn(second, NAME_BYTES));
    return !strchr(first, ',') && !strchr(second, ',') && strncmp(first, second, length) != 0;
}
