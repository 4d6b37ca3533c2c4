/* SPDX-License-Identifier: Apache-2.0 */
#include "base/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/span.h"

/* Records do not use standard output, where a vendor's library may print. */
enum {
    RECORD_FD = 3
};

int child_start(char *const argv[], struct child *out, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, -errno, "cannot make a pipe");

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], RECORD_FD);
    for (int fd = 0; fd < RECORD_FD; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    pid_t pid = 0;
    int rc = posix_spawn(&pid, "/proc/self/exe", &files, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (rc != 0) {
        close(ends[0]);
        return error_system(err, -rc, "cannot start a child process");
    }

    *out = (struct child){pid, ends[0]};
    return 0;
}

int child_receive(const struct child *child, void *record, size_t size, int64_t deadline_ms)
{
    for (;;) {
        int64_t left_ms = deadline_ms - clock_uptime_ms();
        struct pollfd ready = {.fd = child->fd, .events = POLLIN};
        int count = poll(&ready, 1, left_ms > 0 ? (int)left_ms : 0);
        if (count == 0)
            return -ETIMEDOUT;
        if (count > 0)
            return read(child->fd, record, size) == (ssize_t)size ? 0 : -EPIPE;
        if (errno != EINTR)
            return -EPIPE;
    }
}

void child_stop(struct child *child)
{
    if (!child->pid)
        return;
    if (waitpid(child->pid, NULL, WNOHANG) == 0)
        kill(child->pid, SIGKILL);
    close(child->fd);
    *child = (struct child){0};
}

void child_begin(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(RECORD_FD, F_SETFD, FD_CLOEXEC);

    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return;
    for (struct dirent *entry; (entry = readdir(open_files));) {
        uint64_t fd = 0;
        if (span_to_number(span_of(entry->d_name), &fd) && fd > RECORD_FD &&
            (int)fd != dirfd(open_files))
            close((int)fd);
    }
    closedir(open_files);
}

void child_send(const void *record, size_t size)
{
    if (write(RECORD_FD, record, size) != (ssize_t)size)
        _exit(1); /* nobody is listening any more */
}
