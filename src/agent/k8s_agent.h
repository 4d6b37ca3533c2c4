/* SPDX-License-Identifier: Apache-2.0 */
/* k8s_agent: the agent's part in Kubernetes. Each review reads the Node, takes the findings through
 * the budget, and hands the outcome to the marker and the proxy. */
#pragma once

#include "agent/prober.h"
#include "show/metrics.h"

struct cluster;

/* Returns NULL if the settings ask for nothing in Kubernetes; the rest accept that. `changed` is
 * called when a review is due. */
struct cluster *cluster_new(struct prober *prober, void (*changed)(void *context), void *context);
void cluster_free(struct cluster *cluster);

/* The keeper has new settings, or with `new_state` another memory. */
void cluster_take_up(struct cluster *cluster, bool new_state);

/* Whether we are yet to hear of the Node, well or ill. */
bool cluster_awaits_node(const struct cluster *cluster);

/* Tells the judge what the Node says. A review begins with this. */
void cluster_read_node(struct cluster *cluster);

/* Call it after each settling, and at least every second. */
void cluster_review(struct cluster *cluster);

void cluster_give_figures(const struct cluster *cluster, double figures[FIGURE_COUNT]);
