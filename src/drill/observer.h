/* SPDX-License-Identifier: Apache-2.0 */
/* observer: reads a drill's effects from the schedulers and the fleet server themselves, and
 * not from the agent. It blocks. */
#pragma once

#include "k8s/kube.h"
#include "slurm/drain.h"

/* What one party last said: its answer, or why there is none. */
struct testimony {
    json_t *answer;
    struct error trouble;
};

struct witness {
    struct settings settings;
    char node_name[NODE_NAME_SIZE];
    char *node_path; /* at the API server */
    struct node_name slurm_name;
    struct kube *kube; /* NULL without Kubernetes */
    struct slurm slurm;

    struct testimony node;  /* the Node */
    struct testimony drain; /* {"out", "reason"} */
    struct testimony fleet; /* its report of the node */
};

/* What an agent tells a witness of its settings. The caller owns it. */
json_t *witness_brief(const struct site *site, bool drains);

/* The brief says what the agent does. Where to look is taken from `own`; and what that leaves unset
 * from the brief, if the agent is `trusted` to name files to read and programs to run. */
void witness_init(struct witness *witness, const struct settings *own, const json_t *brief,
                  bool trusted);
void witness_clear(struct witness *witness);

void witness_read_schedulers(struct witness *witness);
void witness_read_fleet(struct witness *witness);

/* Takes over `answer`, which is NULL if `trouble` has been filled in. */
static inline void testimony_set(struct testimony *testimony, json_t *answer)
{
    json_decref(testimony->answer);
    testimony->answer = answer;
}
