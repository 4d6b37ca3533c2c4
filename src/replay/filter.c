/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/filter.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "judge/gpu/telemetry.h"
#include "repair/plan.h"

/* What is looked at only if the settings list it. */
static const struct listing {
    enum setting_id setting;
    const char *key, *noun;
    enum source source;
    enum part_kind kind;
} listings[] = {
    {SETTING_MOUNTS, "path", "mount", SOURCE_MOUNTS, PART_MOUNT},
    {SETTING_FILES, "path", "file", SOURCE_MOUNTS, PART_FILE},
    {SETTING_PROCESSES, "name", "process", SOURCE_SERVICES, PART_PROCESS},
    {SETTING_COMMANDS, "name", "command", SOURCE_COMMANDS, PART_COMMAND},
};

/* What is read of the machine only if the settings expect something of it. */
static const struct measure {
    enum setting_id setting;
    enum part_value value;
} measures[] = {
    {SETTING_EXPECT_SOCKETS, VALUE_SOCKETS}, {SETTING_EXPECT_CORES, VALUE_CORES},
    {SETTING_EXPECT_LOAD1, VALUE_LOAD1},     {SETTING_EXPECT_LOAD5, VALUE_LOAD5},
    {SETTING_EXPECT_LOAD15, VALUE_LOAD15},
};

/* What is done to a node only if the settings allow it. A replay takes no step of its own. */
static const struct mending {
    enum repair_phase step;
    enum setting_id setting;
    const char *lack;
} mendings[] = {
    {PHASE_RESETTING, SETTING_REPAIR_RESET_GPU,
     "no reset by repair.reset_gpu is on record, so a fault that it might have cured lasts as it "
     "did"},
    {PHASE_REBOOTING, SETTING_REPAIR_REBOOT,
     "no reboot by repair.reboot is on record, so a fault that it might have cured lasts as it "
     "did"},
    {PHASE_PROVING, SETTING_REPAIR_PROOF_COMMAND,
     "no proof by repair.proof_command is on record, so the node returns without one"},
};

void fit_lack(struct fit *fit, const char *about, const char *format, ...)
{
    struct error sentence;
    FORMAT_INTO(sentence.text, format);
    json_object_set_new(fit->lacks, error_printable(&sentence).text,
                        about ? json_string(about) : json_null());
}

static void note_what_logs_lack(struct fit *fit)
{
    const struct record *record = fit->record;
    const struct policy *policy = &fit->policy;
    fit_lack(fit, NULL,
             "a log has no probes and no operators' actions, so a fault lasts until the log shows "
             "its remedy, or it expires");
    if (record->is_timeless)
        fit_lack(fit, NULL,
                 "the log has no dates, so it is judged as of its end and costs no time");
    else if (record->undated)
        fit_lack(fit, NULL, "some lines have no date, and take that of the event before them");
    if (record->of_earlier_boots)
        fit_lack(fit, NULL,
                 "some lines are of an earlier boot whose end is not known, and take nothing out");
    if (record->has_gpus && !record->gpus)
        fit_lack(fit, settings_table[SETTING_GPU_EXPECT].key,
                 "a log does not say how many GPUs a node has, so only those that it names are "
                 "counted; set gpu.expect");

    for (size_t i = 0; i < policy->promotion_count; i++)
        fit_lack(fit, policy->promotions[i].name, "a log has no readings over time for %s",
                 policy->promotions[i].name);
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (expected_get(policy->expected, id))
            fit_lack(fit, settings_table[id].key, "a log has no readings for %s",
                     settings_table[id].key);
}

void fit_init(struct fit *fit, const struct record *record, const struct variant *variant)
{
    const struct policy *policy = &variant->site.policy;
    *fit = (struct fit){record, variant, *policy, json_object()};
    fit->ports_seen = json_object();
    fit->policy.expected = json_copy(policy->expected);
    fit->policy.promotions = xcalloc(policy->promotion_count + 1, sizeof *policy->promotions);
    for (size_t i = 0; i < policy->promotion_count; i++)
        fit->policy.promotions[i] = policy->promotions[i];
    if (record->path)
        return;
    fit->policy.budgeted = true; /* there are no verdicts of a node with no scheduler to match */
    note_what_logs_lack(fit);
}

