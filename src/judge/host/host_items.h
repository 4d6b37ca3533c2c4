/* SPDX-License-Identifier: Apache-2.0 */
/* host_items: judges one source's reading of the host (everything but the GPUs). After a complete
 * reading, each finding of that source passes unless it was raised or withheld. */
#pragma once

#include "config/range.h"
#include "judge/host/baseline.h"

void judge_host_items(const struct judge_step *step);

/* Whether a counter is compared with this fault. Such a fault must be kept after it has ended. */
bool counters_use_fault(const struct node_state *state, const struct fault *fault);

/* The declarations below are for the files that judge each source. */

/* A finding that a rule may raise. */
struct candidate {
    const struct judge_step *step;
    const struct rule *rule;
    struct fault_key key;
    struct verdict verdict;
};

/* `entry` is from the settings, or NULL. Its status and remedy replace the rule's. */
struct candidate candidate_make(const struct judge_step *step, enum rule_id rule, const char *name,
                                const json_t *entry);

void candidate_raise(struct candidate candidate, struct evidence evidence);

/* Raises a finding for something that is missing. While the node boots, the thing may only be late,
 * so `unhealthy` becomes `unknown`. */
void candidate_missing(struct candidate candidate, struct evidence evidence);

/* Like candidate_missing(). But if `baseline` shows that the thing was present in this boot, it
 * must first be missing for the entry's window, or else the rule's. */
void candidate_lost(struct candidate candidate, const json_t *entry, struct baseline_name baseline,
                    struct evidence evidence);

/* Raises the finding if the counter grows by more than the rule's limit within its window. */
void candidate_growth(struct candidate candidate, const char *counter, struct reading count);

/* Records the new events in `count`, which is a counter of the candidate's own fault. */
void candidate_count(struct candidate candidate, struct reading count, struct evidence evidence);

/* Returns the first pattern under the entry's `key` that the item does not match, or NULL. */
const char *unmatched_pattern(const struct host_item *item, const json_t *entry, const char *key);

/* `range` is a value from the settings. Returns false if it is NULL or the amount is unknown. */
bool is_out_of_range(const json_t *range, struct reading amount, uint64_t whole);

/* Judges the ITEM_COUNTER items, and updates whether the causes of earlier findings remain. */
void judge_counters(const struct judge_step *step);

/* Each returns the number of things that it checked. */
size_t judge_pcie(const struct judge_step *step);
size_t judge_ports(const struct judge_step *step);

/* The other items are judged one at a time. */
void judge_machine(const struct judge_step *step, const struct host_item *machine);
void judge_memory_controller(const struct judge_step *step, const struct host_item *controller);
void judge_nvme(const struct judge_step *step, const struct host_item *controller);
void judge_sensor(const struct judge_step *step, const struct host_item *item);
void judge_mount(const struct judge_step *step, const struct host_item *mount);
void judge_file(const struct judge_step *step, const struct host_item *file);
void judge_process(const struct judge_step *step, const struct host_item *process);
void judge_command(const struct judge_step *step, const struct host_item *command);

static inline bool step_has_item(const struct judge_step *step, const struct host_item *item)
{
    return item && item < step->observation->items->items + step->observation->items->count;
}

#define FOR_EACH_ITEM(item, step)                                            \
    for (const struct host_item *(item) = (step)->observation->items->items; \
         step_has_item(step, item); (item)++)
