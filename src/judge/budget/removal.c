/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/budget/removal.h"

#include "base/map.h"
#include "base/mem.h"

_Static_assert(GPUS_MAX <= 64, "a gpu_set has a bit for each");

gpu_set fault_gpus(const struct node_state *state, const struct fault *fault)
{
    gpu_set gpus = gpu_set_of(state, fault_gpu(state, fault));
    for (size_t i = 0; fault_is_about_driver(&fault->key) && i < state->gpu_count; i++)
        gpus |= gpu_set_of(state, &state->gpus[i]);
    return gpus;
}

static struct reach reach_of(const struct node_state *state, struct confinement confinement,
                             const struct fault *fault)
{
    bool some_gpu = fault_is_about_gpus(&fault->key);
    bool confined = (gpu_set_of(state, fault_gpu(state, fault)) & confinement.gpus) ||
                    (some_gpu && confinement.all_gpus);
    return (struct reach){!confined, some_gpu, fault_gpus(state, fault)};
}

static void extend(struct reach *reach, struct reach by)
{
    reach->node |= by.node;
    reach->some_gpu |= by.some_gpu;
    reach->gpus |= by.gpus;
}

struct removal removal_plan(const struct node_state *state, struct confinement confinement)
{
    struct removal removal = {confinement};
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!fault_acts(fault))
            continue;
        struct reach reach = reach_of(state, confinement, fault);
        extend(&removal.reach, reach);
        if (fault->key.drill)
            continue; /* or a real finding would get past the budget behind it */
        if (fault->verdict.certain || fault->clearance == CLEARANCE_GRANTED)
            extend(&removal.firm, reach);
        removal.certain |= fault->verdict.certain;
    }
    return removal;
}

/* Whether other findings take out all that this one would, so that it costs the pool nothing. */
static bool removal_covers(const struct removal *removal, const struct node_state *state,
                           const struct fault *fault)
{
    struct reach reach = reach_of(state, removal->confinement, fault);
    if (removal->firm.node || reach.node)
        return removal->firm.node;
    return removal->confinement.all_gpus ? removal->firm.some_gpu
                                         : (reach.gpus & removal->firm.gpus) != 0;
}

bool removal_asks_for(const struct removal *removal, const struct node_state *state,
                      const struct fault *fault)
{
    /* Having been left in service while the fault was there, it is not taken out now it is gone. */
    bool passing = fault->clearance == CLEARANCE_HELD_BACK && fault->state == FINDING_PROBATION;
    return fault_needs_clearance(fault) && fault->clearance != CLEARANCE_GRANTED && !passing &&
           !removal_covers(removal, state, fault);
}

void removal_set_clearance(const struct fault *fault, enum clearance clearance,
                           struct observer judge)
{
    if (fault->clearance == clearance)
        return;
    struct observation seen = {OBSERVED_CLEARANCE, .source = SOURCE_AGENT,
                               .drill = fault->key.drill,
                               .budget = {.code = fault->key.code, .clearance = clearance}};
    memcpy(seen.budget.rule, fault->key.rule, sizeof seen.budget.rule);
    memcpy(seen.budget.subject, fault->key.subject, sizeof seen.budget.subject);
    judge.observe(judge.context, &seen);
}

void removal_clear_without_asking(const struct node_state *state, struct confinement confinement,
                                  struct observer judge)
{
    struct removal removal = removal_plan(state, confinement);
    AUTO(map_clear) struct map places = {0};

    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (fault->clearance == CLEARANCE_GRANTED && !map_get(&places, span_of(fault->key.rule)))
            map_add(&places, fault->key.rule, fault);
    }
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!fault_needs_clearance(fault))
            continue;
        if (map_get(&places, span_of(fault->key.rule)))
            removal_set_clearance(fault, CLEARANCE_GRANTED, judge);
        else if (removal_covers(&removal, state, fault))
            removal_set_clearance(fault, CLEARANCE_COVERED, judge);
    }
}
