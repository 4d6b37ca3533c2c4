/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/pool.h"

#include "base/mem.h"

static void count(struct census *census, json_t *names, int by)
{
    const char *rule;
    const json_t *ignored;
    json_object_foreach (names, rule, ignored)
        json_object_set_new(census->by_rule, rule,
                            json_integer((json_int_t)census_of_rule(census, rule) + by));
    if (json_object_size(names))
        census->marked += (size_t)by;
}

/* Returns NULL if there are none. */
static json_t *rules_granted(const struct node_state *state)
{
    json_t *names = NULL;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (state->faults[i]->clearance != CLEARANCE_GRANTED)
            continue;
        names = names ? names : json_object();
        json_object_set_new(names, state->faults[i]->key.rule, json_true());
    }
    return names;
}

static bool gives_up_any(json_t *was, const json_t *now)
{
    const char *rule;
    const json_t *ignored;
    json_object_foreach (was, rule, ignored)
        if (!json_object_get(now, rule))
            return true;
    return false;
}

void seat_review(struct seat *seat, const struct node_state *state, struct share share,
                 struct confinement confinement, struct observer judge)
{
    struct census *census = &seat->pool->census;
    struct budget budget = budget_for(share, census->pool);
    count(census, seat->rules, -1); /* a node counts the others' marks */

    removal_clear_without_asking(state, confinement, judge);
    struct removal removal = removal_plan(state, confinement);
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!removal_asks_for(&removal, state, fault) ||
            !budget_has_room(budget, census, fault->key.rule))
            continue;
        removal_set_clearance(fault, CLEARANCE_GRANTED, judge);
        removal_clear_without_asking(state, confinement, judge);
        removal = removal_plan(state, confinement);
    }
    seat->waits = false;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (!removal_asks_for(&removal, state, state->faults[i]))
            continue;
        removal_set_clearance(state->faults[i], CLEARANCE_HELD_BACK, judge);
        seat->waits = true;
    }

    json_auto_t *was = seat->rules;
    seat->rules = rules_granted(state);
    seat->pool->releases += gives_up_any(was, seat->rules);
    count(census, seat->rules, 1);
}

void seat_leave(struct seat *seat)
{
    count(&seat->pool->census, seat->rules, -1);
    seat->pool->releases += seat->rules != NULL;
    seat_clear(seat);
}

void seat_clear(struct seat *seat)
{
    json_decref(STEAL(seat->rules));
}
