/* SPDX-License-Identifier: Apache-2.0 */
/* lifecycle: probation, expiry and relapse of the findings of a watched node. All timers use the
 * node's age, which follows the boot clock, so setting the date does not affect them. */
#pragma once

#include "base/clock.h"
#include "judge/step.h"

#define INFERRED_EXPIRY_MS DAY_MS
#define RELAPSE_WINDOW_MS (7 * DAY_MS)
enum {
    RELAPSES_MAX = 3
};

/* Updates the node's age. Call it before every observation. */
void lifecycle_advance(const struct judge_step *step);

/* Call it after an observation that can make a source blind. */
void lifecycle_note_blindness(const struct judge_step *step);

void lifecycle_tick(const struct judge_step *step);

/* Whether INFERRED_EXPIRY_MS of clean time closes the fault. */
bool lifecycle_expires(const struct policy *policy, const struct fault *fault);

/* Call it after a tick. Returns how long it is until a tick could change anything, if there is no
 * other observation; or INT64_MAX for never. */
int64_t lifecycle_quiet_ms(const struct node_state *state, const struct policy *policy);

/* Starts the grace period, in which a driver that is not ready is no fault, from `ago_ms` ago. */
void lifecycle_start_grace(const struct judge_step *step, int64_t ago_ms);

/* Starts the time after boot in which a port, mount or service that is not ready is no fault. */
void lifecycle_note_boot(const struct judge_step *step, struct reading since_boot_ms);

/* Call it when the probe is stopped. Its unknown findings end, so a stuck call is timed anew. */
void lifecycle_note_probe_stop(const struct judge_step *step);

/* The length of this node's probation, which doubles with each relapse. */
int64_t lifecycle_probation_ms(const struct node_state *state, const struct policy *policy);

/* Whether the sources that would report the fault again are working. */
bool lifecycle_can_detect(const struct node_state *state, const struct fault *fault);

/* Whether the fault is real and keeps work off the node now. Without a scheduler there is no
 * budget, so every unhealthy fault counts. */
static inline bool lifecycle_takes_out(const struct policy *policy, const struct fault *fault)
{
    return fault_status(fault) == STATUS_UNHEALTHY && !fault->key.drill &&
           (fault_acts(fault) || !policy->budgeted);
}

/* Whether that is true of any fault. */
bool lifecycle_is_out(const struct node_state *state, const struct policy *policy);

/* Whether the fault has been absent for long enough to close. */
bool lifecycle_is_clean(const struct node_state *state, const struct policy *policy,
                        const struct fault *fault);

/* Whether the fault must stay open until the proof passes or a repair step ends. */
bool lifecycle_awaits_repair(const struct node_state *state, const struct policy *policy,
                             const struct fault *fault);

/* Whether any finding is unhealthy, even a silenced one. Drills do not count. */
bool lifecycle_has_unhealthy(const struct node_state *state);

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

/* Whether the probe must not use the driver now. */
static inline bool lifecycle_stops_probe(const struct node_state *state)
{
    return lifecycle_is_paused(state) || state->watch.driver_work == DRIVER_CHANGING ||
           state->repair.phase == PHASE_RESETTING;
}

/* Whether to ignore the rule because the driver is being installed or changed. */
static inline bool lifecycle_ignores(const struct node_state *state, const struct rule *rule)
{
    return state->watch.driver_work != DRIVER_NO_WORK && rule->normal_in_upgrade;
}
