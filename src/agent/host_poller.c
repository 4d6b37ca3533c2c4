/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/host_poller.h"

#include <stdlib.h>

#include "config/expected.h"
#include "read/host/host_reader.h"

enum {
    EARLY_MS = 500 /* ticks come a second or two apart, and must not miss by a hair */
};

struct beat {
    struct host_poller *host_poller;
    unsigned what;
    enum setting_id interval;

    struct host_reader host_reader;
    struct event *ended; /* while it is under way */
    struct host_reading reading;
    struct child_guard dying; /* only to reap it: the readings have their own locks */
    int64_t due_ms;
    bool has_looked, is_outdated;
};

struct host_poller {
    const struct loop *loop;
    struct monitor *monitor;
    void (*changed)(void *context);
    void *context;
    struct beat beats[2];
    bool may_judge;
};

static void finish(struct beat *beat)
{
    if (beat->ended)
        event_free(STEAL(beat->ended));
    beat->host_reader.deadline_ms = 0;
    child_guard_is_alive(&beat->dying);
    beat->dying = host_reader_finish(&beat->host_reader, &beat->reading);
}

static void walk(struct beat *beat);

static void on_ended(int fd UNUSED, short what UNUSED, void *argument)
{
    struct beat *beat = argument;
    struct host_poller *host_poller = beat->host_poller;
    finish(beat);
    if (beat->is_outdated) {
        host_reading_clear(&beat->reading);
        walk(beat);
        return;
    }
    beat->has_looked = true;
    /* A counter must not be judged before the lines that account for it. */
    if (host_poller->may_judge && !follower_is_in_journal(monitor_log(host_poller->monitor)))
        monitor_inspect(host_poller->monitor, &beat->reading);
    host_poller->changed(host_poller->context);
}

static void walk(struct beat *beat)
{
    struct host_poller *host_poller = beat->host_poller;
    const struct run_config *config = monitor_config(host_poller->monitor);
    beat->is_outdated = false;
    beat->due_ms = loop_now_ms(host_poller->loop) +
                   settings_duration_ms(&config->settings, beat->interval) - EARLY_MS;

    if (beat->what == INSPECT_COMMANDS &&
        !expected_get(config->policy.expected, SETTING_COMMANDS)) {
        host_reading_clear(&beat->reading);
        beat->reading.has[SOURCE_COMMANDS] = beat->has_looked = true;
        monitor_inspect(host_poller->monitor, &beat->reading);
        return;
    }
    host_reader_start(&beat->host_reader, config, beat->what);
    int fd = beat->host_reader.child.pid ? beat->host_reader.child.fd : -1;
    beat->ended =
        xcheck(event_new(host_poller->loop->base, fd, fd < 0 ? 0 : EV_READ, on_ended, beat));
    host_poller->loop->set_timeout(beat->ended,
                                   fd < 0 ? 0 : host_reader_timeout_ms(config, beat->what));
}

void host_poller_tick(struct host_poller *host_poller)
{
    for (struct beat *beat = host_poller->beats;
         beat < host_poller->beats + ARRAY_LEN(host_poller->beats); beat++) {
        child_guard_is_alive(&beat->dying);
        if (!beat->ended && loop_now_ms(host_poller->loop) >= beat->due_ms)
            walk(beat);
    }
}

void host_poller_restart(struct host_poller *host_poller)
{
    for (struct beat *beat = host_poller->beats;
         beat < host_poller->beats + ARRAY_LEN(host_poller->beats); beat++) {
        host_reading_clear(&beat->reading);
        beat->has_looked = false;
        beat->is_outdated = true;
        if (!beat->ended)
            walk(beat);
    }
}

bool host_poller_has_looked(const struct host_poller *host_poller)
{
    return host_poller->beats[0].has_looked && host_poller->beats[1].has_looked;
}

const struct host_items *host_poller_items(const struct host_poller *host_poller,
                                           enum source source)
{
    const struct host_reading *reading = &host_poller->beats[source == SOURCE_COMMANDS].reading;
    return reading->has[source] ? &reading->items[source] : NULL;
}

void host_poller_judge_again(struct host_poller *host_poller)
{
    /* What was asked for and has not come must not pass for healthy. */
    for (enum source source = SOURCE_PCIE; source <= SOURCE_COMMANDS; source++)
        if (!host_poller->beats[source == SOURCE_COMMANDS].has_looked &&
            !monitor_state(host_poller->monitor)->sources[source].state)
            monitor_cover(host_poller->monitor, source, COVERAGE_BLIND,
                          "its first reading has not ended");
    host_poller->may_judge = true;
    for (size_t i = 0; i < ARRAY_LEN(host_poller->beats); i++)
        monitor_inspect(host_poller->monitor, &host_poller->beats[i].reading);
}

struct host_poller *host_poller_new(const struct loop *loop, struct monitor *monitor,
                                    void (*changed)(void *context), void *context)
{
    struct host_poller *host_poller = xcalloc(1, sizeof *host_poller);
    *host_poller =
        (struct host_poller){loop,
                             monitor,
                             changed,
                             context,
                             {{host_poller, INSPECT_HARDWARE, SETTING_HOST_INTERVAL},
                              {host_poller, INSPECT_COMMANDS, SETTING_HOST_COMMAND_INTERVAL}}};
    return host_poller;
}

void host_poller_free(struct host_poller *host_poller)
{
    for (size_t i = 0; i < ARRAY_LEN(host_poller->beats); i++) {
        finish(&host_poller->beats[i]);
        host_reading_clear(&host_poller->beats[i].reading);
    }
    free(host_poller);
}
