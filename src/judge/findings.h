/* SPDX-License-Identifier: Apache-2.0 */
/* findings: turns a node's state into statuses, findings and a report. */
#pragma once

#include "config/policy.h"
#include "judge/state.h"

/* The worst status of the node's findings. It is at least unknown while a source is blind. */
enum status node_status(const struct node_state *state);
enum status node_status_without_drills(const struct node_state *state);
enum status gpu_status(const struct node_state *state, const struct gpu_state *gpu);

/* Borrows from the state and the policy. Release it with finding_clear(). */
struct finding finding_make(const struct node_state *state, const struct policy *policy,
                            const struct fault *fault);

/* *out borrows from the state and the policy. Release it with node_report_clear(). */
void node_report_make(const struct node_state *state, const struct policy *policy,
                      struct node_report *out);
