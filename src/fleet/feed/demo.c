/* SPDX-License-Identifier: Apache-2.0 */
/* demo: simulates a cluster, with a month of history that is the same on every run. */
#include <stdlib.h>

#include "base/clock.h"
#include "fleet/feed/demo_node.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/ingest.h"

#define HISTORY_MS (30 * DAY_MS)
#define HEARTBEAT_MS (10 * SECOND_MS)

enum { /* nodes are numbered from 1 */
    NODES = 240,
    FLAKY = 17, /* its GPU 5 fails repeatedly */
    BAD_CLIENT = 42,
    SILENT = 203,
    POWERED_DOWN = NODES,
};

// clang-format off
static const struct demo_fault faults[] = {
    {79, .text = "GPU has fallen off the bus."},
    {48, .text = "An uncorrectable double bit error (DBE) has been detected on GPU"},
    {119, .text = "Timeout after 6s of waiting for RPC response from GPU0 GSP!"},
    {0, RULE_NIC_FAILED, "nic/0000:5e:00.0", "mlx5_core 0000:5e:00.0: Fatal error 1 detected"},
    {0, RULE_NVME_LOST, "nvme/nvme1", "nvme nvme1: Disabling device after reset failure: -19"},
    {0, RULE_NVME_RESET, "nvme/nvme0", "nvme nvme0: I/O 12 QID 3 timeout, reset controller"},
    {0, RULE_DISK_ERROR, "disk/sda", "I/O error, dev sda, sector 81920"},
    {13, .text = "Graphics Exception: ESR 0x504648=0x102000e"},
};

static const struct {
    const char *type, *failure_type;
    unsigned one_in; /* the chance in each 15 minutes is 1 in this */
} head_node_events[] = {
    {"node-launch-failure-count", "ice-failures", 12},
    {"node-launch-failure-count", "vcpu-limit-failures", 60},
    {"protected-mode-error-count", "dynamic-resume-timeout-error", 40},
    {"nodes-failing-health-check-count", "ec2_health_check", 70},
    {"node-not-responding-down-count", NULL, 30},
};
// clang-format on

struct demo {
    struct demo_node nodes[NODES + 1];
    json_t *outbox;
    unsigned short seed[3];
};

static unsigned pick(struct demo *demo, unsigned below)
{
    return (unsigned)nrand48(demo->seed) % below;
}

static struct demo_node *random_node(struct demo *demo)
{
    return &demo->nodes[1 + pick(demo, POWERED_DOWN - 1)];
}

static void add_head_node_events(struct demo *demo, const struct run_config *config,
                                 int64_t time_ms)
{
    for (size_t i = 0; i < ARRAY_LEN(head_node_events); i++) {
        if (pick(demo, head_node_events[i].one_in))
            continue;
        json_t *detail = json_pack("{ss* si}", "failure-type", head_node_events[i].failure_type,
                                   "count", 1 + (int)pick(demo, 4));
        json_array_append_new(demo->outbox,
                              feed_event(config, "slurm",
                                         json_sprintf("%zu/%lld", i, (long long)time_ms), time_ms,
                                         head_node_events[i].type, "simulated", detail));
    }
    int idle_s = (int)pick(demo, pick(demo, 20) ? 600 : 1500);
    json_array_append_new(
        demo->outbox,
        feed_event(config, "slurm", json_sprintf("%lld", (long long)time_ms), time_ms,
                   "compute-node-idle-time", "simulated",
                   json_pack("{ss si}", "node-type", "dynamic", "longest-idle-time", idle_s)));
}

static void add_stall(struct demo *demo, struct demo_node *node, const char *filesystem,
                      int64_t time_ms)
{
    time_ms += pick(demo, 90) * SECOND_MS;
    demo_node_stall(node, filesystem, time_ms, time_ms + (3 + pick(demo, 15)) * MINUTE_MS);
}

static void simulate_hour(struct demo *demo, int64_t time_ms, int64_t hours_ago)
{
    bool is_flaky = hours_ago % 110 == 20;
    if (is_flaky || pick(demo, 6) == 0) {
        struct demo_node *node = is_flaky ? &demo->nodes[FLAKY] : random_node(demo);
        const struct demo_fault *fault = &faults[is_flaky ? 0 : pick(demo, ARRAY_LEN(faults))];
        demo_node_break(node, fault, is_flaky ? 5 : pick(demo, DEMO_NODE_GPUS), time_ms);
        demo_node_repair(node, time_ms + (20 + pick(demo, 150)) * MINUTE_MS);
    }
    if (hours_ago % 170 == 12)
        for (unsigned i = 1; i < POWERED_DOWN; i += 1 + pick(demo, 3))
            add_stall(demo, &demo->nodes[i], "/scratch", time_ms);
    if (hours_ago % 31 == 7)
        add_stall(demo, &demo->nodes[BAD_CLIENT], "/scratch", time_ms);
    if (pick(demo, 12) == 0)
        add_stall(demo, random_node(demo), "/home", time_ms);
}

static int send_heartbeats(void *state, struct fleet *fleet, struct error *err)
{
    struct demo *demo = state;
    for (unsigned i = 1; i < POWERED_DOWN; i++)
        if (i != SILENT)
            demo_node_heartbeat(&demo->nodes[i], HEARTBEAT_MS, clock_wall_ms());
    int rc = ingest_submit_events(fleet, demo->outbox, err);
    json_array_clear(demo->outbox);
    return rc;
}

static void free_demo(void *state)
{
    AUTO_FREE struct demo *demo = state;
    for (unsigned i = 1; i <= NODES; i++)
        monitor_free(&demo->nodes[i].monitor);
    json_decref(demo->outbox);
}

static void simulate_history(struct demo *demo, const struct run_config *config, int64_t now_ms)
{
    for (unsigned i = 1; i <= NODES; i++) {
        demo_node_start(&demo->nodes[i], config, i, demo->outbox);
        demo_node_heartbeat(&demo->nodes[i], i == SILENT ? 1 : HEARTBEAT_MS, now_ms - HISTORY_MS);
    }
    for (int64_t time_ms = now_ms - HISTORY_MS; time_ms < now_ms; time_ms += 15 * MINUTE_MS)
        add_head_node_events(demo, config, time_ms);
    for (int64_t hours_ago = HISTORY_MS / HOUR_MS - 1; hours_ago > 5; hours_ago--)
        simulate_hour(demo, now_ms - hours_ago * HOUR_MS, hours_ago);
    for (unsigned i = 0; i < ARRAY_LEN(faults); i++) /* these faults are still active */
        demo_node_break(&demo->nodes[FLAKY + 29 * i], &faults[i], 5,
                        now_ms - (10 + pick(demo, 150)) * MINUTE_MS);

    json_t *detail = json_pack("{ss s[{ss}]}", "reason", "powered down", "nodes", "name",
                               demo->nodes[POWERED_DOWN].config.node);
    json_array_append_new(demo->outbox,
                          feed_event(config, "slurm", json_string("last"), now_ms - HOUR_MS,
                                     "node-gone", "simulated", detail));
}

int demo_feed(struct fleet *fleet, struct feed *out, struct error *err)
{
    struct demo *demo = xcalloc(1, sizeof *demo);
    demo->outbox = json_array();
    simulate_history(demo, &fleet->config, clock_wall_ms());
    int rc = send_heartbeats(demo, fleet, err);
    if (rc < 0)
        free_demo(demo);
    else
        *out = (struct feed){HEARTBEAT_MS, send_heartbeats, free_demo, demo};
    return rc;
}
