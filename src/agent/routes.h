/* SPDX-License-Identifier: Apache-2.0 */
/* routes: the agent's two servers: requests on its Unix socket, and read-only pages over HTTP. */
#pragma once

#include "agent/agent.h"

/* Listens on the socket, but answers nobody until routes_open(). */
int routes_new(struct agent *agent, struct routes **out, struct error *err);
void routes_free(struct routes *routes); /* accepts NULL */

/* Starts answering, and tells systemd. Does nothing the second time. */
void routes_open(struct routes *routes);

/* The agent has settled. Answers those who were waiting for that. */
void routes_settled(struct routes *routes, bool has_events);

void routes_answer_query(struct routes *routes, const struct job *job);
