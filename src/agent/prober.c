/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/prober.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "judge/gpu/gpu_snapshot.h"
#include "judge/lifecycle.h"
#include "read/gpu/bus.h"

enum {
    ROUND_MS = 2000,
    TICK_JITTER_MS = 100,
    ERRORS_MS = 11000,     /* between readings of errors; they are also read with the metrics */
    HEALTH_MS = 29000,     /* between readings of links and repairs, at the least */
    PARTITIONS_EVERY = 30, /* rounds */
    STUCK_MS = 5000,
    RECHECK_MS = 250,         /* while a round has not ended */
    AWAITING_RESET_MS = 5000, /* between rounds, each with a new child */
    NO_GPUS_MS = 30000,
    BUS_READ_MS = 60000,
    ATTACHED_MAX_MS = 600000, /* a package upgrade may have replaced the library */
    ATTACHED_MIN_MS = 5000,   /* even if users cause many library mismatches */
    BACK_OFF_FIRST_MS = 1000,
    BACK_OFF_MAX_MS = 60000,
    NOTICES_AT_ONCE = 256,
};

struct prober {
    const struct loop *loop;
    struct monitor *monitor;
    struct prober_callbacks callbacks;
    bool reads_partitions;

    struct timer *timer, *error_timer;
    struct event *notices;
    struct child child, successor;
    struct child_guard killed[2]; /* killed, but not yet exited; no other child starts meanwhile */
    int64_t started_ms, successor_started_ms, stopped_ms, asked_ms, due_ms, bus_read_ms;
    int64_t errors_read_ms, health_read_ms;
    bool in_round;
    bool wants_full_probe;  /* in the next round */
    bool wants_fresh_probe; /* the child has the old library loaded, so it cannot see a mismatch */
    bool took_over;         /* the child was a successor */
    unsigned rounds;        /* of this child */
    unsigned crashes_in_a_row;
    uint64_t round_count, crashes;
    int64_t took_ms, ended_wall_ms;
    struct gpu_snapshot snapshot;

    struct measure_request measure; /* its serial is 0 unless it is open */
    unsigned last_serial;
    void (*after_measure)(void *context);
    void *measure_context;
    struct measurement measured;
    const struct telemetry *judged; /* may be NULL */
    bool metrics_pending;           /* `judged` waits for the first snapshot */
};

static bool has_killed_child(const struct prober *prober)
{
    return prober->killed[0].pid || prober->killed[1].pid;
}

bool prober_has_closed_driver(const struct prober *prober)
{
    return !prober->child.pid && !has_killed_child(prober);
}

static void schedule(struct prober *prober)
{
    int64_t due_ms = prober->in_round ? prober->asked_ms + ROUND_MS : prober->due_ms;
    bool waiting_on_child = prober->in_round || (!prober->child.pid && has_killed_child(prober));
    timer_set(prober->timer,
              MAX(due_ms - loop_now_ms(prober->loop), waiting_on_child ? RECHECK_MS : 0));
}

/* `killed` has room for both children, because no child starts until it is empty. */
static void stop_child(struct prober *prober, struct child *child)
{
    child_stop_guarded(child, &prober->killed[prober->killed[0].pid != 0], 0);
}

static void stop_probing(struct prober *prober)
{
    event_free(STEAL(prober->notices));
    prober->stopped_ms = loop_now_ms(prober->loop);
    prober->in_round = false;
    stop_child(prober, &prober->child);
}

static void stop_children(struct prober *prober)
{
    if (!prober->child.pid)
        return;
    stop_probing(prober);
    stop_child(prober, &prober->successor);
}

void prober_reap(struct prober *prober)
{
    for (size_t i = 0; i < ARRAY_LEN(prober->killed); i++)
        if (prober->killed[i].pid && !child_guard_is_alive(&prober->killed[i]))
            schedule(prober);
}

