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

static void apply(struct node_replay *replay, struct observation seen)
{
    AUTO(transitions_clear) struct transitions transitions = {0};
    seen.node = replay->state->name;
    seen.uptime_ms = replay->now.uptime_ms;
    judge_apply(replay->state, &replay->filter.policy, &seen, &transitions);
    transitions_keep_first(&replay->changes, &transitions);
}

static void step_own(struct node_replay *replay, enum observation_kind kind)
{
    apply(replay, (struct observation){kind, .boot = replay->state->boot, SOURCE_AGENT,
                                       replay->now.wall_ms});
}

static void step_approval(void *context, const struct observation *seen)
{
    struct node_replay *replay = context;
    apply(replay, *seen);
    replay->unsettled = true;
}

static void look(struct node_replay *replay)
{
    struct isolatable isolatable = replay->filter.variant->isolatable;
    const struct policy *policy = &replay->filter.policy;
    replay->unsettled = false;
    replay->wake_ms = TIME_UNKNOWN;
    pool_member_review(&replay->member, replay->state, policy->budget, isolatable,
                       (struct observer){step_approval, replay});
    replay->unsettled &= policy->budgeted; /* only then does a relapse wait for a place */
    replay_filter_review_repair(&replay->filter, replay->state);
    replay_tally_look(&replay->tally, replay->state, policy, isolatable, &replay->changes,
                      replay->now.wall_ms);
    transitions_clear(&replay->changes);
}

static void tick(struct node_replay *replay)
{
    step_own(replay, OBSERVED_TICK);
    look(replay);
}

static void forget_readings(struct node_replay *replay)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        json_decref(STEAL(replay->standing[i].text));
}

static void take_watch(struct node_replay *replay, const struct observation *seen)
{
    struct settings_hash settings_hash;
    text_copy(settings_hash.text, sizeof settings_hash.text, seen->text);
    replay_filter_take_settings_hash(&replay->filter, &settings_hash);
    forget_readings(replay);

    if (replay->state->watch.on && (seen->watch.afresh || seen->boot < replay->state->boot)) {
        node_state_free(replay->state); /* the disk was moved to other hardware */
        replay->state = node_state_new(replay->head.record->name);
        replay->tally.age_ms = 0;
        replay->tally.has_status = false;
    }
    replay->adopts = !replay->state->watch.on;
}

/* An agent's marks tell of its node, and are the verdicts of its own policy. One that does not was
 * put there from outside, and would have been under any. */
static bool mark_is_news(const struct node_replay *replay, struct span text)
{
    struct mark mark;
    return replay->adopts || (mark_parse(text, &mark) && !mark.boot[0] && !mark.gpus);
}

static int take_saved(struct node_replay *replay, const struct replay_step *step, struct error *err)
{
    AUTO(kept_observation_clear) struct kept_observation kept;
    int rc = replay_cursor_load(&replay->head, step->saved, &kept, err);
    const struct observation *seen = &kept.seen;
    if (rc < 0 || seen->kind == OBSERVED_TICK ||
        !replay_filter_observation(&replay->filter, &kept, step->line) ||
        (seen->kind == OBSERVED_MARK && !mark_is_news(replay, seen->text)))
        return rc;

    if (seen->kind == OBSERVED_WATCH)
        take_watch(replay, seen);
    else if (replay->head.record->path && seen->boot > replay->state->boot)
        apply(replay, (struct observation){OBSERVED_BOOT, .boot = seen->boot}); /* it was lost */
    apply(replay, *seen);

    struct standing *standing = &replay->standing[seen->source];
    int64_t age_ms = replay->state->watch.age_ms;
    if (observation_is_reading(seen) || seen->kind == OBSERVED_COVERAGE)
        json_decref(STEAL(standing->text));
    if (observation_is_reading(seen) && replay->head.record->path)
        *standing = (struct standing){json_incref(step->text), age_ms, age_ms, age_ms};
    return 0;
}

