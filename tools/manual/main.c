/* SPDX-License-Identifier: Apache-2.0 */
/* manual TEMPLATE [PROGRAM...]: prints a man page, a completion or the example of the settings.
 * A line of the template that is one of the markers below is replaced by its function's output. */
#include <err.h>
#include <stdio.h>

#include "base/file.h"
#include "base/span.h"
#include "manual.h"

enum {
    TEMPLATE_MAX = 1024 * 1024
};

static const struct {
    const char *marker;
    void (*print)(char **programs);
} writers[] = {
    {"@man help@", man_print_help},
    {"@man commands@", man_print_commands},
    {"@man settings@", man_print_settings},
    {"@bash topics@", bash_print_topics},
    {"@zsh topics@", zsh_print_topics},
    {"@shell keys@", shell_print_keys},
    {"@example settings@", example_print_settings},
};

static void expand(struct span line, char **programs)
{
    for (size_t i = 0; i < ARRAY_LEN(writers); i++) {
        if (span_equals(line, writers[i].marker)) {
            writers[i].print(programs);
            return;
        }
    }
    if (span_starts(line, "@"))
        errx(1, "nothing writes %.*s", SPAN_ARGS(line));
    printf("%.*s\n", SPAN_ARGS(line));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: manual TEMPLATE [PROGRAM...]");

    AUTO_FREE char *template = NULL;
    size_t length;
    struct error error;
    if (file_read(argv[1], TEMPLATE_MAX, &template, &length, &error) < 0)
        errx(1, "%s", error.text);
    for (struct span rest = span_of(template); !span_empty(rest);)
        expand(span_take_field(&rest, '\n'), argv + 2);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(1, "cannot write");
    return 0;
}
