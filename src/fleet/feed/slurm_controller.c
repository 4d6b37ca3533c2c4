/* SPDX-License-Identifier: Apache-2.0 */
/* slurm_controller: polls Slurm, and makes node events in the format of ParallelCluster. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/entry.h"
#include "fleet/ingest/ingest.h"
#include "slurm/commands.h"

/* The reasons that Slurm gives for a down node, and the event for each. */
static const struct incident {
    const char *reason, *type, *failure_type;
} incidents[] = {
    {"Not responding", "node-not-responding-down-count"},
    {"ResumeTimeout reached", "protected-mode-error-count", "dynamic-resume-timeout-error"},
    {"reboot timed out", "protected-mode-error-count", "static-replacement-timeout-error"},
};

struct idle_nodes {
    const char *node_type;
    struct label node;
    int64_t since_ms;
    json_int_t count;
};

struct node_list {
    const struct run_config *config;
    int64_t now_ms;
    bool saves_power;
    json_t *exempt; /* the names of nodes that are never powered down */
    json_t *exempt_partitions, *present, *events;
    struct idle_nodes idle[2]; /* [0] static nodes, [1] dynamic nodes */
};

/* Returns the text after `key`, up to the first character that is in `ends`. */
static struct span value_of(struct span text, const char *key, const char *ends)
{
    if (!span_take_through(&text, key))
        return (struct span){text.end, text.end};
    for (; *ends; ends++)
        text = span_take_field(&text, *ends);
    return text;
}

static int64_t time_of(struct span text)
{
    uint64_t seconds = 0;
    bool known = span_take_number(&text, &seconds) && seconds <= UINT32_MAX;
    return known ? (int64_t)seconds * SECOND_MS : TIME_UNKNOWN;
}

static bool has_flag(struct span state, const char *flag)
{
    while (!span_empty(state))
        if (span_equals(span_take_field(&state, '+'), flag))
            return true;
    return false;
}

/* Slurm appends " : " and its own text to a reason that a node already has. scontrol ends the
 * reason's first line with " [user@time]", and indents the others. The time identifies the
 * incident. */
static void add_incident(struct node_list *list, const char *name, struct span record)
{
    struct span rest = value_of(record, "\n   Reason=", ""), reason = span_take_field(&rest, '\n');
    const char *stamp = memrchr(reason.at, '@', span_len(reason));
    int64_t time_ms = stamp ? time_of((struct span){stamp + 1, reason.end}) : TIME_UNKNOWN;
    while (span_take(&rest, "          "))
        reason = span_take_field(&rest, '\n');
    while (span_take_through(&reason, " : "))
        continue;

    for (size_t i = 0; i < ARRAY_LEN(incidents) && time_ms != TIME_UNKNOWN; i++) {
        const struct incident *incident = &incidents[i];
        if (!span_starts(reason, incident->reason))
            continue;
        AUTO_FREE char *message = xasprintf("%s is down: %s", name, incident->reason);
        json_t *detail = json_pack("{ss* si s[{ss}]}", "failure-type", incident->failure_type,
                                   "count", 1, "nodes", "name", name);
        json_array_append_new(list->events, feed_event(list->config, "slurm",
                                                       json_sprintf("%s/%" PRId64, name, time_ms),
                                                       time_ms, incident->type, message, detail));
    }
}

static bool is_dynamic(const struct node_list *list, const char *name, struct span record,
                       struct span state)
{
    for (struct span rest = value_of(record, "\n   Partitions=", " \n"); !span_empty(rest);)
        if (json_object_get(list->exempt_partitions, label_at(span_take_field(&rest, ',')).text))
            return false;
    return (list->saves_power || has_flag(state, "CLOUD")) && !json_path_at(list->exempt, name);
}

static void add_node(struct node_list *list, struct span record)
{
    struct label name = label_at(value_of(record, "NodeName=", " \n"));
    struct span state = value_of(record, "\n   State=", " \n");
    bool is_on = !has_flag(state, "POWERED_DOWN") && !has_flag(state, "POWERING_DOWN");
    int64_t busy_ms = time_of(value_of(record, " LastBusyTime=", " \n"));

    json_object_set_new(list->present, name.text, json_boolean(is_on));
    /* During a reboot, the reason may still end with an earlier reboot's timeout. */
    if (has_flag(state, "DOWN") && !has_flag(state, "REBOOT_ISSUED"))
        add_incident(list, name.text, record);
    if (!is_on || !has_flag(state, "IDLE") || has_flag(state, "POWERING_UP") || !busy_ms)
        return;
    struct idle_nodes *idle = &list->idle[is_dynamic(list, name.text, record, state)];
    if (!idle->count++ || busy_ms < idle->since_ms) {
        idle->since_ms = busy_ms;
        idle->node = name;
    }
}

