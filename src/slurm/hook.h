/* SPDX-License-Identifier: Apache-2.0 */
/* hook: what one of Slurm's hooks does where no agent runs: a check that remembers, and then the
 * drainer's errands, one after another. */
#pragma once

#include <jansson.h>

#include "config/run_config.h"

/* Without a memory no probation could ever pass, so a hook makes state_dir. */
void hook_make_state(const struct run_config *config);

/* Answers as drainer_answer() does, or with an error. The caller owns the answer.
 *
 * The health check asks the controller even if all is well, to find a mark that should be adopted
 * or lifted. The prolog does not, nor does it wait for a driver that is starting: by default srun
 * gives up on a launch after 20 s. */
json_t *hook_run(const struct run_config *config, bool is_prolog);