void fit_clear(struct fit *fit)
{
    free(STEAL(fit->policy.promotions));
    json_decref(STEAL(fit->policy.expected));
    json_decref(STEAL(fit->lacks));
    json_decref(STEAL(fit->ports_seen));
}

static const char *was_not(const struct prints *prints)
{
    return prints_are_known(prints) ? "was not" : "may not have been";
}

/* A required field that no rule read is stored as zero, which must not pass for a reading. */
static void fit_promotions(struct fit *fit, const struct prints *prints)
{
    static const struct policy built_in;
    const struct policy *whole = &fit->variant->site.policy;
    fit->policy.promotion_count = 0;

    for (size_t i = 0; i < whole->promotion_count; i++) {
        const struct promotion *promotion = &whole->promotions[i];
        const struct field_rule *row = &promotion->row;
        bool is_kept = prints_have_field(prints, row) ||
                       telemetry_bits_read(&built_in, row->field) == UINT64_MAX;
        if (!is_kept)
            fit_lack(fit, promotion->name, "%s %s recorded for %s",
                     field_name(field_by_id(row->field)).text, was_not(prints), promotion->name);
        if (is_kept || (!prints_are_known(prints) && row->test != TEST_BELOW))
            fit->policy.promotions[fit->policy.promotion_count++] = *promotion;
    }
}

/* Lends the variant's value of the setting, unless the history was written with the same. */
static json_t *new_expectation(const struct fit *fit, enum setting_id id)
{
    const struct policy *whole = &fit->variant->site.policy;
    json_t *value = json_object_get(whole->expected, settings_table[id].key);
    return value && !prints_have_expected(&fit->prints, whole, id) ? value : NULL;
}

