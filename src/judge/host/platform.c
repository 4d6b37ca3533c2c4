/* SPDX-License-Identifier: Apache-2.0 */
/* Judges memory, CPUs, NVMe controllers and hardware sensors. */
#include <inttypes.h>
#include <math.h>

#include "base/json_path.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/host/host_items.h"
#include "judge/reading.h"

/* Smaller than any memory module, and larger than the extra memory that a new kernel reserves. */
#define MEMORY_TOLERANCE (UINT64_C(4) << 30)

static const struct measure {
    enum setting_id expected;
    enum rule_id rule;
    enum host_item_value value, plus, whole; /* the last two may be 0 */
    enum {
        AS_COUNT,
        AS_SIZE,
        AS_LOAD
    } form;
} measures[] = {
    {SETTING_EXPECT_SOCKETS, RULE_CPU_MISSING, VALUE_SOCKETS},
    {SETTING_EXPECT_CORES, RULE_CPU_MISSING, VALUE_CORES},
    {SETTING_EXPECT_THREADS, RULE_CPU_MISSING, VALUE_THREADS},
    {SETTING_EXPECT_MEMORY, RULE_MEMORY_MISSING, VALUE_MEMORY, .form = AS_SIZE},
    {SETTING_EXPECT_SWAP, RULE_HOST_LIMIT, VALUE_SWAP, .whole = VALUE_MEMORY, .form = AS_SIZE},
    {SETTING_EXPECT_FREE_MEMORY, RULE_HOST_LIMIT, VALUE_FREE, .whole = VALUE_MEMORY,
     .form = AS_SIZE},
    {SETTING_EXPECT_FREE_SWAP, RULE_HOST_LIMIT, VALUE_FREE_SWAP, .whole = VALUE_SWAP,
     .form = AS_SIZE},
    {SETTING_EXPECT_FREE_TOTAL, RULE_HOST_LIMIT, VALUE_FREE, VALUE_FREE_SWAP, VALUE_MEMORY,
     AS_SIZE},
    {SETTING_EXPECT_LOAD1, RULE_HOST_LIMIT, VALUE_LOAD1, .whole = VALUE_THREADS, .form = AS_LOAD},
    {SETTING_EXPECT_LOAD5, RULE_HOST_LIMIT, VALUE_LOAD5, .whole = VALUE_THREADS, .form = AS_LOAD},
    {SETTING_EXPECT_LOAD15, RULE_HOST_LIMIT, VALUE_LOAD15, .whole = VALUE_THREADS, .form = AS_LOAD},
};

static void judge_expected(const struct judge_step *step, const struct host_item *machine,
                           const struct measure *row)
{
    const char *key = settings_table[row->expected].key;
    const char *wanted = json_path_string(expected_get(step->policy->expected, row->expected));
    struct range range;
    if (!range_parse(wanted, &range))
        return;
    if (!host_item_get(machine, row->value).known) {
        step_set_blind(step, SOURCE_MEMORY,
                       evidence_text("%s is set, but proc/ has no such value", key));
        return;
    }

    double amount =
        (double)(host_item_number(machine, row->value) + host_item_number(machine, row->plus));
    amount /= row->form == AS_LOAD ? 100 : 1;
    if (range_has(range, amount,
                  row->whole ? (double)host_item_number(machine, row->whole) : amount))
        return;
    const char *name = strchr(key, '.') + 1;
    candidate_missing(
        candidate_make(step, row->rule, row->rule == RULE_HOST_LIMIT ? name : "", NULL),
        evidence_text("%s is %s; %s is %s", name,
                      row->form == AS_SIZE ? size_format(amount).text
                                           : evidence_text("%g", amount).text,
                      key, wanted));
}

/* Returns the highest value seen. A virtual machine may be resized at a reboot, so its baseline
 * lasts for one boot only. */
static uint64_t update_baseline(const struct judge_step *step, const struct host_item *machine,
                                struct baseline_name name, enum host_item_value value,
                                enum setting_id expected)
{
    const struct baseline *baseline = baseline_find(step, name);
    bool is_resized =
        baseline && baseline->boot != step->state->boot && host_item_is(machine, VALUE_VIRTUAL);
    if (is_resized || expected_get(step->policy->expected, expected))
        baseline_forget(step, name);
    return host_item_get(machine, value).known
               ? baseline_raise(step, name, host_item_number(machine, value))
               : 0;
}

void judge_machine(const struct judge_step *step, const struct host_item *machine)
{
    for (size_t i = 0; i < ARRAY_LEN(measures); i++)
        judge_expected(step, machine, &measures[i]);

    uint64_t memory = host_item_number(machine, VALUE_SIZE);
    uint64_t had = update_baseline(step, machine, baseline_name("memory", "bytes"), VALUE_SIZE,
                                   SETTING_EXPECT_MEMORY);
    if (had - memory >= MEMORY_TOLERANCE && had - memory > had / 100)
        candidate_raise(candidate_make(step, RULE_MEMORY_MISSING, "", NULL),
                        evidence_text("the node has %s; it has had %s",
                                      size_format((double)memory).text,
                                      size_format((double)had).text));

    uint64_t threads = host_item_number(machine, VALUE_THREADS);
    struct baseline_name name =
        baseline_name("threads", host_item_is(machine, VALUE_SMT_OFF) ? "alone" : "all");
    had = update_baseline(step, machine, name, VALUE_THREADS, SETTING_EXPECT_THREADS);
    if (threads < had)
        candidate_raise(
            candidate_make(step, RULE_CPU_MISSING, "", NULL),
            evidence_text("%" PRIu64 " CPUs are online; it has had %" PRIu64, threads, had));
}

void judge_memory_controller(const struct judge_step *step, const struct host_item *controller)
{
    struct reading fatal = host_item_get(controller, VALUE_FATAL),
                   daily = host_item_get(controller, VALUE_DAILY);
    candidate_count(candidate_make(step, RULE_MEMORY_UNCORRECTED, controller->name, NULL), fatal,
                    evidence_text("EDAC's ue_count is %" PRIu64, fatal.value));

    /* The daily average needs no earlier reading, but it includes errors that an operator has
     * cleared. */
    struct candidate candidate =
        candidate_make(step, RULE_MEMORY_ERROR_RATE, controller->name, NULL);
    struct limits limits = policy_limits(step->policy, candidate.rule);
    candidate_growth(candidate, "corrected errors", host_item_get(controller, VALUE_CORRECTED));
    if (!trends_restarts(step, &candidate.key) &&
        (double)daily.value > limits.limit * fmax((double)DAY_MS / (double)limits.window_ms, 1))
        candidate_raise(candidate, evidence_text("EDAC's ce_count has grown by %" PRIu64
                                                 " a day since the boot",
                                                 daily.value));
}

void judge_nvme(const struct judge_step *step, const struct host_item *controller)
{
    if (strcmp(controller->detail, "dead") == 0)
        candidate_raise(candidate_make(step, RULE_NVME_DEAD, controller->name, NULL),
                        evidence_text("the state of %s is dead", controller->name));
}

/* An item with no place is a monitor, and not one of its alarms. */
void judge_sensor(const struct judge_step *step, const struct host_item *item)
{
    if (item->place[0])
        candidate_raise(
            candidate_make(step, RULE_SENSOR_ALARM, item->name, NULL),
            evidence_text("%s is set%s%s", item->place, item->detail[0] ? ": " : "", item->detail));
}
