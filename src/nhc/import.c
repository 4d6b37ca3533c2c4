/* SPDX-License-Identifier: Apache-2.0 */
#include "nhc/import.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "nhc/line.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
    struct span rest;
    char newline;
    size_t number;
    bool is_in_comment; /* NHC continues a comment that ends with a backslash */
    bool has_checks;
    struct nhc_line *lines;
    size_t count;
};

static void reader_clear(struct reader *reader)
{
    for (size_t i = 0; i < reader->count; i++)
        nhc_line_clear(&reader->lines[i]);
    free(reader->lines);
}

static struct span take_row(struct reader *reader)
{
    struct span row = span_take_field(&reader->rest, reader->newline);
    span_take(&row, BYTE_ORDER_MARK);
    row.end -= !span_empty(row) && row.end[-1] == '\r';
    reader->number++;
    return row;
}

/* NHC reads a line with the shell's `read`, which removes one level of backslashes and joins
 * continued rows. NHC then evaluates the line unquoted, so repeated blanks become one space. */
static void read_text(struct reader *reader, struct span row, struct nhc_line *line)
{
    char text[NHC_LINE_MAX + 1];
    size_t length = 0;
    while (!span_empty(row)) {
        bool is_escaped = span_take(&row, "\\");
        if (span_empty(row)) {
            row = take_row(reader);
            continue;
        }
        char byte = *row.at++;
        if (is_escaped && byte != '\\')
            nhc_differ(line, "NHC drops a single backslash, even within quotes, so it is dropped "
                             "here too. To keep a backslash, write two");
        if (!byte)
            nhc_refuse(line, "it contains a NUL byte");
        else if (length == NHC_LINE_MAX)
            nhc_refuse(line, "it is longer than the limit of %d bytes", NHC_LINE_MAX);
        else if (!is_blank(byte))
            text[length++] = byte;
        else if (length && text[length - 1] != ' ')
            text[length++] = ' ';
    }
    line->text = xasprintf("%.*s", SPAN_ARGS(span_trim((struct span){text, text + length})));
    if (span_empty(reader->rest) && reader->rest.end[-1] != reader->newline)
        nhc_differ(line, "NHC never ran it, because no newline ends it. sickbay applies it");
}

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

/* Splits the command into `words`, by the shell's quoting rules. Refuses expansions and shell
 * operators. */
static void split_words(struct nhc_line *line, const char *command)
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

static void translate(struct reader *reader, struct nhc_line *line)
{
    const char *bars = strstr(line->text, "||");
    reader->has_checks |= strstr(line->text, "check_") != NULL;
    if (!bars) {
        nhc_refuse(line, "%s, so NHC never ran it. Write TARGET || CHECK",
                   strchr(line->text, '|') ? "it has | for ||" : "it has no target");
        return;
    }

    AUTO_FREE char *target =
        xasprintf("%.*s", SPAN_ARGS(span_trim((struct span){line->text, bars})));
    if (!*target)
        nhc_refuse(line, "it has no target, so NHC never ran it. Write * for every node");
    nhc_read_target(line, target);
    split_words(line, bars + 2);
    if (line->count)
        nhc_translate(line);
}

static int read_lines(struct reader *reader, struct error *err)
{
    while (!span_empty(reader->rest)) {
        struct span row = take_row(reader);
        bool was_in_comment = reader->is_in_comment;
        bool is_comment = span_starts(span_trim(row), "#");
        reader->is_in_comment = is_comment && row.end[-1] == '\\';
        if (is_comment || span_empty(span_trim(row)))
            continue;
        if (reader->count == NHC_LINES_MAX)
            return error_set(err, -EFBIG, "it exceeds the limit of %d lines, not counting comments",
                             NHC_LINES_MAX);

        reader->lines = xgrow(reader->lines, reader->count, sizeof *reader->lines);
        struct nhc_line *line = &reader->lines[reader->count++];
        *line = (struct nhc_line){reader->number, .settings = json_object(),
                                  .differences = json_object()};
        if (was_in_comment)
            nhc_differ(line, "NHC never ran it, because the comment above ends with a backslash. "
                             "sickbay applies it");
        read_text(reader, row, line);
        translate(reader, line);
    }
    return 0;
}

static void add_to_summary(struct nhc_import *import, const struct nhc_line *line)
{
    if (nhc_is_refused(line)) {
        char text[160];
        text_clean(text, sizeof text, span_of(line->text));
        json_array_append_new(import->left_out,
                              json_pack("{sI ss ss}", "line", (json_int_t)line->number, "text",
                                        text, "why", error_printable(&line->refusal).text));
        return;
    }

    const char *sentence;
    json_t *unused;
    import->translated++;
    json_object_foreach (line->differences, sentence, unused) {
        if (!json_object_get(import->differences, sentence))
            json_object_set_new(import->differences, sentence, json_array());
        json_array_append_new(json_object_get(import->differences, sentence),
                              json_integer((json_int_t)line->number));
    }
}

int nhc_import(struct span text, struct nhc_import *out, struct error *err)
{
    AUTO(reader_clear) struct reader reader = {text, span_find(text, "\n") ? '\n' : '\r'};
    *out = (struct nhc_import){json_object(), json_object(), json_array(), json_object()};
    if (span_starts(text, "\xff\xfe") || span_starts(text, "\xfe\xff"))
        return error_set(err, -EINVAL, "it is UTF-16, which NHC cannot read; save it as UTF-8");
    int rc = read_lines(&reader, err);
    if (rc < 0)
        return rc;
    if (!reader.has_checks)
        return error_set(err, -EINVAL, "it has no checks, such as \"* || check_fs_mount_rw -f /\"");

    nhc_merge(out, reader.lines, reader.count);
    for (size_t i = 0; i < reader.count; i++)
        add_to_summary(out, &reader.lines[i]);
    return 0;
}

void nhc_import_clear(struct nhc_import *import)
{
    json_decref(import->common);
    json_decref(import->groups);
    json_decref(import->left_out);
    json_decref(import->differences);
}
