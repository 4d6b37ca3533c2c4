/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/counters.h"

#include <sys/param.h>

#include "base/text.h"
#include "catalog/hardware.h"
#include "config/tuning.h"

static const struct counter_row {
    const char *type;
    enum rule_id rule;
    bool needs_lost_lines; /* it is kept on a disk, so another node may have raised it */
    bool ends_at_zero;     /* it falls when the fault is mended */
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

bool counters_need(const struct node_state *state, const struct fault *fault)
{
    bool is_counted = fault_is_of(fault, RULE_MEMORY_UNCORRECTED);
    for (size_t i = 0; i < ARRAY_LEN(counter_rows); i++)
        is_counted |=
            fault_is_of(fault, counter_rows[i].rule) && !rules[counter_rows[i].rule].fades_ms;
    return is_counted && fault->boot == state->boot;
}

static struct norm_name count_name(const struct charge *charge)
{
    return norm_name("count", fault_key_id(&charge->key).text);
}

/* Unknown if none has been noted in this boot. */
static struct reading last_count(const struct charge *charge)
{
    const struct norm *norm = norm_find(charge->fold, count_name(charge));
    return norm && norm->boot == charge->fold->state->boot ? (struct reading){true, norm->value}
                                                           : (struct reading){0};
}

/* Notes the count, and returns how much of it is new. `elsewhere` is how much other findings than
 * the charge's own account for. */
static uint64_t take_count(const struct charge *charge, uint64_t count, uint64_t elsewhere)
{
    const struct fold *fold = charge->fold;
    struct reading was = last_count(charge);
    int64_t fades_ms = charge->rule->fades_ms;
    /* A count that is not noted while its rule is off is new when the rule is turned on. */
    bool is_on = policy_mode(fold->policy, charge->key.rule) != MODE_OFF;
    if ((count != was.value && is_on) || fades_ms)
        norm_set(fold, count_name(charge), count);

    struct fault *own = fold_find(fold, charge->key);
    if (own && count < was.value) /* the counter was reset */
        own->earlier_count = own->count - MIN(own->count, count);
    /* A fault that fades matters only if it is recent, which takes an earlier reading to show. */
    if (fades_ms && (!was.known || fold->observation->gap_ms > fades_ms))
        return 0;
    return count - MIN(count, MAX(was.value, count_in_boot(fold->state, own) + elsewhere));
}

static void record(const struct charge *charge, uint64_t count, const char *evidence)
{
    const struct fold *fold = charge->fold;
    struct observation event = *fold->observation;
    event.kind = OBSERVED_MESSAGE;
    event.count = count;
    if (count)
        fold_record(&(struct fold){fold->state, fold->policy, &event, fold->transitions},
                    charge->key, charge->verdict, span_of(evidence));
}

void charge_count(struct charge charge, struct reading count, struct sentence evidence)
{
    if (count.known)
        record(&charge, take_count(&charge, count.value, 0), evidence.text);
}

static bool is_under_port(const struct fault *fault, const struct part *port)
{
    const char *pci = basename(fault->key.subject);
    return part_is(port, VALUE_FIRST_BUS) &&
           strncmp(pci, port->name, strcspn(port->name, ":") + 1) == 0 &&
           pci_bus_number(pci) >= part_number(port, VALUE_FIRST_BUS) &&
           pci_bus_number(pci) <= part_number(port, VALUE_LAST_BUS);
}

/* A root port counts the errors of all that is under it, where the log names the device. The flag
 * for a machine check is also set by those that the log shows to be worse. */
static uint64_t count_elsewhere(const struct node_state *state, enum rule_id rule,
                                const struct part *counter)
{
    uint64_t sum = 0;
    for (size_t i = 0; part_is(counter, VALUE_FATAL) && i < state->fault_count; i++) {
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
static void note_port(const struct fold *fold, const struct part *port)
{
    for (size_t i = 0; i < fold->state->fault_count; i++) {
        struct fault *fault = fold->state->faults[i];
        if (fault_is_of(fault, RULE_PCIE_FATAL) &&
            (is_under_port(fault, port) || strcmp(basename(fault->key.subject), port->name) == 0))
            fault->cause_remains = !part_is(port, VALUE_UP);
    }
}

static void judge_counter(const struct fold *fold, const struct counter_row *row,
                          const struct part *counter)
{
    const struct source_state *log = &fold->state->sources[SOURCE_KERNEL_LOG];
    struct charge charge = charge_make(fold, row->rule, counter->name, NULL);
    if (part_is(counter, VALUE_UP)) /* it works again, though no line is left to say so */
        charge.verdict = (struct verdict){STATUS_DEGRADED, REMEDY_INSPECT};
    uint64_t count = part_number(counter, VALUE_FATAL);
    struct fault *own = fold_find(fold, charge.key);
    if (row->ends_at_zero && own && !count && last_count(&charge).value)
        fold_end(fold, own, ENDING_READING);

    uint64_t unseen = take_count(&charge, count, count_elsewhere(fold->state, row->rule, counter));
    if (!row->needs_lost_lines || log->partial || log->state != COVERAGE_OK)
        record(&charge, unseen, counter->detail);
    if (row->rule == RULE_PCIE_FATAL)
        note_port(fold, counter);
}

static bool is_mounted(const struct fold *fold, const char *device)
{
    FOR_EACH_PART (part, fold)
        if (strcmp(part->type, COUNTER_FS_MOUNTED) == 0 && strcmp(part->name, device) == 0)
            return true;
    return false;
}

/* A filesystem that has stopped does not expire while it is still mounted. An adapter that the
 * reading lacks does: it is a virtual function, or has gone and is left to pcie.missing. */
static void note_what_is_present(const struct fold *fold)
{
    const struct observation *seen = fold->observation;
    for (size_t i = 0; !seen->parts->trouble[0] && i < fold->state->fault_count; i++) {
        struct fault *fault = fold->state->faults[i];
        const char *device = basename(fault->key.subject);
        if (seen->source == SOURCE_DISKS && fault_is_of(fault, RULE_FS_STOPPED))
            fault->cause_remains = is_mounted(fold, device);
        if (seen->source == SOURCE_PCIE && fault_is_of(fault, RULE_NIC_FAILED))
            fault->cause_remains &= parts_find(seen->parts, PART_LINK, device) != NULL;
    }
}

void judge_counters(const struct fold *fold)
{
    FOR_EACH_PART (part, fold)
        for (size_t i = 0; part->kind == PART_COUNTER && i < ARRAY_LEN(counter_rows); i++)
            if (strcmp(part->type, counter_rows[i].type) == 0)
                judge_counter(fold, &counter_rows[i], part);
    note_what_is_present(fold);
}
