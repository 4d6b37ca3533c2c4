/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/show_jobs.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/waits.h"

enum {
    JOBS_SCHEMA = 1
};

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static double in_hundredths(double value)
{
    return (double)(int64_t)(value * 100 + 0.5) / 100;
}

json_t *job_json(const struct job_reading *job)
{
    json_t *cpu_hogs = json_array();
    for (const struct cpu_hog *hog = job->cpu_hogs; hog < job->cpu_hogs + job->hog_count; hog++)
        json_array_append_new(cpu_hogs,
                              json_pack("{si ss sI sf ss?}", "pid", hog->pid, "name", hog->name,
                                        "uid", (json_int_t)hog->uid, "cpus",
                                        in_hundredths(hog->cpus), "job", or_null(hog->job)));
    // clang-format off
    return xcheck(json_pack("{ss ss ss sI ss ss ss ss sI sI sI sf sf sI ss? ss? ss? sb sb so}",
        "id", job->label,
        "job_id", job->id,
        "node", job->node,
        "uid", (json_int_t)job->uid,
        "state", job_state_names[job->state],
        "advice", job_advice_names[job->advice],
        "evidence", job->evidence,
        "mapped_by", job_mapping_names[job->mapping],
        "processes", (json_int_t)job->processes,
        "workers", (json_int_t)job->workers,
        "waiting", (json_int_t)job->waiting,
        "cpus", in_hundredths(job->cpus),
        "queued_cpus", in_hundredths(job->queued_cpus),
        "io_bytes", (json_int_t)(job->io_bytes & INT64_MAX),
        "wait", job->waiting ? wait_kind_names[job->wait] : NULL,
        "wait_symbol", or_null(job->symbol),
        "filesystem", or_null(job->filesystem),
        "mount_hangs", job->mount_hangs,
        "unkillable", job->unkillable,
        "thieves", cpu_hogs));
    // clang-format on
}

static bool is_compute_node(const struct jobs_report *report)
{
    return report->host != HOST_NOT_COMPUTE && report->host != HOST_WITHOUT_SLURMD;
}

json_t *jobs_report_json(const struct jobs_report *report)
{
    const struct job_snapshot *snapshot = report->snapshot;
    json_t *jobs = json_array(), *orphans = json_array();
    for (size_t i = 0; i < snapshot->job_count; i++) {
        const struct job_entry *entry = job_list_find(report->job_list, snapshot->jobs[i].id);
        json_t *job = job_json(&snapshot->jobs[i]);
        json_object_set_new(job, "name", entry ? json_string(entry->name) : json_null());
        json_array_append_new(jobs, job);
    }
    for (const struct orphan *orphan = snapshot->orphans;
         orphan < snapshot->orphans + snapshot->orphan_count; orphan++)
        json_array_append_new(orphans,
                              json_pack("{si ss sI ss}", "pid", orphan->pid, "name", orphan->name,
                                        "uid", (json_int_t)orphan->uid, "job_id", orphan->job));
    return json_pack("{si ss sb ss sI sb ss? ss? so so}", "schema", JOBS_SCHEMA, "node",
                     report->node, "compute_node", is_compute_node(report), "time",
                     clock_format(report->time_ms).text, "window_ms", (json_int_t)report->window_ms,
                     "node_stalled", snapshot->stalled, "error", or_null(report->error),
                     "controller_error", or_null(report->no_job_list), "jobs", jobs, "orphans",
                     orphans);
}

void show_jobs(FILE *out, const struct jobs_report *report)
{
    const struct job_snapshot *snapshot = report->snapshot;
    if (!is_compute_node(report)) {
        fprintf(
            out,
            "%s %s. Run this on a job's node: srun --jobid=JOB --overlap -N1 -n1 sickbay jobs\n",
            report->node,
            report->host == HOST_NOT_COMPUTE ? "is not a Slurm compute node"
                                             : "does not run slurmd");
        return;
    }
    if (*report->error)
        fprintf(out, "%s: unknown: %s\n", report->node, report->error);
    else
        fprintf(out, "%s: %zu job%s%s\n", report->node, snapshot->job_count,
                plural(snapshot->job_count),
                snapshot->stalled ? "; the node is stalled, so requeue nothing" : "");

    if (snapshot->job_count)
        fprintf(out, "  %-12s %-8s %-8s %s\n", "JOB", "STATE", "ADVICE", "EVIDENCE");
    for (const struct job_reading *job = snapshot->jobs; job < snapshot->jobs + snapshot->job_count;
         job++)
        fprintf(out, "  %-12s %-8s %-8s %s%s%s\n", job->label, job_state_names[job->state],
                job_advice_names[job->advice], job->filesystem, job->filesystem[0] ? ": " : "",
                job->evidence);
    for (const struct orphan *orphan = snapshot->orphans;
         orphan < snapshot->orphans + snapshot->orphan_count; orphan++)
        fprintf(out, "  orphan: %s (pid %d, uid %u) names job %s, which is not running here\n",
                orphan->name, orphan->pid, orphan->uid, orphan->job);
    if (report->hides_others)
        fprintf(out, "  Other users' processes are hidden, so their jobs are not listed.\n");
    else if (report->host == HOST_ALLOCATED)
        fprintf(out, "  The node is allocated to a job that has no process here.\n");
    if (*report->no_job_list)
        fprintf(out, "  Cannot get the job list from the controller: %s\n", report->no_job_list);
}