static int64_t interval_ms(const struct node_replay *replay, enum source source)
{
    const struct settings *settings = &replay->filter.variant->config.settings;
    if (source == SOURCE_NVML)
        return PROBE_INTERVAL_MS;
    return settings_duration_ms(settings, source == SOURCE_GPU_METRICS ? SETTING_GPU_INTERVAL
                                          : source == SOURCE_COMMANDS
                                              ? SETTING_HOST_COMMAND_INTERVAL
                                              : SETTING_HOST_INTERVAL);
}

/* Whether the same reading, taken later, could mean something new. */
static bool is_restless(const struct node_replay *replay, enum source source)
{
    const struct node_state *state = replay->state;
    if (!replay->standing[source].text ||
        (!source_is_inspected(source) && lifecycle_lets_go(state)))
        return false;
    if (replay->standing[source].taken_age_ms <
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
        if (fault->state == FINDING_ACTIVE && fault->snapshot == state->surveys &&
            (fault->verdict.status == STATUS_UNKNOWN ||
             (fault->from_event && !fault->verdict.certain)))
            return true;
    }
    return false;
}

/* How long until the reading should be taken again; or INT64_MAX. */
static int64_t reading_wait_ms(const struct node_replay *replay, enum source source)
{
    const struct standing *standing = &replay->standing[source];
    if (!is_restless(replay, source))
        return INT64_MAX;
    int64_t step_ms =
        MIN((standing->tried_age_ms - standing->since_age_ms) / STANDING_STEPS, HOUR_MS);
    return MAX(standing->tried_age_ms + MAX(step_ms, interval_ms(replay, source)) -
                   replay->state->watch.age_ms,
               0);
}

/* Not when a stored one is near: that may be the one that made the policy in force act. */
static void read_again(struct node_replay *replay, enum source source, int64_t age_ms)
{
    struct standing *standing = &replay->standing[source];
    standing->tried_age_ms = age_ms;
    if (!replay_cursor_sees_quiet(&replay->head, source,
                                  replay->now.uptime_ms + interval_ms(replay, source) + SLACK_MS))
        return;

    json_auto_t *saved = json_loads(json_string_value(standing->text), 0, NULL);
    AUTO(kept_observation_clear) struct kept_observation kept;
    struct error ignored; /* it has been loaded before */
    observation_load(saved, &kept, &ignored);
    replay_filter_observation(&replay->filter, &kept, NULL);
    kept.seen.time_ms = replay->now.wall_ms;
    kept.seen.gap_ms = interval_ms(replay, source);
    apply(replay, kept.seen);
    standing->taken_age_ms = age_ms;
}

static void move_between_ticks(struct node_replay *replay)
{
    replay->now = replay->extra;
    tick(replay);
    bool has_read = false;
    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        if (reading_wait_ms(replay, source) > 0)
            continue;
        read_again(replay, source, replay->state->watch.age_ms);
        has_read = true;
    }
    if (has_read)
        tick(replay);
}

/* Chooses the next move: the record's next step, one that must come before it, or after the last,
 * leaving the budget. */
static void plan_move(struct node_replay *replay)
{
    const struct replay_step *next = replay->head.queued ? &replay->head.queue[0] : NULL;
    int64_t earliest_ms = replay->due_ms;
    replay->extra = (struct moment){0};
    if (!next) {
        replay->due_ms = replay->member.rules ? earliest_ms + LINGER_MS : INT64_MAX;
        return;
    }
    replay->due_ms = MAX(next->at.wall_ms, earliest_ms);
    int64_t room_ms = next->kind == STEP_TICK && replay->ticking
                          ? next->at.uptime_ms - replay->now.uptime_ms -
                                (replay->head.record->path ? SLACK_MS : 0)
                          : 0;
    if (room_ms <= 0)
        return;

    int64_t wait_ms =
        replay->unsettled ? 0 : lifecycle_quiet_ms(replay->state, &replay->filter.policy);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        wait_ms = MIN(wait_ms, reading_wait_ms(replay, source));
    wait_ms = MAX(wait_ms, SECOND_MS);
    if (replay->wake_ms != TIME_UNKNOWN)
        wait_ms = MIN(wait_ms, MAX(replay->wake_ms - replay->now.wall_ms, 0));
    if (wait_ms >= room_ms)
        return;
    replay->extra = (struct moment){replay->now.wall_ms + wait_ms, replay->now.uptime_ms + wait_ms};
    replay->due_ms = MAX(replay->extra.wall_ms, earliest_ms);
}

