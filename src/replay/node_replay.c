/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/node_replay.h"

#include <sys/param.h>

#include "base/text.h"
#include "judge/findings.h"
#include "judge/lifecycle.h"
#include "model/mark.h"

/* The agent ticks every 1 or 2 s, or later on a busy node. No tick is added this close before a
 * stored tick, so that the recorded policy gives its verdicts at exactly the recorded times. */
#define SLACK_MS (5 * SECOND_MS)
#define PROBE_INTERVAL_MS (2 * SECOND_MS)

/* A node counts against the budget for this long after its record ends, because records that are
 * collected together do not end at exactly the same time. */
#define KEEP_MARK_MS HOUR_MS

/* A reading is repeated at growing intervals: its age divided by this number. */
enum {
    REREAD_DIVISOR = 16
};

static void apply(struct node_replay *replay, struct observation seen)
{
    AUTO(transitions_clear) struct transitions transitions = {0};
    seen.node = replay->state->name;
    seen.uptime_ms = replay->now.uptime_ms;
    judge_apply(replay->state, &replay->filter.policy, &seen, &transitions);
    transitions_keep_first(&replay->changes, &transitions);
}

static void apply_own(struct node_replay *replay, enum observation_kind kind)
{
    apply(replay, (struct observation){kind, .boot = replay->state->boot, SOURCE_AGENT,
                                       replay->now.wall_ms});
}

static void apply_approval(void *context, const struct observation *seen)
{
    struct node_replay *replay = context;
    apply(replay, *seen);
    replay->approval_changed = true;
}

static void count_marks(struct mark_count *marks, json_t *names, int by)
{
    const char *rule;
    const json_t *ignored;
    json_object_foreach (names, rule, ignored)
        json_object_set_new(marks->by_rule, rule,
                            json_integer((json_int_t)mark_count_of_rule(marks, rule) + by));
    if (json_object_size(names))
        marks->marked += (size_t)by;
}

/* Returns the set of rules that have an approved fault, or NULL if there are none. */
static json_t *rules_granted(const struct node_state *state)
{
    json_t *names = NULL;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (state->faults[i]->approval != APPROVAL_GRANTED)
            continue;
        names = names ? names : json_object();
        json_object_set_new(names, state->faults[i]->key.rule, json_true());
    }
    return names;
}

static bool has_released_any(json_t *was, const json_t *now)
{
    const char *rule;
    const json_t *ignored;
    json_object_foreach (was, rule, ignored)
        if (!json_object_get(now, rule))
            return true;
    return false;
}

/* Approves or holds back each of the node's findings. */
static void apply_budget(struct node_replay *replay, struct isolatable isolatable)
{
    const struct node_state *state = replay->state;
    struct observer judge = {apply_approval, replay};
    struct mark_count *marks = &replay->pool->mark_count;
    struct budget budget = budget_for(replay->filter.policy.budget, marks->pool);
    count_marks(marks, replay->counted_rules, -1); /* count only the other nodes' marks */

    removal_approve_covered(state, isolatable, judge);
    struct removal removal = removal_plan(state, isolatable);
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!removal_needs_budget(&removal, state, fault) ||
            !budget_has_room(budget, marks, fault->key.rule))
            continue;
        removal_set_approval(fault, APPROVAL_GRANTED, judge);
        removal_approve_covered(state, isolatable, judge);
        removal = removal_plan(state, isolatable);
    }
    replay->is_waiting = false;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (!removal_needs_budget(&removal, state, state->faults[i]))
            continue;
        removal_set_approval(state->faults[i], APPROVAL_HELD_BACK, judge);
        replay->is_waiting = true;
    }

    json_auto_t *was = replay->counted_rules;
    replay->counted_rules = rules_granted(state);
    replay->pool->releases += has_released_any(was, replay->counted_rules);
    count_marks(marks, replay->counted_rules, 1);
}

