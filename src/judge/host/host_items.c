/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/host_items.h"

#include <inttypes.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/host/counters.h"
#include "judge/lifecycle.h"
#include "judge/reading.h"
#include "judge/trend.h"

struct charge charge_make(const struct fold *fold, enum rule_id rule, const char *name,
                          const json_t *entry)
{
    char subject[SUBJECT_SIZE];
    text_join_briefly(subject, sizeof subject, rules[rule].about, *name && *name != '/' ? "/" : "",
                      name);
    struct charge charge = {fold, &rules[rule], fault_key_make(rules[rule].name, subject, 0),
                            rule_verdict(&rules[rule])};
    if (tree_at(entry, "status"))
        charge.verdict.status = text_index(status_names, tree_text(entry, "status"));
    if (tree_at(entry, "remedy"))
        charge.verdict.remedy = text_index(remedy_names, tree_text(entry, "remedy"));
    return charge;
}

void charge_press(struct charge charge, struct sentence evidence)
{
    reading_withhold(charge.fold, charge.key); /* on probation, a milder verdict raises nothing */
    reading_raise(charge.fold, charge.key, charge.verdict, evidence);
}

void charge_shortfall(struct charge charge, struct sentence evidence)
{
    if (lifecycle_is_booting(charge.fold->state) && charge.verdict.status == STATUS_UNHEALTHY) {
        charge.verdict = (struct verdict){STATUS_UNKNOWN};
        evidence = say("the node may still be starting: %s", evidence.text);
    }
    charge_press(charge, evidence);
}

void charge_absence(struct charge charge, const json_t *entry, struct norm_name norm_name,
                    struct sentence evidence)
{
    const struct fold *fold = charge.fold;
    const struct norm *norm = norm_find(fold, norm_name);
    int64_t window_ms =
        entry_duration_ms(entry, "window", policy_figures(fold->policy, charge.rule).window_ms);
    bool was_here = norm && norm->boot == fold->state->boot;

    if (was_here && trend_hold(fold, trend_name(&charge.key, "")) < window_ms &&
        !fold_finds_active(fold, charge.key))
        reading_withhold(fold, charge.key);
    else
        charge_shortfall(charge, evidence);
}

void charge_growth(struct charge charge, const char *counter, struct reading count)
{
    struct figures figures = policy_figures(charge.fold->policy, charge.rule);
    if (!count.known || lifecycle_is_booting(charge.fold->state))
        return;
    struct reading growth =
        trend_grow(charge.fold, trend_counter_name(charge.fold, &charge.key, counter), count.value,
                   figures.window_ms);
    if (!growth.known)
        reading_withhold(charge.fold, charge.key);
    else if ((double)growth.value > figures.limit)
        charge_press(charge, say("%" PRIu64 " %s within %s, past the limit of %g", growth.value,
                                 counter, duration_format(figures.window_ms).text, figures.limit));
}

bool is_outside(const json_t *range, struct reading amount, uint64_t whole)
{
    struct range parsed;
    return amount.known && range && range_parse(tree_string(range), &parsed) &&
           !range_has(parsed, (double)amount.value, (double)whole);
}

static bool is_wanted(const struct policy *policy, enum source source)
{
    for (size_t i = 0; i < RULE_COUNT; i++)
        if (rules[i].read_by == source && policy_mode(policy, rules[i].name) != MODE_OFF)
            return true;
    return false;
}

void judge_parts(const struct fold *fold)
{
    static const struct {
        size_t (*judge)(const struct fold *fold);
        const char *thing; /* that it counts */
        enum coverage_state with_none;
    } sources[SOURCE_COUNT] = {
        [SOURCE_PCIE] = {judge_pcie, "device", COVERAGE_ABSENT},
        [SOURCE_NETWORK] = {judge_ports, "port", COVERAGE_ABSENT},
        [SOURCE_MEMORY] = {judge_memory, "reading", COVERAGE_ABSENT},
        [SOURCE_DISKS] = {judge_disks, "NVMe controller", COVERAGE_ABSENT},
        [SOURCE_SENSORS] = {judge_sensors, "monitor", COVERAGE_ABSENT},
        [SOURCE_MOUNTS] = {judge_mounts, "path", COVERAGE_UNUSED},
        [SOURCE_SERVICES] = {judge_services, "service", COVERAGE_UNUSED},
        [SOURCE_COMMANDS] = {judge_commands, "command", COVERAGE_UNUSED},
    };
    enum source source = fold->observation->source;
    const char *trouble = fold->observation->parts->trouble;
    if (!sources[source].judge)
        return;

    node_state_cover(fold->state, source, *trouble ? COVERAGE_BLIND : COVERAGE_OK,
                     span_of(trouble));
    reading_begin(fold);
    if (!*trouble)
        reading_pass_all(fold);
    size_t count = sources[source].judge(fold);
    judge_counters(fold);
    reading_end(fold, *trouble);

    if (!is_wanted(fold->policy, source))
        node_state_cover(fold->state, source, COVERAGE_UNUSED, span_of(""));
    else if (fold->state->sources[source].state != COVERAGE_BLIND)
        node_state_cover(
            fold->state, source, count ? COVERAGE_OK : sources[source].with_none,
            span_of(count ? say("%zu %s%s", count, sources[source].thing, plural(count)).text
                          : ""));
}
