/* SPDX-License-Identifier: Apache-2.0 */
/* completion: the tables inside the shells' completions. A topic is a program, or a program and one
 * of its commands. Each is an arm of a `case`, which adds to the arrays `choices` and `flags`, and
 * sets `files` if an operand may be a file. */
#include <stdio.h>

#include "base/mem.h"
#include "help.h"
#include "manual.h"

struct shell {
    void (*print_choice)(const struct help_line *word);
    void (*print_flag)(const struct help_line *option);
};

static void bash_print_choice(const struct help_line *word)
{
    printf("%.*s", SPAN_ARGS(word->name));
}

static void bash_print_flag(const struct help_line *option)
{
    printf("%.*s%s%.*s", SPAN_ARGS(option->name), span_empty(option->operands) ? "" : "=",
           SPAN_ARGS(option->operands));
}

/* For use between single quotes, in one of zsh's specifications. */
static void zsh_print_text(struct span text)
{
    for (const char *at = text.at; at < text.end; at++) {
        if (*at == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr("[]:\\", *at) ? "\\" : "", *at);
    }
}

static void zsh_print_choice(const struct help_line *word)
{
    printf("%.*s:", SPAN_ARGS(word->name));
    zsh_print_text(word->text);
}

static void zsh_print_flag(const struct help_line *option)
{
    bool has_value = !span_empty(option->operands);
    printf("%s%.*s[", span_find(option->text, "may be repeated") ? "*" : "",
           SPAN_ARGS(option->name));
    zsh_print_text(option->text);
    putchar(']');
    if (!has_value)
        return;
    putchar(':');
    zsh_print_text(option->operands);
    if (span_equals(option->operands, "KEY=VALUE"))
        fputs(":_sickbay_keys", stdout);
    else
        fputs(help_names_a_file(option->operands) ? ":_files" : ": ", stdout);
}

static void print_topic(const struct shell *shell, const char *program, struct span command)
{
    AUTO_FREE char *help = help_read(program, command);
    printf("    '%s%s%.*s')\n", basename(program), span_empty(command) ? "" : " ",
           SPAN_ARGS(command));

    struct help_line line;
    for (struct span rest = span_of(help); help_next(&rest, &line);) {
        bool is_option = line.kind == HELP_OPTION;
        if (is_option || line.kind == HELP_WORD) {
            printf("        %s+=('", is_option ? "flags" : "choices");
            (is_option ? shell->print_flag : shell->print_choice)(&line);
            puts("')");
        }
        if (!is_option && !span_empty(command) && help_names_a_file(line.operands))
            puts("        files=yes");
    }
    puts("        ;;");
}

static void print_topics(const struct shell *shell, char **programs)
{
    for (; *programs; programs++) {
        print_topic(shell, *programs, span_of(""));
        AUTO_FREE char *overview = help_read(*programs, span_of(""));
        struct help_line line;
        for (struct span rest = span_of(overview); help_next(&rest, &line);)
            if (line.kind == HELP_WORD)
                print_topic(shell, *programs, line.name);
    }
}

void bash_print_topics(char **programs)
{
    print_topics(&(struct shell){bash_print_choice, bash_print_flag}, programs);
}

void zsh_print_topics(char **programs)
{
    print_topics(&(struct shell){zsh_print_choice, zsh_print_flag}, programs);
}

void shell_print_keys(char **programs UNUSED)
{
    for (const struct setting *setting = settings_table; setting->key; setting++)
        printf("        %s\n", setting->key);
}