/* Frees the node's place in the budget, if it has one. */
static void leave_pool(struct node_replay *replay)
{
    count_marks(&replay->pool->mark_count, replay->counted_rules, -1);
    replay->pool->releases += replay->counted_rules != NULL;
    json_decref(STEAL(replay->counted_rules));
}

static void review(struct node_replay *replay)
{
    struct isolatable isolatable = replay->filter.variant->isolatable;
    const struct policy *policy = &replay->filter.policy;
    replay->approval_changed = false;
    replay->wake_ms = TIME_UNKNOWN;
    apply_budget(replay, isolatable);
    replay->approval_changed &= policy->budgeted; /* without a budget, a relapse does not wait */
    replay_filter_review(&replay->filter, replay->state);
    replay_totals_update(&replay->totals, replay->state, policy, isolatable, &replay->changes,
                         replay->now.wall_ms);
    transitions_clear(&replay->changes);
}

static void tick(struct node_replay *replay)
{
    apply_own(replay, OBSERVED_TICK);
    review(replay);
}

static void clear_readings(struct node_replay *replay)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        json_decref(STEAL(replay->readings[i].text));
}

static void take_watch(struct node_replay *replay, const struct observation *seen)
{
    struct settings_hash hash;
    text_copy(hash.text, sizeof hash.text, seen->text);
    replay_filter_set_hash(&replay->filter, &hash);
    clear_readings(replay);

    if (replay->state->watch.on && (seen->watch.state_is_new || seen->boot < replay->state->boot)) {
        node_state_free(replay->state); /* the disk was moved to other hardware */
        replay->state = node_state_new(replay->cursor.record->name);
        replay->totals.age_ms = 0;
        replay->totals.status = STATUS_UNKNOWN;
    }
    replay->adopts_marks = !replay->state->watch.on;
}

/* A mark with a boot or GPUs was written by the agent, and is a verdict of the recorded policy. Any
 * other mark came from outside the agent, so it applies under every policy. */
static bool mark_applies(const struct node_replay *replay, struct span text)
{
    struct mark mark;
    return replay->adopts_marks || (mark_parse(text, &mark) && !mark.boot[0] && !mark.gpus);
}

static int take_saved(struct node_replay *replay, const struct replay_step *step, struct error *err)
{
    AUTO(kept_observation_clear) struct kept_observation kept;
    if (observation_load(step->saved, &kept, err) < 0)
        return replay_cursor_damaged(&replay->cursor, err);
    const struct observation *seen = &kept.seen;
    if (seen->kind == OBSERVED_TICK ||
        !replay_filter_observation(&replay->filter, &kept, step->line) ||
        (seen->kind == OBSERVED_MARK && !mark_applies(replay, seen->text)))
        return 0;

    if (seen->kind == OBSERVED_WATCH)
        take_watch(replay, seen);
    else if (replay->cursor.record->path && seen->boot > replay->state->boot)
        apply(replay, (struct observation){OBSERVED_BOOT, .boot = seen->boot}); /* not recorded */
    apply(replay, *seen);

    struct last_reading *last = &replay->readings[seen->source];
    int64_t age_ms = replay->state->watch.age_ms;
    if (observation_is_reading(seen) || seen->kind == OBSERVED_COVERAGE)
        json_decref(STEAL(last->text));
    if (observation_is_reading(seen) && replay->cursor.record->path)
        *last = (struct last_reading){json_incref(step->text), age_ms, age_ms, age_ms};
    return 0;
}

static int64_t interval_ms(const struct node_replay *replay, enum source source)
{
    const struct settings *settings = &replay->filter.variant->config.settings;
    if (source == SOURCE_GPU_DRIVER)
        return PROBE_INTERVAL_MS;
    return settings_duration_ms(settings, source == SOURCE_GPU_METRICS ? SETTING_GPU_INTERVAL
                                          : source == SOURCE_COMMANDS
                                              ? SETTING_HOST_COMMAND_INTERVAL
                                              : SETTING_HOST_INTERVAL);
}

