/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_jobs: the command that shows what this node's jobs are doing now. */
#include <stdlib.h>

#include "base/clock.h"
#include "cmdline/command.h"
#include "jobs/job_check.h"
#include "jobs/show_jobs.h"
#include "show/json.h"

#define WINDOW_MS (2 * SECOND_MS)

/* Somebody is waiting, so a second window stands in for the agent's later look. */
static void confirm_starvation(struct examiner *examiner, int64_t window_ms, struct sweep *sweep)
{
    if (!sweep_has(sweep, JOB_STARVED))
        return;

    AUTO(sweep_clear) struct sweep later = {0};
    AUTO(roster_clear) struct roster roster = {0};
    struct error ignored;
    examine_jobs(examiner, window_ms, &later, &roster, &ignored);
    for (struct job_look *job = sweep->jobs; job < sweep->jobs + sweep->job_count; job++) {
        const struct job_look *again = sweep_find(&later, job->id);
        if (job->state == JOB_STARVED && again && again->state == JOB_STARVED)
            job->advice = ADVICE_REQUEUE;
    }
}

static int run_jobs(const struct call *call)
{
    const struct setting *limits = &settings_table[SETTING_JOBS_WINDOW];
    const struct settings *settings = &call->site->settings;
    int64_t window_ms = WINDOW_MS;
    struct error err = {""};
    if (option_duration(call->options, OPTION_WINDOW, &window_ms, &err) < 0)
        return fail(call->options, &err);
    if (window_ms < limits->min || window_ms > limits->max)
        return fail_with(call->options, "--window must be from %s to %s",
                         duration_format(limits->min).text, duration_format(limits->max).text);

    AUTO(slurm_clear) struct slurm slurm = slurm_make(settings, SLURM_HURRIED_MS);
    struct examiner examiner = {
        .scout = {settings},
        .slurm = option_given(call->options, OPTION_OFFLINE) ? NULL : &slurm,
        .node = slurm_node_name(settings),
        .may_use_gpus = true,
        .may_probe_mounts = !getenv("SLURM_JOB_ID"),
    };
    AUTO(sweep_clear) struct sweep sweep = {0};
    AUTO(roster_clear) struct roster roster = {0};
    int rc = examine_jobs(&examiner, window_ms, &sweep, &roster, &err);
    struct error error = error_printable(&err), no_roster = error_printable(&examiner.no_roster);
    confirm_starvation(&examiner, window_ms, &sweep);

    struct jobs_report report = {examiner.node.text, clock_wall_ms(), window_ms, &sweep, &roster,
                                 error.text,         no_roster.text};
    if (call->options->json)
        show_json(stdout, jobs_report_json(&report));
    else
        show_jobs(stdout, &report);
    if (rc < 0)
        complain(&err);
    return rc < 0 ? EXIT_UNKNOWN : EXIT_OK;
}

const struct command jobs_command = {
    .name = "jobs",
    .summary = "show whether this node's jobs are running, stalled, starved or idle",
    .help = "Watches the node's processes for a moment, and judges its Slurm jobs together. It "
            "changes nothing,\n"
            "and needs no controller. Without root, other users' sleeping jobs are unknown.\n\n"
            "Exit: 0, or 2 if the processes could not be read.",
    .options = SITE_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_WINDOW) |
               OPTION_BIT(OPTION_OFFLINE),
    .run = run_jobs,
};
