/* SPDX-License-Identifier: Apache-2.0 */
/* hook: the work of a Slurm hook on a node with no agent. It runs a check with saved state, and
 * then the drainer's requests, one after another. */
#pragma once

#include <jansson.h>

#include "config/run_config.h"

/* Creates state_dir. Without saved state, a probation would never end. */
void hook_make_state(const struct run_config *config);

/* Returns the result of drainer_answer(), or an error object. The caller owns it.
 *
 * The health hook always asks the controller, to find a mark that it should adopt or remove. The
 * prolog asks only if it may refuse the job, and does not wait for a driver that is starting,
 * because by default srun gives up on a launch after 20 s. */
json_t *hook_run(const struct run_config *config, bool is_prolog);
