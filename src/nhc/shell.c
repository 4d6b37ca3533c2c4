/* SPDX-License-Identifier: Apache-2.0 */
/* Splits and quotes shell words. Only the shell's quoting rules are supported. */
#include <stdio.h>

#include "base/text.h"
#include "nhc/line.h"

static bool is_in(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool is_expansion(const char *at, char quote)
{
    if (*at != '$')
        return *at == '`';
    return is_letter(at[1]) || is_digit(at[1]) || is_in(at[1], "_{([@*#?-$!") ||
           (!quote && is_in(at[1], "'\""));
}

/* As in /scratch{1,2} or n{1..4}. */
static bool is_brace_list(const char *at)
{
    struct span inside = {at, at + strcspn(at, "} ")};
    return *at == '{' && *inside.end == '}' && (span_find(inside, ",") || span_find(inside, ".."));
}

static bool is_end(const char *at)
{
    at += *at == ';';
    at += strspn(at, " ");
    return !*at || *at == '#';
}

/* Copies one word to `word` without its quotes, and returns where it ends in the line. */
static const char *take_word(struct nhc_line *line, const char *start, char *word)
{
    char quote = '\0';
    const char *at = start;
    for (; *at && (quote || (*at != ' ' && !(*at == ';' && is_end(at)))); at++) {
        if (quote ? *at == quote : is_in(*at, "'\""))
            quote = (char)(quote ? '\0' : *at);
        else if (quote != '\'' && *at == '\\' && (quote ? is_in(at[1], "$`\"\\") : at[1]))
            *word++ = *++at;
        else if (quote != '\'' && is_expansion(at, quote))
            nhc_refuse(line, "it needs the shell to expand %.40s; write the value itself", at);
        else if (!quote && (is_brace_list(at) || (*at == '~' && at == start)))
            nhc_refuse(line, "it needs the shell to expand %.40s; write it in full", at);
        else if (!quote && is_in(*at, ";&|<>()"))
            nhc_refuse(line,
                       "it is shell code, with %c in it. If it tests something, make it an "
                       "entry of commands",
                       *at);
        else
            *word++ = *at;
    }
    *word = '\0';
    if (quote)
        nhc_refuse(line, "a %c is not closed", quote);
    return at;
}

void nhc_split(struct nhc_line *line, const char *command)
{
    AUTO_FREE char *word = xstrdup(command);
    line->words = xcalloc(strlen(command) / 2 + 2, sizeof *line->words);
    while (!is_end(command += strspn(command, " "))) {
        command = take_word(line, command, word);
        line->words[line->count++] = xstrdup(word);
    }
    if (!line->count)
        nhc_refuse(line, "it has no check");
}

static bool is_plain(const char *word)
{
    const char *at = word;
    while (is_letter(*at) || is_digit(*at) || is_in(*at, "-_./:,+@"))
        at++;
    return *word && !*at;
}

char *nhc_quote(char *const *words)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&text, &length));
    for (char *const *word = words; *word; word++) {
        const char *quote = is_plain(*word) ? "" : "'";
        fprintf(out, "%s%s", word == words ? "" : " ", quote);
        for (const char *at = *word; *at; at++)
            fprintf(out, "%s%c", *at == '\'' ? "'\\'" : "", *at);
        fputs(quote, out);
    }
    fclose(out);
    return xcheck(text);
}
