/* SPDX-License-Identifier: Apache-2.0 */
/* command: the definition of a command, and helpers that the commands share. */
#pragma once

#include "cmdline/options.h"
#include "config/run_config.h"

#define CONFIG_OPTIONS (OPTION_BIT(OPTION_CONFIG) | OPTION_BIT(OPTION_SET))
#define TARGET_HELP                                                                     \
    "TARGET is a rule (gpu.xid), a rule with a code (gpu.xid.79), a part of the node\n" \
    "(gpu/0000:3b:00.0), or the id of a finding."

enum exit_code {
    EXIT_OK = 0,
    EXIT_UNHEALTHY = 1,
    EXIT_INVALID = 1,
    EXIT_INCOMPLETE = 1,
    EXIT_UNKNOWN = 2,
    EXIT_BAD_INPUT = 3,
};

struct call {
    const struct command *command;
    const struct options *options;
    char **operands; /* those after the command's name */
    size_t count;
    const struct run_config *config;
};

/* The sections of sickbay --help, in their order there. */
enum command_group {
    GROUP_CHECK = 1, /* a command with no group is not listed, and fails a test */
    GROUP_DIAGNOSE,
    GROUP_MAINTAIN,
    GROUP_JOBS,
    GROUP_SETUP,
    GROUP_CONNECT,
    GROUP_END,
};

struct command {
    const char *name, *operands;
    enum command_group group;
    const char *summary, *help; /* lines of up to 66 and 80 columns */
    const char *examples[3];    /* shell commands, which the tests run */
    uint64_t options;           /* OPTION_BITs, besides --help */
    size_t operands_max;
    bool loads_config;                   /* run() loads it, so call->config is NULL */
    int (*run)(const struct call *call); /* returns the exit code */
};

extern const struct command check_command, scan_command, xid_command, config_command, jobs_command,
    doctor_command, slurm_command, status_command, history_command, explain_command, clear_command,
    silence_command, pause_command, resume_command, accept_command, bundle_command, release_command,
    stalls_command, gpus_command, events_command, profile_command, rules_command, replay_command,
    drill_command;

/* The hook that a run with no arguments stands for, given the program's name; or NULL. */
const char *slurm_implied_hook(const char *program);

/* Whether this run is one of Slurm's hooks, which must exit with 0 after an error of ours. */
bool slurm_is_hook(const struct options *options);

/* Prints this node's report: the agent's, or that of a check if no agent runs. Returns the status.
 * Fails if a setting cannot be applied to the agent's state. */
int show_this_node(FILE *out, const struct run_config *config, enum report_format format,
                   struct error *err);

/* Calls run_config_load() with the --set options, and prints its warning if it has one. */
int load_config(struct run_config *config, const char *path, const struct options *options,
                struct error *err);

/* The first operand, made printable; or NULL. The next call overwrites the result. */
const char *call_target(const struct call *call);

/* The name of the user, or NULL. It is only displayed: the agent gets the uid from the kernel. */
const char *call_user(void);

/* Prints to standard error. */
void print_failure(const struct error *err);

/* Prints the error, also in a plugin's format if one was chosen, and returns the exit code. */
int fail(const struct options *options, const struct error *err);
int fail_with(const struct options *options, const char *format, ...) PRINTF_LIKE(2);
