/* SPDX-License-Identifier: Apache-2.0 */
/* demo: simulates a cluster, with a month of history that is the same on every run. Each node
 * passes made-up observations to the real judge. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "engine/monitor.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/ingest.h"
#include "judge/findings.h"
#include "stalls/show_episodes.h"

#define HISTORY_MS (30 * DAY_MS)
#define HEARTBEAT_MS (10 * SECOND_MS)

enum { /* nodes are numbered from 1 */
    NODES = 240,
    NODE_GPUS = 8,
    FLAKY = 17, /* its GPU 5 fails repeatedly */
    BAD_CLIENT = 42,
    SILENT = 203,
    POWERED_DOWN = NODES,
};

struct demo_node {
    struct run_config config; /* a shallow copy, with its own node name */
    struct monitor *monitor;
    unsigned number;
    json_t *outbox; /* borrowed; the node's events are appended to this list */
};

/* A kernel log line: an error on a GPU or, if `code` is 0, a message that matches `rule`. */
struct demo_fault {
    uint32_t code;
    enum rule_id rule;
    const char *subject, *text;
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

static struct pci_address address_of(unsigned gpu)
{
    return pci_address_make(0, 0x18 + 0x12 * gpu, 0, 0);
}

/* `time_ms` may be in the past. */
static void add_to_outbox(struct demo_node *node, json_t *event, int64_t time_ms)
{
    json_object_set_new(event, "datetime", json_string(clock_format(time_ms).text));
    json_array_append(node->outbox, event);
}

static void collect_events(struct demo_node *node, int64_t time_ms)
{
    json_auto_t *events = monitor_settle(node->monitor);
    for (size_t i = 0; i < json_array_size(events); i++)
        add_to_outbox(node, json_array_get(events, i), time_ms);
    struct store_batch dropped = monitor_take_batch(node->monitor);
    store_batch_clear(&dropped);
}

static void probe(struct demo_node *node)
{
    AUTO_FREE struct gpu_snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    snapshot->on_bus_count = NODE_GPUS;
    snapshot->driver = (struct driver_info){{PROBE_DONE}, .version = "0.0", .gpu_count = NODE_GPUS};
    for (unsigned i = 0; i < NODE_GPUS; i++) {
        struct driver_gpu *gpu = &snapshot->listed[i];
        snapshot->on_bus[i] = (struct bus_gpu){address_of(i), BOUND_TO_DRIVER};
        *gpu = (struct driver_gpu){{PROBE_DONE}, true, address_of(i)};
        text_format(gpu->uuid, sizeof gpu->uuid, "GPU-%08x-0000-4000-8000-000000000000",
                    node->number * NODE_GPUS + i);
    }
    monitor_snapshot(node->monitor, snapshot);
}

/* The node must not move afterwards. */
static void start_node(struct demo_node *node, const struct run_config *config, unsigned number,
                       json_t *outbox)
{
    *node = (struct demo_node){*config, .number = number, .outbox = outbox};
    /* A month is simulated in a moment, so nothing may wait. */
    node->config.policy.probation_ms = node->config.policy.grace_ms = 0;
    text_format(node->config.node, sizeof node->config.node, "sim-%03u", number);
    struct monitor *monitor = node->monitor = monitor_new(&node->config);
    struct saved_state start = {node_state_new(node->config.node)};
    text_format(start.machine.hardware_id, sizeof start.machine.hardware_id, "simulated-%u",
                number);
    monitor_restore(monitor, &start);
    monitor_observe(monitor, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT});
    monitor_cover(monitor, SOURCE_KERNEL_LOG, COVERAGE_OK, "simulated");
    probe(node);
    json_decref(monitor_settle(monitor));
}

static void announce_action(struct demo_node *node, const char *type, const char *verb)
{
    AUTO_FREE char *message = xasprintf("%s %s", verb, node->config.node);
    monitor_announce(node->monitor, type, STATUS_HEALTHY, message,
                     json_pack("{sb}", "dry_run", false));
}

