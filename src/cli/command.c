/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"

static void add_plugin_variable(struct xid_set *set, const char *name)
{
    struct error err;
    if (xid_set_add_plugin_list(set, getenv(name), &err) < 0) {
        error_prefix(&err, "%s", name);
        complain(&err);
    }
}

int site_load(struct site *site, const char *path, const struct options *options, struct error *err)
{
    settings_init(&site->settings);
    int rc = settings_read_file(&site->settings, path ? path : SETTINGS_PATH, err);
    if (rc == -ENOENT && !path)
        rc = 0;
    for (size_t i = 0; rc == 0 && i < options->assignment_count; i++)
        rc = settings_assign(&site->settings, options->assignments[i], err);
    if (rc < 0)
        return rc;

    settings_name_node(&site->settings);
    policy_init(&site->policy, &site->settings);
    add_plugin_variable(&site->policy.ignored, PLUGIN_DISABLE_VARIABLE);
    add_plugin_variable(&site->policy.enforced, PLUGIN_ENABLE_VARIABLE);
    return 0;
}

void site_clear(struct site *site)
{
    policy_clear(&site->policy);
    settings_clear(&site->settings);
}

void complain(const struct error *err)
{
    fprintf(stderr, "sickbay: %s\n", error_printable(err).text);
}

int fail(const struct options *options, const struct error *err)
{
    complain(err);
    if (!options->plugin)
        return EXIT_BAD_INPUT;
    options->plugin->show_failure(stdout, error_printable(err).text);
    return options->plugin->exit_codes[STATUS_UNKNOWN];
}

int fail_with(const struct options *options, const char *format, ...)
{
    struct error err;
    va_list args;
    va_start(args, format);
    vsnprintf(err.text, sizeof err.text, format, args);
    va_end(args);
    return fail(options, &err);
}
