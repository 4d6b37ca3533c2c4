/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/monitor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "config/settings_hash.h"
#include "engine/event.h"
#include "engine/recorder.h"
#include "judge/findings.h"
#include "judge/gpu/telemetry.h"
#include "judge/lifecycle.h"
#include "model/mark.h"
#include "read/kernel/log.h"
#include "store/unsaved_copy.h"

enum {
    UNSAVED_EVENTS_MAX = 1000
};

struct monitor {
    const struct run_config *config;
    const struct clock *clock;
    enum watcher watcher;
    struct settings_hash settings_hash;
    uint64_t version;
    json_t *pods;
    struct repair_wait repair_wait;

    /* These are saved. */
    struct node_state *state;
    struct machine machine;
    struct log_cursor cursor;
    struct retention retention;
    json_t *drain_record;
    int64_t serial;
    json_t *jobs;
    bool history_lost; /* and not yet reported to the judge */

    struct follower *log;
    struct follow_counts log_counts;
    struct observer log_observer;
    struct error_dedup error_dedup;

    /* Since the last monitor_settle(). */
    struct transitions changes; /* the first of each finding */
    json_t *new_events;
    struct change_events last_reported;

    /* Since the last monitor_take_batch(). */
    struct recorder recorder;
    json_t *unsaved_events;
};

static void take_state(struct monitor *monitor, struct node_state *state)
{
    node_state_free(monitor->state);
    monitor->state = state;
    monitor->last_reported = change_events_of(state);
}

/* The new history starts with an event for each finding that is not over. */
static void announce_restored(struct monitor *monitor)
{
    monitor_announce(monitor, "history-restored", STATUS_DEGRADED,
                     "history.db was damaged, empty, gone or out of date; events are lost, and "
                     "the node goes on from checkpoint.json",
                     json_object());
    for (size_t i = 0; i < monitor->state->fault_count; i++) {
        const struct fault *fault = monitor->state->faults[i];
        struct transition change = {fault->key, .was = FINDING_HISTORY};
        if (fault->state != FINDING_HISTORY)
            transitions_keep_first(&monitor->changes, &(struct transitions){&change, 1});
    }
}

/* A monitor that started while the history could not be loaded may have the later state. */
static bool is_ahead_of(const struct monitor *monitor, const struct saved_state *saved)
{
    return monitor->log && (saved->from_unsaved_copy || monitor->serial > saved->serial);
}

void monitor_restore(struct monitor *monitor, struct saved_state *saved)
{
    monitor->history_lost = saved->lost;
    if (!saved->state || is_ahead_of(monitor, saved))
        return;
    monitor->serial = saved->serial;
    take_state(monitor, STEAL(saved->state));
    monitor->machine = saved->machine;
    monitor->cursor = saved->cursor;
    monitor->retention = saved->retention;
    json_object_clear(monitor->drain_record);
    json_object_update(monitor->drain_record, saved->drain_record);
    json_object_clear(monitor->jobs);
    json_object_update(monitor->jobs, saved->jobs);

    /* The log is read again from the saved position, which makes these events again. Events about
     * actions and jobs would not be made again, so they stay. */
    for (size_t i = json_array_size(monitor->unsaved_events); i-- > 0;)
        if (change_events_made(json_array_get(monitor->unsaved_events, i)))
            json_array_remove(monitor->unsaved_events, i);
    json_decref(recorder_take(&monitor->recorder));
    /* The history ignores an event that it already has. */
    json_array_extend(monitor->unsaved_events, saved->unsaved_events);
    monitor->recorder.dropped = saved->unsaved_events || saved->from_backup;
    if (saved->from_backup)
        announce_restored(monitor);
}

struct monitor *monitor_new(const struct run_config *config)
{
    struct monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->config = config;
    monitor->clock = &system_clock;
    monitor->drain_record = json_object();
    monitor->jobs = json_object();
    monitor->new_events = json_array();
    monitor->unsaved_events = json_array();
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
    json_decref(monitor->drain_record);
    json_decref(monitor->jobs);
    json_decref(monitor->new_events);
    json_decref(monitor->unsaved_events);
    free(monitor);
}

void monitor_set_watcher(struct monitor *monitor, enum watcher watcher)
{
    monitor->watcher = watcher;
}

void monitor_set_clock(struct monitor *monitor, const struct clock *clock)
{
    monitor->clock = clock;
}

