/* SPDX-License-Identifier: Apache-2.0 */
/* host_items: judges one source's reading of the rest of the node. A reading that was taken whole
 * passes every finding of its source that it does not raise or withhold. */
#pragma once

#include "config/range.h"
#include "judge/host/baseline.h"

void judge_host_items(const struct judge_step *step);

/* The rest is for the judges of each source, which follow. */

/* One thing that a rule may find. */
struct candidate {
    const struct judge_step *step;
    const struct rule *rule;
    struct fault_key key;
    struct verdict verdict;
};

/* `entry` is the settings' for it, whose status and remedy stand; or NULL. */
struct candidate candidate_make(const struct judge_step *step, enum rule_id rule, const char *name,
                                const json_t *entry);

void candidate_raise(struct candidate candidate, struct evidence evidence);

/* For what is missing, and may only be late. While the node boots it is unknown. */
void candidate_missing(struct candidate candidate, struct evidence evidence);

/* The same; but if `baseline` shows that it was there in this boot, it must first stay away for the
 * rule's window, or the entry's. */
void candidate_lost(struct candidate candidate, const json_t *entry, struct baseline_name baseline,
                    struct evidence evidence);

/* Presses it if the counter grows past the rule's limit within its window. */
void candidate_growth(struct candidate candidate, const char *counter, struct reading count);

/* Whether an amount is outside a range of the settings, which may be NULL. */
bool is_outside(const json_t *range, struct reading amount, uint64_t whole);

/* Each returns how many things it has looked at. */
size_t judge_pcie(const struct judge_step *step);
size_t judge_ports(const struct judge_step *step);
size_t judge_memory(const struct judge_step *step);
size_t judge_disks(const struct judge_step *step);
size_t judge_sensors(const struct judge_step *step);
size_t judge_mounts(const struct judge_step *step);
size_t judge_services(const struct judge_step *step);
size_t judge_commands(const struct judge_step *step);

static inline bool step_has_item(const struct judge_step *step, const struct host_item *item)
{
    return item && item < step->observation->items->items + step->observation->items->count;
}

#define FOR_EACH_ITEM(item, step)                                            \
    for (const struct host_item *(item) = (step)->observation->items->items; \
         step_has_item(step, item); (item)++)
