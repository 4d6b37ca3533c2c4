/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_poller: the agent's GPU metrics. It has them read each interval, by the probe and from any
 * exporter, hands the chosen source's to the judge, and keeps the accounts of the GPUs' holders. */
#pragma once

#include <stdio.h>

#include "agent/prober.h"

struct gpu_poller;

/* `changed` is called when there is news to settle. */
struct gpu_poller *gpu_poller_new(const struct loop *loop, struct monitor *monitor,
                                  struct prober *prober, void (*changed)(void *context),
                                  void *context);

/* Closes the open accounts, so settle once more after it. */
void gpu_poller_stop(struct gpu_poller *gpu_poller);
void gpu_poller_free(struct gpu_poller *gpu_poller);

/* The monitor has new settings or another memory: reads again at once. */
void gpu_poller_configure(struct gpu_poller *gpu_poller);

/* Call it at each tick. */
void gpu_poller_tick(struct gpu_poller *gpu_poller);

/* Whether the exporter is yet to answer, well or ill. */
bool gpu_poller_awaits_exporter(const struct gpu_poller *gpu_poller);

/* Writes the profile's series, if the settings ask for them. */
void gpu_poller_export(const struct gpu_poller *gpu_poller, FILE *out);

/* Every account that has ended is in the history now. */
void gpu_poller_note_saved(struct gpu_poller *gpu_poller);

/* Answers "gpus": the table, and under "usage" the accounts that the history may lack, which are
 * "open" or "unsaved". The caller owns it. */
json_t *gpu_poller_answer(const struct gpu_poller *gpu_poller);
