/* SPDX-License-Identifier: Apache-2.0 */
/* test_node: a watched node with two GPUs, for tests of the judge in virtual time. */
#pragma once

#include "unit.h"

#include "judge/findings.h"
#include "judge/lifecycle.h"

#define PROBATION_MS (5 * MINUTE_MS)
#define GRACE_MS (5 * MINUTE_MS)

struct test_node {
    struct policy policy;
    struct node_state *node;
    int64_t wall_ms, uptime_ms;
    struct gpu_snapshot snapshot; /* what each probe finds */
    bool probing;

    /* If set, it is called after each observation. */
    void (*on_observation)(struct test_node *fixture, const struct observation *seen,
                           bool had_effect);
    void *context;
};

static inline void observe(struct test_node *fixture, struct observation seen)
{
    AUTO(transitions_clear) struct transitions changes = {0};
    seen.boot = fixture->node->boot + (seen.kind == OBSERVED_WATCH && seen.watch.rebooted);
    seen.time_ms = fixture->wall_ms;
    seen.uptime_ms = fixture->uptime_ms;
    seen.count = 1;
    judge_apply(fixture->node, &fixture->policy, &seen, &changes);
    if (fixture->on_observation)
        fixture->on_observation(fixture, &seen, changes.count > 0);
}

static inline void settle(struct test_node *fixture)
{
    observe(fixture, (struct observation){OBSERVED_TICK, .source = SOURCE_AGENT});
}

static inline void poll_node(struct test_node *fixture)
{
    if (fixture->probing)
        observe(fixture, (struct observation){OBSERVED_GPU_SNAPSHOT, .source = SOURCE_GPU_DRIVER,
                                              .snapshot = &fixture->snapshot});
    settle(fixture);
}

/* Polls the node now, and then regularly while `ms` of virtual time passes. */
static inline void pass(struct test_node *fixture, int64_t ms)
{
    int64_t step_ms = ms > HOUR_MS ? 10 * MINUTE_MS : 2 * SECOND_MS;
    for (poll_node(fixture); ms > 0; ms -= step_ms) {
        step_ms = ms < step_ms ? ms : step_ms;
        fixture->wall_ms += step_ms;
        fixture->uptime_ms += step_ms;
        poll_node(fixture);
    }
}

static inline void cover(struct test_node *fixture, enum source source,
                         enum coverage_state coverage)
{
    if (source == SOURCE_GPU_DRIVER)
        fixture->probing = coverage == COVERAGE_OK;
    observe(fixture,
            (struct observation){OBSERVED_COVERAGE, .source = source, .coverage = {coverage}});
    settle(fixture);
}

static inline void log_xid(struct test_node *fixture, uint32_t gpu, uint32_t code)
{
    observe(fixture, (struct observation){OBSERVED_GPU_ERROR,
                                          .error = {pci_address_make(0, gpu, 0, 0), code}});
    settle(fixture);
}

static inline void load_driver(struct test_node *fixture)
{
    observe(fixture, (struct observation){OBSERVED_DRIVER_LOAD});
    settle(fixture);
}

static inline void command(struct test_node *fixture, enum operator_command_kind kind,
                           const char *target, int64_t for_ms)
{
    struct observation seen = {OBSERVED_COMMAND, .source = SOURCE_AGENT,
                               .command = {kind, .for_ms = for_ms}};
    text_copy(seen.command.target, sizeof seen.command.target, span_of(target));
    observe(fixture, seen);
    poll_node(fixture);
}

static inline void reboot(struct test_node *fixture)
{
    fixture->wall_ms += 10 * MINUTE_MS;
    fixture->uptime_ms = 30 * SECOND_MS;
    observe(fixture, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT,
                                          .watch = {true, {true, (uint64_t)fixture->uptime_ms}}});
    poll_node(fixture);
}

/* GPU i is on bus first_bus + i, and has serial number first_serial + i. */
static inline void install_gpus(struct test_node *fixture, uint32_t count, uint32_t first_bus,
                                uint32_t first_serial)
{
    struct gpu_snapshot *snapshot = &fixture->snapshot;
    *snapshot = (struct gpu_snapshot){.on_bus_count = count,
                                      .driver = {{PROBE_DONE}, .gpu_count = count},
                                      .timeout_ms = 5 * SECOND_MS};
    for (uint32_t i = 0; i < count; i++) {
        snapshot->on_bus[i] =
            (struct bus_gpu){pci_address_make(0, first_bus + i, 0, 0), BOUND_TO_DRIVER};
        snapshot->listed[i] = (struct driver_gpu){{PROBE_DONE},
                                                  true,
                                                  snapshot->on_bus[i].pci,
                                                  .ecc_uncorrected = {true},
                                                  .recovery_action = {true}};
        text_format(snapshot->listed[i].uuid, sizeof snapshot->listed[i].uuid, "GPU-%u",
                    first_serial + i);
    }
}

/* `code` is an NVML return code; 0 makes the GPU work again. */
static inline void fail_gpu(struct test_node *fixture, size_t gpu, int code)
{
    fixture->snapshot.listed[gpu].result =
        (struct probe_result){code ? PROBE_FAILED : PROBE_DONE, code, "call"};
}

static inline void test_node_init(struct test_node *fixture)
{
    fixture->policy = (struct policy){
        .unclassified = STATUS_UNHEALTHY, .probation_ms = PROBATION_MS, .grace_ms = GRACE_MS};
    fixture->node = node_state_new("n1");
    fixture->wall_ms = 20000 * DAY_MS;
    fixture->uptime_ms = DAY_MS;
    fixture->probing = true;
    install_gpus(fixture, 2, 0, 0);
    observe(fixture, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT});
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_OK);
    poll_node(fixture);
}

static inline void test_node_clear(struct test_node *fixture)
{
    node_state_free(fixture->node);
}

#define TEST_NODE(name)                                                              \
    AUTO(test_node_clear) struct test_node name##_ = {0};                            \
    struct test_node *const name = &name##_; /* NOLINT: a name, not an expression */ \
    test_node_init(name)
