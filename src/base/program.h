/* SPDX-License-Identifier: Apache-2.0 */
/* program: runs another program, with a deadline, and collects its output. */
#pragma once

#include <jansson.h>

#include "base/child_guard.h"
#include "base/error.h"

#define SHELL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    PROGRAM_OUTPUT_MAX = 64 * 1024 * 1024,
    PROGRAM_PASSED_FD = 9,

    /* Exit codes, as timeout(1) and the shell give them. */
    PROGRAM_LATE = 124,
    PROGRAM_NOT_RUN = 127,
    PROGRAM_SIGNALLED = 128,
};

/* Which output is kept. The last two are for a site's shell commands: standard error is included,
 * the program gets its own process group, and processes that it leaves running are not awaited. */
enum program_output {
    PROGRAM_KEEP_STDOUT, /* all of it; more than PROGRAM_OUTPUT_MAX is an error */
    PROGRAM_KEEP_START,  /* the first MiB */
    PROGRAM_KEEP_END,    /* the last 299 bytes; the program can run on after we have exited */
};

struct program {
    const json_t *words, *environment; /* lists of text; the first word is searched on the PATH */
    int64_t timeout_ms;
    bool may_prompt;           /* it gets our standard error */
    struct child_guard *guard; /* or NULL; while it has a stuck child, a run fails with -EBUSY */
    enum program_output keep;
    int passed_fd; /* if positive, the program gets it as PROGRAM_PASSED_FD */
};

struct program_result {
    bool has_started;
    int status;   /* from waitpid() */
    char *output; /* ends with a NUL that `length` does not count */
    size_t length;
    char errors[400]; /* the start of standard error, with PROGRAM_KEEP_STDOUT */
};

/* Returns 0 if the program ended, whatever its status. At its deadline it is killed, and the result
 * is -ETIMEDOUT. Clear *out in every case. */
int program_execute(const struct program *program, struct program_result *out);
void program_result_clear(struct program_result *result);

/* The same, but fills `err`, and fails with -EIO unless the program exits with 0. The caller owns
 * *out; `out` may be NULL. */
int program_run(const struct program *program, char **out, struct error *err);

/* Only starts it, for a caller that cannot wait. Returns a non-blocking descriptor of its standard
 * output, or a negative errno. child_guard_kill() must follow. */
int program_start(const struct program *program, pid_t *out_pid);
