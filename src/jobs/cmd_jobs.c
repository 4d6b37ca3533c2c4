/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_jobs: the command that shows what this node's jobs are doing now. */
#include <stdlib.h>

#include "base/clock.h"
#include "cmdline/command.h"
#include "jobs/job_check.h"
#include "jobs/show_jobs.h"
#include "show/json.h"
#include "slurm/node_jobs.h"

#define WINDOW_MS (2 * SECOND_MS)

/* The agent confirms starvation at a later check. Here a user waits, so sample again now. */
static void confirm_starvation(struct job_checker *checker, int64_t window_ms,
                               struct job_snapshot *snapshot)
{
    if (!job_snapshot_has(snapshot, JOB_STARVED))
        return;

    AUTO(job_snapshot_clear) struct job_snapshot later = {0};
    AUTO(job_list_clear) struct job_list job_list = {0};
    struct error ignored;
    job_check_run(checker, window_ms, &later, &job_list, &ignored);
    for (struct job_reading *job = snapshot->jobs; job < snapshot->jobs + snapshot->job_count;
         job++) {
        const struct job_reading *again = job_snapshot_find(&later, job->id);
        if (job->state == JOB_STARVED && again && again->state == JOB_STARVED)
            job->advice = ADVICE_REQUEUE;
    }
}

/* The controller decides, because a login node may run slurmd only to get slurm.conf. */
static enum jobs_host classify_empty_host(const struct job_checker *checker)
{
    enum node_use use = NODE_FREE;
    if (!checker->slurm || checker->no_job_list.text[0] ||
        node_jobs_read_use(checker->slurm, checker->node.text, true, &use, &(struct error){""}) < 0)
        return checker->has_slurmd || checker->hides_others ? HOST_COMPUTE : HOST_WITHOUT_SLURMD;
    return use == NODE_NOT_IN_SLURM ? HOST_NOT_COMPUTE
           : use == NODE_ALLOCATED  ? HOST_ALLOCATED
                                    : HOST_COMPUTE;
}

static int run_jobs(const struct call *call)
{
    const struct setting *limits = &settings_table[SETTING_JOBS_WINDOW];
    const struct settings *settings = &call->config->settings;
    int64_t window_ms = WINDOW_MS;
    struct error err = {""};
    if (option_duration(call->options, OPTION_WINDOW, &window_ms, &err) < 0)
        return fail(call->options, &err);
    if (window_ms < limits->min || window_ms > limits->max)
        return fail_with(call->options, "--window must be from %s to %s",
                         duration_format(limits->min).text, duration_format(limits->max).text);

    AUTO(slurm_clear) struct slurm slurm = slurm_make(settings, SLURM_SHORT_TIMEOUT_MS);
    AUTO(job_checker_clear)
    struct job_checker checker = {
        .job_reader = {settings},
        .slurm = option_given(call->options, OPTION_OFFLINE) ? NULL : &slurm,
        .node = slurm_node_name(settings),
        .may_use_gpus = true,
        .may_probe_mounts = !getenv("SLURM_JOB_ID"),
    };
    AUTO(job_snapshot_clear) struct job_snapshot snapshot = {0};
    AUTO(job_list_clear) struct job_list job_list = {0};
    int rc = job_check_run(&checker, window_ms, &snapshot, &job_list, &err);
    struct error error = error_printable(&err), no_job_list = error_printable(&checker.no_job_list);
    confirm_starvation(&checker, window_ms, &snapshot);

    struct jobs_report report = {checker.node.text, clock_wall_ms(), window_ms,       &snapshot,
                                 &job_list,         error.text,      no_job_list.text};
    report.hides_others = checker.hides_others;
    if (rc == 0 && !snapshot.job_count)
        report.host = classify_empty_host(&checker);
    if (call->options->json)
        show_json(stdout, jobs_report_json(&report));
    else
        show_jobs(stdout, &report);
    if (rc < 0)
        print_failure(&err);
    return rc < 0 ? EXIT_UNKNOWN : EXIT_OK;
}

const struct command jobs_command = {
    .name = "jobs",
    .group = GROUP_JOBS,
    .summary = "show which of this node's jobs are making progress",
    .help = "Watches this node's processes for a moment, and says whether each Slurm job is\n"
            "running, stalled (waiting for a filesystem), starved (other processes take its\n"
            "CPUs) or idle. It changes nothing, and works even if the Slurm controller is\n"
            "down. Without root, the state of other users' sleeping jobs is unknown.\n"
            "Run it on a compute node; on a login node it says how.\n\n"
            "Exit status: 0, or 2 if the processes could not be read.",
    .examples = {"sickbay jobs", "sickbay jobs --window 3s --json"},
    .options = CONFIG_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_WINDOW) |
               OPTION_BIT(OPTION_OFFLINE),
    .run = run_jobs,
};
