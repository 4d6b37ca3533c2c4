/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/recheck.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "catalog/messages.h"
#include "config/expected.h"
#include "config/overrides.h"
#include "config/tuning.h"
#include "engine/local_run.h"
#include "judge/findings.h"
#include "judge/gpu/backend.h"
#include "judge/lifecycle.h"
#include "read/gpu/bus.h"
#include "read/gpu/exporter.h"
#include "read/kernel/log.h"

static bool differs(const struct recheck *recheck, enum setting_id id)
{
    return overrides_have(recheck->differing, id);
}

static void apply_grace(const struct recheck *recheck)
{
    const struct policy *policy = &recheck->merged.policy;
    struct node_state *state = monitor_edit_state(recheck->monitor);
    struct watch *watch = &state->watch;
    if (!differs(recheck, SETTING_RECOVERY_GRACE))
        return;
    if (watch->grace_until_ms)
        watch->grace_until_ms += policy->grace_ms - recheck->agent.policy.grace_ms;
    lifecycle_note_boot(
        &(struct judge_step){state, policy},
        machine_read(run_config_text(&recheck->merged, SETTING_ROOT)).since_boot_ms);
}

/* Applies the settings as the agent does on a reload, with one difference: a finding that only the
 * agent's settings cause ends without probation when the readings are judged again. */
static void load_agent_state(struct recheck *recheck)
{
    struct monitor *monitor = recheck->monitor = monitor_new(&recheck->merged);
    monitor_restore(monitor, &recheck->agent_state.saved_state);
    monitor_set_pods(monitor, json_incref(recheck->agent_state.pods));
    monitor_observe(
        monitor, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT, .text = span_of("")});
    apply_grace(recheck);
    json_decref(monitor_settle(monitor));
    for (size_t i = 0; i < monitor_state(monitor)->fault_count; i++) {
        struct fault *fault = monitor_state(monitor)->faults[i];
        fault->established &= fault->state != FINDING_ACTIVE || fault->from_event;
    }
}

/* The pattern's expression; or NULL if the rule is not one of the policy's patterns. */
static const char *match_of(const struct policy *policy, const char *rule)
{
    for (size_t i = 0; i < policy->pattern_count; i++)
        if (strcmp(policy->patterns[i].name, rule) == 0)
            return policy->patterns[i].match;
    return NULL;
}

static bool has_other_match(const struct recheck *recheck, const char *rule)
{
    const char *was = match_of(&recheck->agent.policy, rule);
    const char *now = match_of(&recheck->merged.policy, rule);
    return was && now ? strcmp(was, now) != 0 : was != now;
}

static bool is_new_rule(const struct recheck *recheck, const char *rule)
{
    return policy_mode(&recheck->merged.policy, rule) != MODE_OFF &&
           (policy_mode(&recheck->agent.policy, rule) == MODE_OFF ||
            has_other_match(recheck, rule));
}

/* The key of a setting that gives the log a new rule; or NULL. */
static const char *find_new_rule(const struct recheck *recheck)
{
    const struct policy *policy = &recheck->merged.policy;
    bool turned_on = false;
    for (size_t i = 0; i < RULE_COUNT; i++)
        turned_on |= rules[i].code_name && is_new_rule(recheck, rules[i].name);
    for (size_t i = 0; i < message_row_count; i++)
        turned_on |= message_rows[i].effect == MESSAGE_FAULT &&
                     is_new_rule(recheck, rules[message_rows[i].rule].name);
    for (size_t i = 0; i < policy->pattern_count; i++) {
        if (!is_new_rule(recheck, policy->patterns[i].name))
            continue;
        if (has_other_match(recheck, policy->patterns[i].name))
            return settings_table[SETTING_PATTERNS].key;
        turned_on = true;
    }
    return turned_on ? settings_table[SETTING_RULES].key : NULL;
}

/* Applies the settings that the judge otherwise applies only when it sees a line. */
static void apply_settings(const struct recheck *recheck, const struct judge_step *step,
                           struct fault *fault)
{
    const struct policy *was = &recheck->agent.policy, *now = step->policy;
    const struct rule *rule = policy_rule(now, fault->key.rule);
    double limit = policy_limits(now, rule).limit;

    if (has_other_match(recheck, fault->key.rule))
        step_close(step, fault, ENDING_SETTINGS);
    if (fault->state != FINDING_ACTIVE || !fault->from_event)
        return;
    if (rule->code_name)
        gpu_judge_of(fault)->apply_settings(step, was, fault);
    else if (rule->past_limit && limit != policy_limits(was, rule).limit)
        step_force_verdict(step, fault,
                           (double)fault->streak > limit
                               ? (struct verdict){rule->past_limit, REMEDY_INSPECT}
                               : rule_verdict(rule));
}

