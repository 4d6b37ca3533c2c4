/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/monitor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "engine/event.h"
#include "judge/findings.h"
#include "judge/gpu/telemetry.h"
#include "judge/lifecycle.h"
#include "model/mark.h"

enum {
    UNSAVED_EVENTS_MAX = 1000
};

static void take_state(struct monitor *monitor, struct node_state *state)
{
    node_state_free(monitor->state);
    monitor->state = state;
    monitor->told = change_events_of(state);
}

/* The new history starts with the findings that still stand. */
static void announce_restored(struct monitor *monitor)
{
    monitor_announce(monitor, "history-restored", STATUS_DEGRADED,
                     "history.db was damaged, empty or gone; earlier events are lost, and the node "
                     "goes on from checkpoint.json",
                     json_object());
    for (size_t i = 0; i < monitor->state->fault_count; i++) {
        const struct fault *fault = monitor->state->faults[i];
        struct transition change = {fault->key, .was = FINDING_HISTORY};
        if (fault->state != FINDING_HISTORY)
            transitions_keep_first(&monitor->changes, &(struct transitions){&change, 1});
    }
}

void monitor_restore(struct monitor *monitor, struct saved_state *memory)
{
    monitor->memory_lost = memory->lost;
    if (!memory->state)
        return;
    take_state(monitor, STEAL(memory->state));
    monitor->machine = memory->machine;
    monitor->cursor = memory->cursor;
    monitor->retention = memory->retention;
    json_object_clear(monitor->said);
    json_object_update(monitor->said, memory->said);

    /* The log is read again from that place, and makes these anew. Nothing would tell again of
     * what was done, or of a job. */
    for (size_t i = json_array_size(monitor->unsaved); i-- > 0;)
        if (change_events_made(json_array_get(monitor->unsaved, i)))
            json_array_remove(monitor->unsaved, i);
    json_decref(recorder_take(&monitor->recorder));
    if (memory->from_backup)
        announce_restored(monitor);
}

struct monitor *monitor_new(const struct run_config *config)
{
    struct monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->config = config;
    monitor->said = json_object();
    monitor->news = json_array();
    monitor->unsaved = json_array();
    take_state(monitor, node_state_new(config->node));
    return monitor;
}

void monitor_free(struct monitor **pointer)
{
    struct monitor *monitor = STEAL(*pointer);
    if (!monitor)
        return;
    follower_free(monitor->log);
    node_state_free(monitor->state);
    recorder_clear(&monitor->recorder);
    transitions_clear(&monitor->changes);
    json_decref(monitor->pods);
    json_decref(monitor->said);
    json_decref(monitor->news);
    json_decref(monitor->unsaved);
    free(monitor);
}

void monitor_observe(struct monitor *monitor, struct observation seen)
{
    bool new_boot =
        seen.kind == OBSERVED_BOOT || (seen.kind == OBSERVED_WATCH && seen.watch.rebooted);
    bool logged = seen.source == SOURCE_KERNEL_LOG;
    if (!logged || seen.boot != BOOT_EARLIER)
        seen.boot = monitor->state->boot + new_boot;
    if (!logged)
        seen.time_ms = clock_wall_ms();
    seen.node = monitor->state->name;
    seen.uptime_ms = clock_boot_ms();
    if (observation_is_reading(&seen) && monitor->state->sources[seen.source].read_uptime_ms)
        seen.gap_ms = MAX(seen.uptime_ms - monitor->state->sources[seen.source].read_uptime_ms, 0);
    seen.telling = 0;
    seen.retold = false;

    AUTO(transitions_clear) struct transitions transitions = {0};
    judge_apply(monitor->state, &monitor->config->policy, &seen, &transitions);
    recorder_add(&monitor->recorder, &seen, transitions.count > 0);
    transitions_keep_first(&monitor->changes, &transitions);
    monitor->version++;
}