/* Whether repeating the last reading could change a verdict. */
static bool needs_rereading(const struct node_replay *replay, enum source source)
{
    const struct node_state *state = replay->state;
    if (!replay->readings[source].text || (!source_is_host(source) && lifecycle_stops_probe(state)))
        return false;
    if (replay->readings[source].taken_age_ms <
        MAX(state->watch.grace_until_ms, state->watch.booting_until_ms))
        return true;

    for (const struct trend *trend = state->trends;
         trend && trend < state->trends + state->trend_count; trend++)
        for (size_t i = 0; trend->source == source && i < TREND_STEPS; i++)
            if (trend->growth[i] || (!trend->window_ms && !trend->missed))
                return true;
    /* A stuck probe becomes a fault in time, and an event does not expire while probes confirm
     * it. */
    for (size_t i = 0; source == SOURCE_GPU_DRIVER && i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault->state == FINDING_ACTIVE && fault->snapshot == state->snapshots &&
            (fault->verdict.status == STATUS_UNKNOWN ||
             (fault->from_event && !fault->verdict.certain)))
            return true;
    }
    return false;
}

/* Returns the time until the reading should be repeated, or INT64_MAX for never. */
static int64_t reading_wait_ms(const struct node_replay *replay, enum source source)
{
    const struct last_reading *last = &replay->readings[source];
    if (!needs_rereading(replay, source))
        return INT64_MAX;
    int64_t step_ms = MIN((last->tried_age_ms - last->since_age_ms) / REREAD_DIVISOR, HOUR_MS);
    return MAX(last->tried_age_ms + MAX(step_ms, interval_ms(replay, source)) -
                   replay->state->watch.age_ms,
               0);
}

/* Does nothing if a stored reading comes soon: the recorded verdict may be due to that reading. */
static void read_again(struct node_replay *replay, enum source source, int64_t age_ms)
{
    struct last_reading *last = &replay->readings[source];
    last->tried_age_ms = age_ms;
    if (!replay_cursor_is_unchanged(&replay->cursor, source,
                                    replay->now.uptime_ms + interval_ms(replay, source) + SLACK_MS))
        return;

    json_auto_t *saved = json_loads(json_string_value(last->text), 0, NULL);
    AUTO(kept_observation_clear) struct kept_observation kept;
    struct error ignored; /* the same text was loaded before */
    observation_load(saved, &kept, &ignored);
    replay_filter_observation(&replay->filter, &kept, NULL);
    kept.seen.time_ms = replay->now.wall_ms;
    kept.seen.gap_ms = interval_ms(replay, source);
    apply(replay, kept.seen);
    last->taken_age_ms = age_ms;
}

