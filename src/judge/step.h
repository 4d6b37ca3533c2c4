/* SPDX-License-Identifier: Apache-2.0 */
/* step: the context for judging one observation, and the functions that change a fault. */
#pragma once

#include "judge/judge.h"

struct judge_step {
    struct node_state *state;
    const struct policy *policy;
    const struct observation *observation;
    struct transitions *transitions;
};

struct evidence {
    char text[EVIDENCE_SIZE];
};

struct evidence evidence_text(const char *format, ...) PRINTF_LIKE(1);

/* Counts an event, and makes the fault active if the event is from this boot. The worse verdict is
 * kept, after the site's changes to the rule are applied. Returns the fault. Returns NULL if the
 * rule is off, if there is no room, or if the event cannot affect the fault: it is from an earlier
 * boot, or it is not unhealthy and the fault is on probation. */
struct fault *step_record(const struct judge_step *step, struct fault_key key,
                          struct verdict untuned, struct span evidence);

/* Applies the site's changes for the rule to a verdict. */
struct verdict step_tune(const struct judge_step *step, const char *rule, struct verdict verdict);

/* Replaces the verdict, even with a milder one. Exception: a finding that has taken a watched node
 * out is ended by a milder verdict, and is not changed by an unknown one. */
void step_set_verdict(const struct judge_step *step, struct fault *fault, struct verdict verdict);

/* Replaces the verdict, without that exception. */
void step_force_verdict(const struct judge_step *step, struct fault *fault, struct verdict verdict);

/* Call it when an active fault's cause has gone. A fault that has taken a watched node out starts
 * its probation. Any other becomes history. */
void step_end(const struct judge_step *step, struct fault *fault, enum ending ending);

/* Makes a fault history at once, unless it is already. */
void step_close(const struct judge_step *step, struct fault *fault, enum ending ending);

/* Updates every fault after the node's silences have changed. */
void step_apply_silences(const struct judge_step *step);

/* Finds a drill's fault if the observation is a drill, and a real fault otherwise. */
struct fault *step_find(const struct judge_step *step, struct fault_key key);

/* Whether step_find() would give an active fault. */
bool step_finds_active(const struct judge_step *step, struct fault_key key);
bool step_finds_confirmed(const struct judge_step *step, struct fault_key key); /* and active */

/* For a fault that counts only if it lasts, and has not lasted yet. Marks the verdict and the
 * evidence, and returns whether to report it. The agent does not, because it will soon read again.
 * Other callers do, because their next reading may be hours away or never come. */
bool step_report_unconfirmed(const struct judge_step *step, struct verdict *verdict,
                             struct evidence *evidence);

/* Makes a source blind. If it is already blind, the first cause is kept. */
void step_set_blind(const struct judge_step *step, enum source source, struct evidence cause);

/* Whether the observation is known to be later than the fault's last event. Only then may it end
 * the fault or lower its verdict, because logs can be reversed, overlapping or duplicated. */
bool step_comes_after(const struct judge_step *step, const struct fault *fault);

static inline bool step_is_current(const struct judge_step *step)
{
    return step->observation->boot >= step->state->boot;
}

static inline struct verdict rule_verdict(const struct rule *rule)
{
    return (struct verdict){rule->status, rule->remedy, rule->certain};
}
