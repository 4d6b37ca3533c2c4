/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/prober.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "judge/lifecycle.h"
#include "read/bus.h"

enum {
    ROUND_MS = 2000,
    FULL_EVERY = 3, /* rounds */
    MIG_EVERY = 30,
    STUCK_MS = 5000,
    GLANCE_MS = 250,          /* while a round has not ended */
    AWAITING_RESET_MS = 5000, /* between brief attachments */
    NO_GPUS_MS = 30000,
    BUS_READ_MS = 60000,
    ATTACHED_MAX_MS = 600000, /* a package upgrade changes the library under us */
    ATTACHED_MIN_MS = 5000,   /* however often a tenant provokes a mismatch */
    BACK_OFF_FIRST_MS = 1000,
    BACK_OFF_MAX_MS = 60000,
    NOTICES_AT_ONCE = 256,
};

static void schedule(struct prober *prober)
{
    int64_t due_ms = prober->in_round ? prober->asked_ms + ROUND_MS : prober->due_ms;
    bool waiting_on_child = prober->in_round || prober->dying;
    timer_set(prober->timer, MAX(due_ms - clock_uptime_ms(), waiting_on_child ? GLANCE_MS : 0));
}

static void let_go(struct prober *prober)
{
    if (!prober->child.pid)
        return;
    event_free(STEAL(prober->notices));
    prober->dying = prober->child.pid;
    prober->stopped_ms = clock_uptime_ms();
    prober->in_round = false;
    child_stop(&prober->child);
    if (child_reap(prober->dying))
        prober->dying = 0;
}

void prober_reap(struct prober *prober)
{
    if (!prober->dying || !child_reap(prober->dying))
        return;
    prober->dying = 0;
    schedule(prober);
}

static void submit(struct prober *prober)
{
    const char *root = site_text(prober->keeper->site, SETTING_ROOT);
    int64_t now_ms = clock_uptime_ms();
    if (prober->rounds <= 1 || now_ms - prober->bus_read_ms >= BUS_READ_MS ||
        !bus_is_unchanged(root, &prober->survey)) {
        bus_survey(root, &prober->survey);
        prober->bus_read_ms = now_ms;
    }
    prober->survey.timeout_ms = STUCK_MS;
    prober->before_survey(prober->context);
    keeper_survey(prober->keeper, &prober->survey);
    prober->surveys++;
}

static bool has_stuck_call(const struct gpu_survey *survey)
{
    for (size_t i = 0; i < survey->driver.gpu_count; i++)
        if (survey->listed[i].result.end == PROBE_IN_CALL)
            return true;
    return survey->driver.result.end == PROBE_IN_CALL;
}

/* Whether an active finding asks for a GPU reset; or, with `or_probed`, is the probe's own and
 * unhealthy. A silence says that the operator means to go on as if there were none. */
static bool has_gpu_finding(const struct node_state *state, bool or_probed)
{
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault_shown_state(fault) == FINDING_ACTIVE && fault_is_about_gpus(&fault->key) &&
            !fault->key.drill &&
            (fault->verdict.remedy == REMEDY_RESET_GPU ||
             (or_probed && fault->from_probe && fault_is_grave(fault))))
            return true;
    }
    return false;
}

static bool may_stay_attached(const struct prober *prober)
{
    const struct node_state *state = prober->keeper->state;
    int64_t attached_ms = clock_uptime_ms() - prober->started_ms;
    return state->sources[SOURCE_NVML].state == COVERAGE_OK && !has_gpu_finding(state, true) &&
           attached_ms < (prober->keeper->wants_fresh_probe ? ATTACHED_MIN_MS : ATTACHED_MAX_MS);
}

/* Takes the survey only if it is whole. */
static bool look_at_board(struct prober *prober)
{
    struct gpu_survey survey = prober->survey;
    if (!probe_look(&prober->child, STUCK_MS, &survey))
        return false;
    prober->survey = survey;
    return true;
}

void prober_judge_metrics(struct prober *prober)
{
    prober->owes_metrics = !prober->surveys;
    if (prober->judged && !prober->owes_metrics)
        keeper_measure(prober->keeper, prober->judged, &prober->measured.telemetry);
}

