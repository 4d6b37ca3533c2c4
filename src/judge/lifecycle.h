/* SPDX-License-Identifier: Apache-2.0 */
/* lifecycle: what time does to the findings of a watched node: probation, expiry and relapse. All
 * of it runs on the node's age, which follows the boot clock, so setting the date changes nothing.
 */
#pragma once

#include "base/clock.h"
#include "judge/step.h"

#define INFERRED_EXPIRY_MS DAY_MS
#define RELAPSE_WINDOW_MS (7 * DAY_MS)
enum {
    RELAPSES_MAX = 3
};

/* Call it before every observation. */
void lifecycle_advance(const struct judge_step *step);

/* Call it after one that can leave a source blind. */
void lifecycle_note_blindness(const struct judge_step *step);

void lifecycle_tick(const struct judge_step *step);

/* Whether INFERRED_EXPIRY_MS of clean time closes the fault. */
bool lifecycle_expires(const struct policy *policy, const struct fault *fault);

/* After a tick: how long until another could change anything, if nothing is seen meanwhile.
 * INT64_MAX for never. */
int64_t lifecycle_quiet_ms(const struct node_state *state, const struct policy *policy);

/* Starts the time in which a driver that is not up yet is no fault. It began `ago_ms` ago. */
void lifecycle_start_grace(const struct judge_step *step, int64_t ago_ms);

/* Starts the time in which a port, a mount or a service that is not up yet is no fault. */
void lifecycle_note_boot(const struct judge_step *step, struct reading since_boot_ms);

/* The probe is let go. A call that was stuck ends with it; the next one is timed afresh. */
void lifecycle_note_probe_stop(const struct judge_step *step);

/* How long this node's probation is, after its relapses. */
int64_t lifecycle_probation_ms(const struct node_state *state, const struct policy *policy);

/* Whether the sources that would show the fault again can see. */
bool lifecycle_can_detect(const struct node_state *state, const struct fault *fault);

/* Whether the fault is real, and keeps work off the node now. With no scheduler, to be unhealthy is
 * all the removal that there is. */
static inline bool lifecycle_takes_out(const struct policy *policy, const struct fault *fault)
{
    return fault_status(fault) == STATUS_UNHEALTHY && !fault->key.drill &&
           (fault_acts(fault) || !policy->budgeted);
}

/* Whether it has been clean for long enough to close. */
bool lifecycle_is_clean(const struct node_state *state, const struct policy *policy,
                        const struct fault *fault);

/* Whether it stays even then, for a proof or until a step of repair has ended. */
bool lifecycle_awaits_repair(const struct node_state *state, const struct policy *policy,
                             const struct fault *fault);

/* Whether a finding calls for the node's removal, silenced or not. Drills do not count. */
bool lifecycle_is_removed(const struct node_state *state);

static inline bool lifecycle_in_grace(const struct node_state *state)
{
    return state->watch.age_ms < state->watch.grace_until_ms;
}

static inline bool lifecycle_is_booting(const struct node_state *state)
{
    return state->watch.age_ms < state->watch.booting_until_ms;
}

static inline bool lifecycle_is_paused(const struct node_state *state)
{
    return state->watch.age_ms < state->watch.paused_until_ms;
}

/* Whether the probe must keep away from the driver. */
static inline bool lifecycle_stops_probe(const struct node_state *state)
{
    return lifecycle_is_paused(state) || state->watch.driver_work == DRIVER_CHANGING ||
           state->repair.phase == PHASE_RESETTING;
}

/* Whether a rule only describes what someone's work on the driver looks like. */
static inline bool lifecycle_ignores(const struct node_state *state, const struct rule *rule)
{
    return state->watch.driver_work != DRIVER_NO_WORK && rule->normal_in_upgrade;
}
