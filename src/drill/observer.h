/* SPDX-License-Identifier: Apache-2.0 */
/* observer: the drill command's own connection to the schedulers and the fleet server. It reads a
 * drill's effects there, and can undo them. It blocks. */
#pragma once

#include "k8s/kube.h"
#include "slurm/drain.h"

/* The result of the last request: a reply, or an error. */
struct drill_answer {
    json_t *reply;
    struct error error;
};

struct drill_observer {
    struct settings settings;
    char node_name[NODE_NAME_SIZE];
    char *node_path; /* at the API server */
    struct node_name slurm_name;
    struct kube *kube; /* NULL without Kubernetes */
    struct slurm slurm;

    struct drill_answer node;  /* the Node */
    struct drill_answer drain; /* {"out", "reason"} */
    struct drill_answer fleet; /* the server's report of the node */
};

/* The settings that the agent sends to the drill command. The caller owns the result. */
json_t *drill_observer_settings(const struct run_config *config, bool drains);

/* Paths and URLs come from `own`. If one is unset there, the agent's is used, but only if the
 * agent is `trusted`. The other shared settings always come from the agent. */
void drill_observer_init(struct drill_observer *observer, const struct settings *own,
                         const json_t *agent_settings, bool trusted);
void drill_observer_clear(struct drill_observer *observer);

void drill_observer_read_schedulers(struct drill_observer *observer);
void drill_observer_read_fleet(struct drill_observer *observer);

/* Removes the drill's marks, if the agent has exited and cannot. It uses the last reading of the
 * schedulers. A node that is marked for a real fault stays out. */
int drill_undo(struct drill_observer *observer, struct error *err);

/* Takes over `reply`, which is NULL if `error` has been filled in. */
static inline void drill_answer_set(struct drill_answer *answer, json_t *reply)
{
    json_decref(answer->reply);
    answer->reply = reply;
}
