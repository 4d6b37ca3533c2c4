/* SPDX-License-Identifier: Apache-2.0 */
/* slurm_agent: runs the drainer inside the agent. Its requests run on a thread, so that a slow
 * controller delays nothing else. */
#pragma once

#include "engine/actor.h"
#include "slurm/drainer.h"

struct slurm_agent;

struct slurm_agent *slurm_agent_new(struct actor_env env);

/* The functions below accept NULL. */
void slurm_agent_free(struct slurm_agent *agent);
struct drainer *slurm_agent_drainer(struct slurm_agent *agent);

/* Starts the drainer's next request. Call it after each monitor_settle(), and at least once a
 * second. */
void slurm_agent_review(struct slurm_agent *agent);
