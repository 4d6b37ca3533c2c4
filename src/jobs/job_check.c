/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_check.h"

#include <errno.h>

#include "jobs/job_states.h"
#include "jobs/local_jobs.h"
#include "jobs/membership.h"

enum {
    LEFTOVERS_NAMED = 16
};

static int read_gpu_use(struct job_checker *checker, const struct gpu_use **out, struct error *err)
{
    return checker->may_use_gpus ? job_reader_gpu_use(&checker->job_reader, out, err)
                                 : error_set(err, -EBUSY, "the agent has released the driver");
}

static void probe_mounts(struct job_checker *checker, const struct sample *sample,
                         struct job_snapshot *snapshot)
{
    bool wanted[SAMPLE_MOUNTS_MAX] = {false}, hangs[SAMPLE_MOUNTS_MAX] = {false};
    for (size_t i = 0; i < sample->mount_count; i++)
        for (size_t j = 0; j < snapshot->job_count; j++)
            wanted[i] |= job_may_await(&snapshot->jobs[j], &sample->mounts[i]);
    job_reader_probe_mounts(&checker->job_reader, sample, wanted, hangs);
    for (size_t i = 0; i < sample->mount_count; i++)
        if (hangs[i])
            jobs_add_hung_mount(snapshot, &sample->mounts[i]);
}

static void judge_sample(struct job_checker *checker, const struct sample *sample,
                         const struct job_list *job_list, struct job_snapshot *snapshot)
{
    AUTO_FREE int *members = membership_assign(sample, job_list, snapshot);
    jobs_judge(sample, members, job_list, snapshot);
    if (job_snapshot_has(snapshot, JOB_IDLE)) {
        const struct gpu_use *use = NULL;
        struct error err = {""};
        read_gpu_use(checker, &use, &err);
        jobs_add_gpu_use(sample, members, use, error_printable(&err).text, snapshot);
    }
    if (checker->may_probe_mounts)
        probe_mounts(checker, sample, snapshot);
    jobs_advise(snapshot);
    for (size_t i = 0; i < snapshot->job_count; i++)
        memcpy(snapshot->jobs[i].node, checker->node.text, sizeof checker->node.text);
}

/* If the sample is missing or incomplete, it may not show every job. Then the jobs of the last
 * check are asked for too, so that they become unknown and do not seem to have ended. */
static void list_jobs(struct job_checker *checker, const struct sample *sample,
                      struct job_list *job_list)
{
    AUTO(local_jobs_clear) struct local_jobs local = {0};
    if (sample)
        local_jobs_find(sample, &local);
    if (!sample || !sample->has_environments)
        node_jobs_add_earlier(checker->answers, &local);
    if (sample || checker->answers)
        node_jobs_list(checker->slurm, checker->node.text, &local, &checker->answers, job_list,
                       &checker->no_job_list);
}

static bool has_slurmd(const struct sample *sample)
{
    for (size_t i = 0; i < sample->process_count; i++)
        if (sample->processes[i].uid == 0 && strcmp(sample->processes[i].name, "slurmd") == 0)
            return true;
    return false;
}

int job_check_run(struct job_checker *checker, int64_t window_ms, struct job_snapshot *snapshot,
                  struct job_list *job_list, struct error *err)
{
    const char *node = checker->node.text;
    const struct sample *sample = NULL;
    int rc = job_reader_sample(&checker->job_reader, node, window_ms, &sample, err);

    checker->has_slurmd = sample && has_slurmd(sample);
    checker->hides_others = sample && sample->hides_others;
    checker->no_job_list.text[0] = '\0';
    if (checker->slurm)
        list_jobs(checker, sample, job_list);

    if (sample)
        judge_sample(checker, sample, job_list, snapshot);
    for (size_t i = 0; rc < 0 && i < job_list->count; i++)
        if (job_entry_is_running(&job_list->entries[i]))
            job_snapshot_add_unknown(snapshot, &job_list->entries[i], node,
                                     error_printable(err).text);
    job_reader_release(&checker->job_reader);
    return rc;
}

void job_checker_clear(struct job_checker *checker)
{
    json_decref(STEAL(checker->answers));
}

static uint64_t gpu_bytes_of(const struct gpu_use *use, pid_t pid)
{
    uint64_t bytes = 0;
    for (size_t i = 0; use && i < use->count; i++)
        bytes += use->users[i].pid == pid ? use->users[i].bytes : 0;
    return bytes;
}

int job_check_leftovers(struct job_checker *checker, const char *id, uid_t uid, json_t **out,
                        struct error *err)
{
    const struct sample *sample = NULL;
    const struct gpu_use *use = NULL;
    struct error gpu_error = {""};
    int rc = job_reader_sample(&checker->job_reader, checker->node.text, 0, &sample, err);
    if (rc < 0) {
        job_reader_release(&checker->job_reader);
        return rc;
    }
    read_gpu_use(checker, &use, &gpu_error);

    AUTO_FREE struct job_claim *claims = membership_claims(sample);
    json_t *named = json_array();
    json_int_t count = 0, bytes = 0;
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        json_int_t own = (json_int_t)gpu_bytes_of(use, process->pid);
        if (strcmp(claims[i].id, id) != 0 || process->uid != uid)
            continue;
        bytes += own;
        if (count++ < LEFTOVERS_NAMED)
            json_array_append_new(named, json_pack("{si ss sI}", "pid", process->pid, "name",
                                                   process->name, "gpu_bytes", own));
    }
    for (size_t i = 0; use && i < use->count; i++)
        bytes += use->users[i].has_gone ? (json_int_t)use->users[i].bytes : 0;

    *out = json_pack("{ss sI so sI sI ss*}", "job_id", id, "uid", (json_int_t)uid, "processes",
                     named, "process_count", count, "gpu_bytes", bytes, "gpu_error",
                     use ? NULL : error_printable(&gpu_error).text);
    job_reader_release(&checker->job_reader);
    return 0;
}
