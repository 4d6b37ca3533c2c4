/* SPDX-License-Identifier: Apache-2.0 */
/* slurm_agent: the agent's part in Slurm: the node's drain, and the sweeps of its jobs. Each runs
 * on a thread of its own, so that neither a slow controller nor a stalled node delays the other, or
 * the judging. */
#pragma once

#include "agent/prober.h"
#include "show/metrics.h"
#include "slurm/drainer.h"

struct batch;

/* `changed` is called when a review is due. */
struct batch *batch_new(struct prober *prober, void (*changed)(void *context), void *context);

/* These accept NULL. batch_stop() tells of the episodes that are open, so settle once more after
 * it. */
void batch_stop(struct batch *batch);
void batch_free(struct batch *batch);
void batch_take_up(struct batch *batch, bool new_state);
void batch_review(struct batch *batch); /* after each settling, and at least every second */
void batch_give_figures(const struct batch *batch, double figures[FIGURE_COUNT]);

struct drainer *batch_drainer(struct batch *batch);
