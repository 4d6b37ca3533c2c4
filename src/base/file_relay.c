/* SPDX-License-Identifier: Apache-2.0 */
#include "base/file_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BACKLOG_SIZE = 1024 * 1024,
    FILES_MAX = 64, /* more than can be open when a relay starts */
};

/* When a job ends, all its processes get a signal. Our last lines are written after that. */
static _Noreturn void copy_all(int from, int to)
{
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    for (int fd = 0; fd < FILES_MAX; fd++)
        if (fd != from && fd != to)
            close(fd);

    char bytes[4096];
    for (ssize_t length; (length = read(from, bytes, sizeof bytes)) > 0;)
        for (ssize_t done = 0, wrote; done < length; done += wrote)
            if ((wrote = write(to, bytes + done, (size_t)(length - done))) <= 0)
                break; /* a later write may succeed */
    _exit(0);
}

int file_relay_start(int fd, struct file_relay *out, struct error *err)
{
    AUTO_CLOSE int file = fd;
    int ends[2];
    pid_t pid = file < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        return error_system(err, -errno, "cannot start a process to write the log");
    if (pid == 0)
        copy_all(ends[0], file);

    close(ends[0]);
    fcntl(ends[1], F_SETPIPE_SZ, BACKLOG_SIZE);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    *out = (struct file_relay){xcheck(fdopen(ends[1], "w")), pid};
    setlinebuf(out->in);
    return 0;
}

void file_relay_finish(struct file_relay *relay)
{
    if (!relay->in)
        return;
    fclose(STEAL(relay->in));
    TEMP_FAILURE_RETRY(waitpid(relay->pid, NULL, 0));
}
