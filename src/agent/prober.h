/* SPDX-License-Identifier: Apache-2.0 */
/* prober: keeps one probe child going, asks it for a round every 2 s, and hands what it finds to
 * the monitor. An attached child blocks a GPU reset and never sees a driver change, so it is kept
 * only while all is well; otherwise each round has a child of its own. A child that is only old
 * works on until its successor has started: without persistence mode, the driver stops every GPU
 * when its last client leaves. */
#pragma once

#include <event2/event.h>

#include "engine/monitor.h"
#include "read/gpu/probe.h"

/* Set the first five fields, zero the rest, and call prober_start(). */
struct prober {
    struct event_base *base;
    struct monitor *monitor;
    void (*before_snapshot)(
        void *context); /* the log must be read first: it qualifies the readings */
    void (*after_news)(void *context);
    void *context;

    struct event *timer, *k8s_events, *echo_timer;
    struct child child, successor;
    pid_t dying[2]; /* killed, and not yet gone; no other starts beside them */
    int64_t started_ms, successor_started_ms, stopped_ms, asked_ms, due_ms, bus_read_ms;
    int64_t errors_read_ms, health_read_ms;
    bool in_round;
    bool reads_mig;         /* set by the owner, if it needs the MIG devices */
    bool wants_full_probe;  /* in the next round */
    bool wants_fresh_probe; /* the child has the old library loaded, so it cannot see a mismatch */
    bool took_over;         /* the child was a successor */
    unsigned rounds, crashes_in_a_row;
    struct gpu_snapshot snapshot;

    /* For the meter to set. Its request stands, round after round, until it has been met. */
    struct measure_request measure;
    void (*after_measure)(void *context);
    void *measure_context;
    const struct telemetry *judged; /* the latest of the chosen source; may be NULL */
    bool owes_metrics;

    /* For others to read. */
    struct measurement measured;
    uint64_t surveys, crashes;
    int64_t took_ms, ended_wall_ms;
};

void prober_start(struct prober *prober);
void prober_stop(struct prober *prober);

/* Something has changed: lets go of the driver and, unless paused, looks again at once. */
void prober_restart(struct prober *prober);

/* Call it every `period_ms`. A round that is due before the next call begins now, which saves
 * waking for it. Returns whether one did. */
bool prober_tick(struct prober *prober, int64_t period_ms);

/* Makes a full round now, unless one is under way. */
void prober_hurry(struct prober *prober);

/* Has the latest survey and metrics judged once more, if they are still the latest word. */
void prober_judge_again(struct prober *prober);

/* Has `judged` judged; but not before the first survey, which says whose GPUs those are. */
void prober_judge_metrics(struct prober *prober);

/* Call it on SIGCHLD. */
void prober_reap(struct prober *prober);

/* Whether every child has gone, so that none holds the driver. */
bool prober_has_let_go(const struct prober *prober);
