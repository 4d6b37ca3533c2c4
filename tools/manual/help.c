/* SPDX-License-Identifier: Apache-2.0 */
#include "help.h"

#include <err.h>

#include "base/clock.h"
#include "base/program.h"

char *help_read(const char *program, struct span command)
{
    json_auto_t *words = json_pack("[ss]", program, "--help");
    if (!span_empty(command))
        json_array_insert_new(words, 1, json_stringn(command.at, span_len(command)));

    json_auto_t *environment = json_array();
    struct program command_line = {
        .words = words, .environment = environment, .timeout_ms = MINUTE_MS};
    struct error err;
    char *help = NULL;
    if (program_run(&command_line, &help, &err) < 0)
        errx(1, "%s", err.text);
    return help;
}

static struct help_line row(enum help_kind kind, struct span term, struct span text)
{
    struct span name = span_take_field(&term, ' ');
    return (struct help_line){kind, name, span_trim(term), span_trim(text)};
}

static struct help_line classify(struct span line)
{
    struct span text = span_trim(line);
    if (span_empty(text))
        return (struct help_line){HELP_BLANK};
    if (span_take(&text, "Usage: "))
        return row(HELP_USAGE, text, span_of(""));

    bool indented = text.at > line.at;
    if (indented && span_starts(text, "--")) {
        /* Its argument follows after one space, and its description after two or more. */
        struct span meaning = text;
        span_take_field(&meaning, ' ');
        span_take_field(&meaning, ' ');
        return row(HELP_OPTION, (struct span){text.at, meaning.at}, meaning);
    }
    const char *gap = span_find(text, "  ");
    if (gap)
        return row(HELP_WORD, (struct span){text.at, gap}, (struct span){gap, text.end});
    return (struct help_line){indented ? HELP_EXAMPLE : HELP_PROSE, .text = text};
}

bool help_next(struct span *help, struct help_line *out)
{
    if (span_empty(*help))
        return false;
    *out = classify(span_take_field(help, '\n'));
    return true;
}
