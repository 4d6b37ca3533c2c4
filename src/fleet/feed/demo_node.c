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

static void post(struct mime *mime, json_t *event, int64_t time_ms)
{
    json_object_set_new(event, "datetime", json_string(clock_format(time_ms).text));
    json_array_append(mime->outbox, event);
}

static void settle(struct mime *mime, int64_t time_ms)
{
    json_auto_t *news = keeper_settle(mime->keeper);
    for (size_t i = 0; i < json_array_size(news); i++)
        post(mime, json_array_get(news, i), time_ms);
    json_array_clear(mime->keeper->unsaved);
    json_decref(recorder_take(&mime->keeper->recorder));
}

static void probe(struct mime *mime)
{
    AUTO_FREE struct gpu_survey *survey = xcalloc(1, sizeof *survey);
    survey->on_bus_count = MIME_GPUS;
    survey->driver = (struct driver_info){{PROBE_DONE}, .version = "0.0", .gpu_count = MIME_GPUS};
    for (unsigned i = 0; i < MIME_GPUS; i++) {
        struct driver_gpu *gpu = &survey->listed[i];
        survey->on_bus[i] = (struct bus_gpu){address_of(i), BOUND_TO_NVIDIA};
        *gpu = (struct driver_gpu){{PROBE_DONE}, true, address_of(i)};
        text_format(gpu->uuid, sizeof gpu->uuid, "GPU-%08x-0000-4000-8000-000000000000",
                    mime->number * MIME_GPUS + i);
    }
    keeper_survey(mime->keeper, survey);
}

void mime_start(struct mime *mime, const struct site *site, unsigned number, json_t *outbox)
{
    *mime = (struct mime){*site, .number = number, .outbox = outbox};
    mime->site.policy.probation_ms = mime->site.policy.grace_ms = 0; /* a month passes at once */
    text_format(mime->site.node, sizeof mime->site.node, "sim-%03u", number);
    struct keeper *keeper = mime->keeper = keeper_new(&mime->site);
    text_format(keeper->machine.hardware_id, sizeof keeper->machine.hardware_id, "simulated-%u",
                number);
    keeper_observe(keeper, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT});
    keeper_cover(keeper, SOURCE_KERNEL_LOG, COVERAGE_OK, "simulated");
    probe(mime);
    json_decref(keeper_settle(keeper));
}

static void announce_action(struct mime *mime, const char *type, const char *deed)
{
    AUTO_FREE char *message = xasprintf("%s %s", deed, mime->site.node);
    keeper_announce(mime->keeper, type, STATUS_HEALTHY, message,
                    json_pack("{sb}", "dry_run", false));
}

void mime_suffer(struct mime *mime, const struct mishap *mishap, unsigned gpu, int64_t time_ms)
{
    struct observation seen = {OBSERVED_XID, .boot = BOOT_FIRST, .time_ms = time_ms, .count = 1,
                               .xid = {address_of(gpu), mishap->xid}};
    AUTO_FREE char *line =
        xasprintf("NVRM: Xid (PCI:%.10s): %u, %s", seen.xid.pci.text, mishap->xid, mishap->text);
    seen.text = span_of(mishap->xid ? line : mishap->text);
    if (!mishap->xid) {
        seen.kind = OBSERVED_MESSAGE;
        seen.message = (struct message_seen){rules[mishap->rule].name};
        text_copy(seen.message.subject, sizeof seen.message.subject, span_of(mishap->subject));
    }
    keeper_observe(mime->keeper, seen);
    settle(mime, time_ms);
    if (node_status(mime->keeper->state) == STATUS_UNHEALTHY)
        announce_action(mime, "action-drain", "drained");
    settle(mime, time_ms);
}

void mime_mend(struct mime *mime, int64_t time_ms)
{
    bool was_out = node_status(mime->keeper->state) == STATUS_UNHEALTHY;
    keeper_observe(mime->keeper, (struct observation){OBSERVED_ORDER, .source = SOURCE_AGENT,
                                                      .order = {ORDER_CLEAR}});
    probe(mime);
    settle(mime, time_ms);
    if (was_out)
        announce_action(mime, "action-undrain", "resumed");
    settle(mime, time_ms);
}

void mime_stall(struct mime *mime, const char *filesystem, int64_t start_ms, int64_t end_ms)
{
    struct episode episode = {mime->site.node, filesystem, "",     "",
                              "recovered",     start_ms,   end_ms, 1};
    AUTO_FREE char *message = xasprintf("%s: a stall on %s hit 1 job", episode.node, filesystem);
    keeper_announce(mime->keeper, "stall-ended", STATUS_HEALTHY, message, episode_json(&episode));
    settle(mime, end_ms);
}

void mime_beat(struct mime *mime, int64_t interval_ms, int64_t time_ms)
{
    json_auto_t *heartbeat = heartbeat_make(mime->keeper, interval_ms);
    json_t *gpus = tree_at(heartbeat, "detail", "node", "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        json_object_set_new(json_array_get(gpus, i), "serial",
                            json_sprintf("SIM%07zu", (size_t)mime->number * MIME_GPUS + i));
    post(mime, heartbeat, time_ms);
}
