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

static void take_state(struct keeper *keeper, struct node_state *state)
{
    node_state_free(keeper->state);
    keeper->state = state;
    keeper->told = bulletin_of(state);
}

/* The new history starts with the findings that still stand. */
static void announce_restored(struct keeper *keeper)
{
    keeper_announce(keeper, "history-restored", STATUS_DEGRADED,
                    "history.db was damaged, empty or gone; earlier events are lost, and the node "
                    "goes on from checkpoint.json",
                    json_object());
    for (size_t i = 0; i < keeper->state->fault_count; i++) {
        const struct fault *fault = keeper->state->faults[i];
        struct transition change = {fault->key, .was = FINDING_HISTORY};
        if (fault->state != FINDING_HISTORY)
            transitions_keep_first(&keeper->changes, &(struct transitions){&change, 1});
    }
}

void keeper_restore(struct keeper *keeper, struct memory *memory)
{
    keeper->memory_lost = memory->lost;
    if (!memory->state)
        return;
    take_state(keeper, STEAL(memory->state));
    keeper->machine = memory->machine;
    keeper->cursor = memory->cursor;
    keeper->retention = memory->retention;
    json_object_clear(keeper->said);
    json_object_update(keeper->said, memory->said);

    /* The log is read again from that place, and makes these anew. Nothing would tell again of
     * what was done, or of a job. */
    for (size_t i = json_array_size(keeper->unsaved); i-- > 0;)
        if (bulletin_made(json_array_get(keeper->unsaved, i)))
            json_array_remove(keeper->unsaved, i);
    json_decref(recorder_take(&keeper->recorder));
    if (memory->from_backup)
        announce_restored(keeper);
}

struct keeper *keeper_new(const struct site *site)
{
    struct keeper *keeper = xcalloc(1, sizeof *keeper);
    keeper->site = site;
    keeper->said = json_object();
    keeper->news = json_array();
    keeper->unsaved = json_array();
    take_state(keeper, node_state_new(site->node));
    return keeper;
}

void keeper_free(struct keeper **pointer)
{
    struct keeper *keeper = STEAL(*pointer);
    if (!keeper)
        return;
    follower_free(keeper->log);
    node_state_free(keeper->state);
    recorder_clear(&keeper->recorder);
    transitions_clear(&keeper->changes);
    json_decref(keeper->pods);
    json_decref(keeper->said);
    json_decref(keeper->news);
    json_decref(keeper->unsaved);
    free(keeper);
}

void keeper_observe(struct keeper *keeper, struct observation seen)
{
    bool new_boot =
        seen.kind == OBSERVED_BOOT || (seen.kind == OBSERVED_WATCH && seen.watch.rebooted);
    bool logged = seen.source == SOURCE_KERNEL_LOG;
    if (!logged || seen.boot != BOOT_EARLIER)
        seen.boot = keeper->state->boot + new_boot;
    if (!logged)
        seen.time_ms = clock_wall_ms();
    seen.node = keeper->state->name;
    seen.uptime_ms = clock_boot_ms();
    if (observation_is_reading(&seen) && keeper->state->sources[seen.source].read_uptime_ms)
        seen.gap_ms = MAX(seen.uptime_ms - keeper->state->sources[seen.source].read_uptime_ms, 0);
    seen.telling = 0;
    seen.retold = false;

    AUTO(transitions_clear) struct transitions transitions = {0};
    judge_fold(keeper->state, &keeper->site->policy, &seen, &transitions);
    recorder_add(&keeper->recorder, &seen, transitions.count > 0);
    transitions_keep_first(&keeper->changes, &transitions);
    keeper->version++;
}

