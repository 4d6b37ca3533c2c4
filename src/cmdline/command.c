/* SPDX-License-Identifier: Apache-2.0 */
#include "cmdline/command.h"

#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

int load_config(struct run_config *config, const char *path, const struct options *options,
                struct error *err)
{
    int rc = run_config_load(config, path, options->assignments, options->assignment_count, err);
    if (config->warning.text[0])
        print_failure(&config->warning);
    return rc;
}

const char *call_target(const struct call *call)
{
    static char target[FINDING_ID_SIZE];
    if (!call->count)
        return NULL;
    text_clean(target, sizeof target, span_of(*call->operands[0] ? call->operands[0] : "\"\""));
    return target;
}

const char *call_user(void)
{
    const char *name = getenv("SUDO_USER");
    const struct passwd *user = name && geteuid() == 0 ? NULL : getpwuid(geteuid());
    return user ? user->pw_name : name;
}

void print_failure(const struct error *err)
{
    fprintf(stderr, "sickbay: %s\n", error_printable(err).text);
}

int fail(const struct options *options, const struct error *err)
{
    print_failure(err);
    if (!options->plugin)
        return EXIT_BAD_INPUT;
    options->plugin->show_failure(stdout, error_printable(err).text);
    return options->plugin->exit_codes[STATUS_UNKNOWN];
}

int fail_with(const struct options *options, const char *format, ...)
{
    struct error err;
    FORMAT_INTO(err.text, format);
    return fail(options, &err);
}
