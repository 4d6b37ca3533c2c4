/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/filter.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "judge/gpu/telemetry.h"
#include "judge/repair_plan.h"

/* Items that the agent checks only if the settings list them. */
static const struct item_list {
    enum setting_id setting;
    const char *key, *noun;
    enum source source;
    enum host_item_kind kind;
} item_lists[] = {
    {SETTING_MOUNTS, "path", "mount", SOURCE_MOUNTS, ITEM_MOUNT},
    {SETTING_FILES, "path", "file", SOURCE_MOUNTS, ITEM_FILE},
    {SETTING_PROCESSES, "name", "process", SOURCE_SERVICES, ITEM_PROCESS},
    {SETTING_COMMANDS, "name", "command", SOURCE_COMMANDS, ITEM_COMMAND},
};

/* Values that the agent reads only if the settings have an expectation for them. */
static const struct measure {
    enum setting_id setting;
    enum host_item_value value;
} measures[] = {
    {SETTING_EXPECT_SOCKETS, VALUE_SOCKETS}, {SETTING_EXPECT_CORES, VALUE_CORES},
    {SETTING_EXPECT_LOAD1, VALUE_LOAD1},     {SETTING_EXPECT_LOAD5, VALUE_LOAD5},
    {SETTING_EXPECT_LOAD15, VALUE_LOAD15},
};

/* Repair steps that run only if the settings allow them. A replay does not simulate them. */
static const struct repair_setting {
    enum repair_phase step;
    enum setting_id setting;
    const char *missing;
} repair_settings[] = {
    {PHASE_RESETTING, SETTING_REPAIR_RESET_GPU,
     "no reset by repair.reset_gpu was recorded, so faults last as long as they really did"},
    {PHASE_REBOOTING, SETTING_REPAIR_REBOOT,
     "no reboot by repair.reboot was recorded, so faults last as long as they really did"},
    {PHASE_PROVING, SETTING_REPAIR_PROOF_COMMAND,
     "no proof by repair.proof_command was recorded, so the node returns without a proof"},
};

void replay_note(struct replay_filter *filter, const char *about, const char *format, ...)
{
    struct error sentence;
    FORMAT_INTO(sentence.text, format);
    json_object_set_new(filter->notes, error_printable(&sentence).text,
                        about ? json_string(about) : json_null());
}

static void note_log_limits(struct replay_filter *filter)
{
    const struct record *record = filter->record;
    const struct policy *policy = &filter->policy;
    replay_note(
        filter, NULL,
        "a log has no probes and no operators' actions, so a fault lasts until the log shows "
        "its remedy, or it expires");
    if (record->has_no_dates)
        replay_note(filter, NULL,
                    "the log has no dates, so only its final state is judged, and the cost is 0");
    else if (record->undated)
        replay_note(filter, NULL,
                    "some lines have no date, so they get the date of the previous event");
    if (record->of_earlier_boots)
        replay_note(
            filter, NULL,
            "some lines are from an earlier boot whose end is unknown, and take no node out");
    if (record->has_gpus && !record->gpus)
        replay_note(
            filter, settings_table[SETTING_GPU_EXPECT].key,
            "a log does not say how many GPUs a node has, so only the GPUs that it names are "
            "counted; set gpu.expect");

    for (size_t i = 0; i < policy->metric_rule_count; i++)
        replay_note(filter, policy->metric_rules[i].name, "a log has no readings over time for %s",
                    policy->metric_rules[i].name);
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (expected_get(policy->expected, id))
            replay_note(filter, settings_table[id].key, "a log has no readings for %s",
                        settings_table[id].key);
}

void replay_filter_init(struct replay_filter *filter, const struct record *record,
                        const struct variant *variant)
{
    const struct policy *policy = &variant->config.policy;
    *filter = (struct replay_filter){record, variant, *policy, json_object()};
    filter->ports_seen = json_object();
    filter->policy.expected = json_copy(policy->expected);
    filter->policy.metric_rules =
        xcalloc(policy->metric_rule_count + 1, sizeof *policy->metric_rules);
    for (size_t i = 0; i < policy->metric_rule_count; i++)
        filter->policy.metric_rules[i] = policy->metric_rules[i];
    if (record->path)
        return;
    filter->policy.budgeted = true; /* no recorded verdicts to match, so assume a scheduler */
    note_log_limits(filter);
}