static void observe_logged(void *context, const struct observation *observation)
{
    struct keeper *keeper = context;
    struct observation seen = *observation;

    /* A line with no date was written just now, unless it was there before we were. */
    if (seen.time_ms == TIME_UNKNOWN && follower_is_caught_up(keeper->log))
        seen.time_ms = clock_wall_ms();
    /* Nor does one that we find on our first look show that the driver is still starting. */
    if (seen.time_ms == TIME_UNKNOWN && seen.kind == OBSERVED_DRIVER_LOAD &&
        !keeper->state->surveys)
        seen.time_ms = clock_wall_ms() - keeper->site->policy.grace_ms - MINUTE_MS;
    if (seen.kind == OBSERVED_BOOT) /* whatever was lost before it is of an earlier boot */
        keeper->cursor.gap_boot_ms = 0;
    if (seen.kind == OBSERVED_XID) {
        seen.count -= seen.count && echoes_note_logged(&keeper->echoes, &seen.xid, clock_boot_ms());
        keeper->wants_full_probe = true;
    }
    keeper->wants_fresh_probe |=
        seen.kind == OBSERVED_MESSAGE &&
        (policy_rule(&keeper->site->policy, seen.message.rule)->ended_by & ENDED_BY_PROBE);
    keeper_observe(keeper, seen);
}

static bool differ(const char *was, const char *now)
{
    return *was && *now && strcmp(was, now) != 0;
}

void keeper_watch(struct keeper *keeper, const struct site *site)
{
    struct machine was = keeper->machine, now = machine_read(site_text(site, SETTING_ROOT));
    bool moved = differ(was.hardware_id, now.hardware_id);
    bool rebooted = !moved && differ(was.boot_id, now.boot_id);

    follower_free(STEAL(keeper->log));
    keeper->site = site;
    keeper->machine = now;
    if (!now.hardware_id[0]) /* only root may read it */
        memcpy(keeper->machine.hardware_id, was.hardware_id, sizeof was.hardware_id);
    if (moved) {
        take_state(keeper, node_state_new(site->node));
        json_object_clear(keeper->said);
        keeper_announce(keeper, "node-moved", STATUS_HEALTHY,
                        "this disk is in other hardware now, so the node starts afresh",
                        json_pack("{ss}", "was", was.hardware_id));
    }
    if (rebooted)
        keeper_announce(keeper, "node-rebooted", STATUS_HEALTHY, "the node has rebooted",
                        json_pack("{ss}", "boot_id", now.boot_id));
    if (moved || rebooted) /* the device starts again, and a file goes on */
        keeper->cursor =
            (struct log_cursor){.place = keeper->cursor.place, .foreign = keeper->cursor.foreign};

    free(keeper->state->name);
    keeper->state->name = xstrdup(site->node);
    const struct watch *watch = &keeper->state->watch;
    struct watch_seen seen = {rebooted, now.since_boot_ms, !watch->on, watch->tick_wall_ms,
                              MAX(watch_tick_uptime_ms(watch), 0)};
    keeper->prints = prints_of_policy(&site->policy);
    keeper_observe(keeper,
                   (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT,
                                        .text = span_of(keeper->prints.text), .watch = seen});
    if (keeper->memory_lost)
        keeper_report_rule(keeper, &rules[RULE_HISTORY_LOST],
                           "neither history.db nor checkpoint.json says what this node had");
    keeper->memory_lost = false;
    keeper->log = follower_new(site_text(site, SETTING_KERNEL_LOG), site_text(site, SETTING_ROOT),
                               &site->policy, (struct observer){observe_logged, keeper},
                               &keeper->cursor, &keeper->log_counts);
}

void keeper_cover(struct keeper *keeper, enum source source, enum coverage_state state,
                  const char *detail)
{
    const struct source_state *known = &keeper->state->sources[source];
    if (known->state == state && strcmp(known->detail ? known->detail : "", detail) == 0)
        return;
    keeper_observe(keeper,
                   (struct observation){OBSERVED_COVERAGE, .boot = BOOT_FIRST, .source = source,
                                        .text = span_of(detail), .coverage = {state}});
}

void keeper_cover_history(struct keeper *keeper, const struct error *trouble, bool unread)
{
    keeper_cover(keeper, SOURCE_HISTORY, trouble ? COVERAGE_BLIND : COVERAGE_OK,
                 trouble ? trouble->text : site_text(keeper->site, SETTING_STATE_DIR));
    if (unread)
        keeper_cover(keeper, SOURCE_AGENT, COVERAGE_BLIND,
                     "what this node remembers could not be read");
}

