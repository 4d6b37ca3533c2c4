/* SPDX-License-Identifier: Apache-2.0 */
/* stallfs MOUNTPOINT BACKING_FILE: a FUSE filesystem that withholds its replies after a signal.
 *
 *   SIGUSR1  withhold everything
 *   SIGHUP   withhold only reads, so that a task stalls while the mount still answers
 *   SIGUSR2  answer, as at the start
 *
 * It prints a line when it has mounted, and when a signal has taken effect. Wait for that line
 * before the next signal, because pending signals are not delivered in the order of sending.
 *
 * What is written to the file "log" is appended to BACKING_FILE. Any other name is a read-only
 * megabyte of zeros. No page is ever dirty, so a sync of the machine has nothing here to wait for.
 *
 * It runs only inside a lab. It holds the only descriptor of the connection, so when it exits,
 * every waiting call fails. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define LAB_MARKER "/run/slurm-lab-isolated"

enum {
    LIFETIME_S = 100, /* the kernel warns of a hung task after 120 */
    LOG_ID = FUSE_ROOT_ID + 1,
    FILE_SIZE = 1 << 20,
    MAX_WRITE = 4096,
    MAX_HELD = 4096,
};

enum mode {
    ANSWER = SIGUSR2,
    WITHHOLD_ALL = SIGUSR1,
    WITHHOLD_READS = SIGHUP,
};

struct request {
    struct fuse_in_header header;
    union {
        char name[FUSE_MIN_READ_BUFFER];
        struct fuse_open_in open;
        struct fuse_read_in read;
        struct {
            struct fuse_write_in write;
            char data[MAX_WRITE];
        };
    };
};

struct server {
    int device;
    int backing;
    int signals;
    enum mode mode;
    size_t held_count;
    struct request held[MAX_HELD];
};

static void send_reply(const struct server *server, const struct request *request, int error,
                       void *body, size_t size)
{
    struct fuse_out_header header = {
        .len = sizeof header + size, .error = -error, .unique = request->header.unique};
    struct iovec parts[] = {{&header, sizeof header}, {body, size}};
    if (writev(server->device, parts, 2) < 0 && errno != ENOENT)
        warn("cannot reply");
}

static void reply(const struct server *server, const struct request *request, void *body,
                  size_t size)
{
    send_reply(server, request, 0, body, size);
}

static void refuse(const struct server *server, const struct request *request, int error)
{
    send_reply(server, request, error, NULL, 0);
}

static uint64_t id_of(const char *name)
{
    if (strcmp(name, "log") == 0)
        return LOG_ID;
    uint64_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return LOG_ID + 1 + hash % INT32_MAX;
}

static struct fuse_attr attributes(const struct server *server, uint64_t id)
{
    struct fuse_attr attr = {.ino = id, .nlink = 1, .size = FILE_SIZE, .mode = S_IFREG | 0444};
    if (id == FUSE_ROOT_ID)
        attr.mode = S_IFDIR | 0555;
    if (id == LOG_ID) {
        attr.mode = S_IFREG | 0666;
        attr.size = lseek(server->backing, 0, SEEK_END);
    }
    return attr;
}

static void answer_open(const struct server *server, const struct request *request)
{
    bool is_log = request->header.nodeid == LOG_ID;
    struct fuse_open_out out = {.open_flags = is_log ? FOPEN_DIRECT_IO : 0};
    if (is_log || (request->open.flags & O_ACCMODE) == O_RDONLY)
        reply(server, request, &out, sizeof out);
    else
        refuse(server, request, EROFS);
}

static void answer_read(const struct server *server, const struct request *request)
{
    static char data[FILE_SIZE];
    uint64_t offset = request->read.offset;
    size_t size = request->read.size < FILE_SIZE ? request->read.size : FILE_SIZE;
    if (request->header.nodeid == LOG_ID) {
        ssize_t got = pread(server->backing, data, size, (off_t)offset);
        size = got < 0 ? 0 : got;
    } else {
        size_t left = offset < FILE_SIZE ? FILE_SIZE - offset : 0;
        size = size < left ? size : left;
        memset(data, 0, size);
    }
    reply(server, request, data, size);
}

static void answer_write(const struct server *server, const struct request *request)
{
    ssize_t written = write(server->backing, request->data, request->write.size);
    struct fuse_write_out out = {.size = written};
    if (written < 0)
        refuse(server, request, errno);
    else
        reply(server, request, &out, sizeof out);
}