static void submit(struct prober *prober)
{
    const char *root = run_config_text(monitor_config(prober->monitor), SETTING_ROOT);
    int64_t now_ms = loop_now_ms(prober->loop);
    if (prober->rounds <= 1 || now_ms - prober->bus_read_ms >= BUS_READ_MS ||
        !bus_is_unchanged(root, &prober->snapshot)) {
        bus_snapshot(root, &prober->snapshot);
        prober->bus_read_ms = now_ms;
    }
    prober->snapshot.timeout_ms = STUCK_MS;
    prober->callbacks.read_log(prober->callbacks.context);
    monitor_snapshot(prober->monitor, &prober->snapshot);
    prober->round_count++;
}

static bool has_stuck_call(const struct gpu_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        if (snapshot->listed[i].result.end == PROBE_IN_CALL)
            return true;
    return snapshot->driver.result.end == PROBE_IN_CALL;
}

/* Whether an active finding asks for a GPU reset; or, with `or_probed`, is unhealthy and was found
 * by the probe. Silenced findings do not count. */
static bool has_gpu_finding(const struct node_state *state, bool or_probed)
{
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault_shown_state(fault) == FINDING_ACTIVE && fault_is_about_gpus(&fault->key) &&
            !fault->key.drill &&
            (fault->verdict.remedy == REMEDY_RESET_GPU ||
             (or_probed && fault->from_probe && fault_is_unhealthy(fault))))
            return true;
    }
    return false;
}

static bool may_stay_attached(const struct prober *prober)
{
    const struct node_state *state = monitor_state(prober->monitor);
    return state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_OK && !has_gpu_finding(state, true);
}

static int start_child(const struct prober *prober, struct child *out, struct error *err)
{
    const struct run_config *config = monitor_config(prober->monitor);
    AUTO_FREE char *lock = monitor_probe_lock(config);
    return probe_start(&config->settings, lock, out, err);
}

/* If it cannot start, the old child continues, and the next round tries again. */
static void start_successor_if_due(struct prober *prober)
{
    int64_t now_ms = loop_now_ms(prober->loop);
    int64_t limit_ms = prober->wants_fresh_probe ? ATTACHED_MIN_MS : ATTACHED_MAX_MS;
    struct error ignored;
    if (now_ms - prober->started_ms < limit_ms || prober->successor.pid ||
        has_killed_child(prober) || start_child(prober, &prober->successor, &ignored) < 0)
        return;
    prober->successor_started_ms = now_ms;
    prober->wants_fresh_probe = false;
    struct probe_request request = {DEPTH_LIVE, .takes_over = true};
    child_send_request(&prober->successor, &request, sizeof request);
}

/* Keeps the old snapshot, and returns false, unless the new one is complete. */
static bool read_snapshot(struct prober *prober)
{
    struct gpu_snapshot snapshot = prober->snapshot;
    if (!probe_read_results(&prober->child, STUCK_MS, &snapshot))
        return false;
    prober->snapshot = snapshot;
    return true;
}

void prober_request_metrics(struct prober *prober, struct measure_request request,
                            void (*done)(void *context), void *context)
{
    if (prober->measure.serial)
        return;
    prober->measure = request;
    prober->measure.serial = prober->last_serial = prober->last_serial % UINT16_MAX + 1;
    prober->after_measure = done;
    prober->measure_context = context;
}

void prober_forget_metrics(struct prober *prober)
{
    prober->judged = NULL;
    prober->measure.serial = 0;
}

void prober_judge_metrics(struct prober *prober, const struct telemetry *metrics)
{
    prober->judged = metrics;
    prober->metrics_pending = !prober->round_count;
    if (prober->judged && !prober->metrics_pending)
        monitor_measure(prober->monitor, prober->judged, &prober->measured.telemetry);
}

static void collect_metrics(struct prober *prober)
{
    if (prober->measure.serial && probe_collect(&prober->child, prober->measure.serial,
                                                &prober->snapshot, &prober->measured)) {
        prober->measure.serial = 0;
        prober->after_measure(prober->measure_context);
    }
    if (prober->metrics_pending)
        prober_judge_metrics(prober, prober->judged);
}

