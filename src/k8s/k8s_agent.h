/* SPDX-License-Identifier: Apache-2.0 */
/* k8s_agent: the agent's side of Kubernetes. Each review reads the Node, asks the budget about the
 * findings, and gives the result to the node writer and to the device plugin's proxy. */
#pragma once

#include "engine/actor.h"
#include "show/metrics.h"

struct k8s_agent;

/* Returns NULL if the settings turn on nothing in Kubernetes. The other functions accept NULL. */
struct k8s_agent *k8s_agent_new(struct actor_env env);
void k8s_agent_free(struct k8s_agent *k8s);

/* Call it when the monitor has new settings, or a `new_state`. */
void k8s_agent_configure(struct k8s_agent *k8s, bool new_state);

/* Whether the first read of the Node has neither succeeded nor failed yet. */
bool k8s_agent_awaits_node(const struct k8s_agent *k8s);

/* Gives the Node's marks and labels to the judge. Each review also does this. */
void k8s_agent_read_node(struct k8s_agent *k8s);

/* Call it after each monitor_settle(), and at least once a second. */
void k8s_agent_review(struct k8s_agent *k8s);

void k8s_agent_metrics(const struct k8s_agent *k8s, double figures[FIGURE_COUNT]);
