/* SPDX-License-Identifier: Apache-2.0 */
/* drill_agent: the agent's part in a drill. One lasts for as long as the command that began it
 * stays connected, so no way of killing that command leaves it on. */
#pragma once

#include "drill/inject.h"
#include "net/server.h"

struct agent;

/* Zeroed at first. It holds the latest drill. */
struct drill_agent {
    struct drill drill;
    char id[24];
    struct server *server;
    client_id client; /* 0 once it is over */
    int64_t expires_ms;
    bool forced;
    const char *ended;      /* why */
    struct error held_back; /* what the budget said */
};

/* Carries out what drill_plan() reads, with "force" and "user", for a caller who may give orders.
 * Answers {"id", "expires"}, and then the connection must be kept. The caller owns the answers. */
json_t *drill_agent_begin(struct agent *agent, struct server *server,
                          const struct server_request *from, const json_t *request);

/* How the latest drill stands, and where its effects can be read back. */
json_t *drill_agent_progress(struct agent *agent);

/* Call these before each settling, and with its news. */
void drill_agent_review(struct agent *agent);
void drill_agent_hear(struct drill_agent *drill_agent, const json_t *news);
