/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_doctor: the command with which an ordinary user watches their own jobs. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file_relay.h"
#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "jobs/user_jobs.h"
#include "stalls/show_episodes.h"

enum {
    EMPTY_SWEEPS_AT_THE_END = 2,
    EMPTY_SWEEPS_AT_THE_START = 6, /* the jobs may not have been submitted yet */
    PENDING_SWEEPS_WARNED = 3,
};

struct doctor {
    struct job_actions actions;
    struct user_jobs jobs;
    struct file_relay log, episodes;
    bool json;

    json_t *tally; /* maps each type of note to its count */
    size_t sweeps, empty_sweeps, pending_sweeps, most_running;
    bool has_seen_jobs;
};

static void doctor_clear(struct doctor *doctor)
{
    job_actions_clear(&doctor->actions);
    json_decref(doctor->tally);
    file_relay_finish(&doctor->episodes);
    file_relay_finish(&doctor->log);
}

static void print_notes(struct doctor *doctor)
{
    json_t *notes = doctor->actions.notes;
    struct time_text now = clock_format(clock_wall_ms());
    for (size_t i = 0; i < json_array_size(notes); i++) {
        json_t *note = json_array_get(notes, i);
        const char *type = json_path_text(note, "type");
        json_path_count_up(doctor->tally, type);
        if (doctor->json) {
            json_auto_t *line =
                json_pack("{ss ss sO sO}", "time", now.text, "type", type, "message",
                          json_path_at(note, "message"), "detail", json_path_at(note, "detail"));
            json_dumpf(line, doctor->log.in, 0);
            fputc('\n', doctor->log.in);
        } else {
            fprintf(doctor->log.in, "%s  %s\n", now.text, json_path_text(note, "message"));
        }
    }
    json_array_clear(notes);
}

static void note_counts(struct doctor *doctor)
{
    const struct user_jobs *jobs = &doctor->jobs;
    struct job_actions *actions = &doctor->actions;
    json_t *counts = json_object();
    char states[128] = "";
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++) {
        json_object_set_new(counts, job_state_names[state],
                            json_integer((json_int_t)actions->counts[state]));
        if (actions->counts[state])
            text_append(states, sizeof states, "%s %zu %s", states[0] ? "," : ":",
                        actions->counts[state], job_state_names[state]);
    }
    job_actions_note(actions, "sweep", STATUS_HEALTHY, counts, "%zu job%s on %zu node%s%s%s",
                     jobs->running, plural(jobs->running), jobs->nodes, plural(jobs->nodes), states,
                     jobs->pending ? "; more are pending" : "");
    if (jobs->unread_nodes)
        job_actions_note(actions, "sweep-blind", STATUS_UNKNOWN, json_object(),
                         "%zu node%s could not be looked at, such as %s", jobs->unread_nodes,
                         plural(jobs->unread_nodes), jobs->node_error.text);
    if (doctor->pending_sweeps == PENDING_SWEEPS_WARNED)
        job_actions_note(actions, "campaign-pending", STATUS_DEGRADED, json_object(),
                         "jobs are pending and none has run for %d sweeps; squeue --me says why",
                         PENDING_SWEEPS_WARNED);
}

/* Returns whether to keep watching. If the controller does not answer, jobs may remain. */
static bool check_jobs(struct doctor *doctor)
{
    const struct user_jobs *jobs = &doctor->jobs;
    struct error err;
    doctor->sweeps++;
    if (user_jobs_read(&doctor->jobs, &err) < 0) {
        job_actions_note(&doctor->actions, "sweep-blind", STATUS_UNKNOWN, json_object(), "%s",
                         err.text);
        return true;
    }

    bool empty = !jobs->running && !jobs->pending;
    doctor->has_seen_jobs |= !empty;
    doctor->empty_sweeps = empty ? doctor->empty_sweeps + 1 : 0;
    doctor->pending_sweeps = jobs->pending && !jobs->running ? doctor->pending_sweeps + 1 : 0;
    if (jobs->running > doctor->most_running)
        doctor->most_running = jobs->running;
    note_counts(doctor);
    return doctor->empty_sweeps <
           (doctor->has_seen_jobs ? EMPTY_SWEEPS_AT_THE_END : EMPTY_SWEEPS_AT_THE_START);
}

static int notes_of_type(const struct doctor *doctor, const char *type)
{
    return (int)json_integer_value(json_path_at(doctor->tally, type));
}

