/* SPDX-License-Identifier: Apache-2.0 */
/* slurm_agent: the agent's part in Slurm: the node's drain, and the sweeps of its jobs. Each runs
 * on a thread of its own, so that neither a slow controller nor a stalled node delays the other, or
 * the judging. */
#pragma once

#include "agent/prober.h"
#include "show/metrics.h"
#include "slurm/drainer.h"

struct slurm_agent;

/* `changed` is called when a review is due. */
struct slurm_agent *slurm_agent_new(struct prober *prober, void (*changed)(void *context),
                                    void *context);

/* These accept NULL. slurm_agent_stop() tells of the episodes that are open, so settle once more
 * after it. */
void slurm_agent_stop(struct slurm_agent *slurm_agent);
void slurm_agent_free(struct slurm_agent *slurm_agent);
void slurm_agent_configure(struct slurm_agent *slurm_agent, bool new_state);
void slurm_agent_review(
    struct slurm_agent *slurm_agent); /* after each settling, and at least every second */
void slurm_agent_metrics(const struct slurm_agent *slurm_agent, double figures[FIGURE_COUNT]);

struct drainer *slurm_agent_drainer(struct slurm_agent *slurm_agent);
