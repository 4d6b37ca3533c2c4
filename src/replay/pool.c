/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/pool.h"

#include "base/mem.h"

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

void pool_member_review(struct pool_member *member, const struct node_state *state,
                        struct share share, struct isolatable isolatable, struct observer judge)
{
    struct mark_count *marks = &member->pool->mark_count;
    struct budget budget = budget_for(share, marks->pool);
    count_marks(marks, member->rules, -1); /* count only the other nodes' marks */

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
    member->is_waiting = false;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (!removal_needs_budget(&removal, state, state->faults[i]))
            continue;
        removal_set_approval(state->faults[i], APPROVAL_HELD_BACK, judge);
        member->is_waiting = true;
    }

    json_auto_t *was = member->rules;
    member->rules = rules_granted(state);
    member->pool->releases += has_released_any(was, member->rules);
    count_marks(marks, member->rules, 1);
}

void pool_member_leave(struct pool_member *member)
{
    count_marks(&member->pool->mark_count, member->rules, -1);
    member->pool->releases += member->rules != NULL;
    json_decref(STEAL(member->rules));
}
