/* SPDX-License-Identifier: Apache-2.0 */
/* runner: takes a node through the phases of a repair.
 *
 *   none -> waiting -> claiming -> (evicting) -> resetting or rebooting -> none
 *                   -> proving -> none
 *
 * The phase is in the judge's state, and is copied from there to the history and to the node's
 * mark. A step starts only when both show it, and only in the process that entered its phase. A
 * process that finds a step already begun waits for the command's exit file, or for the deadline.
 * So a crash never causes a step to run twice. */
#pragma once

#include "engine/actor.h"

struct repair_runner;

/* The state of the rest of the agent, where it affects a repair. */
struct repair_conditions {
    bool driver_is_closed; /* by every child of our own probe */
    bool history_is_failing;
    bool history_outlasts_boot;
};

/* `sync_history` gets env.context. It returns whether every event would survive a power cut, and
 * starts a sync if not. */
struct repair_runner *repair_runner_new(struct actor_env env, bool (*sync_history)(void *context));

/* Starts nothing more, and cancels a step that has not begun. Settle the monitor afterwards. */
void repair_runner_stop(struct repair_runner *runner);

/* Does not kill a command that is running. */
void repair_runner_free(struct repair_runner *runner);

/* Call it after each monitor_settle(), and at each tick. */
void repair_runner_review(struct repair_runner *runner, struct repair_conditions conditions);
