/* SPDX-License-Identifier: Apache-2.0 */
/* command: what each command is given, and the few things that they all do. */
#pragma once

#include "cli/options.h"
#include "config/policy.h"

enum exit_code {
    EXIT_OK = 0,
    EXIT_UNHEALTHY = 1,
    EXIT_INVALID = 1,
    EXIT_UNKNOWN = 2,
    EXIT_BAD_INPUT = 3,
};

struct command {
    const char *name, *operands, *summary;
    const char *help;
    unsigned options; /* OPTION_BITs, besides --help */
    /* `operands` are those after the command's name. Returns the exit code. */
    int (*run)(const struct options *options, char **operands, size_t count);
};

extern const struct command check_command, scan_command, xid_command, config_command;

/* The settings and policy of this run. */
struct site {
    struct settings settings;
    struct policy policy;
};

/* Reads `path`, or if that is NULL the default file should there be one; then --set and the
 * environment. Fails as settings_read_file() does. Clear *site whatever the result. */
int site_load(struct site *site, const char *path, const struct options *options,
              struct error *err);
void site_clear(struct site *site);

/* Prints to standard error. */
void complain(const struct error *err);

/* Complains, in the format asked for too, and returns the exit code for a run not made. */
int fail(const struct options *options, const struct error *err);
int fail_with(const struct options *options, const char *format, ...) PRINTF_LIKE(2);
