/* SPDX-License-Identifier: Apache-2.0 */
/* job_agent: checks the node's Slurm jobs every jobs.interval. Each check runs on a thread, so that
 * a stalled filesystem delays nothing else. */
#pragma once

#include "engine/actor.h"
#include "show/metrics.h"

struct job_agent;

/* Returns NULL unless slurm.enabled is set. The other functions accept NULL. */
struct job_agent *job_agent_new(struct actor_env env);
void job_agent_free(struct job_agent *agent);

/* Call it when the monitor has new settings or a new state. */
void job_agent_configure(struct job_agent *agent);

/* Starts a check if one is due. Call it at least once a second. */
void job_agent_review(struct job_agent *agent);

/* A check that has not begun to act never does. One that has is given a moment to end, so that its
 * actions are recorded: settle the monitor afterwards. Open stalls stay open for the next run. */
void job_agent_stop(struct job_agent *agent);

void job_agent_metrics(const struct job_agent *agent, double figures[FIGURE_COUNT]);