bool keeper_note_pause(struct keeper *keeper)
{
    bool lets_go = lifecycle_lets_go(keeper->state);
    if (lets_go)
        keeper_cover(keeper, SOURCE_NVML, COVERAGE_BLIND,
                     lifecycle_is_paused(keeper->state)
                         ? "paused by an operator; sickbay resume ends it"
                     : keeper->state->repair.phase == PHASE_RESETTING
                         ? "let go for a GPU reset"
                         : "let go while the GPU Operator changes the driver or MIG");
    return lets_go;
}

void keeper_survey(struct keeper *keeper, const struct gpu_survey *survey)
{
    keeper_observe(keeper, (struct observation){OBSERVED_SURVEY, .source = SOURCE_NVML, .count = 1,
                                                .survey = survey});
}

void keeper_measure(struct keeper *keeper, const struct telemetry *telemetry,
                    const struct telemetry *probed)
{
    AUTO(telemetry_clear)
    struct telemetry digest = telemetry_digest(&keeper->site->policy, telemetry, probed);
    keeper_observe(keeper, (struct observation){OBSERVED_TELEMETRY, .source = SOURCE_GPU_METRICS,
                                                .count = 1, .telemetry = &digest});
}

void keeper_inspect(struct keeper *keeper, const struct host_reading *reading)
{
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if (reading->has[source])
            keeper_observe(keeper,
                           (struct observation){OBSERVED_PARTS, .source = source, .count = 1,
                                                .parts = &reading->parts[source]});
}

void keeper_adopt(struct keeper *keeper, struct span mark)
{
    struct mark read;
    const char *boot_id = keeper->machine.boot_id;
    if (!mark_parse(mark, &read))
        return;
    struct mark_seen seen = {*boot_id && !span_starts(span_of(boot_id), read.boot)};
    keeper_observe(keeper, (struct observation){OBSERVED_MARK, .source = SOURCE_AGENT, .text = mark,
                                                .mark = seen});
}

void keeper_note_driver_work(struct keeper *keeper, enum driver_work work)
{
    if (work != keeper->state->watch.driver_work)
        keeper_observe(keeper, (struct observation){OBSERVED_DRIVER_WORK, .source = SOURCE_AGENT,
                                                    .driver_work = work});
}

void keeper_report_rule(struct keeper *keeper, const struct rule *rule, const char *evidence)
{
    struct observation seen = {OBSERVED_MESSAGE, .source = SOURCE_AGENT, .count = 1,
                               .text = span_of(evidence ? evidence : ""),
                               .message = {rule->name, .recovered = !evidence}};
    text_copy(seen.message.subject, sizeof seen.message.subject, span_of(rule->about));
    keeper_observe(keeper, seen);
}

bool keeper_set_rule(struct keeper *keeper, const struct rule *rule, const char *evidence)
{
    struct fault_key key = fault_key_make(rule->name, rule->about, 0);
    const struct fault *fault = node_state_find(keeper->state, &key);
    bool changes = (evidence != NULL) != (fault && fault->state == FINDING_ACTIVE);
    if (changes)
        keeper_report_rule(keeper, rule, evidence);
    return changes;
}

void keeper_set_pods(struct keeper *keeper, json_t *pods)
{
    json_decref(keeper->pods);
    keeper->pods = pods;
    keeper->version++;
}

json_t *keeper_pods_on(const struct keeper *keeper, gpu_set gpus)
{
    const struct node_state *state = keeper->state;
    json_auto_t *pods = json_array();
    for (const struct gpu_state *gpu = state->gpus; gpu && gpu < state->gpus + state->gpu_count;
         gpu++)
        if ((gpus & gpu_set_of(state, gpu)) &&
            json_array_extend(pods, json_object_get(keeper->pods, gpu_subject(gpu).text)) < 0)
            return NULL;
    return json_deep_copy(pods);
}

