/* SPDX-License-Identifier: Apache-2.0 */
/* commands: runs Slurm's commands. Each blocks, and has a timeout. libslurm is not linked, so one
 * build works with every Slurm release. */
#pragma once

#include "config/settings.h"
#include "model/job.h"

enum {
    SLURM_TIMEOUT_MS = 15000, /* Slurm's own commands give up after 10 s */
    SLURM_SHORT_TIMEOUT_MS =
        3000, /* for a caller that is waiting, and can work without the answer */
};

/* It has its own copy of the settings. After slurm_find(), several threads may use it at once. */
struct slurm {
    char *folder; /* of the commands; NULL until it is found */
    json_t *environment;
    int64_t timeout_ms;
    bool takes_over_nhc;
};

struct slurm slurm_make(const struct settings *settings, int64_t timeout_ms);
void slurm_clear(struct slurm *slurm);

/* Finds the folder of the commands, if it is not known yet. Slurm runs its hooks without PATH. */
int slurm_find(struct slurm *slurm, struct error *err);

/* Takes over `words`, a list that starts with the command's name without a folder. The caller owns
 * *out; `out` may be NULL. */
int slurm_run(struct slurm *slurm, json_t *words, char **out, struct error *err);

/* Runs sinfo or squeue. `columns` ends with NULL. *out is a list with an object for each row, which
 * maps each column to printable text, or to "". Takes over `words`; the caller owns *out. */
int slurm_table(struct slurm *slurm, json_t *words, const char *const *columns, json_t **out,
                struct error *err);

/* Reads a count, id or time, which has 32 bits. Returns 0 for anything else, such as "N/A". */
uint32_t slurm_number(const json_t *row, const char *column);

/* Lists the jobs that match a squeue option, such as "--me". Includes recently ended jobs.
 * Unless the option names one job or one user, the controller sends its whole job table. */
int slurm_job_list(struct slurm *slurm, const char *filter, struct job_list *out,
                   struct error *err);

/* The same for one job. The list is empty if Slurm does not know the job. Give the job's own
 * number: for a label such as 12_2, the controller sends every task of the array. The list also has
 * the other parts of an array or a heterogeneous job that has this number. */
int slurm_job_list_of_job(struct slurm *slurm, const char *id, struct job_list *out,
                          struct error *err);

/* Makes a list from rows of the `text` of such lists, where row i is entry i. Takes over `rows`. */
struct job_list slurm_job_list_of_rows(json_t *rows);

/* Adds each name in a host list such as "n[1-3]" as a key of `set`. */
int slurm_expand(struct slurm *slurm, const char *hosts, json_t *set, struct error *err);

struct node_name {
    char text[NODE_NAME_SIZE];
};

/* Returns the setting `node`. If that defaults to the host name, returns the short host name, which
 * Slurm uses. */
struct node_name slurm_node_name(const struct settings *settings);