static void observe_logged(void *context, const struct observation *observation)
{
    struct monitor *monitor = context;
    struct observation seen = *observation;

    /* A line with no date was written just now, unless it was there before we were. */
    if (seen.time_ms == TIME_UNKNOWN && follower_is_caught_up(monitor->log))
        seen.time_ms = clock_wall_ms();
    /* Nor does one that we find on our first look show that the driver is still starting. */
    if (seen.time_ms == TIME_UNKNOWN && seen.kind == OBSERVED_DRIVER_LOAD &&
        !monitor->state->surveys)
        seen.time_ms = clock_wall_ms() - monitor->config->policy.grace_ms - MINUTE_MS;
    if (seen.kind == OBSERVED_BOOT) /* whatever was lost before it is of an earlier boot */
        monitor->cursor.gap_boot_ms = 0;
    if (seen.kind == OBSERVED_XID) {
        seen.count -=
            seen.count && xid_dedup_note_logged(&monitor->xid_dedup, &seen.xid, clock_boot_ms());
        monitor->wants_full_probe = true;
    }
    monitor->wants_fresh_probe |=
        seen.kind == OBSERVED_MESSAGE &&
        (policy_rule(&monitor->config->policy, seen.message.rule)->ended_by & ENDED_BY_PROBE);
    monitor_observe(monitor, seen);
}

static bool differ(const char *was, const char *now)
{
    return *was && *now && strcmp(was, now) != 0;
}

void monitor_watch(struct monitor *monitor, const struct run_config *config)
{
    struct machine was = monitor->machine,
                   now = machine_read(run_config_text(config, SETTING_ROOT));
    bool moved = differ(was.hardware_id, now.hardware_id);
    bool rebooted = !moved && differ(was.boot_id, now.boot_id);

    follower_free(STEAL(monitor->log));
    monitor->config = config;
    monitor->machine = now;
    if (!now.hardware_id[0]) /* only root may read it */
        memcpy(monitor->machine.hardware_id, was.hardware_id, sizeof was.hardware_id);
    if (moved) {
        take_state(monitor, node_state_new(config->node));
        json_object_clear(monitor->said);
        monitor_announce(monitor, "node-moved", STATUS_HEALTHY,
                         "this disk is in other hardware now, so the node starts afresh",
                         json_pack("{ss}", "was", was.hardware_id));
    }
    if (rebooted)
        monitor_announce(monitor, "node-rebooted", STATUS_HEALTHY, "the node has rebooted",
                         json_pack("{ss}", "boot_id", now.boot_id));
    if (moved || rebooted) /* the device starts again, and a file goes on */
        monitor->cursor =
            (struct log_cursor){.place = monitor->cursor.place, .foreign = monitor->cursor.foreign};

    free(monitor->state->name);
    monitor->state->name = xstrdup(config->node);
    const struct watch *watch = &monitor->state->watch;
    struct watch_seen seen = {rebooted, now.since_boot_ms, !watch->on, watch->tick_wall_ms,
                              MAX(watch_tick_uptime_ms(watch), 0)};
    monitor->settings_hash = settings_hash_of_policy(&config->policy);
    monitor_observe(monitor, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT,
                                                  .text = span_of(monitor->settings_hash.text),
                                                  .watch = seen});
    if (monitor->memory_lost)
        monitor_report_rule(monitor, &rules[RULE_HISTORY_LOST],
                            "neither history.db nor checkpoint.json says what this node had");
    monitor->memory_lost = false;
    monitor->log = follower_new(run_config_text(config, SETTING_KERNEL_LOG),
                                run_config_text(config, SETTING_ROOT), &config->policy,
                                (struct observer){observe_logged, monitor}, &monitor->cursor,
                                &monitor->log_counts);
}

void monitor_cover(struct monitor *monitor, enum source source, enum coverage_state state,
                   const char *detail)
{
    const struct source_state *known = &monitor->state->sources[source];
    if (known->state == state && strcmp(known->detail ? known->detail : "", detail) == 0)
        return;
    monitor_observe(monitor,
                    (struct observation){OBSERVED_COVERAGE, .boot = BOOT_FIRST, .source = source,
                                         .text = span_of(detail), .coverage = {state}});
}

