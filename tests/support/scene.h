/* SPDX-License-Identifier: Apache-2.0 */
/* scene: a watched node with two GPUs, in virtual time. */
#pragma once

#include "unit.h"

#include "judge/findings.h"
#include "judge/lifecycle.h"

#define PROBATION_MS (5 * MINUTE_MS)
#define GRACE_MS (5 * MINUTE_MS)

struct scene {
    struct policy policy;
    struct node_state *node;
    int64_t wall_ms, uptime_ms;
    struct gpu_snapshot snapshot; /* what each probe finds */
    bool probing;

    /* Told of each observation, if set. */
    void (*tap)(struct scene *scene, const struct observation *seen, bool had_effect);
    void *context;
};

static inline void observe(struct scene *scene, struct observation seen)
{
    AUTO(transitions_clear) struct transitions changes = {0};
    seen.boot = scene->node->boot + (seen.kind == OBSERVED_WATCH && seen.watch.rebooted);
    seen.time_ms = scene->wall_ms;
    seen.uptime_ms = scene->uptime_ms;
    seen.count = 1;
    judge_apply(scene->node, &scene->policy, &seen, &changes);
    if (scene->tap)
        scene->tap(scene, &seen, changes.count > 0);
}

static inline void settle(struct scene *scene)
{
    observe(scene, (struct observation){OBSERVED_TICK, .source = SOURCE_AGENT});
}

static inline void look(struct scene *scene)
{
    if (scene->probing)
        observe(scene, (struct observation){OBSERVED_GPU_SNAPSHOT, .source = SOURCE_NVML,
                                            .snapshot = &scene->snapshot});
    settle(scene);
}

/* Looks now, and then as time passes. */
static inline void pass(struct scene *scene, int64_t ms)
{
    int64_t step_ms = ms > HOUR_MS ? 10 * MINUTE_MS : 2 * SECOND_MS;
    for (look(scene); ms > 0; ms -= step_ms) {
        step_ms = ms < step_ms ? ms : step_ms;
        scene->wall_ms += step_ms;
        scene->uptime_ms += step_ms;
        look(scene);
    }
}

static inline void cover(struct scene *scene, enum source source, enum coverage_state coverage)
{
    if (source == SOURCE_NVML)
        scene->probing = coverage == COVERAGE_OK;
    observe(scene,
            (struct observation){OBSERVED_COVERAGE, .source = source, .coverage = {coverage}});
    settle(scene);
}

static inline void log_xid(struct scene *scene, uint32_t gpu, uint32_t code)
{
    observe(scene,
            (struct observation){OBSERVED_XID, .xid = {pci_address_make(0, gpu, 0, 0), code}});
    settle(scene);
}

static inline void load_driver(struct scene *scene)
{
    observe(scene, (struct observation){OBSERVED_DRIVER_LOAD});
    settle(scene);
}

static inline void command(struct scene *scene, enum operator_command_kind kind, const char *target,
                           int64_t for_ms)
{
    struct observation seen = {OBSERVED_COMMAND, .source = SOURCE_AGENT,
                               .command = {kind, .for_ms = for_ms}};
    text_copy(seen.command.target, sizeof seen.command.target, span_of(target));
    observe(scene, seen);
    look(scene);
}

static inline void reboot(struct scene *scene)
{
    scene->wall_ms += 10 * MINUTE_MS;
    scene->uptime_ms = 30 * SECOND_MS;
    observe(scene, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT,
                                        .watch = {true, {true, (uint64_t)scene->uptime_ms}}});
    look(scene);
}

/* GPU i is on bus first_bus + i, and has serial number first_serial + i. */
static inline void fit_gpus(struct scene *scene, uint32_t count, uint32_t first_bus,
                            uint32_t first_serial)
{
    struct gpu_snapshot *snapshot = &scene->snapshot;
    *snapshot = (struct gpu_snapshot){.on_bus_count = count,
                                      .driver = {{PROBE_DONE}, .gpu_count = count},
                                      .timeout_ms = 5 * SECOND_MS};
    for (uint32_t i = 0; i < count; i++) {
        snapshot->on_bus[i] =
            (struct bus_gpu){pci_address_make(0, first_bus + i, 0, 0), BOUND_TO_NVIDIA};
        snapshot->listed[i] = (struct driver_gpu){{PROBE_DONE},
                                                  true,
                                                  snapshot->on_bus[i].pci,
                                                  .ecc_uncorrected = {true},
                                                  .recovery_action = {true}};
        text_format(snapshot->listed[i].uuid, sizeof snapshot->listed[i].uuid, "GPU-%u",
                    first_serial + i);
    }
}

/* `code` is an NVML return code; 0 mends the GPU. */
static inline void fail_gpu(struct scene *scene, size_t gpu, int code)
{
    scene->snapshot.listed[gpu].result =
        (struct probe_result){code ? PROBE_FAILED : PROBE_DONE, code, "call"};
}

static inline void scene_begin(struct scene *scene)
{
    scene->policy = (struct policy){
        .unclassified = STATUS_UNHEALTHY, .probation_ms = PROBATION_MS, .grace_ms = GRACE_MS};
    scene->node = node_state_new("n1");
    scene->wall_ms = 20000 * DAY_MS;
    scene->uptime_ms = DAY_MS;
    scene->probing = true;
    fit_gpus(scene, 2, 0, 0);
    observe(scene, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT});
    cover(scene, SOURCE_KERNEL_LOG, COVERAGE_OK);
    look(scene);
}

static inline void scene_end(struct scene *scene)
{
    node_state_free(scene->node);
}

#define SCENE(name)                                                              \
    AUTO(scene_end) struct scene name##_ = {0};                                  \
    struct scene *const name = &name##_; /* NOLINT: a name, not an expression */ \
    scene_begin(name)
