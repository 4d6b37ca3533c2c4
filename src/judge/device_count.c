/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/device_count.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "judge/drill.h"
#include "judge/findings.h"
#include "judge/message.h"

enum {
    MISMATCH_MS = 15000 /* the kubelet reports every 10 s */
};

/* True if an error may have been missed, or if a finding does not say which GPU it is about. */
static bool no_gpu_is_known_fit(const struct node_state *state)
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

gpu_set gpus_known_fit(const struct node_state *state)
{
    gpu_set fit = 0;
    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++)
        if (gpu->presence == GPU_ANSWERED && gpu_status(state, gpu) <= STATUS_DEGRADED)
            fit |= gpu_set_of(state, gpu);
    return no_gpu_is_known_fit(state) ? 0 : fit;
}

/* Returns the rule that the count breaks, with its evidence; or NULL. */
static const struct rule *find_mismatch(const struct node_state *state,
                                        char evidence[EVIDENCE_SIZE])
{
    uint64_t capacity = state->device_count.seen.capacity,
             allocatable = state->device_count.seen.allocatable;
    gpu_set fit = gpus_known_fit(state),
            out = removal_plan(state, (struct isolatable){0}).scope.gpus;
    uint64_t gpus = 0, all = 0, least = 0, most = 0;

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        gpu_set self = gpu_set_of(state, gpu);
        uint64_t devices = MAX(gpu->partitions.count, 1);
        if (gpu->presence == GPU_LOGGED && !(out & self))
            continue; /* it belongs to another driver, or has been removed */
        gpus++;
        all += devices;
        least += fit & self ? devices : 0;
        most += out & self ? 0 : devices;
    }
    if (!all)
        return NULL;

    /* A plugin that has restarted may not count the bad GPUs in its capacity. */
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

void device_count_tick(const struct judge_step *step)
{
    struct device_count *count = &step->state->device_count;
    int64_t age_ms = step->state->watch.age_ms;
    if (!count->seen.known || drill_is_on(step->state)) { /* a drill makes our own count wrong */
        count->due_age_ms = 0;
        return;
    }

    char evidence[EVIDENCE_SIZE];
    const struct rule *broken =
        count->seen.advertised ? find_mismatch(step->state, evidence) : NULL;
    bool is_over = broken == &rules[RULE_OVERCOUNT];
    if (!broken)
        count->due_age_ms = 0;
    else if (!count->due_age_ms || is_over != count->is_over)
        count->due_age_ms = age_ms + MISMATCH_MS;
    count->is_over = is_over;

    for (enum rule_id rule = RULE_OVERCOUNT; rule <= RULE_UNDERCOUNT; rule++)
        if (broken != &rules[rule])
            message_set(step, rule, NULL);
        else if (age_ms >= count->due_age_ms)
            message_set(step, rule, evidence);
}

void judge_device_count(const struct judge_step *step)
{
    step->state->device_count.seen = step->observation->device_count;
    device_count_tick(step);
}

void device_count_code(const struct codec *codec, struct device_count_seen *seen)
{
    CODE_FLAG("known", seen->known);
    CODE_FLAG("advertised", seen->advertised);
    CODE_NUMBER("capacity", seen->capacity, INT64_MAX);
    CODE_NUMBER("allocatable", seen->allocatable, INT64_MAX);
}
