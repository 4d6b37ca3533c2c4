/* SPDX-License-Identifier: Apache-2.0 */
/* Finds faults from the kernel's error counters, which remain after the log lines are
 * overwritten. The part of a count that this boot's findings do not include is recorded as new
 * events. So a fault is counted once, whether or not its log line was read, and a cleared finding
 * stays cleared until the counter grows. */
#include <sys/param.h>

#include "catalog/hardware.h"
#include "config/tuning.h"
#include "judge/host/host_items.h"

static const struct counter_row {
    const char *type;
    enum rule_id rule;
    bool needs_lost_lines; /* stored on the disk, so it may come from another node */
    bool ends_at_zero;     /* it returns to zero when the fault is repaired */
} counter_rows[] = {
    {COUNTER_PCIE_FATAL, RULE_PCIE_FATAL},
    {COUNTER_OOPS, RULE_OOPS},
    {COUNTER_HARD_LOCKUP, RULE_HARD_LOCKUP},
    {COUNTER_SOFT_LOCKUP, RULE_SOFT_LOCKUP},
    {COUNTER_BAD_PAGE, RULE_BAD_PAGE},
    {COUNTER_MACHINE_CHECK, RULE_MCE_RECOVERED},
    {COUNTER_LUSTRE_BUG, RULE_LUSTRE_BUG},
    {COUNTER_RAID_DEGRADED, RULE_RAID_DEGRADED, .ends_at_zero = true},
    {COUNTER_RAID_FAILED, RULE_RAID_FAILED},
    {COUNTER_FS_ERROR, RULE_FS_ERROR, .needs_lost_lines = true},
    {COUNTER_FS_STOPPED, RULE_FS_STOPPED, .needs_lost_lines = true},
};

static uint64_t count_in_boot(const struct node_state *state, const struct fault *fault)
{
    return fault && !fault->key.drill && fault->boot == state->boot
               ? fault->count - MIN(fault->count, fault->earlier_count)
               : 0;
}

bool counters_use_fault(const struct node_state *state, const struct fault *fault)
{
    bool is_counted = fault_is_of(fault, RULE_MEMORY_UNCORRECTED);
    for (size_t i = 0; i < ARRAY_LEN(counter_rows); i++)
        is_counted |=
            fault_is_of(fault, counter_rows[i].rule) && !rules[counter_rows[i].rule].ends_after_ms;
    return is_counted && fault->boot == state->boot;
}

static struct baseline_name count_name(const struct candidate *candidate)
{
    return baseline_name("count", fault_key_id(&candidate->key).text);
}

/* Returns the count stored in this boot. The result is unknown if there is none. */
static struct reading last_count(const struct candidate *candidate)
{
    const struct baseline *baseline = baseline_find(candidate->step, count_name(candidate));
    return baseline && baseline->boot == candidate->step->state->boot
               ? (struct reading){true, baseline->value}
               : (struct reading){0};
}

/* Stores the count, and returns how many of its events are new. `elsewhere` is the number of events
 * that other findings already include. */
static uint64_t take_count(const struct candidate *candidate, uint64_t count, uint64_t elsewhere)
{
    const struct judge_step *step = candidate->step;
    struct reading was = last_count(candidate);
    int64_t ends_after_ms = candidate->rule->ends_after_ms;
    /* Do not store the count while the rule is off, so that it is new when the rule is turned
     * on. */
    bool is_on = policy_mode(step->policy, candidate->key.rule) != MODE_OFF;
    if ((count != was.value && is_on) || ends_after_ms)
        baseline_set(step, count_name(candidate), count);

    struct fault *own = step_find(step, candidate->key);
    if (own && count < was.value) /* the counter was reset */
        own->earlier_count = own->count - MIN(own->count, count);
    /* A fault that expires counts only if a recent earlier reading shows that it is new. */
    if (ends_after_ms && (!was.known || step->observation->gap_ms > ends_after_ms))
        return 0;
    return count - MIN(count, MAX(was.value, count_in_boot(step->state, own) + elsewhere));
}

static void record(const struct candidate *candidate, uint64_t count, const char *evidence)
{
    const struct judge_step *step = candidate->step;
    struct observation event = *step->observation;
    event.kind = OBSERVED_MESSAGE;
    event.count = count;
    if (count)
        step_record(&(struct judge_step){step->state, step->policy, &event, step->transitions},
                    candidate->key, candidate->verdict, span_of(evidence));
}

