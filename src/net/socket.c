/* SPDX-License-Identifier: Apache-2.0 */
#include "net/socket.h"

#include <errno.h>
#include <libgen.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/loop.h"

/* Returns a new descriptor for a socket that listens at the address, or -errno. */
static int listen_at(const struct sockaddr *address, socklen_t length)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address, length) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int rc = -errno;
    close(fd);
    return rc;
}

int socket_listen_tcp(const char *address, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(address);
    char *host = copy, *port = strrchr(copy, ':');
    if (!port)
        return error_set(err, -EINVAL, "%s has no port", address);
    *port++ = '\0';
    if (*host == '[' && *++host)
        host[strlen(host) - 1] = '\0';

    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, *found = NULL;
    int rc = getaddrinfo(*host ? host : NULL, port, &hints, &found);
    if (rc != 0)
        return error_set(err, -EINVAL, "cannot listen on %s: %s", address, gai_strerror(rc));
    rc = listen_at(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return rc < 0 ? error_system(err, rc, "cannot listen on %s", address) : rc;
}

static bool unix_address(const char *path, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){AF_UNIX};
    if (strlen(path) >= sizeof out->sun_path)
        return false;
    memcpy(out->sun_path, path, strlen(path));
    return true;
}

int socket_dial_unix(const char *path, struct error *err)
{
    struct sockaddr_un address;
    if (!unix_address(path, &address))
        return error_set(err, -ENAMETOOLONG, "%s is too long for a socket", path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int rc = error_system(err, -errno, "cannot connect to %s", path);
    auto_close(&fd);
    return rc;
}

void socket_set_timeout(int fd, int64_t timeout_ms)
{
    struct timeval timeout = {timeout_ms / SECOND_MS, timeout_ms % SECOND_MS * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

int socket_connect_unix(const char *path, int64_t timeout_ms, FILE **out, struct error *err)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_system(err, -errno, "cannot make a socket");
    socket_set_timeout(fd, timeout_ms);

    int rc = -ENOENT;
    if (unix_address(path, &address))
        rc = connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -errno : 0;
    if (rc == 0) {
        *out = xcheck(fdopen(fd, "r"));
        return 0;
    }
    close(fd);
    if (rc == -ENOENT || rc == -ECONNREFUSED || rc == -ENOTDIR)
        return error_set(err, -ENOENT, "no agent is listening at %s", path);
    return error_system(err, rc, "cannot reach the agent at %s", path);
}

/* An agent that was killed as it started a child leaves its socket open for a moment. */
static bool stays_open(const char *path)
{
    FILE *other = NULL;
    struct error ignored;
    if (socket_connect_unix(path, SECOND_MS, &other, &ignored) < 0)
        return false;
    bool closed = poll(&(struct pollfd){.fd = fileno(other), .events = POLLIN}, 1, SECOND_MS) > 0;
    fclose(other);
    return !closed;
}

int socket_listen_unix(const char *path, struct error *err)
{
    struct sockaddr_un address;
    if (!unix_address(path, &address))
        return error_set(err, -ENAMETOOLONG, "%s is too long for a socket: the limit is %zu bytes",
                         path, sizeof address.sun_path - 1);

    if (stays_open(path))
        return error_set(err, -EADDRINUSE, "another agent is running at %s", path);
    AUTO_FREE char *folder = xstrdup(path);
    struct stat status;
    mode_t mask = umask(022);
    file_make_directory(dirname(folder), 0755, err); /* if this fails, so does bind() */
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);

    umask(0111);
    int fd = listen_at((struct sockaddr *)&address, sizeof address);
    umask(mask);
    return fd < 0 ? error_system(err, fd, "cannot listen at %s", path) : fd;
}

struct listener {
    struct event *readable, *retry;
    void (*on_connection)(void *context, int fd);
    void *context;
};

static void on_readable(int listening, short what UNUSED, void *argument)
{
    struct listener *listener = argument;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        listener->on_connection(listener->context, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        event_del(listener->readable);
        timeout_set(listener->retry, SECOND_MS);
    }
}

static void on_retry(int fd UNUSED, short what UNUSED, void *argument)
{
    event_add(((struct listener *)argument)->readable, NULL);
}

struct listener *listener_new(struct event_base *base, int fd,
                              void (*on_connection)(void *context, int fd), void *context)
{
    struct listener *listener = xcalloc(1, sizeof *listener);
    *listener =
        (struct listener){xcheck(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, listener)),
                          xcheck(evtimer_new(base, on_retry, listener)), on_connection, context};
    event_add(listener->readable, NULL);
    return listener;
}

void listener_free(struct listener *listener)
{
    int fd = event_get_fd(listener->readable);
    event_free(listener->readable);
    event_free(listener->retry);
    close(fd);
    free(listener);
}

void socket_notify_systemd(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address;
    if (!path || !unix_address(path, &address))
        return;
    if (*path == '@')
        address.sun_path[0] = '\0';

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
}