static void note_changed_expectations(struct fit *fit, const struct prints *prints)
{
    static const char sampled[] = "is stored only when something else changes";
    static const char unread[] = "is read only when it is set";
    static const struct {
        enum setting_id first, last;
        const char *what, *how;
    } rows[] = {
        {SETTING_EXPECT_SOCKETS, SETTING_EXPECT_CORES, "its number", unread},
        {SETTING_EXPECT_FREE_MEMORY, SETTING_EXPECT_FREE_TOTAL, "its reading", sampled},
        {SETTING_EXPECT_LOAD1, SETTING_EXPECT_LOAD15, "the load, which is seldom stored,", unread},
        {SETTING_PORTS, SETTING_PORTS, "a bond or other virtual port", unread},
        {SETTING_MOUNTS, SETTING_MOUNTS, "options were tested as it was then, and free space",
         sampled},
        {SETTING_FILES, SETTING_COMMANDS, "each entry", "was tested as it was then"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        for (enum setting_id id = rows[i].first; id <= rows[i].last; id++)
            if (new_expectation(fit, id))
                fit_lack(fit, settings_table[id].key, "the setting %s %s the same: %s %s",
                         settings_table[id].key, was_not(prints), rows[i].what, rows[i].how);
}

void fit_take_prints(struct fit *fit, const struct prints *prints)
{
    fit->prints = *prints;
    json_object_update(fit->policy.expected, fit->variant->site.policy.expected);
    for (size_t i = 0; i < fit->policy.pattern_count; i++) {
        const struct site_pattern *pattern = &fit->policy.patterns[i];
        if (!prints_have_pattern(prints, pattern))
            fit_lack(fit, pattern->name,
                     "the pattern of %s %s in force, and a history keeps only lines that matched",
                     pattern->name, was_not(prints));
    }
    fit_promotions(fit, prints);
    note_changed_expectations(fit, prints);
}

/* Whether text_clean() may have changed the line as it was stored. */
static bool is_altered(const struct kept_observation *kept)
{
    struct span text = kept->seen.text;
    bool is_full = span_len(text) + strlen("\\xNN") >= KEPT_LINE_SIZE;
    return span_empty(text) || span_find(text, "\\x") ||
           (is_full && strcmp(text.end - strlen("..."), "...") == 0);
}

/* The pattern that matched the whole line when it was recorded, if this policy has it too. */
static const struct site_pattern *same_pattern(const struct fit *fit, const char *name)
{
    for (size_t i = 0; i < fit->policy.pattern_count; i++) {
        const struct site_pattern *pattern = &fit->policy.patterns[i];
        if (strcmp(pattern->name, name) == 0 &&
            (!prints_are_known(&fit->prints) || prints_have_pattern(&fit->prints, pattern)))
            return pattern;
    }
    return NULL;
}

/* The line matched some policy's pattern. Which of this one's does it match, if any? */
static struct message_seen match_again(struct fit *fit, const struct kept_observation *kept,
                                       const json_t *line)
{
    struct span text = kept->seen.text;
    if (line) {
        text.at = json_string_value(line);
        text.end = text.at + json_string_length(line);
    } else if (fit->record->path && is_altered(kept)) {
        struct message_seen recorded = kept->seen.message;
        const struct site_pattern *pattern = same_pattern(fit, recorded.rule);
        if (pattern) {
            recorded.rule = pattern->name; /* which outlives the observation */
            return recorded;
        }
        fit_lack(fit, settings_table[SETTING_PATTERNS].key,
                 "the history has some lines only cut short or escaped, and a new pattern was "
                 "tried on what it has");
    }

    struct observation again;
    enum match match = matcher_match_site(fit->variant->matcher, text, &again);
    return match == MATCH_OBSERVED && again.kind == OBSERVED_MESSAGE ? again.message
                                                                     : (struct message_seen){0};
}

/* One with no text is syslog's repeat of the line before it. */
static bool fit_line(struct fit *fit, struct kept_observation *kept, const json_t *line)
{
    if (!fit->variant->matcher)
        return false;
    if (!span_empty(kept->seen.text) || !fit->has_matched)
        fit->last_match = match_again(fit, kept, line);
    fit->has_matched = true;
    kept->seen.message = fit->last_match;
    return fit->last_match.rule != NULL;
}

static bool is_wanted(const struct fit *fit, const struct listing *listing, const struct part *part)
{
    if (part->kind != listing->kind ||
        tree_find(expected_get(fit->policy.expected, listing->setting), listing->key, part->name))
        return true;
    if (part->kind == PART_MOUNT)
        return !part_is(part, VALUE_LISTED) || part_is(part, VALUE_REMOTE);
    return part->kind == PART_PROCESS && strcmp(part->name, FABRIC_MANAGER) == 0;
}

static void fit_parts(struct fit *fit, const struct listing *listing, struct parts *parts)
{
    const json_t *entries = expected_get(fit->policy.expected, listing->setting);
    for (size_t i = 0; !parts->trouble[0] && i < json_array_size(entries); i++) {
        const char *name = tree_text(json_array_get(entries, i), listing->key);
        if (!parts_find(parts, listing->kind, name))
            fit_lack(fit, settings_table[listing->setting].key, "the %s %s was not looked at",
                     listing->noun, name);
    }

    size_t kept = 0;
    for (size_t i = 0; i < parts->count; i++)
        if (is_wanted(fit, listing, &parts->items[i]))
            parts->items[kept++] = parts->items[i];
    parts->count = kept;
}

static void fit_measures(struct fit *fit, const struct part *machine)
{
    for (size_t i = 0; machine && i < ARRAY_LEN(measures); i++) {
        const char *key = settings_table[measures[i].setting].key;
        json_t *expected = new_expectation(fit, measures[i].setting);
        if (!expected)
            continue;
        if (part_get(machine, measures[i].value).known) {
            json_object_set(fit->policy.expected, key, expected);
        } else {
            json_object_del(fit->policy.expected, key);
            fit_lack(fit, key, "nothing was read for %s, so it is left out", key);
        }
    }
}

/* Ports that are not on record may be virtual ones that nobody listed. But a physical port is
 * always read, so one that was there and is not has really gone. */
static bool ports_were_read(struct fit *fit, const json_t *entry, const struct parts *ports)
{
    const char *pattern = tree_text(entry, "name");
    json_int_t wanted = tree_at(entry, "count") ? json_integer_value(tree_at(entry, "count")) : 1;
    json_int_t all = 0, physical = 0;
    for (size_t i = 0; i < ports->count; i++) {
        bool matches = match_text(pattern, ports->items[i].name);
        all += matches;
        physical += matches && strcmp(ports->items[i].type, "virtual") != 0;
    }
    if (physical >= wanted)
        json_object_set_new(fit->ports_seen, pattern, json_true());
    return all >= wanted || tree_at(fit->ports_seen, pattern);
}

static void fit_ports(struct fit *fit, const struct parts *ports)
{
    const char *key = settings_table[SETTING_PORTS].key;
    const json_t *entries = new_expectation(fit, SETTING_PORTS);
    if (!entries || ports->trouble[0])
        return;

    json_t *judged = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (ports_were_read(fit, entry, ports))
            json_array_append(judged, entry);
        else
            fit_lack(fit, key, "too few ports named %s are on record, so that entry is left out",
                     tree_text(entry, "name"));
    }
    json_object_set_new(fit->policy.expected, key, judged);
}

/* Where a node is handed over, the record's own policy may have done that for want of the step. */
static bool is_due(const struct fit *fit, const struct node_state *state, enum repair_phase step)
{
    const struct policy *policy = &fit->policy;
    if (step == PHASE_PROVING)
        return policy->repair.proves && treatment_proof(state, policy) != PROOF_NONE;
    if (!(step == PHASE_RESETTING ? policy->repair.resets : policy->repair.reboots))
        return false;
    struct treatment plan = treatment_plan(state, policy);
    return plan.step == step || (plan.hand_over.text[0] && treatment_is_wanted(state, policy));
}

void fit_review_repair(struct fit *fit, const struct node_state *state)
{
    for (const struct mending *row = mendings; row < mendings + ARRAY_LEN(mendings); row++)
        if (!(fit->steps_seen & 1U << row->step) && is_due(fit, state, row->step))
            fit_lack(fit, settings_table[row->setting].key, "%s", row->lack);
}

/* A step is due for a while before it is taken. */
static void fit_repair(struct fit *fit, const struct repair_seen *seen)
{
    for (const struct mending *row = mendings; row < mendings + ARRAY_LEN(mendings); row++) {
        if (row->step == PHASE_PROVING ? seen->proof == PROOF_NONE : seen->phase != row->step)
            continue;
        fit->steps_seen |= 1U << row->step;
        json_object_del(fit->lacks, row->lack);
    }
}

bool fit_observation(struct fit *fit, struct kept_observation *kept, const json_t *line)
{
    const struct observation *seen = &kept->seen;
    if (observation_is_sites(seen))
        return fit_line(fit, kept, line);
    if (seen->kind == OBSERVED_REPAIR)
        fit_repair(fit, &seen->repair);
    if (seen->kind != OBSERVED_PARTS)
        return true;
    if (seen->source == SOURCE_MEMORY)
        fit_measures(fit, parts_find(&kept->parts, PART_MACHINE, "machine"));
    if (seen->source == SOURCE_NETWORK)
        fit_ports(fit, &kept->parts);
    for (size_t i = 0; i < ARRAY_LEN(listings); i++)
        if (listings[i].source == seen->source)
            fit_parts(fit, &listings[i], &kept->parts);
    return true;
}
