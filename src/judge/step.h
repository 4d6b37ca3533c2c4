/* SPDX-License-Identifier: Apache-2.0 */
/* step: one step of the judge, and the only ways in which a step changes a fault. */
#pragma once

#include "judge/judge.h"

struct fold {
    struct node_state *state;
    const struct policy *policy;
    const struct observation *observation;
    struct transitions *transitions;
};

struct sentence {
    char text[EVIDENCE_SIZE];
};

struct sentence say(const char *format, ...) PRINTF_LIKE(1);

/* Counts a sighting, and makes the fault active if the sighting is of this boot. The gravest
 * verdict stands. Returns the fault; or NULL if the sighting has no bearing on its verdict, being
 * of an earlier boot, or if there was no room, or its rule is off. The site's changes to a rule
 * apply to every verdict that is given here. */
struct fault *fold_record(const struct fold *fold, struct fault_key key, struct verdict untuned,
                          struct span evidence);

/* What the site's changes to the rule make of a verdict. */
struct verdict fold_tune(const struct fold *fold, const char *rule, struct verdict verdict);

/* Replaces the verdict, whether the new one is graver or not. But a finding that has taken a
 * watched node out is only ended, and not by a verdict of unknown. */
void fold_set_verdict(const struct fold *fold, struct fault *fault, struct verdict verdict);

/* Replaces the verdict, whatever it was. */
void fold_overrule(const struct fold *fold, struct fault *fault, struct verdict verdict);

/* An active fault's cause has gone. One that has taken a watched node out starts its probation,
 * and any other is history. */
void fold_end(const struct fold *fold, struct fault *fault, enum ending ending);

/* Makes a fault history at once, unless it is already. */
void fold_close(const struct fold *fold, struct fault *fault, enum ending ending);

/* Brings every fault in line with the node's silences. */
void fold_apply_silences(const struct fold *fold);

/* Looks among drills if the observation is one, and among real faults otherwise. */
struct fault *fold_find(const struct fold *fold, struct fault_key key);

/* Whether fold_find() would give an active fault. */
bool fold_finds_active(const struct fold *fold, struct fault_key key);

/* Makes a source blind. If it is already, the first cause stands. */
void fold_go_blind(const struct fold *fold, enum source source, struct sentence cause);

/* Whether the observation is known to be later than the fault's last sighting. Only then may it
 * end or soften the fault: logs come reversed, overlapping and told twice. */
bool fold_comes_after(const struct fold *fold, const struct fault *fault);

static inline bool fold_is_current(const struct fold *fold)
{
    return fold->observation->boot >= fold->state->boot;
}

static inline struct verdict rule_verdict(const struct rule *rule)
{
    return (struct verdict){rule->status, rule->remedy, rule->certain};
}
