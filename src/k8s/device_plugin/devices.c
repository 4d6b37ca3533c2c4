/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/device_plugin/devices.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "judge/findings.h"

const struct gpu_state *devices_find_gpu(const struct node_state *state, const char *id)
{
    const char *replica = strstr(id, "::");
    struct span uuid = replica ? (struct span){id, replica} : span_of(id);

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        if (gpu->uuid[0] && span_equals(uuid, gpu->uuid))
            return gpu;
        for (size_t i = 0; i < gpu->partitions.count; i++)
            if (gpu->partitions.prints[i] == partition_print(uuid))
                return gpu;
    }
    return NULL;
}

/* A GPU error may have gone unseen, or a fault may not say which GPU it is of. */
static bool all_are_in_doubt(const struct node_state *state)
{
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault_status(fault) >= STATUS_UNKNOWN && fault_is_about_gpus(&fault->key) &&
            !fault_key_gpu(&fault->key))
            return true;
    }
    return state->sources[SOURCE_KERNEL_LOG].state == COVERAGE_BLIND ||
           state->sources[SOURCE_AGENT].state == COVERAGE_BLIND;
}

gpu_set devices_vouched_for(const struct node_state *state)
{
    gpu_set fit = 0;
    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++)
        if (gpu->presence == GPU_ANSWERED && gpu_status(state, gpu) <= STATUS_DEGRADED)
            fit |= gpu_set_of(state, gpu);
    return all_are_in_doubt(state) ? 0 : fit;
}

const struct rule *devices_audit(const struct node_state *state, uint64_t capacity,
                                 uint64_t allocatable, char evidence[EVIDENCE_SIZE])
{
    gpu_set fit = devices_vouched_for(state),
            out = removal_plan(state, (struct isolatable){0}).scope.gpus;
    uint64_t gpus = 0, all = 0, least = 0, most = 0;

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        gpu_set self = gpu_set_of(state, gpu);
        uint64_t devices = MAX(gpu->partitions.count, 1);
        if (gpu->presence == GPU_LOGGED && !(out & self))
            continue; /* it is another driver's, or was here once */
        gpus++;
        all += devices;
        least += fit & self ? devices : 0;
        most += out & self ? 0 : devices;
    }
    if (!all)
        return NULL;

    /* A plugin that has restarted may have left the bad GPUs out of its capacity altogether. */
    bool left_out = most && capacity % all != 0 && capacity % most == 0;
    uint64_t replicas = MAX(left_out ? capacity / most : capacity / all, 1);
    bool over = most < all && allocatable > most * replicas;
    if (!over && allocatable >= least * replicas)
        return NULL;

    text_format(evidence, EVIDENCE_SIZE,
                "allocatable is %" PRIu64 " of %" PRIu64 "; with %d of %" PRIu64
                " GPUs fit it should be %" PRIu64,
                allocatable, capacity, __builtin_popcountll(fit), gpus,
                (over ? most : least) * replicas);
    return &rules[over ? RULE_OVERCOUNT : RULE_UNDERCOUNT];
}
