/* SPDX-License-Identifier: Apache-2.0 */
#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/span.h"

/* Records do not use standard output, where a vendor's library may print. */
enum {
    RECORD_FD = 3,
    SHARED_FD = 4,
};

static int spawn(char *const argv[], int record_fd, int shared_fd, pid_t *out)
{
    /* Copy both to higher numbers first, so that one dup2() cannot overwrite the other. */
    AUTO_CLOSE int record = fcntl(record_fd, F_DUPFD_CLOEXEC, SHARED_FD + 1);
    AUTO_CLOSE int shared = fcntl(shared_fd, F_DUPFD_CLOEXEC, SHARED_FD + 1);
    if (record < 0 || shared < 0)
        return -errno;

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, record, RECORD_FD);
    posix_spawn_file_actions_adddup2(&files, shared, SHARED_FD);
    for (int fd = 0; fd < RECORD_FD; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    int rc = posix_spawn(out, "/proc/self/exe", &files, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&files);
    return -rc;
}

int child_start(char *const argv[], size_t shared_size, struct child *out, struct error *err)
{
    int ends[2];
    AUTO_CLOSE int memory = memfd_create("sickbay", MFD_CLOEXEC);
    if (memory < 0 || ftruncate(memory, (off_t)shared_size) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, -errno, "cannot prepare a child process");

    pid_t pid = 0;
    int rc = spawn(argv, ends[1], memory, &pid);
    close(ends[1]);
    if (rc < 0) {
        close(ends[0]);
        return error_system(err, rc, "cannot start a child process");
    }
    void *shared = mmap(NULL, shared_size, PROT_READ, MAP_SHARED, memory, 0);
    *out = (struct child){pid, ends[0], xcheck(shared == MAP_FAILED ? NULL : shared), shared_size};
    return 0;
}

void child_send_request(const struct child *child, const void *record, size_t size)
{
    send(child->fd, record, size, MSG_DONTWAIT | MSG_NOSIGNAL);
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

void child_stop_guarded(struct child *child, struct child_guard *guard, int64_t wait_ms)
{
    if (!child->pid)
        return;
    child_guard_kill(guard, child->pid, wait_ms);
    close(child->fd);
    munmap((void *)child->shared, child->shared_size);
    *child = (struct child){0};
}

void child_stop(struct child *child)
{
    child_stop_guarded(child, NULL, 0);
}

void child_freeze(const struct child *child)
{
    kill(child->pid, SIGKILL);
}

/* systemd-run passes only the three standard descriptors. They carry the socket, the shared memory
 * and this program's file, which an upgrade may have removed from its path. */
void child_leave_sandbox(const char *arguments, const char *description)
{
    AUTO_FREE char *line = xasprintf(
        "exec systemd-run --quiet --pipe --collect --description='%s'"
        " -p DefaultDependencies=no" /* or it is refused once a shutdown has begun */
        " -p KillMode=process"   /* the child ends its own processes, and may leave stuck ones */
        " -p LogLevelMax=notice" /* or systemd logs each start and end */
        " /bin/sh -c 'exec /proc/self/fd/5 %s %d<&0 %d>&1 5<&2 </dev/null >/dev/null 2>&1'"
        " <&%d >&%d 2</proc/$PPID/exe",
        description, arguments, RECORD_FD, SHARED_FD, RECORD_FD, SHARED_FD);
    char *const argv[] = {"sh", "-c", line, NULL};
    pid_t pid = 0;
    int status = 0;
    if (posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environ) == 0 &&
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0)
        _exit(0);
}

void *child_begin(size_t shared_size)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, program_invocation_short_name); /* in place of "exe" */
    fcntl(RECORD_FD, F_SETFD, FD_CLOEXEC);
    void *shared = mmap(NULL, shared_size, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_FD, 0);
    if (shared == MAP_FAILED)
        _exit(1);

    AUTO(file_close_directory) DIR *open_files = opendir("/proc/self/fd");
    for (struct dirent *entry; open_files && (entry = readdir(open_files));) {
        uint64_t fd = 0;
        if (span_to_number(span_of(entry->d_name), &fd) && fd > RECORD_FD &&
            (int)fd != dirfd(open_files))
            close((int)fd);
    }
    return shared;
}

/* _exit() releases a driver without running its library's exit handlers, which can hang. */
void child_await(void *record, size_t size)
{
    if (TEMP_FAILURE_RETRY(read(RECORD_FD, record, size)) != (ssize_t)size)
        _exit(0);
}

void child_send(const void *record, size_t size)
{
    if (TEMP_FAILURE_RETRY(send(RECORD_FD, record, size, MSG_NOSIGNAL)) != (ssize_t)size)
        _exit(0);
}