void replay_filter_clear(struct replay_filter *filter)
{
    free(STEAL(filter->policy.metric_rules));
    json_decref(STEAL(filter->policy.expected));
    json_decref(STEAL(filter->notes));
    json_decref(STEAL(filter->ports_seen));
}

static const char *was_not(const struct replay_filter *filter)
{
    return settings_hash_is_known(&filter->hash) ? "was not" : "may not have been";
}

/* A required field that no rule used is stored as zero, which must not be treated as a reading. */
static void filter_metric_rules(struct replay_filter *filter)
{
    static const struct policy built_in;
    const struct policy *whole = &filter->variant->config.policy;
    filter->policy.metric_rule_count = 0;

    for (size_t i = 0; i < whole->metric_rule_count; i++) {
        const struct metric_rule *metric_rule = &whole->metric_rules[i];
        const struct field_rule *row = &metric_rule->row;
        bool is_kept = settings_hash_has_field(&filter->hash, row) ||
                       telemetry_bits_read(&built_in, row->field) == UINT64_MAX;
        if (!is_kept)
            replay_note(filter, metric_rule->name, "%s %s recorded for %s",
                        field_name(field_by_id(row->field)).text, was_not(filter),
                        metric_rule->name);
        if (is_kept || (!settings_hash_is_known(&filter->hash) && row->test != TEST_BELOW))
            filter->policy.metric_rules[filter->policy.metric_rule_count++] = *metric_rule;
    }
}

/* Returns the variant's value of the setting (borrowed); NULL if the history has the same value. */
static json_t *changed_expectation(const struct replay_filter *filter, enum setting_id id)
{
    const struct policy *whole = &filter->variant->config.policy;
    json_t *value = json_object_get(whole->expected, settings_table[id].key);
    return value && !settings_hash_has_expected(&filter->hash, whole, id) ? value : NULL;
}

