/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_poller: the agent's GPU metrics. It has them read each interval, by the probe and from any
 * exporter, hands the chosen source's to the judge, and keeps the accounts of the GPUs' holders. */
#pragma once

#include <stdio.h>

#include "agent/prober.h"

struct meter;

/* `changed` is called when there is news to settle. */
struct meter *meter_new(struct prober *prober, void (*changed)(void *context), void *context);

/* Closes the open accounts, so settle once more after it. */
void meter_stop(struct meter *meter);
void meter_free(struct meter *meter);

/* The keeper has new settings or another memory: reads again at once. */
void meter_take_up(struct meter *meter);

/* Call it at each tick. */
void meter_tick(struct meter *meter);

/* Whether the exporter is yet to answer, well or ill. */
bool meter_awaits_exporter(const struct meter *meter);

/* Writes the profile's series, if the settings ask for them. */
void meter_export(const struct meter *meter, FILE *out);

/* Every account that has ended is in the history now. */
void meter_note_saved(struct meter *meter);

/* Answers "gpus": the table, and under "usage" the accounts that the history may lack, which are
 * "open" or "unsaved". The caller owns it. */
json_t *meter_answer(const struct meter *meter);
