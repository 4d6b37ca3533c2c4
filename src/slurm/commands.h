/* SPDX-License-Identifier: Apache-2.0 */
/* commands: runs Slurm's commands, which block, each with a deadline. libslurm is not linked, so
 * one build serves any release. */
#pragma once

#include "config/settings.h"
#include "model/job.h"

enum {
    SLURM_TIMEOUT_MS = 15000, /* Slurm's own commands give up after 10 s */
    SLURM_HURRIED_MS = 3000,  /* for when somebody waits, and can do without the answer */
};

/* It shares nothing with the settings. Threads may use one together after slurm_find(). */
struct slurm {
    char *folder; /* of the commands; NULL until it is found */
    json_t *environment;
    int64_t timeout_ms;
    bool takes_over_nhc;
};

struct slurm slurm_make(const struct settings *settings, int64_t timeout_ms);
void slurm_clear(struct slurm *slurm);

/* Looks for the commands, unless that is done. Slurm gives its hooks no PATH. */
int slurm_find(struct slurm *slurm, struct error *err);

/* Takes over `words`, whose first is the command's bare name. The caller owns *out; `out` may be
 * NULL. */
int slurm_run(struct slurm *slurm, json_t *words, char **out, struct error *err);

/* Runs sinfo or squeue for these columns, which end with NULL. *out is a list of objects that map
 * each column to its printable text, or to "" for none. Takes over `words`; the caller owns *out.
 */
int slurm_table(struct slurm *slurm, json_t *words, const char *const *columns, json_t **out,
                struct error *err);

/* Lists the jobs that squeue's `choice` picks, such as "--me", and those that have lately ended. */
int slurm_job_list(struct slurm *slurm, const char *filter, struct job_list *out,
                   struct error *err);

/* The same for one job. One that Slurm has forgotten gives an empty roster. */
int slurm_job_list_of_job(struct slurm *slurm, const char *id, struct job_list *out,
                          struct error *err);

/* Adds each name in a host list such as "n[1-3]" as a key of `set`. */
int slurm_expand(struct slurm *slurm, const char *hosts, json_t *set, struct error *err);

struct node_name {
    char text[NODE_NAME_SIZE];
};

/* The setting `node`; but Slurm knows a host by its short name. */
struct node_name slurm_node_name(const struct settings *settings);
