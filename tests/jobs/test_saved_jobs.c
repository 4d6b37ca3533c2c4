/* SPDX-License-Identifier: Apache-2.0 */
/* What a restart of the agent keeps of jobs and stalls, in virtual time and in a dry run. */
#include "virtual_loop.h"

#include "base/json_path.h"
#include "jobs/job_states.h"
#include "jobs/saved_jobs.h"

struct run {
    struct settings settings;
    struct job_actions actions;
    struct job_entry entry;
    uint64_t start_ticks;
    const char *boot_id;
    bool has_controller;
    char told[1024];
};

static void start_agent(struct run *run)
{
    static const struct clock clock = {virtual_wall_ms, virtual_uptime_ms, virtual_uptime_ms};
    job_actions_init(&run->actions, &run->settings);
    run->actions.clock = &clock;
}

static void run_init(struct run *run)
{
    *run = (struct run){.entry = {"12", "12", "alice", "lab", "RUNNING", "sim-1", "",
                                  .started = "1000", .age_ms = HOUR_MS, .may_requeue = true},
                        .start_ticks = 100,
                        .boot_id = "first",
                        .has_controller = true};
    virtual_time.now_ms = 0;
    settings_init(&run->settings);
    settings_set(&run->settings, SETTING_JOBS_NAMES, json_pack("[s]", "sim-*"));
    settings_set(&run->settings, SETTING_DRY_RUN, json_true());
    start_agent(run);
}

static void run_clear(struct run *run)
{
    job_actions_clear(&run->actions);
    settings_clear(&run->settings);
}

static void tell(struct run *run, const char *what)
{
    text_append(run->told, sizeof run->told, "%s%s@%d", run->told[0] ? " " : "", what,
                (int)(virtual_time.now_ms / MINUTE_MS));
}

/* Adds each note to `told`, with the minute. The end of a stall also has its two times. */
static void take_notes(struct run *run)
{
    for (size_t i = 0; i < json_array_size(run->actions.notes); i++) {
        const json_t *note = json_array_get(run->actions.notes, i);
        tell(run, strchr(json_path_text(note, "type"), '-') + 1);
        if (json_path_equals(note, "type", "stall-ended"))
            text_append(run->told, sizeof run->told, "(%.5s-%.5s,%s)",
                        json_path_text(note, "detail", "start") + 11,
                        json_path_text(note, "detail", "end") + 11,
                        json_path_text(note, "detail", "outcome"));
    }
    json_array_clear(run->actions.notes);
}

static void sweep(struct run *run, enum job_state state)
{
    struct job_reading job = {"12",
                              "12",
                              "n1",
                              .state = state,
                              .start_ticks = run->start_ticks,
                              .cpu_hogs = {{.uid = 1001}},
                              .hog_count = state == JOB_STARVED};
    struct job_snapshot snapshot = {&job, 1};
    jobs_advise(&snapshot);
    job_actions_conclude(&run->actions, &snapshot,
                         &(struct job_list){NULL, &run->entry, run->has_controller});
    take_notes(run);
    if (run->actions.starved.id[0])
        tell(run, "blamed");
    virtual_time.now_ms += 5 * MINUTE_MS;
}

static void restart(struct run *run, int64_t away_ms, const char *boot_id)
{
    json_auto_t *saved = json_object();
    saved_jobs_write(saved, &run->actions, run->boot_id, virtual_uptime_ms());
    job_actions_clear(&run->actions);
    virtual_time.now_ms += away_ms;
    start_agent(run);
    int64_t due_ms = saved_jobs_read(saved, &run->actions, boot_id);
    assert_int_equal(due_ms, strcmp(boot_id, run->boot_id) == 0 ? virtual_uptime_ms() : 0);
    run->boot_id = boot_id;
    take_notes(run);
}

static void take_step(struct run *run, char step)
{
    static const char states[] = "IRUCS";
    if (strchr(states, step)) {
        sweep(run, (enum job_state)(strchr(states, step) - states));
    } else if (step == 'q') {
        run->entry.started = "2000";
        run->start_ticks = 200;
    } else if (step == 'x') {
        run->has_controller = !run->has_controller;
    } else if (step == 'b') {
        restart(run, MINUTE_MS, "second");
    } else {
        restart(run,
                step == 'm'   ? MINUTE_MS
                : step == 't' ? 10 * MINUTE_MS
                : step == 'h' ? HOUR_MS
                              : 2 * DAY_MS,
                run->boot_id);
    }
}

