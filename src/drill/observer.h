/* SPDX-License-Identifier: Apache-2.0 */
/* observer: reads a drill's effects from the schedulers and the fleet server themselves, and
 * not from the agent. It blocks. */
#pragma once

#include "k8s/kube.h"
#include "slurm/drain.h"

/* What one party last said: its answer, or why there is none. */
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
    struct drill_answer fleet; /* its report of the node */
};

/* What an agent tells a witness of its settings. The caller owns it. */
json_t *drill_observer_settings(const struct run_config *config, bool drains);

/* The brief says what the agent does. Where to look is taken from `own`; and what that leaves unset
 * from the brief, if the agent is `trusted` to name files to read and programs to run. */
void drill_observer_init(struct drill_observer *observer, const struct settings *own,
                         const json_t *agent_settings, bool trusted);
void drill_observer_clear(struct drill_observer *observer);

void drill_observer_read_schedulers(struct drill_observer *observer);
void drill_observer_read_fleet(struct drill_observer *observer);

/* Removes the drill's marks, if the agent has exited and cannot. It uses the last reading of the
 * schedulers. A node that is marked for a real fault stays out. */
int drill_undo(struct drill_observer *observer, struct error *err);

/* Takes over `answer`, which is NULL if `error` has been filled in. */
static inline void drill_answer_set(struct drill_answer *answer, json_t *reply)
{
    json_decref(answer->reply);
    answer->reply = reply;
}
