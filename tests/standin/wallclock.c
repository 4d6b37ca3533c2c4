/* SPDX-License-Identifier: Apache-2.0 */
/* Preloaded, it moves a daemon's wall clock by the seconds in the file that WALLCLOCK_STANDIN
 * names: one int64_t, which a test may change at any moment. The other clocks, the machine's own
 * and those of the commands that the agent runs are unchanged.
 *
 * The kernel's clock does not move. So a wait until a wall-clock time lasts as if the clock were
 * corrected just after the wait began, which is the worst case. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *offset_s;

/* Checks the executable's path, because the agent's own children have other process names. */
static bool is_daemon(void)
{
    char path[4096] = "";
    const char *name =
        readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    return name && (strcmp(name, "/sickbayd") == 0 || strcmp(name, "/sickbay-fleet") == 0);
}

__attribute__((constructor)) static void map_offset(void)
{
    const char *path = getenv("WALLCLOCK_STANDIN");
    if (!path || !is_daemon())
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *offset_s, PROT_READ, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    offset_s = mapped;
}

/* A sanitizer reads the clock before dlsym() may be called, so this asks the kernel. */
static int read_clock(clockid_t clock, struct timespec *out)
{
    int rc = (int)syscall(SYS_clock_gettime, clock, out);
    if (rc == 0 && offset_s && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        out->tv_sec += *offset_s;
    return rc;
}

static int read_time_of_day(struct timeval *restrict out, void *restrict zone)
{
    struct timespec now = {0};
    int rc = read_clock(CLOCK_REALTIME, &now);
    (void)zone;
    *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return rc;
}

static time_t read_seconds(time_t *out)
{
    struct timespec now = {0};
    read_clock(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}

extern __typeof__(clock_gettime) clock_gettime __attribute__((alias("read_clock")));
extern __typeof__(gettimeofday) gettimeofday __attribute__((alias("read_time_of_day")));
extern __typeof__(time) time __attribute__((alias("read_seconds")));
