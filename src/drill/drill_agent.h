/* SPDX-License-Identifier: Apache-2.0 */
/* drill_agent: gives a simulated failure to the monitor. A drill lasts only while the command that
 * began it stays connected, so killing that command always ends the drill. */
#pragma once

#include "engine/monitor.h"
#include "net/server.h"
#include "slurm/drainer.h"

#define DRILL_MAX_MS (2 * HOUR_MS)
#define DRILL_KIND_NAMES "gpu-lost, xid CODE, driver-hang, link-down or stall"

struct drill_kind {
    const char *name;
    enum rule_id rule;
    const char *place; /* what fails, unless the operator names another; NULL for a GPU */
};

/* Returns NULL if there is none. */
const struct drill_kind *drill_kind_find(const char *name);

struct drill {
    struct observation seen; /* without its text */
    struct fault_key key;
    int64_t for_ms;
};

/* Set `monitor`, and zero the rest, which describes the latest drill. */
struct drill_agent {
    struct monitor *monitor;

    struct drill drill;
    char id[24];
    struct server *server;
    client_id client; /* 0 once the drill is over */
    int64_t expires_ms;
    bool forced;
    const char *ended;      /* why it ended */
    struct error held_back; /* why the budget held it back */
};

/* In these functions `drainer` is NULL if Slurm is not in use, and the caller owns the answer. */

/* Starts the drill in a privileged `request`, which has "kind", "code", "place", "for_ms",
 * "force" and "user". Answers with an error, or with {"id", "expires"}; then keep the
 * connection open. */
json_t *drill_agent_begin(struct drill_agent *agent, const struct drainer *drainer,
                          struct server *server, const struct server_request *from,
                          const json_t *request);

/* The state of the latest drill, and where its effects can be checked. */
json_t *drill_agent_progress(const struct drill_agent *agent, const struct drainer *drainer);

/* Ends the drill if that is due. Call it before each monitor_settle(). */
void drill_agent_review(struct drill_agent *agent, const struct drainer *drainer);

/* Call it with the result of each monitor_settle(). */
void drill_agent_read_events(struct drill_agent *agent, const json_t *events);
