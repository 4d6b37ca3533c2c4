/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/node_replay.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "judge/findings.h"
#include "judge/lifecycle.h"
#include "model/mark.h"

/* The agent ticks every 1 or 2 s, and later on a busy node. What falls due this near to a stored
 * tick is left to it, so that the policy in force gives its verdicts just when it did. */
#define SLACK_MS (5 * SECOND_MS)
#define PROBE_INTERVAL_MS (2 * SECOND_MS)

/* A node keeps its place for this long after its record ends, since records that are gathered
 * together do not end at the same moment. */
#define LINGER_MS HOUR_MS

/* A reading is taken again ever more seldom: after this fraction of the time that it has stood. */
enum {
    STANDING_STEPS = 16
};

static void fold(struct rerun *rerun, struct observation seen)
{
    AUTO(transitions_clear) struct transitions transitions = {0};
    seen.node = rerun->state->name;
    seen.uptime_ms = rerun->now.uptime_ms;
    judge_fold(rerun->state, &rerun->fit.policy, &seen, &transitions);
    transitions_keep_first(&rerun->changes, &transitions);
}

static void fold_own(struct rerun *rerun, enum observation_kind kind)
{
    fold(rerun,
         (struct observation){kind, .boot = rerun->state->boot, SOURCE_AGENT, rerun->now.wall_ms});
}

static void fold_clearance(void *context, const struct observation *seen)
{
    struct rerun *rerun = context;
    fold(rerun, *seen);
    rerun->unsettled = true;
}

static void look(struct rerun *rerun)
{
    struct confinement confinement = rerun->fit.variant->confinement;
    const struct policy *policy = &rerun->fit.policy;
    rerun->unsettled = false;
    rerun->wake_ms = TIME_UNKNOWN;
    seat_review(&rerun->seat, rerun->state, policy->budget, confinement,
                (struct observer){fold_clearance, rerun});
    rerun->unsettled &= policy->budgeted; /* only then does a relapse wait for a place */
    fit_review_repair(&rerun->fit, rerun->state);
    replay_tally_look(&rerun->tally, rerun->state, policy, confinement, &rerun->changes,
                      rerun->now.wall_ms);
    transitions_clear(&rerun->changes);
}

static void tick(struct rerun *rerun)
{
    fold_own(rerun, OBSERVED_TICK);
    look(rerun);
}

static void forget_readings(struct rerun *rerun)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        json_decref(STEAL(rerun->standing[i].text));
}

static void take_watch(struct rerun *rerun, const struct observation *seen)
{
    struct prints prints;
    text_copy(prints.text, sizeof prints.text, seen->text);
    fit_take_prints(&rerun->fit, &prints);
    forget_readings(rerun);

    if (rerun->state->watch.on && (seen->watch.afresh || seen->boot < rerun->state->boot)) {
        node_state_free(rerun->state); /* the disk was moved to other hardware */
        rerun->state = node_state_new(rerun->head.record->name);
        rerun->tally.age_ms = 0;
        rerun->tally.has_status = false;
    }
    rerun->adopts = !rerun->state->watch.on;
}

/* An agent's marks tell of its node, and are the verdicts of its own policy. One that does not was
 * put there from outside, and would have been under any. */
static bool mark_is_news(const struct rerun *rerun, struct span text)
{
    struct mark mark;
    return rerun->adopts || (mark_parse(text, &mark) && !mark.boot[0] && !mark.gpus);
}

static int take_saved(struct rerun *rerun, const struct step *step, struct error *err)
{
    AUTO(kept_observation_clear) struct kept_observation kept;
    int rc = playhead_load(&rerun->head, step->saved, &kept, err);
    const struct observation *seen = &kept.seen;
    if (rc < 0 || seen->kind == OBSERVED_TICK || !fit_observation(&rerun->fit, &kept, step->line) ||
        (seen->kind == OBSERVED_MARK && !mark_is_news(rerun, seen->text)))
        return rc;

    if (seen->kind == OBSERVED_WATCH)
        take_watch(rerun, seen);
    else if (rerun->head.record->path && seen->boot > rerun->state->boot)
        fold(rerun, (struct observation){OBSERVED_BOOT, .boot = seen->boot}); /* it was lost */
    fold(rerun, *seen);

    struct standing *standing = &rerun->standing[seen->source];
    int64_t age_ms = rerun->state->watch.age_ms;
    if (observation_is_reading(seen) || seen->kind == OBSERVED_COVERAGE)
        json_decref(STEAL(standing->text));
    if (observation_is_reading(seen) && rerun->head.record->path)
        *standing = (struct standing){json_incref(step->text), age_ms, age_ms, age_ms};
    return 0;
}

