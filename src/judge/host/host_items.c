/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/host_items.h"

#include <inttypes.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/lifecycle.h"
#include "judge/reading.h"

struct candidate candidate_make(const struct judge_step *step, enum rule_id rule, const char *name,
                                const json_t *entry)
{
    char subject[SUBJECT_SIZE];
    text_join_briefly(subject, sizeof subject, rules[rule].about, *name && *name != '/' ? "/" : "",
                      name);
    struct candidate candidate = {step, &rules[rule], fault_key_make(rules[rule].name, subject, 0),
                                  rule_verdict(&rules[rule])};
    if (json_path_at(entry, "status"))
        candidate.verdict.status = text_index(status_names, json_path_text(entry, "status"));
    if (json_path_at(entry, "remedy"))
        candidate.verdict.remedy = text_index(remedy_names, json_path_text(entry, "remedy"));
    return candidate;
}

void candidate_raise(struct candidate candidate, struct evidence evidence)
{
    /* Withhold first: during probation a milder verdict raises nothing, and must not pass. */
    reading_undo_pass(candidate.step, candidate.key);
    reading_raise(candidate.step, candidate.key, candidate.verdict, evidence);
}

void candidate_missing(struct candidate candidate, struct evidence evidence)
{
    if (lifecycle_is_booting(candidate.step->state) &&
        candidate.verdict.status == STATUS_UNHEALTHY) {
        candidate.verdict = (struct verdict){STATUS_UNKNOWN};
        evidence = evidence_text("the node may still be starting: %s", evidence.text);
    }
    candidate_raise(candidate, evidence);
}

void candidate_lost(struct candidate candidate, const json_t *entry,
                    struct baseline_name baseline_name, struct evidence evidence)
{
    const struct judge_step *step = candidate.step;
    const struct baseline *baseline = baseline_find(step, baseline_name);
    int64_t window_ms =
        entry_duration_ms(entry, "window", policy_limits(step->policy, candidate.rule).window_ms);
    bool was_here = baseline && baseline->boot == step->state->boot;

    if (was_here && trend_hold(step, trend_name(&candidate.key, "")) < window_ms &&
        !step_finds_active(step, candidate.key))
        reading_undo_pass(step, candidate.key);
    else
        candidate_missing(candidate, evidence);
}

void candidate_growth(struct candidate candidate, const char *counter, struct reading count)
{
    struct limits limits = policy_limits(candidate.step->policy, candidate.rule);
    if (!count.known || lifecycle_is_booting(candidate.step->state))
        return;
    struct reading growth =
        trend_grow(candidate.step, trend_counter_name(candidate.step, &candidate.key, counter),
                   count.value, limits.window_ms);
    if (!growth.known)
        reading_undo_pass(candidate.step, candidate.key);
    else if ((double)growth.value > limits.limit)
        candidate_raise(candidate,
                        evidence_text("%" PRIu64 " %s within %s, past the limit of %g",
                                      growth.value, counter, duration_format(limits.window_ms).text,
                                      limits.limit));
}

const char *unmatched_pattern(const struct host_item *item, const json_t *entry, const char *key)
{
    size_t number = host_item_number(item, VALUE_UNMATCHED);
    return number ? json_path_string(json_array_get(json_path_at(entry, key), number - 1)) : NULL;
}

bool is_out_of_range(const json_t *range, struct reading amount, uint64_t whole)
{
    struct range parsed;
    return amount.known && range && range_parse(json_path_string(range), &parsed) &&
           !range_has(parsed, (double)amount.value, (double)whole);
}

static bool has_enabled_rule(const struct policy *policy, enum source source)
{
    for (size_t i = 0; i < RULE_COUNT; i++)
        if (rules[i].read_by == source && policy_mode(policy, rules[i].name) != MODE_OFF)
            return true;
    return false;
}

static size_t judge_each(const struct judge_step *step)
{
    static void (*const judges[ITEM_COUNTER + 1])(const struct judge_step *,
                                                  const struct host_item *) = {
        [ITEM_MACHINE] = judge_machine, [ITEM_MEMORY] = judge_memory_controller,
        [ITEM_NVME] = judge_nvme,       [ITEM_SENSOR] = judge_sensor,
        [ITEM_MOUNT] = judge_mount,     [ITEM_FILE] = judge_file,
        [ITEM_PROCESS] = judge_process, [ITEM_COMMAND] = judge_command,
    };
    size_t count = 0;
    FOR_EACH_ITEM (item, step) {
        if (!judges[item->kind])
            continue;
        judges[item->kind](step, item);
        bool is_alarm = item->kind == ITEM_SENSOR && item->place[0];
        count += !is_alarm && (item->kind != ITEM_MACHINE || item->state == ITEM_READ);
    }
    return count;
}

void judge_host_items(const struct judge_step *step)
{
    static const struct {
        size_t (*judge)(const struct judge_step *step);
        const char *noun; /* what `judge` counts */
        enum coverage_state with_none;
    } sources[SOURCE_COUNT] = {
        [SOURCE_PCIE] = {judge_pcie, "device", COVERAGE_ABSENT},
        [SOURCE_NETWORK] = {judge_ports, "port", COVERAGE_ABSENT},
        [SOURCE_MEMORY] = {judge_each, "reading", COVERAGE_ABSENT},
        [SOURCE_DISKS] = {judge_each, "NVMe controller", COVERAGE_ABSENT},
        [SOURCE_SENSORS] = {judge_each, "monitor", COVERAGE_ABSENT},
        [SOURCE_MOUNTS] = {judge_each, "path", COVERAGE_UNUSED},
        [SOURCE_SERVICES] = {judge_each, "service", COVERAGE_UNUSED},
        [SOURCE_COMMANDS] = {judge_each, "command", COVERAGE_UNUSED},
    };
    enum source source = step->observation->source;
    const char *error = step->observation->items->error;
    if (!sources[source].judge)
        return;

    node_state_set_coverage(step->state, source, *error ? COVERAGE_BLIND : COVERAGE_OK,
                            span_of(error));
    reading_begin(step);
    if (!*error)
        reading_pass_all(step);
    size_t count = sources[source].judge(step);
    judge_counters(step);
    reading_end(step, *error);

    if (!has_enabled_rule(step->policy, source))
        node_state_set_coverage(step->state, source, COVERAGE_UNUSED, span_of(""));
    else if (step->state->sources[source].state != COVERAGE_BLIND)
        node_state_set_coverage(
            step->state, source, count ? COVERAGE_OK : sources[source].with_none,
            span_of(count
                        ? evidence_text("%zu %s%s", count, sources[source].noun, plural(count)).text
                        : ""));
}
