/* SPDX-License-Identifier: Apache-2.0 */
/* options: the command line. One table gives both the parser and the help. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "show/report.h"

enum option_id {
    OPTION_JSON,
    OPTION_FORMAT,
    OPTION_FILE_FORMAT,
    OPTION_GPU,
    OPTION_GPUS,
    OPTION_EXPORTER,
    OPTION_BESIDE_AKS,
    OPTION_PROFILE,
    OPTION_PLUGIN_ENV,
    OPTION_WATCH,
    OPTION_FOR,
    OPTION_TIMEOUT,
    OPTION_FORCE,
    OPTION_REASON,
    OPTION_SINCE,
    OPTION_LIMIT,
    OPTION_WINDOW,
    OPTION_OFFLINE,
    OPTION_MATCH,
    OPTION_FILTER,
    OPTION_VIA,
    OPTION_EPISODES,
    OPTION_DRAIN,
    OPTION_JOB,
    OPTION_POD,
    OPTION_FROM,
    OPTION_TO,
    OPTION_HTML,
    OPTION_RENDER,
    OPTION_LISTEN,
    OPTION_DB,
    OPTION_TOKEN_FILE,
    OPTION_READ_TOKEN_FILE,
    OPTION_TLS_CERT,
    OPTION_TLS_KEY,
    OPTION_FOLLOW,
    OPTION_SLURM,
    OPTION_RETENTION,
    OPTION_DEMO,
    OPTION_CONFIG,
    OPTION_AGAINST,
    OPTION_SET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_NODES,
    OPTION_BUSY,
    OPTION_EXPORT,
    OPTION_COUNT,
};

#define OPTION_BIT(id) (UINT64_C(1) << (id))
_Static_assert(OPTION_COUNT <= 64, "each option needs a bit of a uint64_t");

/* Its text is borrowed from argv. */
struct options {
    uint64_t given; /* OPTION_BITs */
    const char *values[OPTION_COUNT];
    enum report_format format;
    bool json;
    const struct plugin_format *plugin; /* or NULL */
    const char *config;
    char **assignments;
    size_t assignment_count;
    char **followed; /* each --follow */
    size_t followed_count;
    char **operands; /* the command comes first */
    size_t operand_count;
};

/* Continues after an error, so that the error can be printed in the chosen format. */
int options_parse(struct options *options, int argc, char **argv, struct error *err);

/* Fails if an option was given that is not in `allowed`. */
int options_restrict(const struct options *options, uint64_t allowed, const char *command,
                     struct error *err);

/* Leaves *out_ms alone if the option was not given. */
int option_duration(const struct options *options, enum option_id id, int64_t *out_ms,
                    struct error *err);

void options_print_version(const char *program);
void options_print_help(FILE *out, uint64_t allowed);
void options_clear(struct options *options);

static inline bool option_given(const struct options *options, enum option_id id)
{
    return options->given & OPTION_BIT(id);
}
