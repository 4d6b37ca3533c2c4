/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/reading.h"

#include <sys/param.h>

void reading_begin(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    step->state->sources[seen->source].read_uptime_ms = seen->uptime_ms;
    for (size_t i = 0; i < step->state->fault_count; i++)
        if (step->state->faults[i]->read_by == seen->source)
            step->state->faults[i]->last_result = LAST_UNREAD;
}

void reading_raise(const struct judge_step *step, struct fault_key key, struct verdict verdict,
                   struct evidence evidence)
{
    struct fault *fault = step_find(step, key);
    bool is_active = fault && fault->state == FINDING_ACTIVE;
    bool is_first = !is_active || fault->last_result != LAST_RAISED;
    if (fault && fault->state != FINDING_HISTORY && fault->from_probe)
        return; /* the probe reports it too, and will see it end first */
    if (is_active && is_first && !fault->from_event)
        fault_clear_evidence(fault);

    fault = step_record(step, key, verdict, span_of(evidence.text));
    if (!fault || fault->from_event)
        return;
    fault->read_by = step->observation->source;
    fault->last_result = LAST_RAISED;
    if (is_first)
        step_set_verdict(step, fault, verdict); /* the latest reading sets the verdict */
}

void reading_pass(const struct judge_step *step, struct fault_key key)
{
    struct fault *fault = step_find(step, key);
    if (fault && fault->read_by == step->observation->source && fault->last_result == LAST_UNREAD)
        fault->last_result = LAST_PASSED;
}

void reading_pass_all(const struct judge_step *step)
{
    for (size_t i = 0; i < step->state->fault_count; i++)
        if (step->state->faults[i]->read_by == step->observation->source)
            step->state->faults[i]->last_result = LAST_PASSED;
}

void reading_undo_pass(const struct judge_step *step, struct fault_key key)
{
    struct fault *fault = step_find(step, key);
    if (fault && fault->last_result == LAST_PASSED)
        fault->last_result = LAST_UNREAD;
}

void reading_end(const struct judge_step *step, bool failed)
{
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        if (fault->read_by != step->observation->source || fault->from_event ||
            fault->key.drill != step->observation->drill)
            continue;
        if (fault->last_result == LAST_PASSED)
            step_end(step, fault, ENDING_READING);
        else if (fault->last_result == LAST_UNREAD && !failed && !fault_is_unhealthy(fault))
            step_end(step, fault, ENDING_QUIET);
    }
    trends_prune(step);
}

uint64_t trend_name(const struct fault_key *key, const char *part)
{
    return (span_hash(span_of(fault_key_id(key).text)) * 31 + span_hash(span_of(part))) >> 1;
}

static struct trend *find_trend(const struct node_state *state, uint64_t name)
{
    for (size_t i = 0; i < state->trend_count; i++)
        if (state->trends[i].name == name)
            return &state->trends[i];
    return NULL;
}

static void begin_trend(const struct judge_step *step, uint64_t name, uint64_t value,
                        int64_t window_ms)
{
    node_state_add_trend(step->state,
                         (struct trend){name, step->observation->source, step->state->watch.age_ms,
                                        window_ms, value, .touched = true});
}

/* The number of restarts is stored as a trend's value. No reading has SOURCE_AGENT, so
 * trends_prune() keeps it until the next boot. */
void trends_restart(const struct judge_step *step, const struct fault_key *key)
{
    uint64_t name = trend_name(key, "restarts");
    struct trend *restarts =
        find_trend(step->state, name)
            ?: node_state_add_trend(step->state, (struct trend){name, SOURCE_AGENT});
    if (restarts)
        restarts->value++;
}

uint64_t trends_restarts(const struct judge_step *step, const struct fault_key *key)
{
    const struct trend *restarts = find_trend(step->state, trend_name(key, "restarts"));
    return restarts ? restarts->value : 0;
}

uint64_t trend_counter_name(const struct judge_step *step, const struct fault_key *key,
                            const char *counter)
{
    return trend_name(key, counter) ^ trends_restarts(step, key);
}

int64_t trend_hold(const struct judge_step *step, uint64_t name)
{
    struct trend *trend = find_trend(step->state, name);
    if (!trend) {
        begin_trend(step, name, 0, 0);
        return 0;
    }
    trend->touched = true;
    return step->state->watch.age_ms - trend->since_age_ms;
}

/* A zero can be a bad reading. If the counter then returns to its old value, that is not growth. */
static uint64_t take_value(struct trend *trend, uint64_t value)
{
    uint64_t from =
        trend->value == 0 && value >= trend->before_zero ? trend->before_zero : trend->value;
    if (value || trend->value)
        trend->before_zero = value ? 0 : trend->value;
    trend->value = value;
    return value > from ? value - from : 0;
}

/* Step boundaries depend only on the node's age, so a reading with no growth changes nothing. */
static void spread(struct trend *trend, uint64_t growth, int64_t age_ms, int64_t gap_ms)
{
    int64_t step_ms = MAX(trend->window_ms / TREND_STEPS, 1), latest = age_ms / step_ms;
    uint64_t placed = 0;
    for (int64_t step = latest; step >= 0 && step > latest - TREND_STEPS; step--) {
        uint64_t *slot = &trend->growth[step % TREND_STEPS];
        int64_t back_ms = age_ms - step * step_ms;
        uint64_t due = back_ms >= gap_ms
                           ? growth
                           : (uint64_t)((double)growth * (double)back_ms / (double)gap_ms);
        *slot = step > trend->since_age_ms / step_ms ? 0 : *slot;
        *slot = MIN(*slot + due - placed, INT64_MAX / TREND_STEPS);
        placed = due;
    }
    trend->since_age_ms = age_ms;
}

struct reading trend_grow(const struct judge_step *step, uint64_t name, uint64_t value,
                          int64_t window_ms)
{
    struct trend *trend = find_trend(step->state, name);
    if (!trend) {
        begin_trend(step, name, value, window_ms);
        return (struct reading){0};
    }

    int64_t age_ms = step->state->watch.age_ms;
    int64_t gap_ms = trend->missed ? age_ms - trend->since_age_ms : step->observation->gap_ms;
    trend->window_ms = window_ms;
    trend->touched = true;
    spread(trend, take_value(trend, value), age_ms, gap_ms);

    struct reading sum = {true};
    for (size_t i = 0; i < TREND_STEPS; i++)
        sum.value += trend->growth[i];
    return sum;
}

void trends_prune(const struct judge_step *step)
{
    struct node_state *state = step->state;
    size_t kept = 0;
    for (size_t i = 0; i < state->trend_count; i++) {
        struct trend trend = state->trends[i];
        if (trend.source == step->observation->source) {
            /* The previous reading had the counter. It was not stored, because it was a repeat. */
            int64_t read_age_ms = state->watch.age_ms - step->observation->gap_ms;
            if (trend.window_ms && !trend.touched && !trend.missed && step->observation->gap_ms &&
                read_age_ms > trend.since_age_ms)
                spread(&trend, 0, read_age_ms, 0);
            trend.missed = !trend.touched;
            trend.touched = false;
        }
        if (!trend.missed || state->watch.age_ms - trend.since_age_ms < trend.window_ms)
            state->trends[kept++] = trend;
    }
    state->trend_count = kept;
}