UNIT(a_restart_forgets_nothing_and_repeats_nothing)
{
    /* Sweeps, five minutes apart, see the job Stalled, Running, Unknown, Idle or short of CPU. The
     * agent is stopped for a minute, ten, an hour or days, or for a boot. The job is re-queued (q).
     * The controller goes or returns (x). */
    static const struct {
        const char *why, *steps, *told;
    } cases[] = {
        {"no restart", "SSSSR",
         "began@0 stalled@0 stalled@15 requeue@15 ended@20(00:00-00:20,recovered) recovered@20"},
        {"a restart after each sweep", "SmSmSmSmSR",
         "began@0 stalled@0 stalled@18 requeue@18 ended@29(00:00-00:29,recovered) recovered@29"},
        {"the time with no agent does not count", "SStSS",
         "began@0 stalled@0 stalled@25 requeue@25"},
        {"after a long stop it is rechecked, in the same stall", "SSShSSSS",
         "began@0 stalled@0 stalled@90 requeue@90"},
        {"the long wait", "xSSSSSSSSSSShSSmS",
         "began@0 stalled@0 stalled@15 stalled@115 long-wait@120"},
        {"it ended while no agent ran", "SShR",
         "began@0 stalled@0 ended@70(00:00-00:10,recovered) recovered@70"},
        {"an unknown job keeps its stall", "SmUSS", "began@0 stalled@0 stalled@16 requeue@16"},
        {"a stop of days", "SSdS",
         "began@0 stalled@0 ended@2890(00:00-00:05,unfinished) began@2890"},
        {"a reboot", "SSSbSS",
         "began@0 stalled@0 ended@16(00:00-00:10,unfinished) began@16 stalled@16"},
        {"another run with that id", "SSSmqSS",
         "began@0 stalled@0 ended@16(00:00-00:10,unfinished) began@16 stalled@16"},
        {"which the controller does not list", "SSSmqxSS",
         "began@0 stalled@0 ended@16(00:00-00:10,unfinished) began@16 stalled@16"},
        {"or lists for the first time", "xSSSmqxSS",
         "began@0 stalled@0 ended@16(00:00-00:10,unfinished) began@16 stalled@16"},
        {"an idle job", "IImII", "idle@0 idle@16 requeue@16"},
        {"a starved job counts against the node once", "CmCmCRmCC",
         "starved@0 starved@6 requeue@6 blamed@6 recovered@17 starved@23 starved@28 requeue@28"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(run_clear) struct run run;
        run_init(&run);
        for (const char *step = cases[i].steps; *step; step++)
            take_step(&run, *step);
        if (strcmp(run.told, cases[i].told) != 0)
            fail_msg("%s: got %s", cases[i].why, run.told);
    }
}

UNIT(damaged_data_is_ignored)
{
    static const char *const cases[] = {
        "{}",
        "{'boot_id': 'first', 'running_ms': 'x', 'jobs': [{'id': '12', 'state': 'stalled'}]}",
        "{'boot_id': 'first', 'jobs': [{'id': '12', 'state': 'stalled', 'seen_ms': -1}, 7]}",
        "{'boot_id': 'first', 'jobs': 3, 'stalls': [{'node': 'n1', 'jobs': []}, 7], 'owners': 1}",
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(run_clear) struct run run;
        AUTO_FREE char *text = xstrdup(cases[i]);
        for (char *quote; (quote = strchr(text, '\''));)
            *quote = '"';
        json_auto_t *saved = xcheck(json_loads(text, 0, NULL));
        run_init(&run);
        saved_jobs_read(saved, &run.actions, run.boot_id);
        sweep(&run, JOB_STALLED);
        assert_string_equal(run.told, "began@0 stalled@0");
    }
}

UNIT_MAIN(cmocka_unit_test(a_restart_forgets_nothing_and_repeats_nothing),
          cmocka_unit_test(damaged_data_is_ignored))
