/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/jobs.h"

#include "judge/message.h"

static struct evidence describe_job(const struct observation *seen)
{
    const char *filesystem = seen->jobs.filesystem;
    return evidence_text("%s%sjob %s: %.*s", filesystem, *filesystem ? ": " : "", seen->jobs.job,
                         (int)span_len(seen->text), seen->text.at);
}

void judge_jobs(const struct judge_step *step)
{
    const struct jobs_seen *jobs = &step->observation->jobs;
    struct evidence evidence = describe_job(step->observation);
    bool is_stalled = jobs->mount_hangs || jobs_are_most(jobs->stalled, jobs->known);
    message_set(step, RULE_FS_STALL, is_stalled ? evidence.text : NULL);
}

/* The rule's limit says how many of these make the node unhealthy. */
void judge_starvation(const struct judge_step *step)
{
    message_report(step, RULE_STARVES_JOBS, describe_job(step->observation).text);
}
