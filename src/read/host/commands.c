/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "config/expected.h"

enum {
    OUTPUT_MAX = 1024 * 1024, /* the rest is read and dropped */
};

struct run {
    pid_t pid;
    int output, endings;
    char *text;
    size_t length;
};

static void become_command(const char *line, const char *node, int output)
{
    AUTO_FREE char *name = xasprintf("SICKBAY_NODE=%s", node);
    char *const environment[] = {SHELL_PATH, "LC_ALL=C", name, NULL};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    setpgid(0, 0);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    if (chdir("/") == 0)
        execle("/bin/sh", "sh", "-c", line, NULL, environment);
    _exit(PROGRAM_NOT_RUN);
}

/* Returns whether there may be more at once. */
static bool read_output(struct run *run)
{
    char dropped[4096];
    bool has_room = run->length < OUTPUT_MAX;
    ssize_t got = has_room ? read(run->output, run->text + run->length, OUTPUT_MAX - run->length)
                           : read(run->output, dropped, sizeof dropped);
    run->length += got > 0 && has_room ? (size_t)got : 0;
    if (got == 0)
        run->output = -1;
    return got > 0 && has_room;
}

/* It has ended when it exits, whatever it has left holding its output. */
static bool await_end(struct run *run, int64_t deadline_ms, int *status)
{
    while (waitpid(run->pid, status, WNOHANG) != run->pid) {
        int64_t left_ms = deadline_ms - clock_uptime_ms();
        struct pollfd ready[] = {{run->output, POLLIN}, {run->endings, POLLIN}};
        if (left_ms <= 0)
            return false;
        poll(ready, ARRAY_LEN(ready), (int)left_ms);
        if (ready[0].revents)
            read_output(run);
        if (ready[1].revents &&
            read(run->endings, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) < 0)
            return false;
    }
    while (read_output(run))
        continue;
    return true;
}

static void note_result(const json_t *entry, const struct run *run, int status,
                        struct host_item *item)
{
    const json_t *patterns = json_path_at(entry, "output");
    struct span output = {run->text, run->text + run->length}, rest = output;
    while (span_take(&rest, "\n"))
        continue;
    text_clean(item->detail, sizeof item->detail, span_trim(span_take_field(&rest, '\n')));
    if (WIFSIGNALED(status))
        text_format(item->detail, sizeof item->detail, "it was ended by signal %d",
                    WTERMSIG(status));
    else
        host_item_set(item, VALUE_CODE, WEXITSTATUS(status));
    host_source_note_unmatched(item, patterns, output);
    atomic_thread_fence(memory_order_release);
    item->state = WIFSIGNALED(status) ? ITEM_FAILED : ITEM_READ;
}

void command_run(const json_t *entry, const char *node, struct host_item *item)
{
    AUTO_FREE char *text = xcalloc(OUTPUT_MAX, 1);
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGCHLD); /* which the host reader has blocked */
    struct run run = {.endings = signalfd(-1, &endings, SFD_CLOEXEC), .text = text};
    int ends[2], status = 0;

    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (run.endings < 0 || pipe2(ends, O_CLOEXEC) < 0 || (run.pid = fork()) < 0) {
        text_format(item->detail, sizeof item->detail, "cannot run it: %s", strerror(errno));
        item->state = ITEM_FAILED;
        return;
    }
    if (run.pid == 0)
        become_command(json_path_text(entry, "run"), node, ends[1]);
    setpgid(run.pid, run.pid);
    close(ends[1]);
    run.output = ends[0];
    fcntl(run.output, F_SETFL, O_NONBLOCK);

    if (await_end(&run, clock_uptime_ms() + command_timeout_ms(entry), &status)) {
        note_result(entry, &run, status, item);
        return;
    }
    kill(-run.pid, SIGKILL);
    while (waitpid(-run.pid, NULL, 0) > 0)
        continue;
}