static void end_round(struct prober *prober)
{
    const struct node_state *state = monitor_state(prober->monitor);
    int64_t now_ms = loop_now_ms(prober->loop);
    prober->in_round = false;
    prober->took_ms = now_ms - prober->asked_ms;
    prober->ended_wall_ms = prober->loop->clock->wall_ms();
    submit(prober);
    collect_metrics(prober);

    prober->due_ms = prober->asked_ms + ROUND_MS;
    if (now_ms - prober->started_ms > BACK_OFF_MAX_MS)
        prober->crashes_in_a_row = 0;
    if (probe_is_in_call(&prober->child))
        return; /* keep the child, so that a slow call has time to be reported as stuck */
    if (may_stay_attached(prober)) {
        start_successor_if_due(prober);
        return;
    }

    stop_children(prober);
    prober->crashes_in_a_row = 0;
    if (state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_ABSENT && !has_gpu_finding(state, true))
        prober->due_ms = now_ms + NO_GPUS_MS;
    else
        prober->due_ms = now_ms + (has_gpu_finding(state, false) ? AWAITING_RESET_MS : ROUND_MS);
}

static void back_off(struct prober *prober, const char *cause)
{
    int64_t wait_ms = (int64_t)BACK_OFF_FIRST_MS << MIN(prober->crashes_in_a_row, 10);
    prober->crashes++;
    prober->crashes_in_a_row++;
    prober->due_ms = loop_now_ms(prober->loop) + MIN(wait_ms, BACK_OFF_MAX_MS);
    if (cause)
        monitor_cover(prober->monitor, SOURCE_GPU_DRIVER, COVERAGE_BLIND, cause);
    prober->round_count++;
}

static void handle_child_exit(struct prober *prober)
{
    /* Only the metrics are lost. Rounds continue without them until they are next due. */
    if (probe_died_measuring(&prober->child, &prober->measured) && read_snapshot(prober)) {
        stop_children(prober);
        submit(prober);
        prober->crashes++;
        prober->due_ms = loop_now_ms(prober->loop) + ROUND_MS;
        prober->measure.serial = 0;
        prober->after_measure(prober->measure_context);
        return;
    }

    probe_read_results(&prober->child, 0, &prober->snapshot);
    bool in_call = has_stuck_call(&prober->snapshot);
    stop_children(prober);
    if (in_call) {
        prober->snapshot.probe_died = true;
        submit(prober);
        prober->snapshot.probe_died = false;
    }
    back_off(prober, in_call ? NULL : "the probe died");
}

static void handle_notice(struct prober *prober, const struct probe_notice *notice)
{
    if (notice->kind == NOTICE_ERROR) {
        struct gpu_error_seen error = {notice->pci, MIN(notice->code, ERROR_CODE_MAX),
                                       .vendor = prober->snapshot.vendor};
        monitor_note_gpu_error(prober->monitor, &error);
        if (!timer_is_set(prober->error_timer))
            timer_set(prober->error_timer, COPY_WAIT_MS + 10);
    }
    prober->wants_full_probe = true;
    prober->due_ms = MIN(prober->due_ms, prober->asked_ms + ROUND_MS / 4);
}

static void on_notices(int fd UNUSED, short what UNUSED, void *argument)
{
    struct prober *prober = argument;
    struct probe_notice notice;
    bool has_results = false;
    int rc = 0;

    for (int i = 0; i < NOTICES_AT_ONCE &&
                    (rc = child_receive(&prober->child, &notice, sizeof notice, 0)) == 0;
         i++) {
        has_results |= notice.kind == NOTICE_RESULTS;
        if (notice.kind != NOTICE_RESULTS)
            handle_notice(prober, &notice);
    }
    if (rc == -EPIPE)
        handle_child_exit(prober);
    else if (has_results && read_snapshot(prober))
        end_round(prober);
    schedule(prober);
    prober->callbacks.settle(prober->callbacks.context);
}

static void begin_probing(struct prober *prober, bool took_over)
{
    prober->notices = xcheck(
        event_new(prober->loop->base, prober->child.fd, EV_READ | EV_PERSIST, on_notices, prober));
    event_add(prober->notices, NULL);
    prober->started_ms = loop_now_ms(prober->loop);
    prober->rounds = 0;
    prober->took_over = took_over;
}

