/* SPDX-License-Identifier: Apache-2.0 */
#include "base/child_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum {
    EXIT_POLL_US = 500,
    LOCK_POLL_US = 5000,
    PROCESS_NAME_SIZE = 16,
};

static int lock_fd = -1;

bool child_guard_is_alive(struct child_guard *guard)
{
    while (guard && guard->pid) {
        pid_t ended = waitpid(guard->pid, NULL, WNOHANG);
        if (ended == 0)
            return true;
        if (ended < 0 || guard->pid > 0) /* a group may have more processes */
            guard->pid = 0;
    }
    return false;
}

void child_guard_kill(struct child_guard *guard, pid_t pid, int64_t wait_ms)
{
    struct child_guard killed = {pid};
    int64_t deadline_ms = clock_uptime_ms() + wait_ms;
    if (pid < 0 || child_guard_is_alive(&killed))
        kill(pid, SIGKILL);
    while (child_guard_is_alive(&killed) && clock_uptime_ms() < deadline_ms)
        usleep(EXIT_POLL_US);
    if (guard && killed.pid)
        *guard = killed;
}

static bool is_ours_and_named(const char *comm_path, const char *name)
{
    char text[PROCESS_NAME_SIZE + 1] = "";
    struct stat status;
    AUTO_CLOSE int fd = open(comm_path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && file_fill(fd, text, sizeof text - 1) > 0 &&
           span_starts(span_of(text), name) && fstat(fd, &status) == 0 &&
           status.st_uid == geteuid();
}

/* Any user can bind any socket name, so the lock counts only if a process of ours has that name. */
static bool has_holder(const char *name)
{
    AUTO(globfree) glob_t found = {0};
    glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (is_ours_and_named(found.gl_pathv[i], name))
            return true;
    return false;
}

static bool is_taken(int fd, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    text_format(address.sun_path + 1, sizeof address.sun_path - 1, "%s:%u", name, geteuid());
    return bind(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno == EADDRINUSE;
}

bool child_guard_lock(const char *root, const char *what, int64_t wait_ms)
{
    AUTO_FREE char *both = xasprintf("%s %s", root, what);
    char name[PROCESS_NAME_SIZE];
    text_format(name, sizeof name, "sickbay:%07" PRIx64, span_hash(span_of(both)) >> 36);

    lock_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int64_t deadline_ms = clock_uptime_ms() + wait_ms;
    bool taken;
    while ((taken = is_taken(lock_fd, name)) && clock_uptime_ms() < deadline_ms)
        usleep(LOCK_POLL_US);
    if (taken && has_holder(name))
        return false;
    prctl(PR_SET_NAME, name);
    return true;
}

void child_guard_unlock(void)
{
    close(lock_fd);
    lock_fd = -1;
}

bool child_guard_lock_file(int fd, bool waits)
{
    return flock(fd, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 || waits;
}

bool child_guard_file_is_locked(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}