static int take_step(struct node_replay *replay, const struct replay_step *step, struct error *err)
{
    replay->now = step->at;
    replay->ticking = step->kind == STEP_TICK;
    if (replay->first_ms == TIME_UNKNOWN)
        replay->first_ms = step->at.wall_ms;
    if (!replay->state->watch.on && !replay->head.record->path)
        step_own(replay, OBSERVED_WATCH);

    if (step->kind == STEP_OBSERVATION)
        return take_saved(replay, step, err);
    if (step->kind == STEP_TICK) {
        tick(replay);
        return 0;
    }
    replay_filter_missing(&replay->filter, NULL,
                          "a slow or full disk cost the history some observations");
    forget_readings(replay);
    return 0;
}

static int plan_on(struct node_replay *replay, struct error *err)
{
    const struct replay_step *next;
    int rc = replay_cursor_peek(&replay->head, &next, err);
    if (rc >= 0)
        plan_move(replay);
    return MIN(rc, 0);
}

int node_replay_move(struct node_replay *replay, struct error *err)
{
    if (replay->extra.uptime_ms) {
        move_between_ticks(replay);
    } else if (!replay->head.queued) {
        pool_member_leave(&replay->member);
    } else {
        int rc = take_step(replay, &replay->head.queue[0], err);
        if (rc < 0)
            return rc;
        replay_cursor_pass(&replay->head);
    }
    return plan_on(replay, err);
}

/* The state was the old policy's, and the new one takes it up as after a reload. */
static void resume(struct node_replay *replay, const struct settings_hash *settings_hash)
{
    const struct watch *watch = &replay->state->watch;
    replay->now = (struct moment){watch->tick_wall_ms, watch->uptime_ms};
    replay->head.last = replay->now;
    replay->first_ms = replay->now.wall_ms;
    replay->tally = (struct replay_tally){.has_status = true, .status = node_status(replay->state)};
    replay->ticking = true;
    replay_filter_missing(
        &replay->filter, NULL,
        "the start of the history has been pruned, so the replay begins with the findings "
        "that the policy in force had then");
    replay_filter_take_settings_hash(&replay->filter, settings_hash);
    step_own(replay, OBSERVED_WATCH);
    replay->head.queue[replay->head.queued++] = (struct replay_step){STEP_TICK, replay->now};
}

int node_replay_begin(struct node_replay *replay, const struct record *record,
                      const struct variant *variant, struct pool *pool, struct error *err)
{
    struct settings_hash settings_hash = {""};
    *replay = (struct node_replay){.head = {record}, .member = {pool}};
    replay_filter_init(&replay->filter, record, variant);
    int rc = record_start(record, &replay->state, &settings_hash, err);
    if (rc < 0)
        return rc;
    if (record->reader.start)
        resume(replay, &settings_hash);
    return plan_on(replay, err);
}

void node_replay_wake(struct node_replay *replay, int64_t now_ms)
{
    if (!replay->member.waits || replay->wake_ms != TIME_UNKNOWN || !replay->head.queued)
        return;
    replay->wake_ms = replay->due_ms = now_ms;
    plan_move(replay);
}

void node_replay_clear(struct node_replay *replay)
{
    forget_readings(replay);
    replay_cursor_clear(&replay->head);
    replay_filter_clear(&replay->filter);
    pool_member_clear(&replay->member);
    replay_tally_clear(&replay->tally);
    transitions_clear(&replay->changes);
    node_state_free(STEAL(replay->state));
}
