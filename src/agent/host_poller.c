/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/host_poller.h"

#include <stdlib.h>

#include "config/expected.h"
#include "read/host/host_reader.h"

enum {
    POLL_COUNT = 2, /* the hardware, and the commands */
    EARLY_MS = 500, /* so that a slightly early tick still starts a reading */
};

struct host_poll {
    struct host_poller *poller;
    unsigned what;
    enum setting_id interval;

    struct host_reader reader;
    struct event *ended; /* NULL unless a reading is running */
    struct host_reading reading;
    struct child_guard killed; /* only to reap it: the readings have their own locks */
    int64_t due_ms;
    bool has_read, is_outdated;
};

struct host_poller {
    struct actor_env env;
    struct host_poll polls[POLL_COUNT];
    bool may_judge;
};

static void finish(struct host_poll *poll)
{
    if (poll->ended)
        event_free(STEAL(poll->ended));
    poll->reader.deadline_ms = 0;
    child_guard_is_alive(&poll->killed);
    poll->killed = host_reader_finish(&poll->reader, &poll->reading);
}

static void start_reading(struct host_poll *poll);

static void on_ended(int fd UNUSED, short what UNUSED, void *argument)
{
    struct host_poll *poll = argument;
    struct host_poller *poller = poll->poller;
    finish(poll);
    if (poll->is_outdated) {
        host_reading_clear(&poll->reading);
        start_reading(poll);
        return;
    }
    poll->has_read = true;
    /* A counter must not be judged before the log lines that explain it. */
    if (poller->may_judge && !follower_is_in_journal(monitor_log(poller->env.monitor)))
        monitor_inspect(poller->env.monitor, &poll->reading);
    poller->env.settle(poller->env.context);
}

static void start_reading(struct host_poll *poll)
{
    struct host_poller *poller = poll->poller;
    const struct run_config *config = monitor_config(poller->env.monitor);
    poll->is_outdated = false;
    poll->due_ms = loop_now_ms(poller->env.loop) +
                   settings_duration_ms(&config->settings, poll->interval) - EARLY_MS;

    if (poll->what == INSPECT_COMMANDS &&
        !expected_get(config->policy.expected, SETTING_COMMANDS)) {
        host_reading_clear(&poll->reading);
        poll->reading.has[SOURCE_COMMANDS] = poll->has_read = true;
        monitor_inspect(poller->env.monitor, &poll->reading);
        return;
    }
    host_reader_start(&poll->reader, config, poll->what);
    int fd = poll->reader.child.pid ? poll->reader.child.fd : -1;
    poll->ended =
        xcheck(event_new(poller->env.loop->base, fd, fd < 0 ? 0 : EV_READ, on_ended, poll));
    poller->env.loop->set_timeout(poll->ended,
                                  fd < 0 ? 0 : host_reader_timeout_ms(config, poll->what));
}

void host_poller_tick(struct host_poller *poller)
{
    for (struct host_poll *poll = poller->polls; poll < poller->polls + POLL_COUNT; poll++) {
        child_guard_is_alive(&poll->killed);
        if (!poll->ended && loop_now_ms(poller->env.loop) >= poll->due_ms)
            start_reading(poll);
    }
}

void host_poller_restart(struct host_poller *poller)
{
    for (struct host_poll *poll = poller->polls; poll < poller->polls + POLL_COUNT; poll++) {
        host_reading_clear(&poll->reading);
        poll->has_read = false;
        poll->is_outdated = true;
        if (!poll->ended)
            start_reading(poll);
    }
}

bool host_poller_has_read_all(const struct host_poller *poller)
{
    return poller->polls[0].has_read && poller->polls[1].has_read;
}

const struct host_items *host_poller_items(const struct host_poller *poller, enum source source)
{
    const struct host_reading *reading = &poller->polls[source == SOURCE_COMMANDS].reading;
    return reading->has[source] ? &reading->items[source] : NULL;
}

void host_poller_judge_again(struct host_poller *poller)
{
    /* A source that has not been read yet must not count as healthy. */
    for (enum source source = SOURCE_PCIE; source <= SOURCE_COMMANDS; source++)
        if (!poller->polls[source == SOURCE_COMMANDS].has_read &&
            !monitor_state(poller->env.monitor)->sources[source].state)
            monitor_cover(poller->env.monitor, source, COVERAGE_BLIND,
                          "its first reading has not ended");
    poller->may_judge = true;
    for (size_t i = 0; i < POLL_COUNT; i++)
        monitor_inspect(poller->env.monitor, &poller->polls[i].reading);
}

struct host_poller *host_poller_new(struct actor_env env)
{
    struct host_poller *poller = xcalloc(1, sizeof *poller);
    *poller = (struct host_poller){env,
                                   {{poller, INSPECT_HARDWARE, SETTING_HOST_INTERVAL},
                                    {poller, INSPECT_COMMANDS, SETTING_HOST_COMMAND_INTERVAL}}};
    return poller;
}

void host_poller_free(struct host_poller *poller)
{
    for (size_t i = 0; i < POLL_COUNT; i++) {
        finish(&poller->polls[i]);
        host_reading_clear(&poller->polls[i].reading);
    }
    free(poller);
}
