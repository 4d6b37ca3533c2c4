/* SPDX-License-Identifier: Apache-2.0 */
/* Starvation, and when a stalled job is requeued, in virtual time. */
#include "unit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "jobs/job_states.h"
#include "jobs/job_tracker.h"
#include "jobs/membership.h"

static void add_process(struct sample *sample, const char *job, int cpu, double runs, double queues)
{
    size_t at = sample->process_count++;
    struct process_sample *process = &sample->processes[at];
    *process = (struct process_sample){.pid = (pid_t)at + 1, .first_thread = at, .thread_count = 1};
    text_copy(process->by_cgroup, sizeof process->by_cgroup, span_of(job));
    CPU_SET((size_t)cpu, &process->allowed);
    sample->threads[at] = (struct thread_sample){
        .cpu = cpu, .run_us = (uint64_t)(runs * 1e6), .queued_us = (uint64_t)(queues * 1e6)};
}

static enum job_state state_of_first_job(const struct sample *sample)
{
    AUTO(job_snapshot_clear) struct job_snapshot snapshot = {0};
    AUTO_FREE int *members = membership_assign(sample, &(struct job_list){0}, &snapshot);
    jobs_judge(sample, members, &(struct job_list){0}, &snapshot);
    return snapshot.jobs[0].state;
}

