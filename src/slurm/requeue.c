/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/requeue.h"

#include <errno.h>
#include <stdio.h>

#include "base/span.h"

static int read_line(struct slurm *slurm, json_t *words, char **out, struct error *err)
{
    int rc = slurm_run(slurm, words, out, err);
    if (rc == 0)
        (*out)[strcspn(*out, "\n")] = '\0';
    return rc;
}

/* For a label such as 12_2, the controller sends every task of the array. So the label is used only
 * for the task that has the array's id, where squeue would otherwise print every task too. */
static const char *name_for_squeue(const struct job_entry *entry)
{
    struct span label = span_of(entry->label);
    return span_equals(span_take_field(&label, '_'), entry->id) ? entry->label : entry->id;
}

/* Sets *out to the job's excluded nodes plus `avoid`, because an update replaces the whole list. If
 * the job could then run nowhere, it leaves *out NULL, writes `err` and returns 0. */
static int plan_exclusion(struct slurm *slurm, const struct job_entry *entry, const char *avoid,
                          char **out, struct error *err)
{
    AUTO_FREE char *before = NULL;
    AUTO_FREE char *members = NULL;
    json_auto_t *excluded = json_pack("{sb}", avoid, true);
    json_auto_t *required = json_object();
    json_auto_t *partition = json_object();
    if (read_line(slurm,
                  json_pack("[ssss+]", "squeue", "--noheader", "--format=%x",
                            "--jobs=", name_for_squeue(entry)),
                  &before, err) < 0 ||
        read_line(slurm,
                  json_pack("[ssss+]", "sinfo", "--noheader", "--format=%N",
                            "--partition=", entry->partition),
                  &members, err) < 0 ||
        slurm_expand(slurm, before, excluded, err) < 0 ||
        slurm_expand(slurm, entry->required, required, err) < 0 ||
        slurm_expand(slurm, members, partition, err) < 0)
        return -EIO;

    size_t left = 0;
    const char *node;
    const json_t *value;
    json_object_foreach (partition, node, value)
        left += !json_object_get(excluded, node);
    if (json_object_get(required, avoid) || left < entry->node_count)
        return error_set(err, 0, "it could run nowhere without %s", avoid);
    *out = xasprintf("%s%s%s", before, *before ? "," : "", avoid);
    return 0;
}

/* Checks the job first: Slurm would also requeue a job that has just ended, and run it twice. */
static int requeue_if(bool (*is_active)(const struct job_entry *entry), struct slurm *slurm,
                      const struct job_entry *entry, struct error *err)
{
    AUTO(job_list_clear) struct job_list job_list = {0};
    int rc = slurm_job_list_of_job(slurm, entry->id, &job_list, err);
    const struct job_entry *now = job_list_find(&job_list, entry->id);
    if (rc < 0)
        return rc;
    if (!now || !is_active(now) || now->restarts != entry->restarts)
        return error_set(err, -ESRCH, "it is no longer running");
    /* Use the label: the id of one array task can also be the id of the whole array. */
    return slurm_run(slurm, json_pack("[sss]", "scontrol", "requeue", entry->label), NULL, err);
}

int requeue_job(struct slurm *slurm, const struct job_entry *entry, const char *avoid,
                struct error *err)
{
    AUTO_FREE char *exclusion = NULL;
    struct error warning = {""};
    if (avoid && plan_exclusion(slurm, entry, avoid, &exclusion, &warning) < 0)
        return error_set(err, -EIO, "%s", warning.text);

    int rc = requeue_if(job_entry_is_running, slurm, entry, err);
    if (rc < 0)
        return rc;
    *err = warning;
    return exclusion && slurm_run(slurm,
                                  json_pack("[sss+s+]", "scontrol", "update",
                                            "jobid=", entry->label, "ExcNodeList=", exclusion),
                                  NULL, err) == 0;
}

int requeue_or_cancel(struct slurm *slurm, const struct job_entry *entry, struct error *err)
{
    return entry->may_requeue
               ? requeue_if(job_entry_is_under_way, slurm, entry, err)
               : slurm_run(slurm, json_pack("[ss]", "scancel", entry->label), NULL, err);
}

int requeue_job_is_over(struct slurm *slurm, const char *id, struct error *err)
{
    AUTO(job_list_clear) struct job_list job_list = {0};
    int rc = slurm_job_list_of_job(slurm, id, &job_list, err);
    const struct job_entry *entry = job_list_find(&job_list, id);
    return rc < 0 ? rc : !entry || job_entry_is_over(entry);
}
