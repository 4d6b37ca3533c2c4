/* SPDX-License-Identifier: Apache-2.0 */
/* Memory and CPUs, NVMe controllers and hardware monitors. */
#include <inttypes.h>
#include <math.h>

#include "base/json_path.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/host/counters.h"
#include "judge/trend.h"

/* Less than any memory module, and more than a new kernel keeps for itself. */
#define MEMORY_SLACK (UINT64_C(4) << 30)

static const struct measure {
    enum setting_id expected;
    enum rule_id rule;
    enum part_value value, plus, whole; /* the last two may be 0 */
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

static void judge_stated(const struct fold *fold, const struct part *machine,
                         const struct measure *row)
{
    const char *key = settings_table[row->expected].key;
    const char *wanted = tree_string(expected_get(fold->policy->expected, row->expected));
    struct range range;
    if (!range_parse(wanted, &range))
        return;
    if (!part_get(machine, row->value).known) {
        fold_go_blind(fold, SOURCE_MEMORY, say("%s is set, and proc/ does not give it", key));
        return;
    }

    double amount = (double)(part_number(machine, row->value) + part_number(machine, row->plus));
    amount /= row->form == AS_LOAD ? 100 : 1;
    if (range_has(range, amount, row->whole ? (double)part_number(machine, row->whole) : amount))
        return;
    const char *name = strchr(key, '.') + 1;
    charge_shortfall(charge_make(fold, row->rule, row->rule == RULE_HOST_LIMIT ? name : "", NULL),
                     say("%s is %s; %s is %s", name,
                         row->form == AS_SIZE ? size_format(amount).text : say("%g", amount).text,
                         key, wanted));
}

/* Returns what the node has had. A virtual machine may be another size after a reboot. */
static uint64_t remember(const struct fold *fold, const struct part *machine, struct norm_name name,
                         enum part_value value, enum setting_id stated)
{
    const struct norm *norm = norm_find(fold, name);
    bool is_resized = norm && norm->boot != fold->state->boot && part_is(machine, VALUE_VIRTUAL);
    if (is_resized || expected_get(fold->policy->expected, stated))
        norm_forget(fold, name);
    return part_get(machine, value).known ? norm_raise(fold, name, part_number(machine, value)) : 0;
}

static void judge_machine(const struct fold *fold, const struct part *machine)
{
    for (size_t i = 0; i < ARRAY_LEN(measures); i++)
        judge_stated(fold, machine, &measures[i]);

    uint64_t memory = part_number(machine, VALUE_SIZE);
    uint64_t had =
        remember(fold, machine, norm_name("memory", "bytes"), VALUE_SIZE, SETTING_EXPECT_MEMORY);
    if (had - memory >= MEMORY_SLACK && had - memory > had / 100)
        charge_press(charge_make(fold, RULE_MEMORY_MISSING, "", NULL),
                     say("the node has %s; it has had %s", size_format((double)memory).text,
                         size_format((double)had).text));

    uint64_t threads = part_number(machine, VALUE_THREADS);
    struct norm_name name = norm_name("threads", part_is(machine, VALUE_SMT_OFF) ? "alone" : "all");
    had = remember(fold, machine, name, VALUE_THREADS, SETTING_EXPECT_THREADS);
    if (threads < had)
        charge_press(charge_make(fold, RULE_CPU_MISSING, "", NULL),
                     say("%" PRIu64 " CPUs are online; it has had %" PRIu64, threads, had));
}

static void judge_controller(const struct fold *fold, const struct part *controller)
{
    struct reading fatal = part_get(controller, VALUE_FATAL),
                   daily = part_get(controller, VALUE_DAILY);
    charge_count(charge_make(fold, RULE_MEMORY_UNCORRECTED, controller->name, NULL), fatal,
                 say("EDAC's ue_count is %" PRIu64, fatal.value));

    /* The average needs no earlier reading; but it includes errors that an operator has cleared. */
    struct charge charge = charge_make(fold, RULE_MEMORY_ERROR_RATE, controller->name, NULL);
    struct figures figures = policy_figures(fold->policy, charge.rule);
    charge_growth(charge, "corrected errors", part_get(controller, VALUE_CORRECTED));
    if (!trends_restarts(fold, &charge.key) &&
        (double)daily.value > figures.limit * fmax((double)DAY_MS / (double)figures.window_ms, 1))
        charge_press(charge, say("EDAC's ce_count has grown by %" PRIu64 " a day since the boot",
                                 daily.value));
}

size_t judge_memory(const struct fold *fold)
{
    size_t count = 0;
    FOR_EACH_PART (part, fold) {
        if (part->kind == PART_COUNTER)
            continue;
        (part->kind == PART_MACHINE ? judge_machine : judge_controller)(fold, part);
        count += part->state == PART_READ;
    }
    return count;
}

size_t judge_disks(const struct fold *fold)
{
    size_t count = 0;
    FOR_EACH_PART (controller, fold) {
        count += controller->kind == PART_NVME;
        if (controller->kind == PART_NVME && strcmp(controller->detail, "dead") == 0)
            charge_press(charge_make(fold, RULE_NVME_DEAD, controller->name, NULL),
                         say("the state of %s is dead", controller->name));
    }
    return count;
}

size_t judge_sensors(const struct fold *fold)
{
    size_t monitors = 0;
    FOR_EACH_PART (part, fold) {
        monitors += !part->place[0];
        if (part->place[0])
            charge_press(
                charge_make(fold, RULE_SENSOR_ALARM, part->name, NULL),
                say("%s is set%s%s", part->place, part->detail[0] ? ": " : "", part->detail));
    }
    return monitors;
}
