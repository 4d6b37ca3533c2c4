/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/feed/demo_node.h"

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "engine/heartbeat.h"
#include "judge/findings.h"
#include "stalls/show_episodes.h"

static struct pci_address address_of(unsigned gpu)
{
    return pci_address_make(0, 0x18 + 0x12 * gpu, 0, 0);
}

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
    AUTO(store_batch_clear) struct store_batch dropped = monitor_take_batch(node->monitor);
}

static void probe(struct demo_node *node)
{
    AUTO_FREE struct gpu_snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    snapshot->on_bus_count = DEMO_NODE_GPUS;
    snapshot->driver =
        (struct driver_info){{PROBE_DONE}, .version = "0.0", .gpu_count = DEMO_NODE_GPUS};
    for (unsigned i = 0; i < DEMO_NODE_GPUS; i++) {
        struct driver_gpu *gpu = &snapshot->listed[i];
        snapshot->on_bus[i] = (struct bus_gpu){address_of(i), BOUND_TO_DRIVER};
        *gpu = (struct driver_gpu){{PROBE_DONE}, true, address_of(i)};
        text_format(gpu->uuid, sizeof gpu->uuid, "GPU-%08x-0000-4000-8000-000000000000",
                    node->number * DEMO_NODE_GPUS + i);
    }
    monitor_snapshot(node->monitor, snapshot);
}

void demo_node_start(struct demo_node *node, const struct run_config *config, unsigned number,
                     json_t *outbox)
{
    *node = (struct demo_node){*config, .number = number, .outbox = outbox};
    node->config.policy.probation_ms = node->config.policy.grace_ms =
        0; /* a month passes at once */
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

void demo_node_break(struct demo_node *node, const struct demo_fault *fault, unsigned gpu,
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

void demo_node_repair(struct demo_node *node, int64_t time_ms)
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

void demo_node_stall(struct demo_node *node, const char *filesystem, int64_t start_ms,
                     int64_t end_ms)
{
    struct episode episode = {node->config.node, filesystem, "",     "",
                              "recovered",       start_ms,   end_ms, 1};
    AUTO_FREE char *message = xasprintf("%s: a stall on %s hit 1 job", episode.node, filesystem);
    monitor_announce(node->monitor, "stall-ended", STATUS_HEALTHY, message, episode_json(&episode));
    collect_events(node, end_ms);
}

void demo_node_heartbeat(struct demo_node *node, int64_t interval_ms, int64_t time_ms)
{
    json_auto_t *heartbeat = heartbeat_make(node->monitor, interval_ms);
    json_t *gpus = json_path_at(heartbeat, "detail", "node", "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        json_object_set_new(json_array_get(gpus, i), "serial",
                            json_sprintf("SIM%07zu", (size_t)node->number * DEMO_NODE_GPUS + i));
    add_to_outbox(node, heartbeat, time_ms);
}
