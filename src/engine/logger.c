/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/logger.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/event.h"

enum {
    BURST_LINES = 100,
    LINE_INTERVAL_MS = 200, /* and then five a second */
};

/* These are global because standard error is. Each line moves rate_limit_ms forward. */
static int64_t rate_limit_ms;
static uint64_t dropped;

static bool put_line(const json_t *object)
{
    int64_t now_ms = clock_uptime_ms();
    struct pollfd ready = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (rate_limit_ms - now_ms > BURST_LINES * LINE_INTERVAL_MS || poll(&ready, 1, 0) != 1)
        return false;
    rate_limit_ms = MAX(rate_limit_ms, now_ms) + LINE_INTERVAL_MS;

    char line[PIPE_BUF]; /* a writable pipe accepts this much without blocking */
    size_t length = json_dumpb(object, line, sizeof line - 1, JSON_COMPACT);
    if (length >= sizeof line)
        return false;
    line[length++] = '\n';
    return write(STDERR_FILENO, line, length) > 0;
}

void log_event(const json_t *event)
{
    dropped += !put_line(event);
}

static bool put_message(const char *level, const struct error *message)
{
    json_auto_t *object = json_pack("{so ss ss}", "datetime", event_datetime(clock_wall_ms()),
                                    "level", level, "message", error_printable(message).text);
    return put_line(object);
}

void log_message(const char *level, const char *format, ...)
{
    struct error message;
    FORMAT_INTO(message.text, format);
    dropped += !put_message(level, &message);
}

void log_catch_up(void)
{
    if (!dropped)
        return;
    struct error message;
    error_write(&message, "%llu log lines were dropped; sickbay history has the events",
                (unsigned long long)dropped);
    if (put_message("WARNING", &message))
        dropped = 0;
}