static void observe(void *context, const struct observation *observation)
{
    const struct judge_step *step = context;
    judge_apply(step->state, step->policy, observation, NULL);
}

/* Judges the log into a new state, so that its boots and recoveries do not end the agent's
 * findings. The caller owns the result. */
static struct node_state *judge_log(const struct run_config *config)
{
    struct judge_step step = {node_state_new(config->node), &config->policy};
    log_read_own(step.policy, (struct observer){observe, &step},
                 run_config_text(config, SETTING_KERNEL_LOG), run_config_text(config, SETTING_ROOT),
                 config->node);
    observe(&step, &(struct observation){OBSERVED_TICK, config->node, step.state->boot,
                                         SOURCE_AGENT, clock_wall_ms()});
    return step.state;
}

/* Whether the agent has seen all these lines, and the finding has since ended or been cleared. */
static bool has_ended(const struct node_state *state, const struct fault *known,
                      const struct fault *found)
{
    return known->state != FINDING_ACTIVE && known->ending != ENDING_SETTINGS &&
           known->boot == state->boot && known->count >= found->count;
}

/* Moves a finding from the log into the state, unless the agent's own finding covers it. */
static void merge_finding(struct node_state *state, struct fault *found)
{
    struct fault *known = node_state_find(state, &found->key);
    if (known &&
        (has_ended(state, known, found) ||
         (known->state != FINDING_HISTORY && known->verdict.status >= found->verdict.status)))
        return;
    if (!known)
        known = node_state_add(state, &found->key, fault_is_unhealthy(found));
    if (!known)
        return;
    if (fault_key_gpu(&found->key))
        node_state_gpu(state, fault_key_gpu(&found->key));

    struct fault replaced = *known;
    *known = *found;
    *found = replaced;
    known->boot = state->boot;
    known->began_age_ms = known->seen_age_ms = state->watch.age_ms;
}

/* The agent's findings are kept. The log is read here only if it is a different log, or if the
 * settings add a rule that the agent does not have. */
static int recheck_log(struct recheck *recheck, struct error *err)
{
    struct node_state *state = monitor_edit_state(recheck->monitor);
    struct judge_step step = {state, &recheck->merged.policy};
    for (size_t i = 0; i < state->fault_count; i++)
        apply_settings(recheck, &step, state->faults[i]);

    bool other_log = differs(recheck, SETTING_KERNEL_LOG);
    const char *setting = find_new_rule(recheck);
    if (!other_log && !setting)
        return 0;

    struct node_state *logged = judge_log(&recheck->merged);
    for (size_t i = 0; i < logged->fault_count; i++) {
        struct fault *found = logged->faults[i];
        if (found->state == FINDING_ACTIVE && (other_log || is_new_rule(recheck, found->key.rule)))
            merge_finding(state, found);
    }
    step_apply_silences(&step);

    const struct source_state *read = &logged->sources[SOURCE_KERNEL_LOG];
    const char *detail = read->detail ? read->detail : "";
    int rc = 0;
    if (other_log)
        monitor_cover(recheck->monitor, SOURCE_KERNEL_LOG, read->state, detail);
    else if (read->state == COVERAGE_BLIND)
        rc =
            error_set(err, -ENOTSUP, "cannot apply %s without the kernel log: %s", setting, detail);
    node_state_free(logged);
    return rc;
}

/* Whether the driver must be asked for metrics that the agent does not collect. */
static bool needs_other_metrics(const struct recheck *recheck)
{
    const struct policy *was = &recheck->agent.policy, *now = &recheck->merged.policy;
    struct measure_request had = probe_measure_request(&recheck->agent);
    struct measure_request wanted = probe_measure_request(&recheck->merged);
    /* An agent without gpu.promote skips the fields that no built-in rule reads. */
    bool needs_unjudged = now->metric_rule_count && !was->metric_rule_count;
    return wanted.whole && (!had.whole || needs_unjudged || wanted.performance > had.performance ||
                            now->profile > was->profile);
}

/* When this is false the node is at best unknown already. */
static bool may_probe(const struct recheck *recheck)
{
    const struct gpu_snapshot *snapshot = recheck->agent_state.readings.snapshot;
    if (!snapshot || lifecycle_stops_probe(monitor_state(recheck->monitor)))
        return false;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        if (snapshot->listed[i].result.end == PROBE_IN_CALL)
            return false;
    return snapshot->driver.result.end != PROBE_IN_CALL;
}

/* Returns the agent's readings. Any that must be taken again are read into `own` and replaced. */
static struct latest_readings read_gpus(const struct recheck *recheck, struct inspection *own)
{
    struct latest_readings readings = recheck->agent_state.readings;
    const struct run_config *config = &recheck->merged;
    bool other_driver = differs(recheck, SETTING_GPU_NVML_LIBRARY) ||
                        differs(recheck, SETTING_GPU_DRIVER_ROOT) || differs(recheck, SETTING_ROOT);

