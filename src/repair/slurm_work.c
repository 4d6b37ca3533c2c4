/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/slurm_work.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "repair/gpu_openers.h"
#include "slurm/node_jobs.h"
#include "slurm/requeue.h"

/* Finds the jobs in the titles of the slurmstepds, such as "slurmstepd: [15.batch]". Reading a
 * title can hang, so a child does it. Its exit code is ignored, because a step may have ended. */
static int find_steps(struct repair_step *run, struct local_jobs *local)
{
    struct gpu_opener_search search = {.root = settings_text(&run->settings, SETTING_ROOT),
                                       .daemons = {"slurmstepd", ""}};
    json_auto_t *stepds = json_object();
    int rc = gpu_openers_find(&search, stepds, &run->err);
    if (rc < 0 || !json_object_size(stepds))
        return rc;

    json_auto_t *words = json_pack("[s]", "cat");
    const char *name;
    const json_t *folder;
    json_object_foreach (stepds, name, folder)
        json_array_append_new(words, json_sprintf("%s/cmdline", json_path_string(folder)));
    AUTO(program_result_clear) struct program_result titles = {0};
    rc = program_execute(
        &(struct program){words, NULL, SLURM_TIMEOUT_MS, .guard = &run->title_guard}, &titles);
    if (rc < 0)
        return error_system(&run->err, rc, "cannot read the titles of Slurm's steps");

    for (struct span rest = {titles.output, titles.output + titles.length};
         span_take_through(&rest, "slurmstepd: [");) {
        char id[JOB_ID_SIZE];
        text_copy(id, sizeof id, span_take_field(&rest, '.'));
        if (span_to_number(span_of(id), &(uint64_t){0}))
            local_jobs_get(local, id)->has_step = true;
    }
    return 0;
}

/* If the list is only `for_names`, earlier answers of the controller are enough. */
static int list_jobs_with_steps(struct repair_step *run, bool for_names, struct job_list *out)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    AUTO(local_jobs_clear) struct local_jobs local = {0};
    int rc = find_steps(run, &local);
    for (size_t i = 0; i < local.count; i++)
        local.jobs[i].is_working = for_names;
    return rc < 0 ? rc
                  : node_jobs_list(&scheduler->slurm, scheduler->slurm_node.text, &local,
                                   &scheduler->job_answers, out, &run->err);
}

static int read_use(struct repair_step *run, bool confirms, enum node_use *out)
{
    return node_jobs_read_use(&run->scheduler.slurm, run->scheduler.slurm_node.text, confirms, out,
                              &run->err);
}

/* The node's state shows a job that has no step here, and the steps show a suspended job. */
int slurm_work_list(struct repair_step *run)
{
    AUTO(job_list_clear) struct job_list job_list = {0};
    enum node_use use = NODE_FREE;
    int rc = read_use(run, false, &use);
    if (rc < 0 || (rc = list_jobs_with_steps(run, use >= NODE_MAYBE_ALLOCATED, &job_list)) < 0)
        return rc;

    size_t before = json_object_size(run->work);
    for (size_t i = 0; i < job_list.count; i++) {
        const struct job_entry *job = &job_list.entries[i];
        AUTO_FREE char *name = xasprintf("job %s", job->label);
        if (!job_entry_is_over(job) && strcmp(job->state, "PENDING") != 0)
            json_object_set_new(run->work, name, json_true());
    }
    if (json_object_size(run->work) > before)
        return 0;
    if (use == NODE_MAYBE_ALLOCATED && (rc = read_use(run, true, &use)) < 0)
        return rc;
    if (use > NODE_FREE)
        json_object_set_new(run->work,
                            use == NODE_ALLOCATED ? "a job that has no step here"
                                                  : "a job that is completing",
                            json_true());
    return 0;
}

/* Returns how many jobs were under way, or a negative errno. */
static int evict_listed(struct repair_step *run, const struct job_list *job_list)
{
    int count = 0, rc = 0;
    for (size_t i = 0; i < job_list->count; i++) {
        const struct job_entry *job = &job_list->entries[i];
        struct error error;
        if (!job_entry_is_under_way(job))
            continue;
        count++;
        int done = requeue_or_cancel(&run->scheduler.slurm, job, &error);
        if (done < 0 && done != -ESRCH)
            rc = error_set(&run->err, done, "job %s: %s", job->label, error.text);
    }
    return rc < 0 ? rc : count;
}

/* Only the whole job table names a job that has no step here. It is read last, when such a job is
 * all that keeps the node allocated. At most repair.nodes nodes evict at once. */
int slurm_work_evict(struct repair_step *run)
{
    AUTO(job_list_clear) struct job_list job_list = {0};
    enum node_use use = NODE_FREE;
    int rc = list_jobs_with_steps(run, false, &job_list);
    if (rc == 0)
        rc = evict_listed(run, &job_list);
    if (rc == 0)
        rc = read_use(run, true, &use);
    if (rc == 0 && use == NODE_ALLOCATED) {
        AUTO_FREE char *filter = xasprintf("--nodelist=%s", run->scheduler.slurm_node.text);
        job_list_clear(&job_list);
        rc = slurm_job_list(&run->scheduler.slurm, filter, &job_list, &run->err)
                 ?: evict_listed(run, &job_list);
    }
    return rc < 0 ? rc : 0;
}