static void note_changed_expectations(struct replay_filter *filter)
{
    static const char sampled[] = "is stored only when something else changes";
    static const char unread[] = "is read only when it is set";
    static const struct {
        enum setting_id first, last;
        const char *what, *how;
    } rows[] = {
        {SETTING_EXPECT_SOCKETS, SETTING_EXPECT_CORES, "its number", unread},
        {SETTING_EXPECT_FREE_MEMORY, SETTING_EXPECT_FREE_TOTAL, "its reading", sampled},
        {SETTING_EXPECT_LOAD1, SETTING_EXPECT_LOAD15, "the load, which is rarely stored,", unread},
        {SETTING_PORTS, SETTING_PORTS, "a bond or other virtual port", unread},
        {SETTING_MOUNTS, SETTING_MOUNTS, "options were tested with the old setting, and free space",
         sampled},
        {SETTING_FILES, SETTING_COMMANDS, "each entry", "was tested with the old setting"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        for (enum setting_id id = rows[i].first; id <= rows[i].last; id++)
            if (changed_expectation(filter, id))
                replay_note(filter, settings_table[id].key, "the setting %s %s the same: %s %s",
                            settings_table[id].key, was_not(filter), rows[i].what, rows[i].how);
}

void replay_filter_set_hash(struct replay_filter *filter, const struct settings_hash *hash)
{
    filter->hash = *hash;
    json_object_update(filter->policy.expected, filter->variant->config.policy.expected);
    for (size_t i = 0; i < filter->policy.pattern_count; i++) {
        const struct site_pattern *pattern = &filter->policy.patterns[i];
        if (!settings_hash_has_pattern(hash, pattern))
            replay_note(
                filter, pattern->name,
                "the pattern of %s %s in force, and a history keeps only lines that matched",
                pattern->name, was_not(filter));
    }
    filter_metric_rules(filter);
    note_changed_expectations(filter);
}

/* Whether text_clean() may have changed the line as it was stored. */
static bool is_altered(const struct kept_observation *kept)
{
    struct span text = kept->seen.text;
    bool is_full = span_len(text) + strlen("\\xNN") >= KEPT_LINE_SIZE;
    return span_empty(text) || span_find(text, "\\x") ||
           (is_full && strcmp(text.end - strlen("..."), "...") == 0);
}

/* Returns this policy's pattern of that name, if the recorded policy had the same pattern. */
static const struct site_pattern *same_pattern(const struct replay_filter *filter, const char *name)
{
    for (size_t i = 0; i < filter->policy.pattern_count; i++) {
        const struct site_pattern *pattern = &filter->policy.patterns[i];
        if (strcmp(pattern->name, name) == 0 && (!settings_hash_is_known(&filter->hash) ||
                                                 settings_hash_has_pattern(&filter->hash, pattern)))
            return pattern;
    }
    return NULL;
}

/* Matches a line that was selected by another policy's pattern against this policy's patterns. */
static struct message_seen match_again(struct replay_filter *filter,
                                       const struct kept_observation *kept, const json_t *line)
{
    struct span text = kept->seen.text;
    if (line) {
        text.at = json_string_value(line);
        text.end = text.at + json_string_length(line);
    } else if (filter->record->path && is_altered(kept)) {
        struct message_seen recorded = kept->seen.message;
        const struct site_pattern *pattern = same_pattern(filter, recorded.rule);
        if (pattern) {
            recorded.rule = pattern->name; /* this string outlives the observation */
            return recorded;
        }
        replay_note(filter, settings_table[SETTING_PATTERNS].key,
                    "some lines were stored cut short or escaped, and a new pattern was "
                    "tried on that text");
    }

    struct observation again;
    enum match match = matcher_match_site(filter->variant->matcher, text, &again);
    return match == MATCH_OBSERVED && again.kind == OBSERVED_MESSAGE ? again.message
                                                                     : (struct message_seen){0};
}

/* An observation with no text is syslog's "last message repeated". */
static bool filter_line(struct replay_filter *filter, struct kept_observation *kept,
                        const json_t *line)
{
    if (!filter->variant->matcher)
        return false;
    if (!span_empty(kept->seen.text) || !filter->has_matched)
        filter->last_match = match_again(filter, kept, line);
    filter->has_matched = true;
    kept->seen.message = filter->last_match;
    return filter->last_match.rule != NULL;
}

static bool would_be_read(const struct replay_filter *filter, const struct item_list *list,
                          const struct host_item *item)
{
    if (item->kind != list->kind ||
        json_path_find(expected_get(filter->policy.expected, list->setting), list->key, item->name))
        return true;
    if (item->kind == ITEM_MOUNT)
        return !host_item_is(item, VALUE_LISTED) || host_item_is(item, VALUE_REMOTE);
    return item->kind == ITEM_PROCESS && gpu_vendor_of_switch_service(item->name);
}

static void filter_items(struct replay_filter *filter, const struct item_list *list,
                         struct host_items *items)
{
    const json_t *entries = expected_get(filter->policy.expected, list->setting);
    for (size_t i = 0; !items->error[0] && i < json_array_size(entries); i++) {
        const char *name = json_path_text(json_array_get(entries, i), list->key);
        if (!host_items_find(items, list->kind, name))
            replay_note(filter, settings_table[list->setting].key, "the %s %s was not checked",
                        list->noun, name);
    }

    size_t kept = 0;
    for (size_t i = 0; i < items->count; i++)
        if (would_be_read(filter, list, &items->items[i]))
            items->items[kept++] = items->items[i];
    items->count = kept;
}

static void filter_measures(struct replay_filter *filter, const struct host_item *machine)
{
    for (size_t i = 0; machine && i < ARRAY_LEN(measures); i++) {
        const char *key = settings_table[measures[i].setting].key;
        json_t *expected = changed_expectation(filter, measures[i].setting);
        if (!expected)
            continue;
        if (host_item_get(machine, measures[i].value).known) {
            json_object_set(filter->policy.expected, key, expected);
        } else {
            json_object_del(filter->policy.expected, key);
            replay_note(filter, key, "nothing was read for %s, so it is left out", key);
        }
    }
}

/* A port that is not in the record may be a virtual port, which is read only if it is listed. But
 * physical ports are always read, so if one was seen earlier and is absent now, it is really
 * gone. */
static bool ports_were_read(struct replay_filter *filter, const json_t *entry,
                            const struct host_items *ports)
{
    const char *pattern = json_path_text(entry, "name");
    json_int_t wanted = json_path_at(entry, "count") ? json_path_integer(entry, "count") : 1;
    json_int_t all = 0, physical = 0;
    for (size_t i = 0; i < ports->count; i++) {
        bool matches = match_text(pattern, ports->items[i].name);
        all += matches;
        physical += matches && strcmp(ports->items[i].type, "virtual") != 0;
    }
    if (physical >= wanted)
        json_object_set_new(filter->ports_seen, pattern, json_true());
    return all >= wanted || json_path_at(filter->ports_seen, pattern);
}

static void filter_ports(struct replay_filter *filter, const struct host_items *ports)
{
    const char *key = settings_table[SETTING_PORTS].key;
    const json_t *entries = changed_expectation(filter, SETTING_PORTS);
    if (!entries || ports->error[0])
        return;

    json_t *judged = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (ports_were_read(filter, entry, ports))
            json_array_append(judged, entry);
        else
            replay_note(filter, key,
                        "too few ports named %s were recorded, so that entry is left out",
                        json_path_text(entry, "name"));
    }
    json_object_set_new(filter->policy.expected, key, judged);
}

/* If a node is handed over to a person, the cause may be that the recorded policy lacked this
 * step. */
static bool repair_is_due(const struct replay_filter *filter, const struct node_state *state,
                          enum repair_phase step)
{
    const struct policy *policy = &filter->policy;
    if (step == PHASE_PROVING)
        return policy->repair.proves && repair_plan_proof(state, policy) != PROOF_NONE;
    if (!(step == PHASE_RESETTING ? policy->repair.resets : policy->repair.reboots))
        return false;
    struct repair_plan plan = repair_plan_make(state, policy);
    return plan.step == step || (plan.hand_over.text[0] && repair_plan_is_wanted(state, policy));
}

void replay_filter_review(struct replay_filter *filter, const struct node_state *state)
{
    if (state->device_count.due_age_ms && state->watch.age_ms >= state->device_count.due_age_ms)
        replay_note(filter, NULL,
                    "the kubelet's device counts are the recorded ones, so other settings "
                    "can cause kubernetes.overcount or kubernetes.undercount");
    for (const struct repair_setting *row = repair_settings;
         row < repair_settings + ARRAY_LEN(repair_settings); row++)
        if (!(filter->steps_seen & 1U << row->step) && repair_is_due(filter, state, row->step))
            replay_note(filter, settings_table[row->setting].key, "%s", row->missing);
}

/* A step is due some time before it runs, so a note may already exist. This removes the note. */
static void note_repair_seen(struct replay_filter *filter, const struct repair_seen *seen)
{
    for (const struct repair_setting *row = repair_settings;
         row < repair_settings + ARRAY_LEN(repair_settings); row++) {
        if (row->step == PHASE_PROVING ? seen->proof == PROOF_NONE : seen->phase != row->step)
            continue;
        filter->steps_seen |= 1U << row->step;
        json_object_del(filter->notes, row->missing);
    }
}

bool replay_filter_observation(struct replay_filter *filter, struct kept_observation *kept,
                               const json_t *line)
{
    const struct observation *seen = &kept->seen;
    if (observation_is_site_match(seen))
        return filter_line(filter, kept, line);
    if (seen->kind == OBSERVED_REPAIR)
        note_repair_seen(filter, &seen->repair);
    if (seen->kind != OBSERVED_HOST_ITEMS)
        return true;
    if (seen->source == SOURCE_MEMORY)
        filter_measures(filter, host_items_find(&kept->items, ITEM_MACHINE, "machine"));
    if (seen->source == SOURCE_NETWORK)
        filter_ports(filter, &kept->items);
    for (size_t i = 0; i < ARRAY_LEN(item_lists); i++)
        if (item_lists[i].source == seen->source)
            filter_items(filter, &item_lists[i], &kept->items);
    return true;
}