    if ((other_driver || needs_other_metrics(recheck)) && may_probe(recheck)) {
        /* Use the caller's settings, so that we never load a library named by the socket. */
        const struct settings *settings = &recheck->given->settings;
        struct probe_wait wait = {settings_duration_ms(settings, SETTING_GPU_TIMEOUT)};
        probe_once(settings, NULL, wait, probe_measure_request(config), &own->snapshot,
                   &own->measured);
        bus_snapshot(run_config_text(config, SETTING_ROOT), &own->snapshot);
        readings.probed = &own->measured.telemetry;
        if (!config->policy.scrapes)
            readings.judged = readings.probed;
        if (other_driver)
            readings.snapshot = &own->snapshot;
    }
    if (config->policy.scrapes && differs(recheck, SETTING_GPU_EXPORTER_URL)) {
        own->scraped = exporter_scrape(run_config_text(config, SETTING_GPU_EXPORTER_URL), NULL);
        readings.judged = &own->scraped;
    }
    return readings;
}

static int recheck_gpus(struct recheck *recheck, struct error *err)
{
    struct monitor *monitor = recheck->monitor;
    AUTO(inspection_free) struct inspection *own = xcalloc(1, sizeof *own);
    struct latest_readings readings = read_gpus(recheck, own);
    if (readings.snapshot)
        monitor_snapshot(monitor, readings.snapshot);
    if (!readings.snapshot || !readings.judged || !readings.probed)
        return 0;

    /* A rule that starts a new trend has no result until its window has passed. */
    size_t trends = monitor_state(monitor)->trend_count;
    monitor_measure(monitor, readings.judged, readings.probed);
    if (differs(recheck, SETTING_GPU_PROMOTE) && monitor_state(monitor)->trend_count > trends)
        return error_set(err, -ENOTSUP,
                         "cannot apply gpu.promote: a rate or a window needs earlier readings, "
                         "which the agent does not have; add it to the agent's settings");
    return 0;
}

/* The list settings. Each entry is read into one item with the entry's name. */
static const struct list {
    enum setting_id id;
    enum source source;
    enum host_item_kind kind;
} lists[] = {
    {SETTING_MOUNTS, SOURCE_MOUNTS, ITEM_MOUNT},
    {SETTING_FILES, SOURCE_MOUNTS, ITEM_FILE},
    {SETTING_PROCESSES, SOURCE_SERVICES, ITEM_PROCESS},
    {SETTING_COMMANDS, SOURCE_COMMANDS, ITEM_COMMAND},
};

static bool reads_all_again(const struct recheck *recheck)
{
    return differs(recheck, SETTING_ROOT) || differs(recheck, SETTING_HOST_TIMEOUT);
}

static bool is_source_of(enum source source, enum setting_id id)
{
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        if (lists[i].id == id)
            return lists[i].source == source;
    if (id == SETTING_PORTS)
        return source == SOURCE_NETWORK;
    return source == SOURCE_PCIE || source == SOURCE_MEMORY;
}

static bool must_read(const struct recheck *recheck, enum source source)
{
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (differs(recheck, id) && is_source_of(source, id))
            return true;
    return source != SOURCE_COMMANDS && reads_all_again(recheck);
}

/* The agent's reading of an entry, if it can be reused; or NULL. If the agent's probe of the entry
 * is stuck, its reading is always reused, so that no second probe gets stuck. */
static const struct host_item *find_reusable(const struct recheck *recheck, const struct list *list,
                                             const json_t *entry)
{
    const char *identity = settings_table[list->id].fields[0].key;
    const char *name = json_path_text(entry, identity);
    const struct host_items *items = recheck->agent_state.readings.items[list->source];
    const struct host_item *item =
        items && !items->error[0] ? host_items_find(items, list->kind, name) : NULL;
    if (!item || list->id == SETTING_COMMANDS)
        return overrides_have_command(recheck->differing, entry) ? NULL : item;

    const json_t *had =
        json_path_find(expected_get(recheck->agent.policy.expected, list->id), identity, name);
    bool is_stuck = item->state == ITEM_STUCK || item->state == ITEM_QUEUED;
    return is_stuck || (json_equal(had, entry) && !reads_all_again(recheck)) ? item : NULL;
}

/* Copies the agent's reusable items into `reused`. Returns the entries that must still be read, in
 * the form of config/expected.h. The caller owns the result. */
