/* SPDX-License-Identifier: Apache-2.0 */
/* k8s_agent: the agent's part in Kubernetes. Each review reads the Node, takes the findings through
 * the budget, and hands the outcome to the marker and the proxy. */
#pragma once

#include "agent/prober.h"
#include "show/metrics.h"

struct k8s_agent;

/* Returns NULL if the settings ask for nothing in Kubernetes; the rest accept that. `changed` is
 * called when a review is due. */
struct k8s_agent *k8s_agent_new(struct prober *prober, void (*changed)(void *context),
                                void *context);
void k8s_agent_free(struct k8s_agent *k8s_agent);

/* The monitor has new settings, or with `new_state` another memory. */
void k8s_agent_configure(struct k8s_agent *k8s_agent, bool new_state);

/* Whether we are yet to hear of the Node, well or ill. */
bool k8s_agent_awaits_node(const struct k8s_agent *k8s_agent);

/* Tells the judge what the Node says. A review begins with this. */
void k8s_agent_read_node(struct k8s_agent *k8s_agent);

/* Call it after each settling, and at least every second. */
void k8s_agent_review(struct k8s_agent *k8s_agent);

void k8s_agent_metrics(const struct k8s_agent *k8s_agent, double figures[FIGURE_COUNT]);