static void take_metrics(struct prober *prober)
{
    if (prober->measure.serial &&
        probe_collect(&prober->child, prober->measure.serial, &prober->survey, &prober->measured)) {
        prober->measure.serial = 0;
        prober->after_measure(prober->measure_context);
    }
    if (prober->owes_metrics)
        prober_judge_metrics(prober);
}

static void end_round(struct prober *prober)
{
    const struct node_state *state = prober->keeper->state;
    int64_t now_ms = clock_uptime_ms();
    prober->in_round = false;
    prober->took_ms = now_ms - prober->asked_ms;
    prober->ended_wall_ms = clock_wall_ms();
    submit(prober);
    take_metrics(prober);

    prober->due_ms = prober->asked_ms + ROUND_MS;
    if (now_ms - prober->started_ms > BACK_OFF_MAX_MS)
        prober->crashes_in_a_row = 0;
    /* A call that is slow now must be given the time to show as stuck. */
    if (may_stay_attached(prober) || probe_is_in_call(&prober->child))
        return;

    let_go(prober);
    prober->crashes_in_a_row = 0;
    if (state->sources[SOURCE_NVML].state == COVERAGE_ABSENT && !has_gpu_finding(state, true))
        prober->due_ms = now_ms + NO_GPUS_MS;
    else
        prober->due_ms = now_ms + (has_gpu_finding(state, false) ? AWAITING_RESET_MS : ROUND_MS);
}

static void back_off(struct prober *prober, const char *cause)
{
    int64_t wait_ms = (int64_t)BACK_OFF_FIRST_MS << MIN(prober->crashes_in_a_row, 10);
    prober->crashes++;
    prober->crashes_in_a_row++;
    prober->due_ms = clock_uptime_ms() + MIN(wait_ms, BACK_OFF_MAX_MS);
    if (cause)
        keeper_cover(prober->keeper, SOURCE_NVML, COVERAGE_BLIND, cause);
    prober->surveys++;
}

static void mourn(struct prober *prober)
{
    /* That costs only the metrics: the rounds until they are next due go without. */
    if (probe_died_measuring(&prober->child, &prober->measured) && look_at_board(prober)) {
        let_go(prober);
        submit(prober);
        prober->crashes++;
        prober->due_ms = clock_uptime_ms() + ROUND_MS;
        prober->measure.serial = 0;
        prober->after_measure(prober->measure_context);
        return;
    }

    probe_look(&prober->child, 0, &prober->survey);
    bool in_call = has_stuck_call(&prober->survey);
    let_go(prober);
    if (in_call) {
        prober->survey.probe_died = true;
        submit(prober);
        prober->survey.probe_died = false;
    }
    back_off(prober, in_call ? NULL : "the probe died");
}

static void take_notice(struct prober *prober, const struct probe_notice *notice)
{
    if (notice->kind == NOTICE_XID) {
        echoes_note_event(&prober->keeper->echoes, &notice->pci, MIN(notice->code, XID_CODE_MAX),
                          clock_boot_ms());
        if (!evtimer_pending(prober->echo_timer, NULL))
            timer_set(prober->echo_timer, ECHO_WAIT_MS + 10);
    }
    prober->keeper->wants_full_probe = true;
    prober->due_ms = MIN(prober->due_ms, prober->asked_ms + ROUND_MS / 4);
}

static void on_notices(int fd UNUSED, short what UNUSED, void *argument)
{
    struct prober *prober = argument;
    struct probe_notice notice;
    bool look = false;
    int rc = 0;

    for (int i = 0; i < NOTICES_AT_ONCE &&
                    (rc = child_receive(&prober->child, &notice, sizeof notice, 0)) == 0;
         i++) {
        look |= notice.kind == NOTICE_LOOK;
        if (notice.kind != NOTICE_LOOK)
            take_notice(prober, &notice);
    }
    if (rc == -EPIPE)
        mourn(prober);
    else if (look && look_at_board(prober))
        end_round(prober);
    schedule(prober);
    prober->after_news(prober->context);
}