static int64_t interval_ms(const struct rerun *rerun, enum source source)
{
    const struct settings *settings = &rerun->fit.variant->site.settings;
    if (source == SOURCE_NVML)
        return PROBE_INTERVAL_MS;
    return settings_duration_ms(settings, source == SOURCE_GPU_METRICS ? SETTING_GPU_INTERVAL
                                          : source == SOURCE_COMMANDS
                                              ? SETTING_HOST_COMMAND_INTERVAL
                                              : SETTING_HOST_INTERVAL);
}

/* Whether the same reading, taken later, could mean something new. */
static bool is_restless(const struct rerun *rerun, enum source source)
{
    const struct node_state *state = rerun->state;
    if (!rerun->standing[source].text || (!source_is_inspected(source) && lifecycle_lets_go(state)))
        return false;
    if (rerun->standing[source].taken_age_ms <
        MAX(state->watch.grace_until_ms, state->watch.booting_until_ms))
        return true;

    for (const struct trend *trend = state->trends;
         trend && trend < state->trends + state->trend_count; trend++)
        for (size_t i = 0; trend->source == source && i < TREND_STEPS; i++)
            if (trend->growth[i] || (!trend->window_ms && !trend->missed))
                return true;
    /* A stuck call turns into a fault; and an event does not expire while the probe finds it. */
    for (size_t i = 0; source == SOURCE_NVML && i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault->state == FINDING_ACTIVE && fault->survey == state->surveys &&
            (fault->verdict.status == STATUS_UNKNOWN ||
             (fault->from_event && !fault->verdict.certain)))
            return true;
    }
    return false;
}

/* How long until the reading should be taken again; or INT64_MAX. */
static int64_t reading_wait_ms(const struct rerun *rerun, enum source source)
{
    const struct standing *standing = &rerun->standing[source];
    if (!is_restless(rerun, source))
        return INT64_MAX;
    int64_t step_ms =
        MIN((standing->tried_age_ms - standing->since_age_ms) / STANDING_STEPS, HOUR_MS);
    return MAX(standing->tried_age_ms + MAX(step_ms, interval_ms(rerun, source)) -
                   rerun->state->watch.age_ms,
               0);
}

/* Not when a stored one is near: that may be the one that made the policy in force act. */
static void read_again(struct rerun *rerun, enum source source, int64_t age_ms)
{
    struct standing *standing = &rerun->standing[source];
    standing->tried_age_ms = age_ms;
    if (!playhead_sees_quiet(&rerun->head, source,
                             rerun->now.uptime_ms + interval_ms(rerun, source) + SLACK_MS))
        return;

    json_auto_t *saved = json_loads(json_string_value(standing->text), 0, NULL);
    AUTO(kept_observation_clear) struct kept_observation kept;
    struct error ignored; /* it has been loaded before */
    observation_load(saved, &kept, &ignored);
    fit_observation(&rerun->fit, &kept, NULL);
    kept.seen.time_ms = rerun->now.wall_ms;
    kept.seen.gap_ms = interval_ms(rerun, source);
    fold(rerun, kept.seen);
    standing->taken_age_ms = age_ms;
}

static void move_between_ticks(struct rerun *rerun)
{
    rerun->now = rerun->extra;
    tick(rerun);
    bool has_read = false;
    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        if (reading_wait_ms(rerun, source) > 0)
            continue;
        read_again(rerun, source, rerun->state->watch.age_ms);
        has_read = true;
    }
    if (has_read)
        tick(rerun);
}

/* Chooses the next move: the record's next step, one that must come before it, or after the last,
 * leaving the budget. */
