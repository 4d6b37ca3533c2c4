/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/inventory.h"

#include <sys/param.h>

#include "judge/host/baseline.h"

/* Whether the GPUs have UUIDs, and this node has had none of them before. */
static bool is_other_hardware(const struct node_state *state, const struct gpu_snapshot *snapshot)
{
    bool compared = false;
    for (size_t i = 0; i < state->gpu_count; i++) {
        const struct gpu_state *had = &state->gpus[i];
        for (size_t j = 0; had->in_inventory && had->uuid[0] && j < snapshot->driver.gpu_count;
             j++) {
            if (strcmp(had->uuid, snapshot->listed[j].uuid) == 0)
                return false;
            compared |= snapshot->listed[j].uuid[0] != '\0';
        }
    }
    return compared;
}

static void add_gpu(struct node_state *state, const struct pci_address *pci)
{
    struct gpu_state *gpu = pci_address_known(pci) ? node_state_gpu(state, pci->text) : NULL;
    if (gpu)
        gpu->in_inventory = true;
}

static void remove_all(struct node_state *state)
{
    for (size_t i = 0; i < state->gpu_count; i++)
        state->gpus[i].in_inventory = false;
    state->watch.gpus_by_mark = 0;
}

size_t inventory_size(const struct node_state *state)
{
    size_t size = 0;
    for (size_t i = 0; i < state->gpu_count; i++)
        size += state->gpus[i].in_inventory;
    return MAX(size, state->watch.gpus_by_mark);
}

struct shortfall inventory_compare(const struct judge_step *step, size_t found)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    struct node_state *state = step->state;
    struct shortfall shortfall = {inventory_size(state)};
    size_t absent = 0;

    for (size_t i = 0; i < state->gpu_count; i++) {
        const struct gpu_state *gpu = &state->gpus[i];
        if (gpu->in_inventory && !gpu_snapshot_bus_shows(snapshot, &gpu->pci) &&
            !gpu_snapshot_driver_lists(snapshot, &gpu->pci))
            shortfall.missing[absent++] = gpu->pci;
    }
    if (found < shortfall.had && !is_other_hardware(state, snapshot)) {
        shortfall.count = shortfall.had - found;
        shortfall.named = absent == shortfall.count;
        return shortfall;
    }

    remove_all(state);
    for (size_t i = 0; i < snapshot->on_bus_count; i++)
        add_gpu(state, &snapshot->on_bus[i].pci);
    for (size_t i = 0; found > snapshot->on_bus_count && i < snapshot->driver.gpu_count; i++)
        add_gpu(state, &snapshot->listed[i].pci);
    return shortfall;
}

void inventory_accept(const struct judge_step *step)
{
    struct node_state *state = step->state;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        const struct gpu_state *gpu = fault_gpu(state, fault);
        bool gone = gpu && gpu->in_inventory && gpu->presence == GPU_LOGGED;
        if (!gone && !policy_rule(step->policy, fault->key.rule)->learned)
            continue;
        state->watch.just_cleared |= fault_is_real_and_unhealthy(fault);
        step_close(step, fault, ENDING_CLEARED);
    }
    remove_all(state);

    /* Keep the error counts. Without them, old errors would be reported as new. */
    for (size_t i = state->baseline_count; i-- > 0;)
        if (!baseline_of(&state->baselines[i], "count"))
            state->baselines[i] = state->baselines[--state->baseline_count];
}