static bool attach(struct prober *prober)
{
    const struct site *site = prober->keeper->site;
    AUTO_FREE char *lock = keeper_probe_lock(site);
    struct error err;

    if (probe_start(&site->settings, lock, &prober->child, &err) < 0) {
        back_off(prober, err.text);
        return false;
    }
    prober->notices =
        xcheck(event_new(prober->base, prober->child.fd, EV_READ | EV_PERSIST, on_notices, prober));
    event_add(prober->notices, NULL);
    prober->started_ms = clock_uptime_ms();
    prober->rounds = 0;
    prober->keeper->wants_fresh_probe = false;
    return true;
}

static void begin_round(struct prober *prober)
{
    struct keeper *keeper = prober->keeper;
    if (!prober->child.pid && !attach(prober))
        return;

    bool mig = keeper->wants_mig && (prober->rounds % MIG_EVERY == 0 || keeper->wants_full_probe);
    /* A probation is clean only if what caused it is read. */
    bool full = prober->rounds++ % FULL_EVERY == 0 || keeper->wants_full_probe ||
                prober->measure.serial || lifecycle_is_removed(keeper->state);
    keeper->wants_full_probe = false;
    prober->asked_ms = clock_uptime_ms();
    prober->in_round = true;
    struct probe_request request = {full, !has_gpu_finding(keeper->state, true), mig,
                                    prober->measure};
    child_tell(&prober->child, &request, sizeof request);
}

/* A child that outlives SIGKILL is stuck in the driver, and is evidence of that. */
static void report_undead(struct prober *prober)
{
    prober->survey.driver = (struct driver_info){{PROBE_IN_CALL, .call = EARLIER_PROBE_CALL}};
    submit(prober);
    prober->due_ms = clock_uptime_ms() + ROUND_MS;
}

/* At a round that should have ended. */
static void glance(struct prober *prober)
{
    if (look_at_board(prober) && has_stuck_call(&prober->survey)) {
        end_round(prober);
    } else if (clock_uptime_ms() - prober->asked_ms >= STUCK_MS &&
               !probe_is_in_call(&prober->child)) {
        let_go(prober);
        back_off(prober, "the probe stopped answering");
    }
}

static void on_timer(int fd UNUSED, short what UNUSED, void *argument)
{
    struct prober *prober = argument;
    uint64_t version = prober->keeper->version;

    if (keeper_note_pause(prober->keeper)) {
        let_go(prober);
        prober->surveys++;
        prober->due_ms = clock_uptime_ms() + SECOND_MS;
    } else if (prober->in_round) {
        glance(prober);
    } else if (!prober->dying) {
        begin_round(prober);
    } else if (clock_uptime_ms() - prober->stopped_ms >= STUCK_MS) {
        report_undead(prober);
    }
    schedule(prober);
    if (prober->keeper->version != version)
        prober->after_news(prober->context);
}

static void on_echo_due(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct prober *prober = argument;
    prober->before_survey(prober->context);
    prober->after_news(prober->context);
}

void prober_start(struct prober *prober)
{
    prober->timer = xcheck(evtimer_new(prober->base, on_timer, prober));
    prober->echo_timer = xcheck(evtimer_new(prober->base, on_echo_due, prober));
    schedule(prober);
}

void prober_hurry(struct prober *prober)
{
    prober->keeper->wants_full_probe = true;
    prober->due_ms = 0;
    schedule(prober);
}

void prober_judge_again(struct prober *prober)
{
    if (prober->ended_wall_ms && !prober->crashes_in_a_row &&
        !lifecycle_lets_go(prober->keeper->state))
        keeper_survey(prober->keeper, &prober->survey);
    prober_judge_metrics(prober);
}

void prober_restart(struct prober *prober)
{
    let_go(prober);
    prober->crashes_in_a_row = 0;
    keeper_note_pause(prober->keeper);
    prober_hurry(prober);
}

void prober_stop(struct prober *prober)
{
    let_go(prober);
    telemetry_clear(&prober->measured.telemetry);
    event_free(prober->timer);
    event_free(prober->echo_timer);
}