json_t *keeper_name_fault(const struct fault_key *key)
{
    return json_pack("{ss ss ss so*}", "id", fault_key_id(key).text, "rule", key->rule, "subject",
                     key->subject, "drill", key->drill ? json_true() : NULL);
}

void keeper_announce(struct keeper *keeper, const char *type, enum status level,
                     const char *message, json_t *detail)
{
    json_array_append_new(keeper->news, event_make(keeper->site, keeper->machine.hardware_id, type,
                                                   level, message, detail));
}

static void judge_lone_events(struct keeper *keeper)
{
    for (const struct echo *echo; (echo = echoes_take_due(&keeper->echoes, clock_boot_ms()));) {
        AUTO_FREE char *text = xasprintf("NVML reports Xid %u", echo->code);
        keeper_observe(keeper, (struct observation){OBSERVED_XID, .source = SOURCE_NVML,
                                                    .count = echo->count, .text = span_of(text),
                                                    .xid = {echo->pci, echo->code}});
    }
}

static void keep_unsaved(struct keeper *keeper, json_t *events)
{
    json_array_extend(keeper->unsaved, events);
    while (json_array_size(keeper->unsaved) > UNSAVED_EVENTS_MAX + json_array_size(events))
        json_array_remove(keeper->unsaved, 0);
}

json_t *keeper_settle(struct keeper *keeper)
{
    judge_lone_events(keeper);
    keeper_observe(keeper, (struct observation){OBSERVED_TICK, .source = SOURCE_AGENT});
    bulletin_update(&keeper->told,
                    &(struct edition){keeper->site, keeper->machine.hardware_id, keeper->state,
                                      &keeper->changes, keeper->news});
    transitions_clear(&keeper->changes);

    json_t *news = keeper->news;
    keeper->news = json_array();
    if (json_array_size(news))
        keep_unsaved(keeper, news);
    return news;
}

struct store_batch keeper_take_batch(struct keeper *keeper)
{
    const struct settings *settings = &keeper->site->settings;
    int64_t mib = settings_number(settings, SETTING_HISTORY_MAX_MIB);
    int64_t cutoff_ms = retention_cutoff_ms(&keeper->retention,
                                            settings_duration_ms(settings, SETTING_HISTORY_MAX_AGE),
                                            clock_wall_ms(), clock_boot_ms());
    struct store_batch batch = {
        .events = keeper->unsaved,
        .observations = recorder_take(&keeper->recorder),
        .checkpoint = memory_save((struct memory){keeper->state, keeper->machine, keeper->cursor,
                                                  keeper->said, keeper->retention}),
        .limits = {cutoff_ms, mib << 20},
    };
    json_object_set_new(batch.checkpoint, "prints", json_string(keeper->prints.text));
    keeper->unsaved = json_array();
    return batch;
}

void keeper_give_back(struct keeper *keeper, const struct store_batch *batch)
{
    json_auto_t *later = keeper->unsaved;
    keeper->unsaved = json_incref(batch->events);
    keep_unsaved(keeper, later);
    keeper->recorder.dropped += json_array_size(batch->observations);
}

void keeper_node_report(const struct keeper *keeper, struct node_report *out)
{
    node_report_make(keeper->state, &keeper->site->policy, out);
    for (size_t i = 0; i < out->finding_count && finding_is_unhealthy(&out->findings[i]); i++)
        out->findings[i].pods = json_object_get(keeper->pods, out->findings[i].subject);
}

static void get_node(const void *context, size_t index UNUSED, struct node_report *out)
{
    keeper_node_report(context, out);
}

struct report keeper_report(const struct keeper *keeper)
{
    struct report report = {clock_wall_ms(), node_status(keeper->state), 1, .get_node = get_node,
                            .context = keeper};
    report.nodes_by_status[report.status] = 1;
    return report;
}

char *keeper_probe_lock(const struct site *site)
{
    return xasprintf("%s/probe.lock", site_text(site, SETTING_STATE_DIR));
}
