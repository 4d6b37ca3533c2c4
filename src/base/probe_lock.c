/* SPDX-License-Identifier: Apache-2.0 */
#include "base/probe_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum {
    RETRY_MS = 5
};

static int lock_fd = -1;

struct probe_lock_name probe_lock_name(const char *root, const char *what)
{
    AUTO_FREE char *both = xasprintf("%s %s", root, what);
    struct probe_lock_name name;
    text_format(name.text, sizeof name.text, "sickbay:%07" PRIx64, span_hash(span_of(both)) >> 36);
    return name;
}

static bool is_ours_and_called(const char *path, const struct probe_lock_name *name)
{
    char text[sizeof name->text + 1] = "";
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && file_fill(fd, text, sizeof text - 1) > 0 &&
           span_starts(span_of(text), name->text) && fstat(fd, &status) == 0 &&
           status.st_uid == geteuid();
}

/* Anyone may bind any such name, so it counts only if one of our own processes goes by it. */
static bool has_holder(const struct probe_lock_name *name)
{
    AUTO(globfree) glob_t found = {0};
    glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (is_ours_and_called(found.gl_pathv[i], name))
            return true;
    return false;
}

static bool is_taken(int fd, const struct probe_lock_name *name)
{
    struct sockaddr_un address = {AF_UNIX};
    text_format(address.sun_path + 1, sizeof address.sun_path - 1, "%s:%u", name->text, geteuid());
    return bind(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno == EADDRINUSE;
}

bool probe_lock_take(struct probe_lock_name name, int64_t patience_ms)
{
    lock_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int64_t deadline_ms = clock_uptime_ms() + patience_ms;
    bool taken;
    while ((taken = is_taken(lock_fd, &name)) && clock_uptime_ms() < deadline_ms)
        usleep(RETRY_MS * 1000);
    if (taken && has_holder(&name))
        return false;
    prctl(PR_SET_NAME, name.text);
    return true;
}

void probe_lock_release(void)
{
    close(lock_fd);
    lock_fd = -1;
}
