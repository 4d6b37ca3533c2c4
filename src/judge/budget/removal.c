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

static struct removal_scope removal_scope_of(const struct node_state *state,
                                             struct isolatable isolatable,
                                             const struct fault *fault)
{
    bool some_gpu = fault_is_about_gpus(&fault->key);
    bool isolated = (gpu_set_of(state, fault_gpu(state, fault)) & isolatable.gpus) ||
                    (some_gpu && isolatable.all_gpus);
    return (struct removal_scope){!isolated, some_gpu, fault_gpus(state, fault)};
}

static void extend(struct removal_scope *scope, struct removal_scope by)
{
    scope->node |= by.node;
    scope->some_gpu |= by.some_gpu;
    scope->gpus |= by.gpus;
}

struct removal removal_plan(const struct node_state *state, struct isolatable isolatable)
{
    struct removal removal = {isolatable};
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!fault_acts(fault))
            continue;
        struct removal_scope scope = removal_scope_of(state, isolatable, fault);
        extend(&removal.scope, scope);
        if (fault->key.drill)
            continue; /* a drill must not let a real finding bypass the budget */
        if (fault->verdict.certain || fault->approval == APPROVAL_GRANTED)
            extend(&removal.approved, scope);
        removal.certain |= fault->verdict.certain;
    }
    return removal;
}

/* Whether other findings already take out everything that this fault would take out. */
static bool removal_covers(const struct removal *removal, const struct node_state *state,
                           const struct fault *fault)
{
    struct removal_scope scope = removal_scope_of(state, removal->isolatable, fault);
    if (removal->approved.node || scope.node)
        return removal->approved.node;
    return removal->isolatable.all_gpus ? removal->approved.some_gpu
                                        : (scope.gpus & removal->approved.gpus) != 0;
}

bool removal_needs_budget(const struct removal *removal, const struct node_state *state,
                          const struct fault *fault)
{
    /* If the node stayed in service while the fault was present, do not take it out afterwards. */
    bool is_over = fault->approval == APPROVAL_HELD_BACK && fault->state == FINDING_PROBATION;
    return fault_needs_approval(fault) && fault->approval != APPROVAL_GRANTED && !is_over &&
           !removal_covers(removal, state, fault);
}

void removal_set_approval(const struct fault *fault, enum approval approval, struct observer judge)
{
    if (fault->approval == approval)
        return;
    struct observation seen = {OBSERVED_APPROVAL, .source = SOURCE_AGENT, .drill = fault->key.drill,
                               .budget = {.code = fault->key.code, .approval = approval}};
    memcpy(seen.budget.rule, fault->key.rule, sizeof seen.budget.rule);
    memcpy(seen.budget.subject, fault->key.subject, sizeof seen.budget.subject);
    judge.observe(judge.context, &seen);
}

void removal_approve_covered(const struct node_state *state, struct isolatable isolatable,
                             struct observer judge)
{
    struct removal removal = removal_plan(state, isolatable);
    AUTO(map_clear) struct map granted_rules = {0};

    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (fault->approval == APPROVAL_GRANTED &&
            !map_get(&granted_rules, span_of(fault->key.rule)))
            map_add(&granted_rules, fault->key.rule, fault);
    }
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!fault_needs_approval(fault))
            continue;
        if (map_get(&granted_rules, span_of(fault->key.rule)))
            removal_set_approval(fault, APPROVAL_GRANTED, judge);
        else if (removal_covers(&removal, state, fault))
            removal_set_approval(fault, APPROVAL_COVERED, judge);
    }
}
