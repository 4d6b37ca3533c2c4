/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/privacy.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "model/usage.h"

#define OTHER_OWNER "other"

/* Lines with these starts are about a device. They name a process only after the word "pid". */
static const char *const public_line_starts[] = {
    "pcieport ", "nvme nvme", "EDAC ", "nfs: server ", NULL,
};

/* For these sources the cause of a failure is public. For others it may name a process, job or pod.
 */
static const bool public_causes[SOURCE_COUNT] = {
    [SOURCE_KERNEL_LOG] = true,  [SOURCE_PCI] = true,   [SOURCE_GPU_DRIVER] = true,
    [SOURCE_GPU_METRICS] = true, [SOURCE_PCIE] = true,  [SOURCE_NETWORK] = true,
    [SOURCE_MEMORY] = true,      [SOURCE_DISKS] = true, [SOURCE_SENSORS] = true,
    [SOURCE_MOUNTS] = true,      [SOURCE_AGENT] = true, [SOURCE_HISTORY] = true,
};

enum event_view {
    VIEW_WHOLE,
    VIEW_FINDING, /* without private evidence */
    VIEW_SOURCE,  /* without a private cause */
    VIEW_SUMMARY, /* without its message, which may quote a person or evidence, or name a job */
    VIEW_OWNER,   /* only for the user whose uid is in its detail */
};

static const struct {
    enum event_view view;
    const char *const *types;
} event_views[] = {
    {VIEW_WHOLE, (const char *const[]){"node-status",      "node-rebooted",     "node-moved",
                                       "history-restored", "settings-reloaded", "budget-granted",
                                       "budget-held-back", "budget-exceeded",   "action-taint",
                                       "action-untaint",   "action-cordon",     "action-uncordon",
                                       "action-withdraw",  "action-restore",    "action-drain",
                                       "action-undrain",   "action-condition",  "repair-planned",
                                       "stall-began",      "stall-ended",       NULL}},
    {VIEW_FINDING, (const char *const[]){"finding-active", "finding-probation", "finding-silenced",
                                         "finding-cleared", "past-finding", NULL}},
    {VIEW_SOURCE, (const char *const[]){"source-blind", "source-ok", NULL}},
    {VIEW_SUMMARY,
     (const char *const[]){"action-clear", "action-silence", "action-pause", "action-resume",
                           "action-accept", "action-take-over", "action-evict", "action-reset-gpu",
                           "action-reboot", "action-proof", "repair-waiting", "repair-result",
                           "compute-node-health-check", "drill-began", "drill-ended", NULL}},
    {VIEW_OWNER,
     (const char *const[]){USAGE_EVENT, "job-stalled", "job-starved", "job-idle", "job-recovered",
                           "job-long-wait", "job-spared", "job-leftovers", "action-requeue",
                           "action-end-orphan", NULL}},
};

/* The keys of an event's detail that VIEW_SUMMARY keeps. */
static const char *const summary_keys[] = {
    "id",
    "rule",
    "subject",
    "target",
    "for_ms",
    "step",
    "result",
    "gpus",
    "attempts",
    "dry_run",
    "drill",
    "source",
    "state",
    "job_id",
    "uid",
    "advice",
    "health-check-name",
    "health-check-result",
    NULL,
};

static bool line_is_public(const char *line)
{
    bool is_about_device = span_starts_any(span_of(line), public_line_starts);
    FOR_EACH_GPU_VENDOR (vendor)
        is_about_device |= span_starts_any(span_of(line), vendor->public_starts);
    const char *pid = strcasestr(line, "pid");
    struct span rest = span_of(pid ? pid : line);
    span_take(&rest, "pid='<unknown>', name=<unknown>,");
    return is_about_device && !strcasestr(rest.at, "pid") && !strstr(rest.at, "name=");
}

/* A reading's evidence is text that we wrote, about hardware or an entry of the settings. A
 * command's evidence is its output, which may be private. */
static bool evidence_is_public(const struct fault *fault, const char *line)
{
    return (!fault->from_event && fault->read_by != SOURCE_COMMANDS) || line_is_public(line);
}

static bool detail_is_private(enum source source, enum coverage_state state)
{
    return state == COVERAGE_BLIND && !public_causes[source];
}

/* Keeps the public lines, and puts one notice after them in place of all the others. */
static void filter_lines(const struct fault *fault, const char *lines[EVIDENCE_LINES])
{
    size_t count = 0, kept = 0;
    for (; count < EVIDENCE_LINES && lines[count]; count++) {
        const char *line = STEAL(lines[count]);
        if (evidence_is_public(fault, line))
            lines[kept++] = line;
    }
    if (kept < count)
        lines[kept] = PRIVACY_WITHHELD;
}

void privacy_filter_report(const struct node_state *state, struct node_report *report)
{
    for (size_t i = 0; i < report->finding_count; i++)
        filter_lines(node_state_find_finding(state, &report->findings[i]),
                     report->findings[i].evidence);
    for (size_t i = 0; i < report->coverage_count; i++)
        if (detail_is_private(report->coverage[i].source, report->coverage[i].state))
            report->coverage[i].detail = PRIVACY_WITHHELD;
    if (report->repair_waiting) /* it may name jobs, pods and processes */
        report->repair_waiting = PRIVACY_WITHHELD;
}

static void get_node(const void *context, size_t index UNUSED, struct node_report *out)
{
    const struct monitor *monitor = context;
    monitor_node_report(monitor, out);
    privacy_filter_report(monitor_state(monitor), out);
}

struct report privacy_report(const struct monitor *monitor)
{
    struct report report = monitor_report(monitor);
    report.get_node = get_node;
    return report;
}

