/* SPDX-License-Identifier: Apache-2.0 */
/* device_count: compares the number of GPU devices that Kubernetes may give to pods with the GPUs
 * that are fit, for the rules kubernetes.overcount and kubernetes.undercount. */
#pragma once

#include "base/codec.h"
#include "judge/budget/removal.h"
#include "judge/step.h"

/* Stores the count. The agent sends one only when it differs from the stored one. */
void judge_device_count(const struct judge_step *step);

/* Call it at each tick, since the GPUs can change while the count stays the same. */
void device_count_tick(const struct judge_step *step);

/* The GPUs that our own readings show to be fit, whatever the vendor's plugin reports. */
gpu_set gpus_known_fit(const struct node_state *state);

void device_count_code(const struct codec *codec, struct device_count_seen *seen);
