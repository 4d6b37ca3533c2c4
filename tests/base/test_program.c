/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"

static int run(const char *line, struct program program, struct program_result *out)
{
    json_auto_t *words = json_pack("[sss]", "/bin/sh", "-c", line);
    json_auto_t *environment = json_pack("[s]", SHELL_PATH);
    program.words = words;
    program.environment = environment;
    return program_execute(&program, out);
}

UNIT(test_which_output_is_kept)
{
    static const char flood[] = "printf a; head -c 3000000 /dev/zero; sleep 0.2; printf z";
    static const struct {
        const char *why, *line;
        enum program_output keep;
        size_t length;
        const char *end;
    } cases[] = {
        {"no standard error", "printf a; printf b >&2", PROGRAM_KEEP_STDOUT, 1, "a"},
        {"a late writer", "(sleep 0.2; printf b) & printf a", PROGRAM_KEEP_STDOUT, 2, "ab"},
        {"all of a large output", flood, PROGRAM_KEEP_STDOUT, 3000002, "z"},
        {"both streams", "printf a; printf b >&2", PROGRAM_KEEP_START, 2, "ab"},
        {"no wait for a daemon", "(sleep 3; printf b) & printf a", PROGRAM_KEEP_START, 1, "a"},
        {"the first MiB", flood, PROGRAM_KEEP_START, 1048576, ""},
        {"the last bytes", "seq 1000; printf z >&2", PROGRAM_KEEP_END, 299, "1000\nz"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(program_result_clear) struct program_result got = {0};
        int rc =
            run(cases[i].line, (struct program){.timeout_ms = 30000, .keep = cases[i].keep}, &got);
        if (rc < 0 || got.length != cases[i].length ||
            strcmp(got.output + got.length - strlen(cases[i].end), cases[i].end) != 0)
            fail_msg("%s: got %d and %zu bytes", cases[i].why, rc, got.length);
    }
}

/* A child that was never killed simulates one that does not end after SIGKILL. */
UNIT(test_no_child_starts_while_one_is_stuck)
{
    struct child_guard guard = {fork()};
    if (guard.pid == 0) {
        sleep(30);
        _exit(0);
    }
    assert_true(guard.pid > 0);
    struct program program = {.timeout_ms = 30000, .guard = &guard};
    AUTO(program_result_clear) struct program_result got = {0};
    assert_int_equal(run("true", program, &got), -EBUSY);

    pid_t pid = guard.pid;
    child_guard_kill(&guard, pid, 30000);
    assert_int_equal(waitpid(pid, NULL, WNOHANG), -1);
    assert_int_equal(run("true", program, &got), 0);
}

/* A process inherits this from its parent. The kernel then discards each child's exit status. */
UNIT(test_a_failure_is_seen_if_sigchld_was_ignored)
{
    AUTO(program_result_clear) struct program_result got = {0};
    signal(SIGCHLD, SIG_IGN);
    assert_int_equal(run("exit 3", (struct program){.timeout_ms = 30000}, &got), 0);
    assert_int_equal(WEXITSTATUS(got.status), 3);
}

UNIT_MAIN(cmocka_unit_test(test_which_output_is_kept),
          cmocka_unit_test(test_no_child_starts_while_one_is_stuck),
          cmocka_unit_test(test_a_failure_is_seen_if_sigchld_was_ignored))
