/* SPDX-License-Identifier: Apache-2.0 */
#include "base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/span.h"

enum {
    POLL_MAX_MS = 50,
    START_SIZE = 1024 * 1024,
    END_SIZE = 299,
    END_FILE_MAX = 1024 * 1024, /* beyond this, the file of output is emptied */
};

struct run {
    const struct program *program;
    pid_t pid;
    int pipe; /* from which the output is read; -1 at its end, or if there is none */
    int file; /* which takes what does not go into the pipe */
    FILE *output;
};

/* The caller frees the result. Its strings are borrowed from the list. */
static char **as_vector(const json_t *list)
{
    char **vector = xcalloc(json_array_size(list) + 1, sizeof *vector);
    for (size_t i = 0; i < json_array_size(list); i++)
        vector[i] = (char *)json_path_string(json_array_get(list, i));
    return vector;
}

/* It must not inherit the signals that we block or ignore. */
static int spawn(const struct program *program, int output, int errors, pid_t *out)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    if (!program->may_prompt)
        posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (program->passed_fd > 0)
        posix_spawn_file_actions_adddup2(&files, program->passed_fd, PROGRAM_PASSED_FD);

    int group = program->keep == PROGRAM_KEEP_STDOUT ? 0 : POSIX_SPAWN_SETPGROUP;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));

    AUTO_FREE char **argv = as_vector(program->words);
    AUTO_FREE char **environment = as_vector(program->environment);
    int rc = argv[0] ? posix_spawnp(out, argv[0], &files, &attributes, argv, environment) : EINVAL;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return -rc;
}

/* A pipe breaks when we exit, so with PROGRAM_KEEP_END the output goes to the file. */
static int start(struct run *run)
{
    const struct program *program = run->program;
    int ends[2];
    if (run->file < 0 || fcntl(run->file, F_SETFL, O_APPEND) < 0)
        return -errno;
    if (child_guard_is_alive(program->guard))
        return -EBUSY;

    /* If our parent left SIGCHLD ignored, the kernel would discard the exit status. */
    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);
    if (program->keep == PROGRAM_KEEP_END)
        return spawn(program, run->file, run->file, &run->pid);

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int errors = program->keep == PROGRAM_KEEP_START ? ends[1] : run->file;
    int rc = spawn(program, ends[1], errors, &run->pid);
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (rc < 0)
        close(ends[0]);
    else
        run->pipe = ends[0];
    return rc;
}

int program_start(const struct program *program, pid_t *out_pid)
{
    AUTO_CLOSE int errors = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct run run = {program, .pipe = -1, .file = errors};
    int rc = start(&run);
    *out_pid = run.pid;
    return rc < 0 ? rc : run.pipe;
}

/* Never blocks. Returns how many bytes it kept, or a negative errno. */
static int read_output(struct run *run)
{
    bool keeps_start = run->program->keep == PROGRAM_KEEP_START;
    if (run->program->keep == PROGRAM_KEEP_END && lseek(run->file, 0, SEEK_END) > END_FILE_MAX)
        return ftruncate(run->file, 0) < 0 ? -errno : 0;
    if (run->pipe < 0)
        return 0;

    char bytes[16 * 1024];
    ssize_t got = read(run->pipe, bytes, sizeof bytes);
    if (got < 0)
        return errno == EAGAIN ? 0 : -errno;
    if (got == 0) {
        close(run->pipe);
        run->pipe = -1;
    }
    if (keeps_start)
        got = MIN(got, START_SIZE - ftell(run->output));
    fwrite(bytes, 1, (size_t)got, run->output);
    return ftell(run->output) > PROGRAM_OUTPUT_MAX ? -EFBIG : (int)got;
}

static int await_end(struct run *run, int *status)
{
    int64_t deadline_ms = clock_uptime_ms() + run->program->timeout_ms, pause_ms = 0;
    bool needs_all_output = run->program->keep == PROGRAM_KEEP_STDOUT;
    while ((needs_all_output && run->pipe >= 0) || waitpid(run->pid, status, WNOHANG) == 0) {
        int64_t left_ms = deadline_ms - clock_uptime_ms();
        int rc = left_ms > 0 ? read_output(run) : -ETIMEDOUT;
        if (rc < 0)
            return rc;
        /* The exit usually follows the end of the output at once, so the pauses start short. */
        int64_t wait_ms = run->pipe >= 0 ? POLL_MAX_MS : pause_ms++;
        poll(&(struct pollfd){run->pipe, POLLIN}, 1, (int)MIN(MIN(wait_ms, POLL_MAX_MS), left_ms));
    }
    while (run->pipe >= 0 && read_output(run) > 0)
        continue;
    return 0;
}

int program_execute(const struct program *program, struct program_result *out)
{
    AUTO_CLOSE int file = memfd_create("sickbay-output", MFD_CLOEXEC);
    struct run run = {program, .pipe = -1, .file = file};
    int rc = start(&run);
    *out = (struct program_result){.has_started = rc == 0};
    if (rc < 0)
        return rc;

    run.output = xcheck(open_memstream(&out->output, &out->length));
    rc = await_end(&run, &out->status);
    if (rc < 0)
        child_guard_kill(program->guard, program->keep == PROGRAM_KEEP_STDOUT ? run.pid : -run.pid,
                         CHILD_EXIT_WAIT_MS);
    if (program->keep == PROGRAM_KEEP_END) {
        char end[END_SIZE];
        ssize_t got = pread(file, end, END_SIZE, MAX(lseek(file, 0, SEEK_END) - END_SIZE, 0));
        fwrite(end, 1, (size_t)MAX(got, 0), run.output);
    } else {
        ssize_t unused UNUSED = pread(file, out->errors, sizeof out->errors - 1, 0);
    }
    fclose(run.output);
    auto_close(&run.pipe);
    return rc;
}

void program_result_clear(struct program_result *result)
{
    free(STEAL(result->output));
}

int program_run(const struct program *program, char **out, struct error *err)
{
    const char *name = json_path_string(json_array_get(program->words, 0));
    AUTO(program_result_clear) struct program_result result = {0};
    int rc = program_execute(program, &result);
    if (rc == -EBUSY)
        return error_set(err, rc, "an earlier %s is still stuck", name);
    if (!result.has_started)
        return error_system(err, rc, "cannot run %s", name);
    if (rc == -ETIMEDOUT)
        return error_set(err, rc, "%s did not end within %s", name,
                         duration_format(program->timeout_ms).text);
    if (rc < 0)
        return error_system(err, rc, "cannot read the output of %s", name);

    struct span rest = span_of(result.errors), line = span_trim(span_take_field(&rest, '\n'));
    if (!WIFEXITED(result.status) || WEXITSTATUS(result.status) != 0)
        return error_set(err, -EIO, "%s failed%s%.*s", name, span_empty(line) ? "" : ": ",
                         SPAN_ARGS(line));
    if (out)
        *out = STEAL(result.output);
    return 0;
}
