/* SPDX-License-Identifier: Apache-2.0 */
/* program: runs another program for what it prints, with a deadline. */
#pragma once

#include <jansson.h>

#include "base/child_guard.h"
#include "base/error.h"

#define SHELL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    PROGRAM_OUTPUT_MAX = 64 * 1024 * 1024,

    /* Exit codes, as timeout(1) and the shell give them. */
    PROGRAM_LATE = 124,
    PROGRAM_NOT_RUN = 127,
    PROGRAM_SIGNALLED = 128,
};

struct program {
    const json_t *words, *environment; /* lists of text; the first word is looked for on the PATH */
    int64_t timeout_ms;
    bool may_prompt; /* it has our standard error, which otherwise goes into our sentence */
    struct child_guard *guard; /* or NULL; while it has a stuck child, a run fails with -EBUSY */
};

/* Fails with -EIO unless it exits with 0. One that is late is killed, and not waited for. The
 * caller owns *out; `out` may be NULL. */
int program_run(const struct program *program, char **out, struct error *err);

/* Starts it, for a caller that keeps the deadline itself and cannot wait. Returns a descriptor of
 * its output that never blocks, or an error. child_guard_kill() must follow. */
int program_start(const struct program *program, pid_t *out_pid);

/* Runs a line of /bin/sh for what it does, and returns its exit code. Unless that is 0, `err` says
 * so with the end of what it printed. Whatever becomes of the caller, it runs on; its whole process
 * group is killed if it is late; and otherwise its exit code is written as a line to `receipt`.
 * Its processes inherit that descriptor, which may be negative for none. */
int program_run_line(const char *line, const json_t *environment, int64_t timeout_ms, int exit_file,
                     struct error *err);