void candidate_count(struct candidate candidate, struct reading count, struct evidence evidence)
{
    if (count.known)
        record(&candidate, take_count(&candidate, count.value, 0), evidence.text);
}

static bool is_under_port(const struct fault *fault, const struct host_item *port)
{
    const char *pci = basename(fault->key.subject);
    return host_item_is(port, VALUE_FIRST_BUS) &&
           strncmp(pci, port->name, strcspn(port->name, ":") + 1) == 0 &&
           pci_bus_number(pci) >= host_item_number(port, VALUE_FIRST_BUS) &&
           pci_bus_number(pci) <= host_item_number(port, VALUE_LAST_BUS);
}

/* Returns how many of the counter's events other findings already include. A root port counts the
 * errors of all devices under it, but the log names the device. Uncorrected errors also set the
 * kernel's machine check flag. */
static uint64_t count_elsewhere(const struct node_state *state, enum rule_id rule,
                                const struct host_item *counter)
{
    uint64_t sum = 0;
    for (size_t i = 0; host_item_is(counter, VALUE_FATAL) && i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if ((rule == RULE_PCIE_FATAL && fault_is_of(fault, rule) &&
             is_under_port(fault, counter)) ||
            (rule == RULE_MCE_RECOVERED && (fault_is_of(fault, RULE_MCE_UNCORRECTED) ||
                                            fault_is_of(fault, RULE_MEMORY_UNCORRECTED))))
            sum += count_in_boot(state, fault);
    }
    return sum;
}

/* A fatal PCIe error does not expire while a device under its port is still turned off. */
static void update_port_cause(const struct judge_step *step, const struct host_item *port)
{
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        if (fault_is_of(fault, RULE_PCIE_FATAL) &&
            (is_under_port(fault, port) || strcmp(basename(fault->key.subject), port->name) == 0))
            fault->cause_remains = !host_item_is(port, VALUE_UP);
    }
}

static void judge_counter(const struct judge_step *step, const struct counter_row *row,
                          const struct host_item *counter)
{
    const struct source_state *log = &step->state->sources[SOURCE_KERNEL_LOG];
    struct candidate candidate = candidate_make(step, row->rule, counter->name, NULL);
    if (host_item_is(counter, VALUE_UP)) /* it works again, but no log line shows that */
        candidate.verdict = (struct verdict){STATUS_DEGRADED, REMEDY_INSPECT};
    uint64_t count = host_item_number(counter, VALUE_FATAL);
    struct fault *own = step_find(step, candidate.key);
    if (row->ends_at_zero && own && !count && last_count(&candidate).value)
        step_end(step, own, ENDING_READING);

    uint64_t unseen =
        take_count(&candidate, count, count_elsewhere(step->state, row->rule, counter));
    if (!row->needs_lost_lines || log->partial || log->state != COVERAGE_OK)
        record(&candidate, unseen, counter->detail);
    if (row->rule == RULE_PCIE_FATAL)
        update_port_cause(step, counter);
}

static bool is_mounted(const struct judge_step *step, const char *device)
{
    FOR_EACH_ITEM (item, step)
        if (strcmp(item->type, COUNTER_FS_MOUNTED) == 0 && strcmp(item->name, device) == 0)
            return true;
    return false;
}

/* Sets cause_remains, which stops a finding from expiring. A stopped filesystem does not expire
 * while it is mounted. A failed NIC that is not in the reading can expire: either it is a virtual
 * function, or it is gone and pcie.missing reports it. */
static void update_causes(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    for (size_t i = 0; !seen->items->error[0] && i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        const char *device = basename(fault->key.subject);
        if (seen->source == SOURCE_DISKS && fault_is_of(fault, RULE_FS_STOPPED))
            fault->cause_remains = is_mounted(step, device);
        if (seen->source == SOURCE_PCIE && fault_is_of(fault, RULE_NIC_FAILED))
            fault->cause_remains &= host_items_find(seen->items, ITEM_LINK, device) != NULL;
    }
}

void judge_counters(const struct judge_step *step)
{
    FOR_EACH_ITEM (item, step)
        for (size_t i = 0; item->kind == ITEM_COUNTER && i < ARRAY_LEN(counter_rows); i++)
            if (strcmp(item->type, counter_rows[i].type) == 0)
                judge_counter(step, &counter_rows[i], item);
    update_causes(step);
}