static void print_summary(struct doctor *doctor)
{
    job_actions_finish(&doctor->actions);
    print_notes(doctor);
    job_actions_note(
        &doctor->actions, "summary", STATUS_HEALTHY, json_deep_copy(doctor->tally),
        "summary: sweeps %zu (%d incomplete), most jobs at once %zu, stalls %d, recovered "
        "%d, %s %d, spared %d%s",
        doctor->sweeps, notes_of_type(doctor, "sweep-blind"), doctor->most_running,
        notes_of_type(doctor, "stall-ended"), notes_of_type(doctor, "job-recovered"),
        settings_flag(&doctor->actions.settings, SETTING_DRY_RUN) ? "would requeue" : "requeued",
        notes_of_type(doctor, "action-requeue"), notes_of_type(doctor, "job-spared"),
        doctor->has_seen_jobs ? "" : "; no job of yours matched");
    print_notes(doctor);
}

/* After this, a stalled filesystem cannot block us through the log, the working directory or (if we
 * may lock them in memory) the program's own pages. */
static int leave_filesystem(struct doctor *doctor, const char *episodes, struct error *err)
{
    int fd = episodes ? open(episodes, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
    if (episodes && fd < 0)
        return error_system(err, -errno, "cannot open %s", episodes);
    bool is_new = episodes && lseek(fd, 0, SEEK_END) <= 0;
    if ((episodes && file_relay_start(fd, &doctor->episodes, err) < 0) ||
        file_relay_start(dup(STDOUT_FILENO), &doctor->log, err) < 0)
        return -EIO;
    doctor->actions.episodes = doctor->episodes.in;
    if (is_new)
        show_episode_header(doctor->episodes.in);

    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        dup2(nothing, standard);
    int unused UNUSED = chdir("/");
    mlockall(MCL_CURRENT);
    return 0;
}

/* Only the pattern enrols jobs. The site's settings do not. */
static void enrol(struct settings *settings, const char *pattern)
{
    static const enum setting_id others[] = {SETTING_JOBS_USERS, SETTING_JOBS_PARTITIONS,
                                             SETTING_JOBS_COMMENTS};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        settings_set(settings, others[i], json_array());
    settings_set(settings, SETTING_JOBS_NAMES, json_pack("[s]", pattern));
}

static void watch_jobs(struct doctor *doctor)
{
    sigset_t ends;
    sigemptyset(&ends);
    sigaddset(&ends, SIGTERM);
    sigaddset(&ends, SIGINT);
    sigprocmask(SIG_BLOCK, &ends, NULL);

    while (check_jobs(doctor)) {
        int64_t pause_ms = doctor->actions.pause_ms;
        print_notes(doctor);
        if (sigtimedwait(&ends, NULL,
                         &(struct timespec){pause_ms / SECOND_MS, pause_ms % SECOND_MS * 1000000}) >
            0)
            break;
    }
    print_summary(doctor);
}

static int run_doctor(const struct call *call)
{
    const struct options *options = call->options;
    const char *via = options->values[OPTION_VIA], *own_job = getenv("SLURM_JOB_ID");
    char pattern[256], program[PATH_MAX] = "";
    if (!options->values[OPTION_MATCH])
        return fail_with(
            options, "doctor needs --match, with a pattern for your jobs' names such as 'sim-*'");
    if (via && strcmp(via, "srun") != 0 && strcmp(via, "ssh") != 0)
        return fail_with(options, "--via %.40s: choose srun or ssh", via);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return fail_with(options, "cannot find this program: %s", strerror(errno));
    text_clean(pattern, sizeof pattern, span_of(options->values[OPTION_MATCH]));

    AUTO(doctor_clear) struct doctor doctor = {.json = options->json, .tally = json_object()};
    struct error err;
    job_actions_init(&doctor.actions, &call->config->settings);
    enrol(&doctor.actions.settings, pattern);
    doctor.actions.campaign = pattern;
    doctor.actions.sees_whole_jobs = true;
    doctor.jobs = (struct user_jobs){&doctor.actions, program, own_job ? own_job : "",
                                     via && strcmp(via, "ssh") == 0};
    if (slurm_find(&doctor.actions.slurm, &err) < 0 ||
        leave_filesystem(&doctor, options->values[OPTION_EPISODES], &err) < 0)
        return fail(options, &err);
    watch_jobs(&doctor);
    return EXIT_OK;
}

const struct command doctor_command = {
    .name = "doctor",
    .group = GROUP_JOBS,
    .summary = "watch your Slurm jobs and requeue stuck ones",
    .help = "Watches your jobs whose names match, on all their nodes, until none is left. It\n"
            "requeues a job that is hung, is starved of CPU time, or is the only one stalled\n"
            "on a filesystem. If many jobs stall together, it waits. The settings under jobs\n"
            "say how long it waits before it acts.\n\n"
            "It does not need root. You can run it as a small batch job. With --set\n"
            "dry_run=true it only reports.",
    .examples = {"sickbay doctor --match 'sim-*' --set dry_run=true",
                 "sbatch --time 2-0 --wrap \"exec sickbay doctor --match 'sim-*'\""},
    .options = CONFIG_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_MATCH) |
               OPTION_BIT(OPTION_VIA) | OPTION_BIT(OPTION_EPISODES),
    .run = run_doctor,
};