static void run_extra_tick(struct node_replay *replay)
{
    replay->now = replay->extra_tick;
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

/* Sets due_ms for the record's next step, or for an extra tick before that step. After the last
 * step, it is the time when the node stops counting against the budget. */
static void schedule_next(struct node_replay *replay)
{
    const struct replay_step *next = replay->cursor.queued ? &replay->cursor.queue[0] : NULL;
    int64_t earliest_ms = replay->due_ms;
    replay->extra_tick = (struct replay_time){0};
    if (!next) {
        replay->due_ms = replay->counted_rules ? earliest_ms + KEEP_MARK_MS : INT64_MAX;
        return;
    }
    replay->due_ms = MAX(next->at.wall_ms, earliest_ms);
    int64_t room_ms = next->kind == STEP_TICK && replay->after_tick
                          ? next->at.uptime_ms - replay->now.uptime_ms -
                                (replay->cursor.record->path ? SLACK_MS : 0)
                          : 0;
    if (room_ms <= 0)
        return;

    int64_t wait_ms =
        replay->approval_changed ? 0 : lifecycle_quiet_ms(replay->state, &replay->filter.policy);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        wait_ms = MIN(wait_ms, reading_wait_ms(replay, source));
    wait_ms = MAX(wait_ms, SECOND_MS);
    if (replay->wake_ms != TIME_UNKNOWN)
        wait_ms = MIN(wait_ms, MAX(replay->wake_ms - replay->now.wall_ms, 0));
    if (wait_ms >= room_ms)
        return;
    replay->extra_tick =
        (struct replay_time){replay->now.wall_ms + wait_ms, replay->now.uptime_ms + wait_ms};
    replay->due_ms = MAX(replay->extra_tick.wall_ms, earliest_ms);
}

static int take_step(struct node_replay *replay, const struct replay_step *step, struct error *err)
{
    replay->now = step->at;
    replay->after_tick = step->kind == STEP_TICK;
    if (replay->first_ms == TIME_UNKNOWN)
        replay->first_ms = step->at.wall_ms;
    if (!replay->state->watch.on && !replay->cursor.record->path)
        apply_own(replay, OBSERVED_WATCH);

    if (step->kind == STEP_OBSERVATION)
        return take_saved(replay, step, err);
    if (step->kind == STEP_TICK) {
        tick(replay);
        return 0;
    }
    replay_note(&replay->filter, NULL, "some observations were lost to a slow or full disk");
    clear_readings(replay);
    return 0;
}

static int read_and_schedule(struct node_replay *replay, struct error *err)
{
    int rc = replay_cursor_fill(&replay->cursor, err);
    if (rc == 0)
        schedule_next(replay);
    return rc;
}

int node_replay_advance(struct node_replay *replay, struct error *err)
{
    if (replay->extra_tick.uptime_ms) {
        run_extra_tick(replay);
    } else if (!replay->cursor.queued) {
        leave_pool(replay);
    } else {
        int rc = take_step(replay, &replay->cursor.queue[0], err);
        if (rc < 0)
            return rc;
        replay_cursor_advance(&replay->cursor);
    }
    return read_and_schedule(replay, err);
}

/* Starts from a checkpoint of the recorded policy, as if the agent had reloaded its settings. */
static void resume(struct node_replay *replay, const struct settings_hash *hash)
{
    const struct watch *watch = &replay->state->watch;
    replay->now = (struct replay_time){watch->tick_wall_ms, watch->uptime_ms};
    replay->cursor.last = replay->now;
    replay->first_ms = replay->now.wall_ms;
    replay->totals.status = node_status(replay->state);
    replay->after_tick = true;
    replay_note(&replay->filter, NULL,
                "the start of the history has been pruned, so the replay begins with the findings "
                "that were recorded at that point");
    replay_filter_set_hash(&replay->filter, hash);

    /* After a real reload, the agent would report these again. */
    struct device_count device_count = replay->state->device_count;
    bool has_runner = replay->state->repair.has_runner;
    apply_own(replay, OBSERVED_WATCH);
    replay->state->device_count = device_count;
    replay->state->repair.has_runner = has_runner;

    replay->cursor.queue[replay->cursor.queued++] = (struct replay_step){STEP_TICK, replay->now};
}

int node_replay_begin(struct node_replay *replay, const struct record *record,
                      const struct variant *variant, struct pool *pool, struct error *err)
{
    struct settings_hash hash = {""};
    *replay = (struct node_replay){
        .cursor = {record}, .pool = pool, .totals = {json_array(), STATUS_UNKNOWN}};
    replay_filter_init(&replay->filter, record, variant);
    int rc = record_start(record, &replay->state, &hash, err);
    if (rc < 0)
        return rc;
    if (record->range.start)
        resume(replay, &hash);
    return read_and_schedule(replay, err);
}

void node_replay_wake(struct node_replay *replay, int64_t now_ms)
{
    if (!replay->is_waiting || replay->wake_ms != TIME_UNKNOWN || !replay->cursor.queued)
        return;
    replay->wake_ms = replay->due_ms = now_ms;
    schedule_next(replay);
}

void node_replay_clear(struct node_replay *replay)
{
    clear_readings(replay);
    replay_cursor_clear(&replay->cursor);
    replay_filter_clear(&replay->filter);
    leave_pool(replay);
    replay_totals_clear(&replay->totals);
    transitions_clear(&replay->changes);
    node_state_free(STEAL(replay->state));
}