static void answer(const struct server *server, const struct request *request)
{
    switch (request->header.opcode) {
    case FUSE_INIT: {
        /* With no flags, reads are synchronous and lookups queue on one mutex. */
        struct fuse_init_out out = {.major = 7, .minor = 31, .max_write = MAX_WRITE};
        reply(server, request, &out, sizeof out);
        break;
    }
    case FUSE_LOOKUP: {
        uint64_t id = id_of(request->name);
        struct fuse_entry_out out = {.nodeid = id, .attr = attributes(server, id)};
        reply(server, request, &out, sizeof out);
        break;
    }
    case FUSE_GETATTR:
    case FUSE_SETATTR: { /* changes nothing: the log is never truncated */
        struct fuse_attr_out out = {.attr = attributes(server, request->header.nodeid)};
        reply(server, request, &out, sizeof out);
        break;
    }
    case FUSE_STATFS: {
        struct fuse_statfs_out out = {.st = {.blocks = 1000,
                                             .bfree = 900,
                                             .bavail = 900,
                                             .files = 1000,
                                             .ffree = 900,
                                             .bsize = 4096,
                                             .frsize = 4096,
                                             .namelen = 255}};
        reply(server, request, &out, sizeof out);
        break;
    }
    case FUSE_OPEN:
    case FUSE_OPENDIR:
        answer_open(server, request);
        break;
    case FUSE_READ:
        answer_read(server, request);
        break;
    case FUSE_WRITE:
        answer_write(server, request);
        break;
    case FUSE_FLUSH:
    case FUSE_READDIR:
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
        reply(server, request, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        refuse(server, request, ENOSYS);
    }
}

static bool is_withheld(enum mode mode, const struct fuse_in_header *header)
{
    /* Pid 0 is the kernel, or a process outside the lab. */
    if (header->pid == 0 || header->opcode == FUSE_INIT)
        return false;
    /* Closing a file that cannot be written has nothing to wait for. */
    if (header->opcode == FUSE_FLUSH && header->nodeid != LOG_ID)
        return false;
    return mode == WITHHOLD_ALL || (mode == WITHHOLD_READS && header->opcode == FUSE_READ);
}

static void answer_released(struct server *server)
{
    size_t kept = 0;
    for (size_t i = 0; i < server->held_count; i++) {
        if (is_withheld(server->mode, &server->held[i].header))
            memmove(&server->held[kept++], &server->held[i], sizeof server->held[i]);
        else
            answer(server, &server->held[i]);
    }
    server->held_count = kept;
}

static int open_signals(void)
{
    sigset_t modes;
    sigemptyset(&modes);
    sigaddset(&modes, ANSWER);
    sigaddset(&modes, WITHHOLD_ALL);
    sigaddset(&modes, WITHHOLD_READS);
    sigprocmask(SIG_BLOCK, &modes, NULL);
    int fd = signalfd(-1, &modes, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        err(1, "cannot receive signals");
    return fd;
}

static void follow_signals(struct server *server)
{
    struct signalfd_siginfo received;
    while (read(server->signals, &received, sizeof received) > 0) {
        server->mode = received.ssi_signo;
        answer_released(server);
        puts("changed");
    }
}

/* Returns when the filesystem is unmounted. */
static void serve(struct server *server)
{
    struct pollfd inputs[] = {{server->device, POLLIN}, {server->signals, POLLIN}};
    for (;;) {
        poll(inputs, 2, -1);
        follow_signals(server);

        struct request request = {0};
        if (read(server->device, &request, sizeof request) < 0) {
            if (errno == ENODEV)
                return;
        } else if (is_withheld(server->mode, &request.header) && server->held_count < MAX_HELD) {
            server->held[server->held_count++] = request;
        } else {
            answer(server, &request);
        }
    }
}

int main(int argc, char **argv)
{
    static struct server server;

    if (argc != 3)
        errx(2, "usage: stallfs MOUNTPOINT BACKING_FILE");
    if (access(LAB_MARKER, F_OK) < 0)
        errx(1, "not inside a lab");

    alarm(LIFETIME_S);
    setlinebuf(stdout);

    server.mode = ANSWER;
    server.signals = open_signals();
    server.backing = open(argv[2], O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (server.backing < 0)
        err(1, "cannot open %s", argv[2]);
    server.device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (server.device < 0)
        err(1, "cannot open /dev/fuse");

    char options[128];
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
             server.device);
    if (mount("stallfs", argv[1], "fuse.stallfs", MS_NOSUID | MS_NODEV, options) < 0)
        err(1, "cannot mount %s", argv[1]);
    puts("mounted");

    serve(&server);
    return 0;
}
