/* SPDX-License-Identifier: Apache-2.0 */
#include "base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/span.h"

enum {
    EXIT_POLL_US = 500,
    LINE_POLL_MS = 50,
    LINE_SPARE_MS = 500, /* so that while we live, it is we who find it late */
    EXIT_FILE_FD = 9,
    LINE_OUTPUT_KEPT = 1024 * 1024,
};

/* The caller frees the result, which borrows the list's text. */
static char **as_vector(const json_t *list)
{
    char **vector = xcalloc(json_array_size(list) + 1, sizeof *vector);
    for (size_t i = 0; i < json_array_size(list); i++)
        vector[i] = (char *)json_path_string(json_array_get(list, i));
    return vector;
}

/* It must not inherit the signals that we block or ignore. */
static int spawn(const struct program *program, int output, int errors, int exit_file, short flags,
                 pid_t *out)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    if (!program->may_prompt)
        posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (exit_file >= 0)
        posix_spawn_file_actions_adddup2(&files, exit_file, EXIT_FILE_FD);

    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | flags));

    AUTO_FREE char **argv = as_vector(program->words);
    AUTO_FREE char **environment = as_vector(program->environment);
    int rc = argv[0] ? posix_spawnp(out, argv[0], &files, &attributes, argv, environment) : EINVAL;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return -rc;
}

static int copy_output(int fd, FILE *out, int64_t deadline_ms)
{
    char bytes[16 * 1024];
    while (ftell(out) <= PROGRAM_OUTPUT_MAX) {
        int64_t left_ms = deadline_ms - clock_uptime_ms();
        if (left_ms <= 0)
            return -ETIMEDOUT;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left_ms) != 1)
            continue;
        ssize_t got = read(fd, bytes, sizeof bytes);
        if (got <= 0)
            return got < 0 ? -errno : 0;
        fwrite(bytes, 1, (size_t)got, out);
    }
    return -EFBIG;
}

static int await_exit(pid_t pid, int *status, int64_t deadline_ms)
{
    while (waitpid(pid, status, WNOHANG) == 0) {
        if (clock_uptime_ms() >= deadline_ms)
            return -ETIMEDOUT;
        usleep(EXIT_POLL_US);
    }
    return 0;
}

static int describe_failure(const char *name, int errors, struct error *err)
{
    char text[400] = "";
    ssize_t unused UNUSED = pread(errors, text, sizeof text - 1, 0);
    struct span rest = span_of(text), line = span_trim(span_take_field(&rest, '\n'));
    return error_set(err, -EIO, "%s failed%s%.*s", name, span_empty(line) ? "" : ": ",
                     SPAN_ARGS(line));
}

/* Returns the descriptor of its output. */
static int spawn_piped(const struct program *program, int errors, pid_t *out_pid)
{
    int ends[2];
    if (errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int rc = spawn(program, ends[1], errors, -1, 0, out_pid);
    close(ends[1]);
    if (rc < 0)
        close(ends[0]);
    return rc < 0 ? rc : ends[0];
}

int program_start(const struct program *program, pid_t *out_pid)
{
    if (child_guard_is_alive(program->guard))
        return -EBUSY;
    AUTO_CLOSE int errors = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int output = spawn_piped(program, errors, out_pid);
    if (output >= 0)
        fcntl(output, F_SETFL, O_NONBLOCK);
    return output;
}

int program_run(const struct program *program, char **out, struct error *err)
{
    const char *name = json_path_string(json_array_get(program->words, 0));
    if (child_guard_is_alive(program->guard))
        return error_set(err, -EBUSY, "an earlier %s is still stuck", name);

    int64_t deadline_ms = clock_uptime_ms() + program->timeout_ms;
    AUTO_CLOSE int errors = memfd_create("sickbay-errors", MFD_CLOEXEC);
    pid_t pid = 0;
    AUTO_CLOSE int output = spawn_piped(program, errors, &pid);
    if (output < 0)
        return error_system(err, output, "cannot run %s", name);

    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *stream = xcheck(open_memstream(&text, &length));
    int status = 0, rc = copy_output(output, stream, deadline_ms);
    fclose(stream);
    if (rc == 0)
        rc = await_exit(pid, &status, deadline_ms);
    if (rc < 0) {
        child_guard_kill(program->guard, pid, CHILD_EXIT_WAIT_MS);
        return rc == -ETIMEDOUT ? error_set(err, rc, "%s did not end within %s", name,
                                            duration_format(program->timeout_ms).text)
                                : error_system(err, rc, "cannot read the output of %s", name);
    }
    if (!WIFEXITED(status) || WEXITSTATUS(status) != 0)
        return describe_failure(name, errors, err);
    if (out)
        *out = STEAL(text);
    return 0;
}

static void describe_end(int output, int code, struct error *err)
{
    char text[300] = "";
    off_t length = lseek(output, 0, SEEK_END);
    ssize_t got = pread(output, text, sizeof text - 1, MAX(length - (off_t)sizeof text + 1, 0));
    for (ssize_t i = 0; i < got; i++)
        text[i] = (char)(strchr("\n\r\t", text[i]) ? ' ' : text[i]);
    struct span end = span_trim(span_of(text));
    error_write(err, "it exited with %d%s%.*s", code, span_empty(end) ? "" : ": ", SPAN_ARGS(end));
}

/* Its output goes to a file in memory, since a pipe would break when we end. For the same reason
 * timeout(1) leads its process group, and a shell of its own reports on it. */
int program_run_line(const char *line, const json_t *environment, int64_t timeout_ms, int exit_file,
                     struct error *err)
{
    AUTO_FREE char *seconds = xasprintf("%.3f", (double)(timeout_ms + LINE_SPARE_MS) / SECOND_MS);
    AUTO_FREE char *reporter = xasprintf(
        "/bin/sh -c \"$1\"; code=$?; echo $code 2>/dev/null >&%d; exit $code", EXIT_FILE_FD);
    json_auto_t *words = json_pack("[sssssssss]", "timeout", "-s", "KILL", seconds, "/bin/sh", "-c",
                                   exit_file < 0 ? "exec /bin/sh -c \"$1\"" : reporter, "sh", line);
    int64_t deadline_ms = clock_uptime_ms() + timeout_ms;
    AUTO_CLOSE int output = memfd_create("sickbay-output", MFD_CLOEXEC);
    pid_t pid = 0;
    int status = 0;
    int rc = output < 0 || fcntl(output, F_SETFL, O_APPEND) < 0
                 ? -errno
                 : spawn(&(struct program){words, environment}, output, output, exit_file,
                         POSIX_SPAWN_SETPGROUP, &pid);
    if (rc < 0 || !pid) {
        error_write_cause(err, rc, "cannot run it");
        return PROGRAM_NOT_RUN;
    }

    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (clock_uptime_ms() >= deadline_ms) {
            child_guard_kill(NULL, -pid, CHILD_EXIT_WAIT_MS);
            return error_set(err, PROGRAM_LATE, "it did not end within %s",
                             duration_format(timeout_ms).text);
        }
        if (lseek(output, 0, SEEK_END) > LINE_OUTPUT_KEPT && ftruncate(output, 0) < 0)
            deadline_ms = 0;
        poll(NULL, 0, LINE_POLL_MS);
    }
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : PROGRAM_SIGNALLED + WTERMSIG(status);
    if (code)
        describe_end(output, code, err);
    return code;
}