void monitor_cover_history(struct monitor *monitor, const struct error *trouble, bool unread)
{
    monitor_cover(monitor, SOURCE_HISTORY, trouble ? COVERAGE_BLIND : COVERAGE_OK,
                  trouble ? trouble->text : run_config_text(monitor->config, SETTING_STATE_DIR));
    if (unread)
        monitor_cover(monitor, SOURCE_AGENT, COVERAGE_BLIND,
                      "what this node remembers could not be read");
}

bool monitor_note_pause(struct monitor *monitor)
{
    bool lets_go = lifecycle_lets_go(monitor->state);
    if (lets_go)
        monitor_cover(monitor, SOURCE_NVML, COVERAGE_BLIND,
                      lifecycle_is_paused(monitor->state)
                          ? "paused by an operator; sickbay resume ends it"
                      : monitor->state->repair.phase == PHASE_RESETTING
                          ? "let go for a GPU reset"
                          : "let go while the GPU Operator changes the driver or MIG");
    return lets_go;
}

void monitor_snapshot(struct monitor *monitor, const struct gpu_snapshot *snapshot)
{
    monitor_observe(monitor, (struct observation){OBSERVED_GPU_SNAPSHOT, .source = SOURCE_NVML,
                                                  .count = 1, .snapshot = snapshot});
}

void monitor_measure(struct monitor *monitor, const struct telemetry *telemetry,
                     const struct telemetry *probed)
{
    AUTO(telemetry_clear)
    struct telemetry digest = telemetry_digest(&monitor->config->policy, telemetry, probed);
    monitor_observe(monitor, (struct observation){OBSERVED_TELEMETRY, .source = SOURCE_GPU_METRICS,
                                                  .count = 1, .telemetry = &digest});
}

void monitor_inspect(struct monitor *monitor, const struct host_reading *reading)
{
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if (reading->has[source])
            monitor_observe(monitor,
                            (struct observation){OBSERVED_HOST_ITEMS, .source = source, .count = 1,
                                                 .items = &reading->items[source]});
}

void monitor_adopt(struct monitor *monitor, struct span mark)
{
    struct mark read;
    const char *boot_id = monitor->machine.boot_id;
    if (!mark_parse(mark, &read))
        return;
    struct mark_seen seen = {*boot_id && !span_starts(span_of(boot_id), read.boot)};
    monitor_observe(monitor, (struct observation){OBSERVED_MARK, .source = SOURCE_AGENT,
                                                  .text = mark, .mark = seen});
}

void monitor_note_driver_work(struct monitor *monitor, enum driver_work work)
{
    if (work != monitor->state->watch.driver_work)
        monitor_observe(monitor, (struct observation){OBSERVED_DRIVER_WORK, .source = SOURCE_AGENT,
                                                      .driver_work = work});
}

void monitor_report_rule(struct monitor *monitor, const struct rule *rule, const char *evidence)
{
    struct observation seen = {OBSERVED_MESSAGE, .source = SOURCE_AGENT, .count = 1,
                               .text = span_of(evidence ? evidence : ""),
                               .message = {rule->name, .recovered = !evidence}};
    text_copy(seen.message.subject, sizeof seen.message.subject, span_of(rule->about));
    monitor_observe(monitor, seen);
}

bool monitor_set_rule(struct monitor *monitor, const struct rule *rule, const char *evidence)
{
    struct fault_key key = fault_key_make(rule->name, rule->about, 0);
    const struct fault *fault = node_state_find(monitor->state, &key);
    bool changes = (evidence != NULL) != (fault && fault->state == FINDING_ACTIVE);
    if (changes)
        monitor_report_rule(monitor, rule, evidence);
    return changes;
}

void monitor_set_pods(struct monitor *monitor, json_t *pods)
{
    json_decref(monitor->pods);
    monitor->pods = pods;
    monitor->version++;
}

json_t *monitor_pods_on(const struct monitor *monitor, gpu_set gpus)
{
    const struct node_state *state = monitor->state;
    json_auto_t *pods = json_array();
    for (const struct gpu_state *gpu = state->gpus; gpu && gpu < state->gpus + state->gpu_count;
         gpu++)
        if ((gpus & gpu_set_of(state, gpu)) &&
            json_array_extend(pods, json_object_get(monitor->pods, gpu_subject(gpu).text)) < 0)
            return NULL;
    return json_deep_copy(pods);
}

