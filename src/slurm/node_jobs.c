/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/node_jobs.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"

bool local_jobs_has(const struct local_jobs *local, const char *id)
{
    return json_object_get(local->indexes, id) != NULL;
}

struct local_job *local_jobs_get(struct local_jobs *local, const char *id)
{
    if (local_jobs_has(local, id))
        return &local->jobs[json_path_integer(local->indexes, id)];
    local->indexes = local->indexes ?: json_object();
    json_object_set_new(local->indexes, id, json_integer((json_int_t)local->count));
    local->jobs = xgrow(local->jobs, local->count, sizeof *local->jobs);
    struct local_job *job = memset(&local->jobs[local->count++], 0, sizeof *job);
    text_copy(job->id, sizeof job->id, span_of(id));
    return job;
}

void local_jobs_clear(struct local_jobs *local)
{
    free(local->jobs);
    json_decref(local->indexes);
    *local = (struct local_jobs){0};
}

/* Returns Slurm's name for a host, or `node` if it has none. This reads only slurm.conf. */
static struct node_name alias_of(struct slurm *slurm, const char *node)
{
    AUTO_FREE char *names = NULL;
    struct node_name alias;
    slurm_run(slurm, json_pack("[ssss]", "scontrol", "show", "aliases", node), &names,
              &(struct error){""});
    struct span lines = span_of(names ?: ""), text = span_take_field(&lines, '\n');
    text_clean(alias.text, sizeof alias.text, span_empty(text) ? span_of(node) : text);
    return alias;
}

/* Returns 1, 0 or a negative errno. */
static int is_on_node(struct slurm *slurm, const struct job_entry *entry, const char *node,
                      struct error *err)
{
    json_auto_t *nodes = json_object();
    int rc = slurm_expand(slurm, entry->nodes, nodes, err);
    return rc < 0
               ? rc
               : json_object_get(nodes, node) || json_object_get(nodes, alias_of(slurm, node).text);
}

static bool is_still_valid(const json_t *answer, const struct local_job *job)
{
    bool lasts = job->has_step ? job->is_working && json_is_true(json_path_at(answer, "runs_here"))
                               : json_is_true(json_path_at(answer, "is_over"));
    return lasts && json_path_integer(answer, "pid") == job->pid &&
           json_path_integer(answer, "start_ticks") == (json_int_t)job->start_ticks;
}

/* Stores the answer under the job's id. It has a "row" only if the job is on the node. */
static int ask(struct slurm *slurm, const char *node, const struct local_job *job, json_t *answers,
               struct error *err)
{
    AUTO(job_list_clear) struct job_list found = {0};
    int rc = slurm_job_list_of_job(slurm, job->id, &found, err);
    const struct job_entry *entry = job_list_find(&found, job->id);
    if (rc < 0 || (entry && (rc = is_on_node(slurm, entry, node, err)) < 0))
        return rc;

    json_t *row = entry && rc ? json_array_get(found.text, (size_t)(entry - found.entries)) : NULL;
    json_object_set_new(answers, job->id,
                        json_pack("{si sI sb sb sO*}", "pid", job->pid, "start_ticks",
                                  (json_int_t)job->start_ticks, "runs_here",
                                  row && job_entry_is_running(entry), "is_over",
                                  !entry || job_entry_is_over(entry), "row", row));
    return 0;
}

int node_jobs_list(struct slurm *slurm, const char *node, const struct local_jobs *local,
                   json_t **answers, struct job_list *out, struct error *err)
{
    json_auto_t *earlier = *answers;
    *answers = json_object();
    for (size_t i = 0; i < local->count; i++)
        json_object_set(*answers, local->jobs[i].id, json_object_get(earlier, local->jobs[i].id));

    json_auto_t *rows = json_array();
    size_t stepless = 0;
    for (size_t i = 0; i < local->count; i++) {
        const struct local_job *job = &local->jobs[i];
        if (!is_still_valid(json_object_get(*answers, job->id), job)) {
            if (!job->has_step && stepless++ >= STEPLESS_JOBS_ASKED_MAX)
                continue;
            int rc = ask(slurm, node, job, *answers, err);
            if (rc < 0)
                return rc;
        }
        json_array_append(rows, json_path_at(*answers, job->id, "row"));
    }
    *out = slurm_job_list_of_rows(json_incref(rows));
    return 0;
}

void node_jobs_add_earlier(const json_t *answers, struct local_jobs *local)
{
    const char *id;
    const json_t *answer;
    json_object_foreach ((json_t *)answers, id, answer)
        if (json_path_at(answer, "row") && !json_is_true(json_path_at(answer, "is_over")) &&
            !local_jobs_has(local, id))
            local_jobs_get(local, id)->has_step = true;
}

/* With `all_nodes`, the controller sends every node. */
static int read_use(struct slurm *slurm, const char *node, bool all_nodes, enum node_use *out,
                    struct error *err)
{
    static const char *const columns[] = {"NodeList", "StateComplete", NULL};
    json_auto_t *rows = NULL;
    json_t *words = all_nodes ? json_pack("[ss]", "sinfo", "--Node")
                              : json_pack("[sss+]", "sinfo", "--Node", "--nodes=", node);
    int rc = slurm_table(slurm, words, columns, &rows, err);
    if (rc < 0)
        return rc;

    const json_t *row = json_path_find(rows, "NodeList", node);
    struct span state = span_of(json_path_text(row, "StateComplete"));
    if (!row)
        *out = NODE_NOT_IN_SLURM;
    else if (span_starts(state, "mixed"))
        *out = all_nodes ? NODE_ALLOCATED : NODE_MAYBE_ALLOCATED;
    else if (span_starts(state, "allocated"))
        *out = NODE_ALLOCATED;
    else
        *out = span_find(state, "completing") ? NODE_COMPLETING : NODE_FREE;
    return 0;
}

int node_jobs_read_use(struct slurm *slurm, const char *node, bool confirms, enum node_use *out,
                       struct error *err)
{
    struct node_name alias;
    int rc = read_use(slurm, node, false, out, err);
    if (rc == 0 && *out == NODE_NOT_IN_SLURM) {
        alias = alias_of(slurm, node);
        if (strcmp(alias.text, node) != 0)
            rc = read_use(slurm, alias.text, false, out, err);
        node = alias.text;
    }
    return rc == 0 && confirms && *out == NODE_MAYBE_ALLOCATED
               ? read_use(slurm, node, true, out, err)
               : rc;
}