static json_t *split_entries(const struct recheck *recheck, struct host_reading *reused)
{
    json_t *left = json_copy(recheck->merged.policy.expected);
    for (const struct list *list = lists; list < lists + ARRAY_LEN(lists); list++) {
        const json_t *entries = expected_get(recheck->merged.policy.expected, list->id);
        json_auto_t *unread = json_array();
        for (size_t i = 0; must_read(recheck, list->source) && i < json_array_size(entries); i++) {
            const struct host_item *item = find_reusable(recheck, list, json_array_get(entries, i));
            if (item)
                host_items_add(&reused->items[list->source], item);
            else
                json_array_append(unread, json_array_get(entries, i));
        }
        json_object_del(left, settings_table[list->id].key);
        if (json_array_size(unread))
            json_object_set(left, settings_table[list->id].key, unread);
    }
    return left;
}

/* Only root probes the network mounts that the settings do not list. */
static void keep_unlisted_mounts(const struct recheck *recheck, struct host_items *reused)
{
    const struct host_items *items = recheck->agent_state.readings.items[SOURCE_MOUNTS];
    const json_t *listed = expected_get(recheck->merged.policy.expected, SETTING_MOUNTS);
    if (!items || differs(recheck, SETTING_ROOT))
        return;
    for (size_t i = 0; i < items->count; i++) {
        const struct host_item *item = &items->items[i];
        if (item->kind == ITEM_MOUNT && item->state != ITEM_ABSENT &&
            host_item_is(item, VALUE_REMOTE) && !json_path_find(listed, "path", item->name))
            host_item_set(host_items_add(reused, item), VALUE_LISTED, false);
    }
}

static void read_sources(const struct recheck *recheck, json_t *expected, struct host_reading *out)
{
    unsigned what = 0;
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if (source_is_host(source) && must_read(recheck, source))
            what |= source == SOURCE_COMMANDS ? INSPECT_COMMANDS : INSPECT_HARDWARE;

    struct run_config config = recheck->merged;
    struct host_reader host_reader;
    config.policy.expected = expected;
    host_reader_start(&host_reader, &config, what);
    host_reader_finish(&host_reader, out);
}

/* Reuses the agent's readings where it can: the caller may lack the rights to take them again. */
static void recheck_host(struct recheck *recheck)
{
    AUTO(host_reading_clear) struct host_reading reading = {0};
    AUTO(host_reading_clear) struct host_reading reused = {0};
    AUTO(host_reading_clear) struct host_reading own = {0};
    json_auto_t *left = split_entries(recheck, &reused);
    if (must_read(recheck, SOURCE_MOUNTS))
        keep_unlisted_mounts(recheck, &reused.items[SOURCE_MOUNTS]);
    read_sources(recheck, left, &own);

    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        const struct host_items *from = own.has[source] && must_read(recheck, source)
                                            ? &own.items[source]
                                            : recheck->agent_state.readings.items[source];
        struct host_items *items = &reading.items[source];
        reading.has[source] = from != NULL;
        if (!from)
            continue;
        *items = host_items_copy(&reused.items[source]);
        memcpy(items->error, from->error, sizeof items->error);
        for (size_t i = 0; i < from->count; i++)
            if (!host_items_find(&reused.items[source], from->items[i].kind, from->items[i].name))
                host_items_add(items, &from->items[i]);
    }
    monitor_inspect(recheck->monitor, &reading);
}

int recheck_run(struct recheck *recheck, const struct run_config *given, const json_t *differing,
                const json_t *agent_state, struct error *err)
{
    recheck->given = given;
    recheck->differing = differing;
    int rc = agent_state_load(agent_state, &recheck->agent_state, err);
    if (rc < 0)
        return rc;
    if (overrides_merge(given, recheck->agent_state.settings, NULL, &recheck->agent, err) < 0 ||
        overrides_merge(given, recheck->agent_state.settings, differing, &recheck->merged, err) < 0)
        return -ENOTSUP;
    recheck->merged.policy.dry_run = recheck->agent_state.dry_run;
    recheck->merged.policy.repair.proves = recheck->agent_state.proves;

    /* The log comes first, because it affects how the readings are judged. */
    struct error later;
    load_agent_state(recheck);
    int log_rc = recheck_log(recheck, err);
    int gpus_rc = recheck_gpus(recheck, log_rc < 0 ? &later : err);
    recheck_host(recheck);

    /* A setting that could not be applied could only have made the status worse. */
    bool is_worst = node_status(monitor_state(recheck->monitor)) == STATUS_UNHEALTHY;
    return !is_worst && (log_rc < 0 || gpus_rc < 0) ? -ENOTSUP : 0;
}

void recheck_clear(struct recheck *recheck)
{
    monitor_free(&recheck->monitor);
    agent_state_clear(&recheck->agent_state);
    run_config_clear(&recheck->agent);
    run_config_clear(&recheck->merged);
}
