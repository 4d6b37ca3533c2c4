/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/host_poller.h"

#include <stdlib.h>

#include "base/timer.h"
#include "config/expected.h"
#include "read/host/host_reader.h"

enum {
    EARLY_MS = 500 /* ticks come a second or two apart, and must not miss by a hair */
};

struct beat {
    struct watchman *watchman;
    unsigned what;
    enum setting_id interval;

    struct inspector inspector;
    struct event *ended; /* while it is under way */
    struct host_reading reading;
    pid_t dying;
    int64_t due_ms;
    bool has_looked, is_outdated;
};

struct watchman {
    struct event_base *base;
    struct keeper *keeper;
    void (*changed)(void *context);
    void *context;
    struct beat beats[2];
    bool may_judge;
};

static void finish(struct beat *beat)
{
    if (beat->ended)
        event_free(STEAL(beat->ended));
    beat->inspector.deadline_ms = 0;
    if (beat->dying)
        child_reap(beat->dying);
    beat->dying = inspector_finish(&beat->inspector, &beat->reading);
}

static void walk(struct beat *beat);

static void on_ended(int fd UNUSED, short what UNUSED, void *argument)
{
    struct beat *beat = argument;
    struct watchman *watchman = beat->watchman;
    finish(beat);
    if (beat->is_outdated) {
        host_reading_clear(&beat->reading);
        walk(beat);
        return;
    }
    beat->has_looked = true;
    /* A counter must not be judged before the lines that account for it. */
    if (watchman->may_judge && !follower_is_in_journal(watchman->keeper->log))
        keeper_inspect(watchman->keeper, &beat->reading);
    watchman->changed(watchman->context);
}

static void walk(struct beat *beat)
{
    struct watchman *watchman = beat->watchman;
    const struct site *site = watchman->keeper->site;
    beat->is_outdated = false;
    beat->due_ms =
        clock_uptime_ms() + settings_duration_ms(&site->settings, beat->interval) - EARLY_MS;

    if (beat->what == INSPECT_COMMANDS && !expected_get(site->policy.expected, SETTING_COMMANDS)) {
        host_reading_clear(&beat->reading);
        beat->reading.has[SOURCE_COMMANDS] = beat->has_looked = true;
        keeper_inspect(watchman->keeper, &beat->reading);
        return;
    }
    inspector_start(&beat->inspector, site, beat->what);
    int fd = beat->inspector.child.pid ? beat->inspector.child.fd : -1;
    beat->ended = xcheck(event_new(watchman->base, fd, fd < 0 ? 0 : EV_READ, on_ended, beat));
    timer_set(beat->ended, fd < 0 ? 0 : inspector_patience_ms(site, beat->what));
}

void watchman_tick(struct watchman *watchman)
{
    for (struct beat *beat = watchman->beats; beat < watchman->beats + ARRAY_LEN(watchman->beats);
         beat++) {
        if (beat->dying && child_reap(beat->dying))
            beat->dying = 0;
        if (!beat->ended && clock_uptime_ms() >= beat->due_ms)
            walk(beat);
    }
}

void watchman_restart(struct watchman *watchman)
{
    for (struct beat *beat = watchman->beats; beat < watchman->beats + ARRAY_LEN(watchman->beats);
         beat++) {
        host_reading_clear(&beat->reading);
        beat->has_looked = false;
        beat->is_outdated = true;
        if (!beat->ended)
            walk(beat);
    }
}

bool watchman_has_looked(const struct watchman *watchman)
{
    return watchman->beats[0].has_looked && watchman->beats[1].has_looked;
}

const struct parts *watchman_parts(const struct watchman *watchman, enum source source)
{
    const struct host_reading *reading = &watchman->beats[source == SOURCE_COMMANDS].reading;
    return reading->has[source] ? &reading->parts[source] : NULL;
}

void watchman_judge_again(struct watchman *watchman)
{
    /* What was asked for and has not come must not pass for healthy. */
    for (enum source source = SOURCE_PCIE; source <= SOURCE_COMMANDS; source++)
        if (!watchman->beats[source == SOURCE_COMMANDS].has_looked &&
            !watchman->keeper->state->sources[source].state)
            keeper_cover(watchman->keeper, source, COVERAGE_BLIND,
                         "its first reading has not ended");
    watchman->may_judge = true;
    for (size_t i = 0; i < ARRAY_LEN(watchman->beats); i++)
        keeper_inspect(watchman->keeper, &watchman->beats[i].reading);
}

struct watchman *watchman_new(struct event_base *base, struct keeper *keeper,
                              void (*changed)(void *context), void *context)
{
    struct watchman *watchman = xcalloc(1, sizeof *watchman);
    *watchman = (struct watchman){base,
                                  keeper,
                                  changed,
                                  context,
                                  {{watchman, INSPECT_HARDWARE, SETTING_HOST_INTERVAL},
                                   {watchman, INSPECT_COMMANDS, SETTING_HOST_COMMAND_INTERVAL}}};
    return watchman;
}

void watchman_free(struct watchman *watchman)
{
    for (size_t i = 0; i < ARRAY_LEN(watchman->beats); i++) {
        finish(&watchman->beats[i]);
        host_reading_clear(&watchman->beats[i].reading);
    }
    free(watchman);
}
