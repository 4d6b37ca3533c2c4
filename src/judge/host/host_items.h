/* SPDX-License-Identifier: Apache-2.0 */
/* host_items: judges one source's reading of the rest of the node. A reading that was taken whole
 * passes every finding of its source that it does not raise or withhold. */
#pragma once

#include "config/range.h"
#include "judge/host/baseline.h"

void judge_parts(const struct fold *fold);

/* The rest is for the judges of each source, which follow. */

/* One thing that a rule may find. */
struct charge {
    const struct fold *fold;
    const struct rule *rule;
    struct fault_key key;
    struct verdict verdict;
};

/* `entry` is the settings' for it, whose status and remedy stand; or NULL. */
struct charge charge_make(const struct fold *fold, enum rule_id rule, const char *name,
                          const json_t *entry);

void charge_press(struct charge charge, struct sentence evidence);

/* For what is missing, and may only be late. While the node boots it is unknown. */
void charge_shortfall(struct charge charge, struct sentence evidence);

/* The same; but if `norm` shows that it was there in this boot, it must first stay away for the
 * rule's window, or the entry's. */
void charge_absence(struct charge charge, const json_t *entry, struct norm_name norm,
                    struct sentence evidence);

/* Presses it if the counter grows past the rule's limit within its window. */
void charge_growth(struct charge charge, const char *counter, struct reading count);

/* Whether an amount is outside a range of the settings, which may be NULL. */
bool is_outside(const json_t *range, struct reading amount, uint64_t whole);

/* Each returns how many things it has looked at. */
size_t judge_pcie(const struct fold *fold);
size_t judge_ports(const struct fold *fold);
size_t judge_memory(const struct fold *fold);
size_t judge_disks(const struct fold *fold);
size_t judge_sensors(const struct fold *fold);
size_t judge_mounts(const struct fold *fold);
size_t judge_services(const struct fold *fold);
size_t judge_commands(const struct fold *fold);

static inline bool fold_has_part(const struct fold *fold, const struct part *part)
{
    return part && part < fold->observation->parts->items + fold->observation->parts->count;
}

#define FOR_EACH_PART(item, fold)                                                                  \
    for (const struct part *(item) = (fold)->observation->parts->items; fold_has_part(fold, item); \
         (item)++)
