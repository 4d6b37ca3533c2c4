/* SPDX-License-Identifier: Apache-2.0 */
/* repair_runner: takes a node through its repair.
 *
 *   none -> waiting -> claiming -> (evicting) -> resetting or rebooting -> none
 *                   -> proving -> none
 *
 * The phase is in the judge's state, and from there reaches the history and the node's mark. A step
 * is taken only once both show it, and only by the process that entered its phase: one that finds
 * it under way waits for the command's receipt, or its deadline. So no crash has a step taken
 * twice. */
#pragma once

#include "agent/prober.h"
#include "agent/save_timer.h"

struct repair_runner;

/* `changed` is called when a review is due. */
struct repair_runner *repair_runner_new(struct prober *prober, struct save_timer *save_timer,
                                        void (*changed)(void *context), void *context);

/* Starts nothing more, and withdraws a step that it has not yet taken. Settle once more after it.
 */
void repair_runner_stop(struct repair_runner *runner);

/* A command that is running is left to end. */
void repair_runner_free(struct repair_runner *runner);

/* Call it after each settling, and at each tick. */
void repair_runner_review(struct repair_runner *runner);