UNIT(only_outsiders_on_its_own_cpus_starve_a_job)
{
    static const struct {
        const char *why;
        int workers, outsiders, their_cpu;
        enum job_state state;
    } cases[] = {
        {"one worker and one thief", 1, 1, 0, JOB_STARVED},
        {"it oversubscribes its own CPU", 8, 0, 0, JOB_RUNNING},
        {"and an outsider is busy on another", 8, 1, 1, JOB_RUNNING},
        {"or takes a ninth of this one", 8, 1, 0, JOB_RUNNING},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE struct sample *sample = xcalloc(1, sizeof *sample);
        double share = 1.0 / (cases[i].workers + (cases[i].their_cpu ? 0 : cases[i].outsiders));
        sample->window_ms = SECOND_MS;
        for (int n = 0; n < cases[i].workers; n++)
            add_process(sample, "12", 0, share, 1 - share);
        for (int n = 0; n < cases[i].outsiders; n++)
            add_process(sample, "", cases[i].their_cpu, cases[i].their_cpu ? 1 : share, 0);
        if (state_of_first_job(sample) != cases[i].state)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(the_kernel_slurm_and_sickbay_do_not_starve_a_job)
{
    static const struct {
        const char *why;
        struct process_sample parent, busy;
        enum job_state state;
    } cases[] = {
        {"a kernel thread", {0}, {.name = "kswapd0", .is_kernel = true}, JOB_RUNNING},
        {"a tenant with its name", {0}, {.uid = 1000, .name = "kswapd0"}, JOB_STARVED},
        {"root with its name", {0}, {.name = "kswapd0"}, JOB_STARVED},
        {"a program that the kernel started", {.is_kernel = true}, {.parent = 2}, JOB_RUNNING},
        {"slurmstepd, copying output", {0}, {.name = "slurmstepd", .is_stepd = true}, JOB_RUNNING},
        {"what a job left behind", {.is_stepd = true}, {.parent = 2}, JOB_STARVED},
        {"slurmd", {0}, {.name = "slurmd"}, JOB_RUNNING},
        {"an epilog", {.name = "slurmd"}, {.parent = 2}, JOB_RUNNING},
        {"a tenant below slurmd", {.name = "slurmd"}, {.parent = 2, .uid = 1000}, JOB_STARVED},
        {"a tenant called slurmd", {0}, {.uid = 1000, .name = "slurmd"}, JOB_STARVED},
        {"a child of this agent", {.is_ours = true}, {.parent = 2}, JOB_RUNNING},
        {"the agent, seen by a command", {0}, {.name = "sickbayd"}, JOB_RUNNING},
        {"a tenant called sickbayd", {0}, {.uid = 1000, .name = "sickbayd"}, JOB_STARVED},
        {"another job, called slurmd", {0}, {.name = "slurmd", .by_cgroup = "13"}, JOB_STARVED},
        {"an orphan, where process 1 is slurmd", {0}, {.parent = 1}, JOB_STARVED},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE struct sample *sample = xcalloc(1, sizeof *sample);
        sample->window_ms = SECOND_MS;
        add_process(sample, "", 0, 0, 0);
        add_process(sample, "", 0, 0, 0);
        add_process(sample, "12", 0, 0.5, 0.5);
        add_process(sample, "", 0, 0.5, 0.5);
        struct process_sample *all = sample->processes;
        all[0] = (struct process_sample){.pid = 1, .name = "slurmd"};
        all[1] = cases[i].parent;
        all[1].pid = 2;
        all[3] = cases[i].busy;
        all[3].pid = 4;
        all[3].first_thread = 3;
        all[3].thread_count = 1;
        if (state_of_first_job(sample) != cases[i].state)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(a_job_that_gets_no_cpu_at_all_is_starved_and_not_idle)
{
    static const struct {
        const char *why;
        char before, after;
        enum job_state state;
    } cases[] = {
        {"ready to run throughout", 'R', 'R', JOB_STARVED},
        {"woken at some time between the readings", 'S', 'R', JOB_RUNNING},
        {"asleep throughout", 'S', 'S', JOB_IDLE},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE struct sample *sample = xcalloc(1, sizeof *sample);
        sample->window_ms = SECOND_MS;
        add_process(sample, "12", 0, 0, 0);
        add_process(sample, "", 0, 1, 0);
        sample->threads[0].before.state = cases[i].before;
        sample->threads[0].after.state = cases[i].after;
        if (state_of_first_job(sample) != cases[i].state)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(a_process_with_no_environment_is_on_the_node_of_its_job)
{
    static const struct {
        const char *job, *environment;
        bool of_other_node, counts;
    } cases[] = {
        {"12", "12", true, false}, {"12", "", false, false}, {"13", "13", true, false},
        {"13", "13", false, true}, {"13", "", false, true},  {"14", "", false, true},
    };
    AUTO_FREE struct sample *sample = xcalloc(1, sizeof *sample);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct process_sample *process = &sample->processes[i];
        add_process(sample, cases[i].job, 0, 0, 0);
        text_copy(process->by_environment, sizeof process->by_environment,
                  span_of(cases[i].environment));
        process->of_other_node = cases[i].of_other_node;
    }
    AUTO_FREE struct job_claim *claims = membership_claims(sample);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_string_equal(claims[i].id, cases[i].counts ? cases[i].job : "");
}

UNIT(when_a_stalled_job_is_requeued)
{
    /* A check every five minutes: stalled Alone, or Together, or Running, or Unknown. */
    static const struct {
        const char *why, *seen, *advice;
    } cases[] = {
        {"three cycles", "AAAA", "cccq"},
        {"a recovery starts it again", "AARAAAA", "cc-cccq"},
        {"and so does a wait", "AATTAAAA", "ccwwcccq"},
        {"a wait never runs out", "TTTTTT", "wwwwww"},
        {"one check that failed does not", "AAUA", "cc-q"},
        {"but many do", "AUUUUA", "c----c"},
    };
    AUTO(settings_clear) struct settings settings;
    settings_init(&settings);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(job_tracker_clear) struct job_tracker tracker = {0};
        char got[16] = "";
        for (size_t n = 0; cases[i].seen[n]; n++) {
            char seen = cases[i].seen[n];
            struct job_reading job = {"12",
                                      .state = seen == 'R'   ? JOB_RUNNING
                                               : seen == 'U' ? JOB_UNKNOWN
                                                             : JOB_STALLED,
                                      .mount_hangs = seen == 'T'};
            struct job_snapshot snapshot = {&job, 1};
            jobs_advise(&snapshot);
            job_tracker_review(&tracker, &settings, &(struct job_list){0}, &snapshot,
                               DAY_MS + (int64_t)n * 5 * MINUTE_MS);
            got[n] = "-wcq"[job.advice];
        }
        if (strcmp(got, cases[i].advice) != 0)
            fail_msg("%s: got %s", cases[i].why, got);
    }
}

UNIT(restarts_are_capped_and_other_nodes_are_not_guessed_at)
{
    AUTO(settings_clear) struct settings settings;
    settings_init(&settings);
    struct job_reading job = {"12", .node = "n1", .state = JOB_IDLE};
    struct job_entry entry = {"12",
                              "12",
                              "alice",
                              "lab",
                              "RUNNING",
                              "sim-1",
                              "",
                              .batch_host = "n1",
                              .age_ms = HOUR_MS,
                              .node_count = 1,
                              .restarts = 2,
                              .may_requeue = true};
    assert_string_equal(job_why_not_requeued(&settings, &entry, &job, false), "it is not enrolled");
    settings_set(&settings, SETTING_JOBS_NAMES, json_pack("[s]", "sim-*"));
    assert_null(job_why_not_requeued(&settings, &entry, &job, false));
    entry.node_count = 2;
    assert_non_null(job_why_not_requeued(&settings, &entry, &job, false));
    assert_null(job_why_not_requeued(&settings, &entry, &job, true));
    entry.restarts = 3;
    assert_string_equal(job_why_not_requeued(&settings, &entry, &job, true),
                        "it has reached jobs.max_restarts");
}

UNIT(suspended_jobs_do_not_hide_a_stall)
{
    AUTO_FREE struct sample *sample = xcalloc(1, sizeof *sample);
    struct job_entry entries[] = {{"1", "1", .state = "RUNNING"},
                                  {"2", "2", .state = "RUNNING"},
                                  {"3", "3", .state = "SUSPENDED"},
                                  {"4", "4", .state = "SUSPENDED"}};
    json_auto_t *text = json_array();
    struct job_list job_list = {text, entries, ARRAY_LEN(entries)};
    sample->window_ms = SECOND_MS;
    for (size_t i = 0; i < job_list.count; i++)
        add_process(sample, entries[i].id, 0, 0, 0);

    AUTO(job_snapshot_clear) struct job_snapshot snapshot = {0};
    AUTO_FREE int *members = membership_assign(sample, &job_list, &snapshot);
    jobs_judge(sample, members, &job_list, &snapshot);
    snapshot.jobs[0].state = snapshot.jobs[1].state = JOB_STALLED;
    jobs_advise(&snapshot);
    assert_true(snapshot.stalled);
    assert_int_equal(snapshot.jobs[0].advice, ADVICE_WAIT);
}

UNIT(a_tenant_cannot_make_starvation_count_against_the_node)
{
    static const struct {
        struct cpu_hog hog;
        bool counts;
    } cases[] = {
        {{.uid = 1001, .age_ms = MINUTE_MS}, true},
        {{.uid = 1000, .age_ms = DAY_MS}, true},
        {{.uid = 1000, .age_ms = MINUTE_MS}, false},
        {{.uid = 1001, .age_ms = DAY_MS, .job = "13"}, false},
    };
    const struct job_entry entry = {.age_ms = HOUR_MS};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct tracked_job known = {0};
        struct job_reading job = {.uid = 1000,
                                  .state = JOB_STARVED,
                                  .advice = ADVICE_REQUEUE,
                                  .cpu_hogs = {cases[i].hog},
                                  .hog_count = 1};
        assert_int_equal(tracked_job_report_hogging(&known, &entry, &job), cases[i].counts);
        assert_false(tracked_job_report_hogging(&known, &entry, &job));
    }
}

UNIT_MAIN(cmocka_unit_test(only_outsiders_on_its_own_cpus_starve_a_job),
          cmocka_unit_test(the_kernel_slurm_and_sickbay_do_not_starve_a_job),
          cmocka_unit_test(a_job_that_gets_no_cpu_at_all_is_starved_and_not_idle),
          cmocka_unit_test(a_process_with_no_environment_is_on_the_node_of_its_job),
          cmocka_unit_test(when_a_stalled_job_is_requeued),
          cmocka_unit_test(restarts_are_capped_and_other_nodes_are_not_guessed_at),
          cmocka_unit_test(suspended_jobs_do_not_hide_a_stall),
          cmocka_unit_test(a_tenant_cannot_make_starvation_count_against_the_node))