static void plan_move(struct rerun *rerun)
{
    const struct step *next = rerun->head.queued ? &rerun->head.queue[0] : NULL;
    int64_t earliest_ms = rerun->due_ms;
    rerun->extra = (struct moment){0};
    if (!next) {
        rerun->due_ms = rerun->seat.rules ? earliest_ms + LINGER_MS : INT64_MAX;
        return;
    }
    rerun->due_ms = MAX(next->at.wall_ms, earliest_ms);
    int64_t room_ms =
        next->kind == STEP_TICK && rerun->ticking
            ? next->at.uptime_ms - rerun->now.uptime_ms - (rerun->head.record->path ? SLACK_MS : 0)
            : 0;
    if (room_ms <= 0)
        return;

    int64_t wait_ms = rerun->unsettled ? 0 : lifecycle_quiet_ms(rerun->state, &rerun->fit.policy);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        wait_ms = MIN(wait_ms, reading_wait_ms(rerun, source));
    wait_ms = MAX(wait_ms, SECOND_MS);
    if (rerun->wake_ms != TIME_UNKNOWN)
        wait_ms = MIN(wait_ms, MAX(rerun->wake_ms - rerun->now.wall_ms, 0));
    if (wait_ms >= room_ms)
        return;
    rerun->extra = (struct moment){rerun->now.wall_ms + wait_ms, rerun->now.uptime_ms + wait_ms};
    rerun->due_ms = MAX(rerun->extra.wall_ms, earliest_ms);
}

static int take_step(struct rerun *rerun, const struct step *step, struct error *err)
{
    rerun->now = step->at;
    rerun->ticking = step->kind == STEP_TICK;
    if (rerun->first_ms == TIME_UNKNOWN)
        rerun->first_ms = step->at.wall_ms;
    if (!rerun->state->watch.on && !rerun->head.record->path)
        fold_own(rerun, OBSERVED_WATCH);

    if (step->kind == STEP_OBSERVATION)
        return take_saved(rerun, step, err);
    if (step->kind == STEP_TICK) {
        tick(rerun);
        return 0;
    }
    fit_lack(&rerun->fit, NULL, "a slow or full disk cost the history some observations");
    forget_readings(rerun);
    return 0;
}

static int plan_on(struct rerun *rerun, struct error *err)
{
    const struct step *next;
    int rc = playhead_peek(&rerun->head, &next, err);
    if (rc >= 0)
        plan_move(rerun);
    return MIN(rc, 0);
}

int rerun_move(struct rerun *rerun, struct error *err)
{
    if (rerun->extra.uptime_ms) {
        move_between_ticks(rerun);
    } else if (!rerun->head.queued) {
        seat_leave(&rerun->seat);
    } else {
        int rc = take_step(rerun, &rerun->head.queue[0], err);
        if (rc < 0)
            return rc;
        playhead_pass(&rerun->head);
    }
    return plan_on(rerun, err);
}

/* The state was the old policy's, and the new one takes it up as after a reload. */
static void resume(struct rerun *rerun, const struct prints *prints)
{
    const struct watch *watch = &rerun->state->watch;
    rerun->now = (struct moment){watch->tick_wall_ms, watch->uptime_ms};
    rerun->head.last = rerun->now;
    rerun->first_ms = rerun->now.wall_ms;
    rerun->tally = (struct replay_tally){.has_status = true, .status = node_status(rerun->state)};
    rerun->ticking = true;
    fit_lack(&rerun->fit, NULL,
             "the start of the history has been pruned, so the replay begins with the findings "
             "that the policy in force had then");
    fit_take_prints(&rerun->fit, prints);
    fold_own(rerun, OBSERVED_WATCH);
    rerun->head.queue[rerun->head.queued++] = (struct step){STEP_TICK, rerun->now};
}

int rerun_begin(struct rerun *rerun, const struct record *record, const struct variant *variant,
                struct pool *pool, struct error *err)
{
    struct prints prints = {""};
    *rerun = (struct rerun){.head = {record}, .seat = {pool}};
    fit_init(&rerun->fit, record, variant);
    int rc = record_start(record, &rerun->state, &prints, err);
    if (rc < 0)
        return rc;
    if (record->past.start)
        resume(rerun, &prints);
    return plan_on(rerun, err);
}

void rerun_wake(struct rerun *rerun, int64_t now_ms)
{
    if (!rerun->seat.waits || rerun->wake_ms != TIME_UNKNOWN || !rerun->head.queued)
        return;
    rerun->wake_ms = rerun->due_ms = now_ms;
    plan_move(rerun);
}

void rerun_clear(struct rerun *rerun)
{
    forget_readings(rerun);
    playhead_clear(&rerun->head);
    fit_clear(&rerun->fit);
    seat_clear(&rerun->seat);
    replay_tally_clear(&rerun->tally);
    transitions_clear(&rerun->changes);
    node_state_free(STEAL(rerun->state));
}
