/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_poller: reads the GPU metrics every gpu.interval, through the probe and from the exporter if
 * there is one. It gives the chosen source's metrics to the judge, and adds up the usage of each
 * job and pod. */
#pragma once

#include <stdio.h>

#include "agent/prober.h"
#include "engine/actor.h"

struct gpu_poller;

struct gpu_poller *gpu_poller_new(struct actor_env env, struct prober *prober);

/* Closes the open usage records, so settle the monitor afterwards. */
void gpu_poller_stop(struct gpu_poller *poller);
void gpu_poller_free(struct gpu_poller *poller);

/* Call it when the monitor has new settings or a new state. Reads again at once. */
void gpu_poller_configure(struct gpu_poller *poller);

/* Call it at each tick. */
void gpu_poller_tick(struct gpu_poller *poller);

/* Whether the first scrape has neither succeeded nor failed yet. */
bool gpu_poller_awaits_exporter(const struct gpu_poller *poller);

/* Writes the profile's series, if the settings ask for them. */
void gpu_poller_export(const struct gpu_poller *poller, FILE *out);

/* Call it when every closed usage record is in the history. */
void gpu_poller_note_saved(struct gpu_poller *poller);

/* Answers the request "gpus". Under "usage" are the "open" and "unsaved" records, which the history
 * may lack. The caller owns the answer. */
json_t *gpu_poller_answer(const struct gpu_poller *poller);