static void break_node(struct demo_node *node, const struct demo_fault *fault, unsigned gpu,
                       int64_t time_ms)
{
    struct observation seen = {OBSERVED_GPU_ERROR, .boot = BOOT_FIRST, .time_ms = time_ms,
                               .count = 1, .error = {address_of(gpu), fault->code}};
    AUTO_FREE char *line =
        xasprintf("NVRM: Xid (PCI:%.10s): %u, %s", seen.error.pci.text, fault->code, fault->text);
    seen.text = span_of(fault->code ? line : fault->text);
    if (!fault->code) {
        seen.kind = OBSERVED_MESSAGE;
        seen.message = (struct message_seen){rules[fault->rule].name};
        text_copy(seen.message.subject, sizeof seen.message.subject, span_of(fault->subject));
    }
    monitor_observe(node->monitor, seen);
    collect_events(node, time_ms);
    if (node_status(monitor_state(node->monitor)) == STATUS_UNHEALTHY)
        announce_action(node, "action-drain", "drained");
    collect_events(node, time_ms);
}

static void repair_node(struct demo_node *node, int64_t time_ms)
{
    bool was_out = node_status(monitor_state(node->monitor)) == STATUS_UNHEALTHY;
    monitor_observe(node->monitor, (struct observation){OBSERVED_COMMAND, .source = SOURCE_AGENT,
                                                        .command = {OPERATOR_CLEAR}});
    probe(node);
    collect_events(node, time_ms);
    if (was_out)
        announce_action(node, "action-undrain", "resumed");
    collect_events(node, time_ms);
}

static void add_heartbeat(struct demo_node *node, int64_t interval_ms, int64_t time_ms)
{
    json_auto_t *heartbeat = monitor_heartbeat(node->monitor, interval_ms);
    json_t *gpus = json_path_at(heartbeat, "detail", "node", "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        json_object_set_new(json_array_get(gpus, i), "serial",
                            json_sprintf("SIM%07zu", (size_t)node->number * NODE_GPUS + i));
    add_to_outbox(node, heartbeat, time_ms);
}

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
    int64_t end_ms = time_ms + (3 + pick(demo, 15)) * MINUTE_MS;
    struct episode episode = {node->config.node, filesystem, "",     "",
                              "recovered",       time_ms,    end_ms, 1};
    AUTO_FREE char *message = xasprintf("%s: a stall on %s hit 1 job", episode.node, filesystem);
    monitor_announce(node->monitor, "stall-ended", STATUS_HEALTHY, message, episode_json(&episode));
    collect_events(node, end_ms);
}

static void simulate_hour(struct demo *demo, int64_t time_ms, int64_t hours_ago)
{
    bool is_flaky = hours_ago % 110 == 20;
    if (is_flaky || pick(demo, 6) == 0) {
        struct demo_node *node = is_flaky ? &demo->nodes[FLAKY] : random_node(demo);
        const struct demo_fault *fault = &faults[is_flaky ? 0 : pick(demo, ARRAY_LEN(faults))];
        break_node(node, fault, is_flaky ? 5 : pick(demo, NODE_GPUS), time_ms);
        repair_node(node, time_ms + (20 + pick(demo, 150)) * MINUTE_MS);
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
            add_heartbeat(&demo->nodes[i], HEARTBEAT_MS, clock_wall_ms());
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
        start_node(&demo->nodes[i], config, i, demo->outbox);
        add_heartbeat(&demo->nodes[i], i == SILENT ? 1 : HEARTBEAT_MS, now_ms - HISTORY_MS);
    }
    for (int64_t time_ms = now_ms - HISTORY_MS; time_ms < now_ms; time_ms += 15 * MINUTE_MS)
        add_head_node_events(demo, config, time_ms);
    for (int64_t hours_ago = HISTORY_MS / HOUR_MS - 1; hours_ago > 5; hours_ago--)
        simulate_hour(demo, now_ms - hours_ago * HOUR_MS, hours_ago);
    for (unsigned i = 0; i < ARRAY_LEN(faults); i++) /* these faults are still active */
        break_node(&demo->nodes[FLAKY + 29 * i], &faults[i], 5,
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
