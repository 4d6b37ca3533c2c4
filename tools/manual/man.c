/* SPDX-License-Identifier: Apache-2.0 */
/* man: the parts of the man pages that come from tables, in roff. */
#include <ctype.h>
#include <stdio.h>

#include "base/mem.h"
#include "help.h"
#include "manual.h"

/* Characters that are special in roff, or that it prints in a form that a shell rejects. */
static const char *const escapes[UINT8_MAX + 1] = {
    ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq",
    ['"'] = "\\(dq", ['^'] = "\\(ha", ['~'] = "\\(ti",
};

/* What is between backquotes is set in bold. */
static void print_text(const char *before, struct span text, const char *after)
{
    bool bold = false;
    printf("%s%s", before, span_starts(text, ".") ? "\\&" : "");
    for (const char *at = text.at; at < text.end; at++) {
        if (*at == '`')
            fputs((bold = !bold) ? "\\fB" : "\\fR", stdout);
        else if (escapes[(uint8_t)*at])
            fputs(escapes[(uint8_t)*at], stdout);
        else
            putchar(*at);
    }
    fputs(after, stdout);
}

static void print_term(const char *request, const struct help_line *line)
{
    puts(request);
    print_text("\\fB", line->name, "\\fR");
    if (!span_empty(line->operands))
        print_text(" ", line->operands, "");
    putchar('\n');
}

static void print_help(const char *program, struct span command)
{
    AUTO_FREE char *help = help_read(program, command);
    struct help_line line;
    enum help_kind last = HELP_BLANK;
    for (struct span rest = span_of(help); help_next(&rest, &line); last = line.kind) {
        switch (line.kind) {
        case HELP_BLANK:
            break;
        case HELP_USAGE:
            print_term(span_empty(command) ? ".SH SYNOPSIS" : ".PP", &line);
            if (span_empty(command))
                puts(".SH DESCRIPTION");
            break;
        case HELP_OPTION:
        case HELP_WORD:
            print_term(".TP", &line);
            print_text("", line.text, "\n");
            break;
        case HELP_EXAMPLE:
            print_text(last == HELP_EXAMPLE ? ".EX\n" : ".IP\n.EX\n", line.text, "\n.EE\n");
            break;
        case HELP_PROSE:
            print_text(last == HELP_PROSE ? "" : ".PP\n", line.text, "\n");
            break;
        }
    }
}

void man_print_help(char **programs)
{
    print_help(programs[0], span_of(""));
}

static void print_heading(struct span title)
{
    fputs(".SH ", stdout);
    for (const char *at = title.at; at < title.end; at++)
        putchar(toupper(*at));
    putchar('\n');
}

void man_print_commands(char **programs)
{
    AUTO_FREE char *overview = help_read(programs[0], span_of(""));
    struct help_line line;
    for (struct span rest = span_of(overview); help_next(&rest, &line);) {
        if (line.kind == HELP_PROSE && line.text.end[-1] == ':') /* the title of a group */
            print_heading((struct span){line.text.at, line.text.end - 1});
        if (line.kind != HELP_WORD)
            continue;
        print_text(".SS ", line.name, ": ");
        print_text("", line.text, "\n");
        print_help(programs[0], line.name);
    }
}

static void print_setting(const struct setting *setting, bool is_field)
{
    AUTO_FREE char *description = setting_describe(setting);
    print_text(".TP\n.B ", span_of(setting->key), "\n");
    print_text("", span_of(description), "\n");
    if (setting->fallback && *setting->fallback)
        print_text("Default: \\fB", span_of(setting->fallback), "\\fR.\n");
    else if (is_field && !setting->fallback && !setting->optional)
        puts("Required.");
}

void man_print_settings(char **programs UNUSED)
{
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        print_setting(setting, false);
        if (!setting->fields)
            continue;
        puts(".RS");
        for (const struct setting *field = setting->fields; field->key; field++)
            print_setting(field, true);
        puts(".RE");
    }
}
