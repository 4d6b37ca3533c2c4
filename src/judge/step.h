/* SPDX-License-Identifier: Apache-2.0 */
/* step: one step of the judge, and the only ways in which a step changes a fault. */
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

/* Counts a sighting, and makes the fault active if the sighting is of this boot. The gravest
 * verdict stands. Returns the fault; or NULL if the sighting has no bearing on its verdict, being
 * of an earlier boot, or if there was no room, or its rule is off. The site's changes to a rule
 * apply to every verdict that is given here. */
struct fault *step_record(const struct judge_step *step, struct fault_key key,
                          struct verdict untuned, struct span evidence);

/* What the site's changes to the rule make of a verdict. */
struct verdict step_tune(const struct judge_step *step, const char *rule, struct verdict verdict);

/* Replaces the verdict, whether the new one is graver or not. But a finding that has taken a
 * watched node out is only ended, and not by a verdict of unknown. */
void step_set_verdict(const struct judge_step *step, struct fault *fault, struct verdict verdict);

/* Replaces the verdict, whatever it was. */
void step_force_verdict(const struct judge_step *step, struct fault *fault, struct verdict verdict);

/* An active fault's cause has gone. One that has taken a watched node out starts its probation,
 * and any other is history. */
void step_end(const struct judge_step *step, struct fault *fault, enum ending ending);

/* Makes a fault history at once, unless it is already. */
void step_close(const struct judge_step *step, struct fault *fault, enum ending ending);

/* Brings every fault in line with the node's silences. */
void step_apply_silences(const struct judge_step *step);

/* Looks among drills if the observation is one, and among real faults otherwise. */
struct fault *step_find(const struct judge_step *step, struct fault_key key);

/* Whether step_find() would give an active fault. */
bool step_finds_active(const struct judge_step *step, struct fault_key key);
bool step_finds_confirmed(const struct judge_step *step, struct fault_key key); /* and active */

/* For a fault that must last, and has not yet: marks the verdict and the evidence, and returns
 * whether to report it. The agent does not, because it will soon read again. Anything else does,
 * because its next reading may be hours away or never come. */
bool step_report_unconfirmed(const struct judge_step *step, struct verdict *verdict,
                             struct evidence *evidence);

/* Makes a source blind. If it is already, the first cause stands. */
void step_set_blind(const struct judge_step *step, enum source source, struct evidence cause);

/* Whether the observation is known to be later than the fault's last sighting. Only then may it
 * end or soften the fault: logs come reversed, overlapping and told twice. */
bool step_comes_after(const struct judge_step *step, const struct fault *fault);

static inline bool step_is_current(const struct judge_step *step)
{
    return step->observation->boot >= step->state->boot;
}

static inline struct verdict rule_verdict(const struct rule *rule)
{
    return (struct verdict){rule->status, rule->remedy, rule->certain};
}