static bool attach(struct prober *prober)
{
    struct error err;
    if (start_child(prober, &prober->child, &err) < 0) {
        back_off(prober, err.text);
        return false;
    }
    begin_probing(prober, false);
    prober->wants_fresh_probe = false;
    return true;
}

/* Whether the new probe should replace the old one. It does so once it has read every GPU, and
 * also if it has died or is stuck, so that this is reported. */
static bool is_successor_due(const struct prober *prober)
{
    struct probe_notice notice;
    int rc;
    while ((rc = child_receive(&prober->successor, &notice, sizeof notice, 0)) == 0)
        continue;
    struct gpu_snapshot snapshot;
    return rc == -EPIPE || probe_read_results(&prober->successor, NEVER_STUCK_MS, &snapshot) ||
           loop_now_ms(prober->loop) - prober->successor_started_ms >=
               snapshot_start_limit_ms(&prober->snapshot);
}

static void switch_to_successor(struct prober *prober)
{
    stop_probing(prober);
    prober->child = prober->successor;
    prober->successor = (struct child){0};
    begin_probing(prober, true);
}

static enum probe_depth choose_depth(const struct prober *prober, int64_t now_ms)
{
    /* Probation counts only while the cause of the finding is being read. */
    if (!prober->rounds || prober->wants_full_probe ||
        lifecycle_has_unhealthy(monitor_state(prober->monitor)))
        return DEPTH_IDENTITY;
    if (!prober->measure.serial && now_ms - prober->errors_read_ms < ERRORS_MS)
        return DEPTH_LIVE;
    return now_ms - prober->health_read_ms < HEALTH_MS ? DEPTH_ERRORS : DEPTH_HEALTH;
}

static void begin_round(struct prober *prober)
{
    struct monitor *monitor = prober->monitor;
    if (!prober->child.pid && !attach(prober))
        return;
    if (prober->successor.pid && is_successor_due(prober))
        switch_to_successor(prober);

    prober->asked_ms = loop_now_ms(prober->loop);
    struct probe_request request = {
        .depth = choose_depth(prober, prober->asked_ms),
        .listen = !has_gpu_finding(monitor_state(monitor), true),
        .partitions = prober->reads_partitions &&
                      (prober->rounds % PARTITIONS_EVERY == 0 || prober->wants_full_probe),
        .measure = prober->measure,
        .takes_over = prober->took_over,
    };
    if (request.depth >= DEPTH_ERRORS)
        prober->errors_read_ms = prober->asked_ms;
    if (request.depth >= DEPTH_HEALTH)
        prober->health_read_ms = prober->asked_ms;
    prober->wants_full_probe = false;
    prober->rounds++;
    prober->in_round = true;
    child_send_request(&prober->child, &request, sizeof request);
}

/* A child that survives SIGKILL is stuck in the driver, or waits while the GPUs are stopped. */
static void report_unkillable(struct prober *prober)
{
    prober->snapshot.driver =
        (struct driver_info){{PROBE_IN_CALL, .call = EARLIER_PROBE_CALL, .is_starting = true}};
    submit(prober);
    prober->due_ms = loop_now_ms(prober->loop) + ROUND_MS;
}

/* Call it when a round has taken too long. */
static void check_late_round(struct prober *prober)
{
    if (read_snapshot(prober) && has_stuck_call(&prober->snapshot)) {
        end_round(prober);
    } else if (loop_now_ms(prober->loop) - prober->asked_ms >= STUCK_MS &&
               !probe_is_in_call(&prober->child)) {
        stop_children(prober);
        back_off(prober, "the probe stopped answering");
    }
}