struct span privacy_attempt_cause(const struct attempt *attempt)
{
    const char *colon = strstr(attempt->cause, ": ");
    return colon ? (struct span){attempt->cause, colon} : span_of(attempt->cause);
}

static void filter_fault(struct fault *fault)
{
    char *owned[EVIDENCE_LINES];
    const char *lines[EVIDENCE_LINES];
    for (size_t i = 0; i < EVIDENCE_LINES; i++)
        lines[i] = owned[i] = STEAL(fault->evidence[i]);
    filter_lines(fault, lines);
    for (size_t i = 0; i < EVIDENCE_LINES && lines[i]; i++)
        fault->evidence[i] = xstrdup(lines[i]);
    for (size_t i = 0; i < EVIDENCE_LINES; i++)
        free(owned[i]);
    fault->seen_count = 0; /* they may be pids */
}

void privacy_filter_state(struct node_state *state)
{
    for (size_t i = 0; i < state->fault_count; i++)
        filter_fault(state->faults[i]);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if (detail_is_private(source, state->sources[source].state))
            node_state_set_coverage(state, source, COVERAGE_BLIND, span_of(PRIVACY_WITHHELD));
    for (size_t i = 0; i < ATTEMPTS_MAX; i++) {
        struct attempt *attempt = &state->repair.attempts[i];
        attempt->cause[span_len(privacy_attempt_cause(attempt))] = '\0';
    }
}

void privacy_filter_items(enum source source, struct host_items *items)
{
    if (public_causes[source])
        return;
    if (items->error[0])
        text_copy(items->error, sizeof items->error, span_of(PRIVACY_WITHHELD));
    for (struct host_item *item = items->items; item && item < items->items + items->count; item++)
        if (item->detail[0])
            text_copy(item->detail, sizeof item->detail, span_of(PRIVACY_WITHHELD));
}

static bool belongs_to(const json_t *object, uid_t uid)
{
    const json_t *owner = json_path_at(object, "uid");
    return json_is_integer(owner) && json_integer_value(owner) == uid;
}

/* The caller owns the result. */
static json_t *own_records(const json_t *records, uid_t uid)
{
    json_t *own = json_array();
    for (size_t i = 0; i < json_array_size(records); i++)
        if (belongs_to(json_array_get(records, i), uid))
            json_array_append(own, json_array_get(records, i));
    return own;
}

void privacy_filter_gpus(json_t *answer, uid_t uid)
{
    json_t *open = own_records(json_path_at(answer, "usage", "open"), uid);
    json_t *unsaved = own_records(json_path_at(answer, "usage", "unsaved"), uid);
    json_object_set_new(answer, "usage", json_pack("{so so}", "open", open, "unsaved", unsaved));

    const json_t *gpus = json_path_at(answer, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_t *owners = json_path_at(json_array_get(gpus, i), "owners");
        size_t count = json_array_size(owners);
        for (size_t j = count; j-- > 0;)
            if (!json_path_find(open, "subject", json_path_string(json_array_get(owners, j))))
                json_array_remove(owners, j);
        if (json_array_size(owners) < count)
            json_array_append_new(owners, json_string(OTHER_OWNER));
    }
}

static void make_summary(json_t *event)
{
    const json_t *detail = json_path_at(event, "detail");
    json_t *kept = json_object();
    for (const char *const *key = summary_keys; *key; key++)
        json_object_set(kept, *key, json_path_at(detail, *key));

    const char *about = json_path_text(kept, json_path_at(kept, "id")       ? "id"
                                             : json_path_at(kept, "source") ? "source"
                                                                            : "target");
    json_object_set_new(event, "message",
                        json_sprintf("%s%s" PRIVACY_WITHHELD, about, *about ? " " : ""));
    json_object_set_new(event, "detail", kept);
}

/* A stored finding does not say whether its evidence came from a reading. */
static void filter_stored_evidence(json_t *evidence)
{
    const char *lines[EVIDENCE_LINES];
    json_auto_t *stored = json_copy(evidence);
    for (size_t i = 0; i < EVIDENCE_LINES; i++)
        lines[i] = json_string_value(json_array_get(stored, i));
    filter_lines(&(struct fault){.from_event = true}, lines);
    json_array_clear(evidence);
    for (size_t i = 0; i < EVIDENCE_LINES && lines[i]; i++)
        json_array_append_new(evidence, json_string(lines[i]));
}

/* Returns whether the user may see any of it. */
static bool apply_view(json_t *event, enum event_view view, uid_t uid)
{
    const json_t *detail = json_path_at(event, "detail");
    if (view == VIEW_OWNER && !belongs_to(detail, uid))
        return false;
    if (view == VIEW_FINDING)
        filter_stored_evidence(json_path_at(detail, "evidence"));

    int source = text_index(source_names, json_path_text(detail, "source"));
    bool has_private_cause = view == VIEW_SOURCE && (source < 0 || !public_causes[source]);
    bool names_other_processes = json_array_size(json_path_at(detail, "thieves")) > 0;
    if (view == VIEW_SUMMARY || has_private_cause || names_other_processes)
        make_summary(event);
    return true;
}

char *privacy_filter_event(const char *text, uid_t uid)
{
    json_auto_t *event = json_loads(text, 0, NULL);
    for (size_t i = 0; i < ARRAY_LEN(event_views); i++)
        if (text_index(event_views[i].types, json_path_text(event, "event-type")) >= 0 &&
            apply_view(event, event_views[i].view, uid))
            return xcheck(json_dumps(event, JSON_COMPACT));
    return NULL;
}