/* The id includes the minute, so one event a minute is stored, as ParallelCluster does. */
static void add_idle_event(struct node_list *list, const struct idle_nodes *idle)
{
    if (!idle->count)
        return;
    double seconds = (double)(list->now_ms - idle->since_ms) / SECOND_MS;
    AUTO_FREE char *message =
        xasprintf("of the %s nodes, %s has been idle longest", idle->node_type, idle->node.text);
    json_t *id = json_sprintf("%s/%" PRId64, idle->node_type, list->now_ms / MINUTE_MS);
    json_t *detail = json_pack("{ss sf s{ss} sI}", "node-type", idle->node_type,
                               "longest-idle-time", seconds > 0 ? seconds : 0, "longest-idle-node",
                               "name", idle->node.text, "count", idle->count);
    json_array_append_new(list->events, feed_event(list->config, "slurm", id, list->now_ms,
                                                   "compute-node-idle-time", message, detail));
}

static struct span setting_of(const char *config, const char *key)
{
    struct span line = value_of(span_of(config), key, "\n");
    span_take_through(&line, "=");
    return span_trim(line);
}

/* Takes the text up to the next comma outside brackets. */
static struct span take_set(struct span *sets)
{
    struct span set = {sets->at, sets->at};
    for (bool in_range = false; set.end < sets->end && (in_range || *set.end != ','); set.end++)
        in_range = *set.end == '[' || (in_range && *set.end != ']');
    sets->at = set.end;
    span_take(sets, ",");
    return set;
}

/* Drops sets like "n[1-9]:2" (any two nodes), which exempt no specific node. Free the result. */
static char *sets_without_count(struct span sets)
{
    char *kept = xcalloc(span_len(sets) + 1, 1), *end = kept;
    while (!span_empty(sets)) {
        struct span set = take_set(&sets);
        if (!span_find(set, ":"))
            end = mempcpy(stpcpy(end, end > kept ? "," : ""), set.at, span_len(set));
    }
    return kept;
}

static int read_power_saving(struct slurm *slurm, struct node_list *list, struct error *err)
{
    AUTO_FREE char *config = NULL;
    int rc = slurm_run(slurm, json_pack("[sss]", "scontrol", "show", "config"), &config, err);
    if (rc < 0)
        return rc;
    list->saves_power = is_digit(span_peek(setting_of(config, "\nSuspendTime "), 0));
    AUTO_FREE char *parts = xasprintf("%.*s", SPAN_ARGS(setting_of(config, "\nSuspendExcParts ")));
    AUTO_FREE char *nodes = sets_without_count(setting_of(config, "\nSuspendExcNodes "));
    rc = slurm_expand(slurm, parts, list->exempt_partitions, err);
    return rc < 0 ? rc : slurm_expand(slurm, nodes, list->exempt, err);
}

static int read_nodes(struct slurm *slurm, struct fleet *fleet, bool with_events, struct error *err)
{
    json_auto_t *exempt = json_object(), *exempt_partitions = json_object();
    json_auto_t *present = json_object(), *events = json_array();
    struct node_list list = {&fleet->config,    clock_wall_ms(), false,  exempt,
                             exempt_partitions, present,         events, {{"static"}, {"dynamic"}}};
    AUTO_FREE char *listing = NULL;
    int rc = with_events ? read_power_saving(slurm, &list, err) : 0;
    if (rc == 0)
        rc = slurm_run(slurm, json_pack("[ssss]", "scontrol", "--all", "show", "nodes"), &listing,
                       err);
    if (rc != 0)
        return rc;

    for (struct span rest = span_of(listing); span_starts(rest, "NodeName=");) {
        const char *end = span_find(rest, "\nNodeName=");
        add_node(&list, (struct span){rest.at, end ? end : rest.end});
        rest.at = end ? end + 1 : rest.end;
    }
    for (size_t i = 0; i < ARRAY_LEN(list.idle); i++)
        add_idle_event(&list, &list.idle[i]);
    rc = with_events ? ingest_submit_events(fleet, events, err) : 0;
    return rc ?: feed_report_gone(fleet, "slurm", present, "powered down or deleted in Slurm", err);
}

static int poll_controller(void *slurm, struct fleet *fleet, struct error *err)
{
    return read_nodes(slurm, fleet, true, err);
}

static int poll_gone(void *slurm, struct fleet *fleet, struct error *err)
{
    return read_nodes(slurm, fleet, false, err);
}

static void free_slurm(void *slurm)
{
    slurm_clear(slurm);
    free(slurm);
}

struct feed slurm_feed(const struct run_config *config, bool only_gone)
{
    struct slurm *slurm = xcalloc(1, sizeof *slurm);
    *slurm = slurm_make(&config->settings, SLURM_TIMEOUT_MS);
    return (struct feed){settings_duration_ms(&config->settings, SETTING_FLEET_INTERVAL),
                         only_gone ? poll_gone : poll_controller, free_slurm, slurm};
}
