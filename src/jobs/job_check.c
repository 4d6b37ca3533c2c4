/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_check.h"

#include <errno.h>

#include "base/text.h"
#include "jobs/job_states.h"
#include "jobs/membership.h"

enum {
    LEFTOVERS_NAMED = 16
};

static void ask_controller(struct examiner *examiner, struct roster *roster)
{
    AUTO_FREE char *choice = xasprintf("--nodelist=%s", examiner->node.text);
    examiner->no_roster.text[0] = '\0';
    if (examiner->slurm)
        slurm_roster(examiner->slurm, choice, roster, &examiner->no_roster);
}

static int read_gpu_use(struct examiner *examiner, const struct gpu_use **out, struct error *err)
{
    return examiner->may_use_gpus ? scout_gpu_use(&examiner->scout, out, err)
                                  : error_set(err, -EBUSY, "the agent has let go of the driver");
}

static void settle_idle_jobs(struct examiner *examiner, const struct sample *sample,
                             const int *members, struct sweep *sweep)
{
    if (!sweep_has(sweep, JOB_IDLE))
        return;
    const struct gpu_use *use = NULL;
    struct error err = {""};
    read_gpu_use(examiner, &use, &err);
    jobs_add_gpu_use(sample, members, use, error_printable(&err).text, sweep);
}

static void probe_mounts(struct examiner *examiner, const struct sample *sample,
                         struct sweep *sweep)
{
    bool wanted[SAMPLE_MOUNTS_MAX] = {false}, hangs[SAMPLE_MOUNTS_MAX] = {false};
    for (size_t i = 0; i < sample->mount_count; i++)
        for (size_t j = 0; j < sweep->job_count; j++)
            wanted[i] |= job_may_await(&sweep->jobs[j], &sample->mounts[i]);
    scout_probe_mounts(&examiner->scout, sample, wanted, hangs);
    for (size_t i = 0; i < sample->mount_count; i++)
        if (hangs[i])
            jobs_add_hung_mount(sweep, &sample->mounts[i]);
}

/* The controller is asked last, so that it knows every job that was seen. */
int examine_jobs(struct examiner *examiner, int64_t window_ms, struct sweep *sweep,
                 struct roster *roster, struct error *err)
{
    const struct sample *sample = NULL;
    int rc = scout_sample(&examiner->scout, examiner->node.text, window_ms, &sample, err);
    ask_controller(examiner, roster);
    if (rc < 0) {
        for (size_t i = 0; i < roster->count; i++)
            if (job_entry_is_running(&roster->entries[i]))
                sweep_add_unknown(sweep, &roster->entries[i], examiner->node.text,
                                  error_printable(err).text);
        scout_let_go(&examiner->scout);
        return rc;
    }

    AUTO_FREE int *members = membership_assign(sample, roster, sweep);
    jobs_judge(sample, members, roster, sweep);
    settle_idle_jobs(examiner, sample, members, sweep);
    if (examiner->may_probe_mounts)
        probe_mounts(examiner, sample, sweep);
    jobs_advise(sweep);
    for (size_t i = 0; i < sweep->job_count; i++)
        memcpy(sweep->jobs[i].node, examiner->node.text, sizeof examiner->node.text);
    scout_let_go(&examiner->scout);
    return 0;
}

static uint64_t gpu_bytes_of(const struct gpu_use *use, pid_t pid)
{
    uint64_t bytes = 0;
    for (size_t i = 0; use && i < use->count; i++)
        bytes += use->users[i].pid == pid ? use->users[i].bytes : 0;
    return bytes;
}

int examine_leftovers(struct examiner *examiner, const char *id, uid_t uid, json_t **out,
                      struct error *err)
{
    const struct sample *sample = NULL;
    const struct gpu_use *use = NULL;
    struct error gpu_error = {""};
    int rc = scout_sample(&examiner->scout, examiner->node.text, 0, &sample, err);
    if (rc < 0) {
        scout_let_go(&examiner->scout);
        return rc;
    }
    read_gpu_use(examiner, &use, &gpu_error);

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
    scout_let_go(&examiner->scout);
    return 0;
}
