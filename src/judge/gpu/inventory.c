/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/inventory.h"

#include <sys/param.h>

#include "judge/host/baseline.h"

/* Whether the GPUs give UUIDs, and none is one that this node had. */
static bool is_other_hardware(const struct node_state *state, const struct gpu_survey *survey)
{
    bool compared = false;
    for (size_t i = 0; i < state->gpu_count; i++) {
        const struct gpu_state *had = &state->gpus[i];
        for (size_t j = 0; had->remembered && had->uuid[0] && j < survey->driver.gpu_count; j++) {
            if (strcmp(had->uuid, survey->listed[j].uuid) == 0)
                return false;
            compared |= survey->listed[j].uuid[0] != '\0';
        }
    }
    return compared;
}

static void remember(struct node_state *state, const struct pci_address *pci)
{
    struct gpu_state *gpu = pci_address_known(pci) ? node_state_gpu(state, pci->text) : NULL;
    if (gpu)
        gpu->remembered = true;
}

static void forget_all(struct node_state *state)
{
    for (size_t i = 0; i < state->gpu_count; i++)
        state->gpus[i].remembered = false;
    state->watch.gpus_by_mark = 0;
}

size_t inventory_size(const struct node_state *state)
{
    size_t size = 0;
    for (size_t i = 0; i < state->gpu_count; i++)
        size += state->gpus[i].remembered;
    return MAX(size, state->watch.gpus_by_mark);
}

struct shortfall inventory_compare(const struct fold *fold, size_t found)
{
    const struct gpu_survey *survey = fold->observation->survey;
    struct node_state *state = fold->state;
    struct shortfall shortfall = {inventory_size(state)};
    size_t absent = 0;

    for (size_t i = 0; i < state->gpu_count; i++) {
        const struct gpu_state *gpu = &state->gpus[i];
        if (gpu->remembered && !survey_bus_shows(survey, &gpu->pci) &&
            !survey_driver_lists(survey, &gpu->pci))
            shortfall.missing[absent++] = gpu->pci;
    }
    if (found < shortfall.had && !is_other_hardware(state, survey)) {
        shortfall.count = shortfall.had - found;
        shortfall.named = absent == shortfall.count;
        return shortfall;
    }

    forget_all(state);
    for (size_t i = 0; i < survey->on_bus_count; i++)
        remember(state, &survey->on_bus[i].pci);
    for (size_t i = 0; found > survey->on_bus_count && i < survey->driver.gpu_count; i++)
        remember(state, &survey->listed[i].pci);
    return shortfall;
}

void inventory_accept(const struct fold *fold)
{
    struct node_state *state = fold->state;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        const struct gpu_state *gpu = fault_gpu(state, fault);
        bool gone = gpu && gpu->remembered && gpu->sight == GPU_LOGGED;
        if (!gone && !policy_rule(fold->policy, fault->key.rule)->learned)
            continue;
        state->watch.vouched |= fault_is_real_and_grave(fault);
        fold_close(fold, fault, ENDING_CLEARED);
    }
    forget_all(state);

    /* Counts are not expectations: forgotten, they would be news again. */
    for (size_t i = state->norm_count; i-- > 0;)
        if (!norm_of(&state->norms[i], "count"))
            state->norms[i] = state->norms[--state->norm_count];
}