const struct clock *monitor_clock(const struct monitor *monitor)
{
    return monitor->clock;
}

const struct run_config *monitor_config(const struct monitor *monitor)
{
    return monitor->config;
}

const struct node_state *monitor_state(const struct monitor *monitor)
{
    return monitor->state;
}

struct node_state *monitor_edit_state(struct monitor *monitor)
{
    return monitor->state;
}

const char *monitor_boot_id(const struct monitor *monitor)
{
    return monitor->machine.boot_id;
}

uint64_t monitor_version(const struct monitor *monitor)
{
    return monitor->version;
}

struct follower *monitor_log(const struct monitor *monitor)
{
    return monitor->log;
}

struct follow_counts monitor_log_counts(const struct monitor *monitor)
{
    return monitor->log_counts;
}

void monitor_set_log_observer(struct monitor *monitor, struct observer observer)
{
    monitor->log_observer = observer;
}

json_t *monitor_drain_record(struct monitor *monitor)
{
    return monitor->drain_record;
}

json_t *monitor_saved_jobs(struct monitor *monitor)
{
    return monitor->jobs;
}

void monitor_observe(struct monitor *monitor, struct observation seen)
{
    bool new_boot =
        seen.kind == OBSERVED_BOOT || (seen.kind == OBSERVED_WATCH && seen.watch.rebooted);
    bool logged = seen.source == SOURCE_KERNEL_LOG;
    /* A whole log may be a bug report, whose parts are out of order and repeat each other. */
    bool is_whole_log = logged && monitor->watcher == WATCHER_ONE_CHECK;
    if (!is_whole_log && (!logged || seen.boot != BOOT_EARLIER))
        seen.boot = monitor->state->boot + new_boot;
    if (!logged)
        seen.time_ms = monitor->clock->wall_ms();
    seen.node = monitor->state->name;
    seen.uptime_ms = monitor->clock->boot_ms();
    if (observation_is_reading(&seen) && monitor->state->sources[seen.source].read_uptime_ms)
        seen.gap_ms = MAX(seen.uptime_ms - monitor->state->sources[seen.source].read_uptime_ms, 0);
    if (!is_whole_log) {
        seen.segment = 0;
        seen.may_repeat = false;
    }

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

    /* A line with no date was written just now, unless it was in the log when we started. */
    if (seen.time_ms == TIME_UNKNOWN && follower_is_caught_up(monitor->log))
        seen.time_ms = monitor->clock->wall_ms();
    /* An undated driver load that was already in the log must not start a grace period. */
    if (seen.time_ms == TIME_UNKNOWN && seen.kind == OBSERVED_DRIVER_LOAD &&
        !monitor->state->snapshots)
        seen.time_ms = monitor->clock->wall_ms() - monitor->config->policy.grace_ms - MINUTE_MS;
    if (seen.kind == OBSERVED_BOOT) /* lines that were lost before it belong to an earlier boot */
        monitor->cursor.gap_boot_ms = 0;
    if (seen.kind == OBSERVED_GPU_ERROR)
        seen.count -= seen.count && error_dedup_note_logged(&monitor->error_dedup, &seen.error,
                                                            monitor->clock->boot_ms());
    if (monitor->log_observer.observe)
        monitor->log_observer.observe(monitor->log_observer.context, &seen);
    monitor_observe(monitor, seen);
}

void monitor_read_whole_log(struct monitor *monitor)
{
    const struct run_config *config = monitor->config;
    log_read_own(&config->policy, (struct observer){observe_logged, monitor},
                 run_config_text(config, SETTING_KERNEL_LOG), run_config_text(config, SETTING_ROOT),
                 config->node);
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
        json_object_clear(monitor->drain_record);
        json_object_clear(monitor->jobs);
        monitor_announce(monitor, "node-moved", STATUS_HEALTHY,
                         "this disk is in other hardware now, so its saved state is reset",
                         json_pack("{ss}", "was", was.hardware_id));
    }
    if (rebooted)
        monitor_announce(monitor, "node-rebooted", STATUS_HEALTHY, "the node has rebooted",
                         json_pack("{ss}", "boot_id", now.boot_id));
    if (moved || rebooted) /* /dev/kmsg starts again, but a log file continues */
        monitor->cursor =
            (struct log_cursor){.place = monitor->cursor.place, .foreign = monitor->cursor.foreign};

    free(monitor->state->name);
    monitor->state->name = xstrdup(config->node);
    const struct watch *watch = &monitor->state->watch;
    struct watch_seen seen = {rebooted,
                              now.since_boot_ms,
                              !watch->on,
                              watch->tick_wall_ms,
                              MAX(watch_tick_uptime_ms(watch), 0),
                              monitor->watcher,
                              monitor->history_lost};
    monitor->settings_hash = settings_hash_of_policy(&config->policy);
    monitor_observe(monitor, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT,
                                                  .text = span_of(monitor->settings_hash.text),
                                                  .watch = seen});
    monitor->history_lost = false;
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