json_t *monitor_name_fault(const struct fault_key *key)
{
    return json_pack("{ss ss ss so*}", "id", fault_key_id(key).text, "rule", key->rule, "subject",
                     key->subject, "drill", key->drill ? json_true() : NULL);
}

void monitor_announce(struct monitor *monitor, const char *type, enum status level,
                      const char *message, json_t *detail)
{
    json_array_append_new(monitor->news, event_make(monitor->config, monitor->machine.hardware_id,
                                                    type, level, message, detail));
}

static void judge_lone_events(struct monitor *monitor)
{
    for (const struct xid_copy *copy;
         (copy = xid_dedup_take_due(&monitor->xid_dedup, clock_boot_ms()));) {
        AUTO_FREE char *text = xasprintf("NVML reports Xid %u", copy->code);
        monitor_observe(monitor, (struct observation){OBSERVED_XID, .source = SOURCE_NVML,
                                                      .count = copy->count, .text = span_of(text),
                                                      .xid = {copy->pci, copy->code}});
    }
}

static void keep_unsaved(struct monitor *monitor, json_t *events)
{
    json_array_extend(monitor->unsaved, events);
    while (json_array_size(monitor->unsaved) > UNSAVED_EVENTS_MAX + json_array_size(events))
        json_array_remove(monitor->unsaved, 0);
}

json_t *monitor_settle(struct monitor *monitor)
{
    judge_lone_events(monitor);
    monitor_observe(monitor, (struct observation){OBSERVED_TICK, .source = SOURCE_AGENT});
    change_events_update(
        &monitor->told, &(struct change_context){monitor->config, monitor->machine.hardware_id,
                                                 monitor->state, &monitor->changes, monitor->news});
    transitions_clear(&monitor->changes);

    json_t *news = monitor->news;
    monitor->news = json_array();
    if (json_array_size(news))
        keep_unsaved(monitor, news);
    return news;
}

struct store_batch monitor_take_batch(struct monitor *monitor)
{
    const struct settings *settings = &monitor->config->settings;
    int64_t mib = settings_number(settings, SETTING_HISTORY_MAX_MIB);
    int64_t cutoff_ms = retention_cutoff_ms(&monitor->retention,
                                            settings_duration_ms(settings, SETTING_HISTORY_MAX_AGE),
                                            clock_wall_ms(), clock_boot_ms());
    struct store_batch batch = {
        .events = monitor->unsaved,
        .observations = recorder_take(&monitor->recorder),
        .checkpoint = saved_state_save((struct saved_state){
            monitor->state, monitor->machine, monitor->cursor, monitor->said, monitor->retention}),
        .limits = {cutoff_ms, mib << 20},
    };
    json_object_set_new(batch.checkpoint, "prints", json_string(monitor->settings_hash.text));
    monitor->unsaved = json_array();
    return batch;
}

void monitor_give_back(struct monitor *monitor, const struct store_batch *batch)
{
    json_auto_t *later = monitor->unsaved;
    monitor->unsaved = json_incref(batch->events);
    keep_unsaved(monitor, later);
    monitor->recorder.dropped += json_array_size(batch->observations);
}

void monitor_node_report(const struct monitor *monitor, struct node_report *out)
{
    node_report_make(monitor->state, &monitor->config->policy, out);
    for (size_t i = 0; i < out->finding_count && finding_is_unhealthy(&out->findings[i]); i++)
        out->findings[i].pods = json_object_get(monitor->pods, out->findings[i].subject);
}

static void get_node(const void *context, size_t index UNUSED, struct node_report *out)
{
    monitor_node_report(context, out);
}

struct report monitor_report(const struct monitor *monitor)
{
    struct report report = {clock_wall_ms(), node_status(monitor->state), 1, .get_node = get_node,
                            .context = monitor};
    report.nodes_by_status[report.status] = 1;
    return report;
}

char *monitor_probe_lock(const struct run_config *config)
{
    return xasprintf("%s/probe.lock", run_config_text(config, SETTING_STATE_DIR));
}
