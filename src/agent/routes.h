/* SPDX-License-Identifier: Apache-2.0 */
/* routes: answers the requests on the agent's Unix socket, and opens its HTTP port. */
#pragma once

#include "agent/agent.h"

/* Listens on the socket, but answers nobody until routes_open(). */
int routes_new(struct agent *agent, struct routes **out, struct error *err);
void routes_free(struct routes *routes); /* accepts NULL */

/* Starts to answer, and notifies systemd. Does nothing the second time. */
void routes_open(struct routes *routes);

/* Call it after each monitor_settle(). Answers the clients whose wait is over. */
void routes_settled(struct routes *routes, bool has_events);

void routes_answer_query(struct routes *routes, const struct job *job);