static void on_timer(void *argument)
{
    struct prober *prober = argument;
    uint64_t version = monitor_version(prober->monitor);

    if (monitor_note_pause(prober->monitor)) {
        stop_children(prober);
        prober->round_count++;
        prober->due_ms = loop_now_ms(prober->loop) + SECOND_MS;
    } else if (prober->in_round) {
        check_late_round(prober);
    } else if (prober->child.pid || !has_killed_child(prober)) {
        begin_round(prober);
    } else if (loop_now_ms(prober->loop) - prober->stopped_ms >= STUCK_MS) {
        report_unkillable(prober);
    }
    schedule(prober);
    if (monitor_version(prober->monitor) != version)
        prober->callbacks.settle(prober->callbacks.context);
}

static void on_error_timer(void *argument)
{
    const struct prober *prober = argument;
    prober->callbacks.read_log(prober->callbacks.context);
    prober->callbacks.settle(prober->callbacks.context);
}

static void on_logged(void *context, const struct observation *seen)
{
    struct prober *prober = context;
    const struct policy *policy = &monitor_config(prober->monitor)->policy;
    prober->wants_full_probe |= seen->kind == OBSERVED_GPU_ERROR;
    prober->wants_fresh_probe |=
        seen->kind == OBSERVED_MESSAGE &&
        (policy_rule(policy, seen->message.rule)->ended_by & ENDED_BY_PROBE);
}

struct prober *prober_new(const struct loop *loop, struct monitor *monitor, bool reads_partitions,
                          struct prober_callbacks callbacks)
{
    struct prober *prober = xcalloc(1, sizeof *prober);
    *prober = (struct prober){loop, monitor, callbacks, reads_partitions};
    monitor_set_log_observer(prober->monitor, (struct observer){on_logged, prober});
    prober->timer = timer_new(loop, on_timer, prober);
    prober->error_timer = timer_new(loop, on_error_timer, prober);
    schedule(prober);
    return prober;
}

bool prober_tick(struct prober *prober, int64_t period_ms)
{
    if (!prober->child.pid || prober->in_round ||
        prober->due_ms - loop_now_ms(prober->loop) >= period_ms - TICK_JITTER_MS)
        return false;
    on_timer(prober);
    return prober->in_round;
}

void prober_read_now(struct prober *prober)
{
    prober->wants_full_probe = true;
    prober->due_ms = 0;
    schedule(prober);
}

static bool is_snapshot_valid(const struct prober *prober)
{
    return prober->ended_wall_ms && !prober->crashes_in_a_row &&
           !lifecycle_stops_probe(monitor_state(prober->monitor));
}

void prober_judge_again(struct prober *prober)
{
    if (is_snapshot_valid(prober))
        monitor_snapshot(prober->monitor, &prober->snapshot);
    prober_judge_metrics(prober, prober->judged);
}

void prober_restart(struct prober *prober)
{
    stop_children(prober);
    prober->crashes_in_a_row = 0;
    monitor_note_pause(prober->monitor);
    prober_read_now(prober);
}

uint64_t prober_round_count(const struct prober *prober)
{
    return prober->round_count;
}

const struct measurement *prober_measurement(const struct prober *prober)
{
    return &prober->measured;
}

const char *prober_driver_version(const struct prober *prober)
{
    return prober->snapshot.driver.version;
}

struct latest_readings prober_latest_readings(const struct prober *prober)
{
    return (struct latest_readings){.snapshot =
                                        is_snapshot_valid(prober) ? &prober->snapshot : NULL,
                                    .judged = prober->judged,
                                    .probed = &prober->measured.telemetry};
}

void prober_metrics(const struct prober *prober, double figures[FIGURE_COUNT])
{
    figures[FIGURE_PROBE_DURATION] = prober->ended_wall_ms ? (double)prober->took_ms / 1000 : NAN;
    figures[FIGURE_PROBE_TIME] = prober->ended_wall_ms ? (double)prober->ended_wall_ms / 1000 : NAN;
    figures[FIGURE_PROBE_CRASHES] = (double)prober->crashes;
}

void prober_free(struct prober *prober)
{
    stop_children(prober);
    telemetry_clear(&prober->measured.telemetry);
    timer_free(prober->timer);
    timer_free(prober->error_timer);
    free(prober);
}
