/* SPDX-License-Identifier: Apache-2.0 */
/* command: what each command is given, and the few things that they all do. */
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
    bool loads_config;                   /* itself, so its call has none */
    int (*run)(const struct call *call); /* returns the exit code */
};

extern const struct command check_command, scan_command, xid_command, config_command, jobs_command,
    doctor_command, slurm_command, status_command, history_command, explain_command, clear_command,
    silence_command, pause_command, resume_command, accept_command, bundle_command, release_command,
    stalls_command, gpus_command, events_command, profile_command, rules_command;

extern const struct command replay_command, drill_command;

/* Whether this run is one of Slurm's hooks, which must not fail for a fault of ours. */
bool slurm_is_hook(const struct options *options);

/* As run_config_load(), with the options' --set, and warning of what it skipped. */
int load_config(struct run_config *config, const char *path, const struct options *options,
                struct error *err);

/* The first operand, made printable and lent until the next call; or NULL. */
const char *call_target(const struct call *call);

/* Who runs this, or NULL. It is only for show: the agent records the uid that the kernel gives. */
const char *call_user(void);

/* Prints to standard error. */
void print_error(const struct error *err);

/* Complains, in the format asked for too, and returns the exit code for a run not made. */
int fail(const struct options *options, const struct error *err);
int fail_with(const struct options *options, const char *format, ...) PRINTF_LIKE(2);
