/* SPDX-License-Identifier: Apache-2.0 */
/* fake_job MODE [PATH]: a process that works or waits in a chosen way, for at most 100 seconds.
 *
 *   idle          sleeps
 *   spin          uses a CPU
 *   vfork         waits in D, with no filesystem involved
 *   work PATH     reads PATH repeatedly with little CPU, and continues after a stall
 *
 * The other modes pause for a second, in which a test starts a stall, then use PATH once and exit:
 *
 *   stat PATH, read PATH
 *   mmap PATH     takes a page fault
 *   thread PATH   a second thread takes the fault, and the first joins it
 *   leader PATH   the same, but the first thread exits */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LIFETIME_S = 100,
    PAUSE_S = 1,
    WORK_PAUSE_US = 20000,
    BLOCK_SIZE = 4096,
};

static int open_or_exit(const char *path, int flags)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    if (fd < 0)
        err(1, "cannot open %s", path);
    return fd;
}

static void *map_and_pause(const char *path)
{
    void *page = mmap(NULL, BLOCK_SIZE, PROT_READ, MAP_PRIVATE, open_or_exit(path, 0), 0);
    if (page == MAP_FAILED)
        err(1, "cannot map %s", path);
    sleep(PAUSE_S);
    return page;
}

static void *touch(void *page)
{
    (void)*(volatile char *)page;
    return NULL;
}

static pthread_t touch_in_thread(const char *path)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, touch, map_and_pause(path)) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static void run_idle(const char *path)
{
    (void)path;
    sleep(LIFETIME_S);
}

static void run_spin(const char *path)
{
    (void)path;
    for (;;) {
    }
}

static void run_vfork(const char *path)
{
    (void)path;
    /* NOLINTBEGIN(clang-analyzer-*fork): blocking the parent is the purpose */
    if (vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep(LIFETIME_S);
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
}

static void run_work(const char *path)
{
    static _Alignas(BLOCK_SIZE) char block[BLOCK_SIZE];
    int fd = open_or_exit(path, O_DIRECT);
    while (pread(fd, block, sizeof block, 0) >= 0)
        usleep(WORK_PAUSE_US);
    err(1, "cannot read %s", path);
}

static void run_stat(const char *path)
{
    struct stat status;
    sleep(PAUSE_S);
    if (stat(path, &status) < 0)
        err(1, "cannot stat %s", path);
}

static void run_read(const char *path)
{
    char byte;
    int fd = open_or_exit(path, 0);
    sleep(PAUSE_S);
    if (read(fd, &byte, 1) < 0)
        err(1, "cannot read %s", path);
}

static void run_mmap(const char *path)
{
    touch(map_and_pause(path));
}

static void run_thread(const char *path)
{
    pthread_join(touch_in_thread(path), NULL);
}

static void run_leader(const char *path)
{
    pthread_detach(touch_in_thread(path));
    pthread_exit(NULL);
}

static const struct {
    const char *name;
    void (*run)(const char *path);
    bool takes_path;
} modes[] = {
    {"idle", run_idle, false}, {"spin", run_spin, false},    {"vfork", run_vfork, false},
    {"work", run_work, true},  {"stat", run_stat, true},     {"read", run_read, true},
    {"mmap", run_mmap, true},  {"thread", run_thread, true}, {"leader", run_leader, true},
};

int main(int argc, char **argv)
{
    alarm(LIFETIME_S);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (argc == (modes[i].takes_path ? 3 : 2) && strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(argv[2]);
            return 0;
        }
    }
    errx(2, "usage: fake_job idle|spin|vfork, or fake_job work|stat|read|mmap|thread|leader PATH");
}