void monitor_cover_history(struct monitor *monitor, const struct error *error, bool unread)
{
    monitor_cover(monitor, SOURCE_HISTORY, error ? COVERAGE_BLIND : COVERAGE_OK,
                  error ? error->text : run_config_text(monitor->config, SETTING_STATE_DIR));
    if (unread)
        monitor_cover(monitor, SOURCE_AGENT, COVERAGE_BLIND,
                      "what this node remembers could not be read");
}

bool monitor_note_pause(struct monitor *monitor)
{
    bool lets_go = lifecycle_stops_probe(monitor->state);
    if (lets_go)
        monitor_cover(monitor, SOURCE_GPU_DRIVER, COVERAGE_BLIND,
                      lifecycle_is_paused(monitor->state)
                          ? "paused by an operator; sickbay resume ends it"
                      : monitor->state->repair.phase == PHASE_RESETTING
                          ? "let go for a GPU reset"
                          : "let go while the GPU Operator changes the driver or MIG");
    return lets_go;
}

void monitor_snapshot(struct monitor *monitor, const struct gpu_snapshot *snapshot)
{
    monitor_observe(monitor,
                    (struct observation){OBSERVED_GPU_SNAPSHOT, .source = SOURCE_GPU_DRIVER,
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

void monitor_note_gpu_error(struct monitor *monitor, const struct gpu_error_seen *error)
{
    error_dedup_note_event(&monitor->error_dedup, error, monitor->clock->boot_ms());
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

void monitor_set_pods(struct monitor *monitor, json_t *pods)
{
    json_decref(monitor->pods);
    monitor->pods = pods;
    monitor->version++;
}

json_t *monitor_pods(const struct monitor *monitor)
{
    return monitor->pods;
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

void monitor_set_repair_wait(struct monitor *monitor, struct repair_wait wait)
{
    monitor->version += strcmp(monitor->repair_wait.message.text, wait.message.text) != 0;
    monitor->repair_wait = wait;
}

const struct repair_wait *monitor_repair_wait(const struct monitor *monitor)
{
    bool waits = monitor->state->repair.phase && monitor->repair_wait.message.text[0];
    return waits ? &monitor->repair_wait : NULL;
}

json_t *monitor_name_fault(const struct fault_key *key)
{
    return json_pack("{ss ss ss so*}", "id", fault_key_id(key).text, "rule", key->rule, "subject",
                     key->subject, "drill", key->drill ? json_true() : NULL);
}

static struct event_origin event_origin_of(const struct monitor *monitor)
{
    return (struct event_origin){monitor->config, monitor->machine.hardware_id,
                                 monitor->clock->wall_ms()};
}

json_t *monitor_make_event(const struct monitor *monitor, const char *type, enum status level,
                           const char *message, json_t *detail)
{
    return event_make(event_origin_of(monitor), type, level, message, detail);
}

void monitor_announce(struct monitor *monitor, const char *type, enum status level,
                      const char *message, json_t *detail)
{
    json_array_append_new(monitor->new_events,
                          monitor_make_event(monitor, type, level, message, detail));
}

static void judge_unlogged_errors(struct monitor *monitor)
{
    for (const struct error_copy *copy;
         (copy = error_dedup_take_due(&monitor->error_dedup, monitor->clock->boot_ms()));) {
        const struct gpu_vendor *vendor = gpu_vendors[copy->error.vendor];
        AUTO_FREE char *text = xasprintf("%s reports %s %u", vendor->library_name,
                                         vendor->error_name, copy->error.code);
        monitor_observe(monitor,
                        (struct observation){OBSERVED_GPU_ERROR, .source = SOURCE_GPU_DRIVER,
                                             .count = copy->count, .text = span_of(text),
                                             .error = copy->error});
    }
}

static void keep_unsaved(struct monitor *monitor, json_t *events)
{
    json_array_extend(monitor->unsaved_events, events);
    while (json_array_size(monitor->unsaved_events) > UNSAVED_EVENTS_MAX + json_array_size(events))
        json_array_remove(monitor->unsaved_events, 0);
}

bool monitor_needs_settling(const struct monitor *monitor)
{
    return json_array_size(monitor->new_events) || monitor->changes.count;
}

json_t *monitor_settle(struct monitor *monitor)
{
    judge_unlogged_errors(monitor);
    monitor_observe(monitor, (struct observation){OBSERVED_TICK, .source = SOURCE_AGENT});
    change_events_update(&monitor->last_reported,
                         &(struct change_context){event_origin_of(monitor), monitor->state,
                                                  &monitor->changes, monitor->new_events});
    transitions_clear(&monitor->changes);

    json_t *events = monitor->new_events;
    monitor->new_events = json_array();
    if (json_array_size(events))
        keep_unsaved(monitor, events);
    return events;
}

struct unsaved_counts monitor_count_unsaved(const struct monitor *monitor)
{
    const struct recorder *recorder = &monitor->recorder;
    return (struct unsaved_counts){json_array_size(monitor->unsaved_events),
                                   json_array_size(recorder->kept) + (recorder->repeats != NULL)};
}

static json_t *make_checkpoint(const struct monitor *monitor)
{
    json_t *checkpoint = saved_state_save((struct saved_state){
        monitor->state, monitor->machine, monitor->cursor, monitor->drain_record,
        monitor->retention, monitor->serial, monitor->jobs});
    json_object_set_new(checkpoint, "prints", json_string(monitor->settings_hash.text));
    return checkpoint;
}

struct store_batch monitor_take_batch(struct monitor *monitor)
{
    const struct settings *settings = &monitor->config->settings;
    int64_t mib = settings_number(settings, SETTING_HISTORY_MAX_MIB);
    int64_t cutoff_ms = retention_cutoff_ms(&monitor->retention,
                                            settings_duration_ms(settings, SETTING_HISTORY_MAX_AGE),
                                            monitor->clock->wall_ms(), monitor->clock->boot_ms());
    monitor->serial++;
    struct store_batch batch = {
        .events = monitor->unsaved_events,
        .observations = recorder_take(&monitor->recorder),
        .checkpoint = make_checkpoint(monitor),
        .limits = {cutoff_ms, mib << 20},
    };
    monitor->unsaved_events = json_array();
    return batch;
}

void monitor_give_back(struct monitor *monitor, const struct store_batch *batch)
{
    json_auto_t *later = monitor->unsaved_events;
    monitor->unsaved_events = json_incref(batch->events);
    keep_unsaved(monitor, later);
    monitor->recorder.dropped += json_array_size(batch->observations);
}

int monitor_copy_unsaved(struct monitor *monitor, json_t *being_written, struct error *err)
{
    monitor->serial += monitor->serial > 0;
    AUTO(store_batch_clear)
    struct store_batch copy = {.events = json_array(), .checkpoint = make_checkpoint(monitor)};
    json_array_extend(copy.events, being_written);
    json_array_extend(copy.events, monitor->unsaved_events);
    return unsaved_copy_write(monitor->config, &copy, err);
}

void monitor_node_report(const struct monitor *monitor, struct node_report *out)
{
    node_report_make(monitor->state, &monitor->config->policy, out);
    for (size_t i = 0; i < out->finding_count && finding_is_unhealthy(&out->findings[i]); i++)
        out->findings[i].pods = json_object_get(monitor->pods, out->findings[i].subject);
    if (monitor_repair_wait(monitor))
        out->repair_waiting = monitor->repair_wait.message.text;
}

static void get_node(const void *context, size_t index UNUSED, struct node_report *out)
{
    monitor_node_report(context, out);
}

struct report monitor_report(const struct monitor *monitor)
{
    struct report report = {monitor->clock->wall_ms(), node_status(monitor->state), 1,
                            .get_node = get_node, .context = monitor};
    report.nodes_by_status[report.status] = 1;
    return report;
}

char *monitor_probe_lock(const struct run_config *config)
{
    return xasprintf("%s/probe.lock", run_config_text(config, SETTING_STATE_DIR));
}
