/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_doctor: the command with which an ordinary user watches their own jobs. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file_relay.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/task.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "jobs/job_actions.h"
#include "jobs/job_states.h"
#include "stalls/show_episodes.h"

enum {
    EMPTY_SWEEPS_AT_THE_END = 2,
    EMPTY_SWEEPS_AT_THE_START = 6, /* the jobs may not have been submitted yet */
    PENDING_SWEEPS_WARNED = 3,
    RUNS_AT_ONCE = 32,
    RUN_SLACK_MS = 45000, /* beyond the window */
};

struct doctor {
    struct job_actions actions;
    struct file_relay log, episodes;
    const char *program; /* this one, at a path that the nodes have too */
    const char *own_job; /* may be empty */
    bool json, by_ssh;

    /* From the last check. */
    size_t running, pending, nodes, unread_nodes;
    struct error node_error; /* from one of the unread nodes */

    json_t *tally; /* maps each type of note to its count */
    size_t sweeps, empty_sweeps, pending_sweeps, most_running;
    bool has_seen_jobs;
};

/* One run of `sickbay jobs` on one node. */
struct remote_run {
    const char *node;
    const json_t *jobs; /* the ids of ours that run there */
    json_t *words, *report;
    struct error err;
};

struct remote_runs {
    const struct slurm *slurm;
    int64_t timeout_ms;
    struct remote_run *items;
    size_t count;
    atomic_size_t next;
};

static char *quote_for_shell(const char *word)
{
    char *quoted = xcalloc(strlen(word) + 1, strlen("'\\''")), *at = stpcpy(quoted, "'");
    for (; *word; word++)
        at = *word == '\'' ? stpcpy(at, "'\\''") : mempcpy(at, word, 1);
    *at = '\'';
    return quoted;
}

/* srun gets --chdir=/, because our working directory may be on the stalled filesystem. */
static json_t *make_words(const struct doctor *doctor, const char *node, const char *job)
{
    const struct job_actions *actions = &doctor->actions;
    json_auto_t *command = json_pack(
        "[ossssss+]", json_string_nocheck(doctor->program), "jobs", "--json", "--offline",
        "--window", settings_text(&actions->settings, SETTING_JOBS_WINDOW), "--set=node=", node);
    json_t *words =
        doctor->by_ssh
            ? json_pack("[sssss]", "ssh", "-oBatchMode=yes", "-oConnectTimeout=15", "--", node)
            : json_pack("[s+s+s+sssssss]", actions->slurm.folder, "/srun", "--jobid=", job,
                        "--nodelist=", node, "--overlap", "--nodes=1", "--ntasks=1", "--chdir=/",
                        "--mpi=none", "--job-name=sickbay", "--quiet");
    for (size_t i = 0; i < json_array_size(command); i++) {
        const char *word = json_string_value(json_array_get(command, i));
        AUTO_FREE char *quoted = quote_for_shell(word);
        json_array_append_new(words, json_string_nocheck(doctor->by_ssh ? quoted : word));
    }
    return words;
}

/* A login script may print something first. */
static void *execute_remaining(void *argument)
{
    struct remote_runs *runs = argument;
    for (size_t i; (i = runs->next++) < runs->count;) {
        struct remote_run *run = &runs->items[i];
        AUTO_FREE char *text = NULL;
        if (program_run(&(struct program){run->words, runs->slurm->environment, runs->timeout_ms},
                        &text, &run->err) < 0)
            continue;
        const char *start = strstr(text, "{\n  \"schema\"");
        run->report = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
        if (!run->report)
            error_write(&run->err, "sickbay jobs gave no report");
    }
    return NULL;
}

static void execute_all(struct remote_runs *runs)
{
    pthread_t threads[RUNS_AT_ONCE];
    size_t count = MIN(runs->count, ARRAY_LEN(threads));
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start(execute_remaining, runs);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

#define READ_TEXT(field, object, key) \
    text_clean(field, sizeof(field), span_of(json_path_text(object, key)))

static void read_job(const json_t *object, const char *node, struct job_reading *job)
{
    int state = text_index(job_state_names, json_path_text(object, "state"));
    job->state = state < 0 ? JOB_UNKNOWN : (enum job_state)state;
    job->uid = (uid_t)json_path_integer(object, "uid");
    job->mount_hangs = json_is_true(json_path_at(object, "mount_hangs"));
    job->unkillable = json_is_true(json_path_at(object, "unkillable"));
    READ_TEXT(job->id, object, "job_id");
    READ_TEXT(job->evidence, object, "evidence");
    READ_TEXT(job->filesystem, object, "filesystem");
    text_copy(job->node, sizeof job->node, span_of(node));
}

/* Our jobs are compared with all the node's jobs, of any user, except the job that we run in. */
static void take_report(struct doctor *doctor, const struct remote_run *run,
                        const struct job_list *job_list, struct job_snapshot *parts)
{
    AUTO(job_snapshot_clear) struct job_snapshot node = {0};
    const json_t *jobs = json_path_at(run->report, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (!json_path_equals(json_array_get(jobs, i), "job_id", doctor->own_job))
            read_job(json_array_get(jobs, i), run->node, job_snapshot_add(&node));
    /* The node did not ask the controller, so only our list shows which jobs are running. */
    for (struct job_reading *job = node.jobs; job < node.jobs + node.job_count; job++) {
        const struct job_entry *entry = job_list_find(job_list, job->id);
        job->is_inactive = entry && !job_entry_is_running(entry);
    }
    jobs_advise(&node);
    if (jobs_mostly_are(&node, JOB_IDLE))
        jobs_advise_wait(&node, JOB_IDLE);

    for (size_t i = 0; i < json_array_size(run->jobs); i++) {
        const struct job_entry *entry =
            job_list_find(job_list, json_string_value(json_array_get(run->jobs, i)));
        struct job_reading *job = node.jobs;
        while (job < node.jobs + node.job_count &&
               (strcmp(job->id, entry->id) != 0 || job->uid != entry->uid))
            job++;
        if (job == node.jobs + node.job_count) {
            job_snapshot_add_unknown(parts, entry, run->node,
                                     run->report ? "none of its processes can be seen"
                                                 : error_printable(&run->err).text);
            continue;
        }
        text_copy(job->label, sizeof job->label, span_of(entry->label));
        *job_snapshot_add(parts) = *job;
    }
    if (!run->report && !doctor->unread_nodes++)
        error_write(&doctor->node_error, "%s: %s", run->node, run->err.text);
}

/* Fills `places`, which maps each node to the ids of the enrolled jobs that run there. */
static int place_jobs(struct doctor *doctor, const struct job_list *job_list, json_t *places,
                      struct error *err)
{
    for (const struct job_entry *entry = job_list->entries;
         entry < job_list->entries + job_list->count; entry++) {
        if (job_entry_is_over(entry) || strcmp(entry->id, doctor->own_job) == 0 ||
            !job_is_enrolled(&doctor->actions.settings, entry))
            continue;
        doctor->pending += !job_entry_is_running(entry);
        if (!job_entry_is_running(entry))
            continue;
        doctor->running++;

        json_auto_t *nodes = json_object();
        const char *node;
        const json_t *value;
        int rc = slurm_expand(&doctor->actions.slurm, entry->nodes, nodes, err);
        if (rc < 0)
            return rc;
        json_object_foreach (nodes, node, value) {
            if (!json_object_get(places, node))
                json_object_set_new(places, node, json_array());
            json_array_append_new(json_object_get(places, node), json_string(entry->id));
        }
    }
    return 0;
}

/* Runs `sickbay jobs` on each node of our jobs, and acts on the reports. Fails only if the
 * controller does not list the jobs. */
static int read_jobs(struct doctor *doctor, struct error *err)
{
    struct job_actions *actions = &doctor->actions;
    AUTO(job_list_clear) struct job_list job_list = {0};
    json_auto_t *places = json_object();
    doctor->running = doctor->pending = doctor->unread_nodes = 0;
    int rc = slurm_job_list(&actions->slurm, "--me", &job_list, err);
    if (rc < 0 || (rc = place_jobs(doctor, &job_list, places, err)) < 0)
        return rc;

    AUTO_FREE struct remote_run *items = xcalloc(json_object_size(places) + 1, sizeof *items);
    struct remote_runs runs = {
        &actions->slurm,
        settings_duration_ms(&actions->settings, SETTING_JOBS_WINDOW) * 2 + RUN_SLACK_MS, items};
    const char *node;
    const json_t *jobs;
    json_object_foreach (places, node, jobs)
        items[runs.count++] = (struct remote_run){
            node, jobs, make_words(doctor, node, json_string_value(json_array_get(jobs, 0)))};
    doctor->nodes = runs.count;
    execute_all(&runs);

    AUTO(job_snapshot_clear) struct job_snapshot parts = {0};
    for (size_t i = 0; i < runs.count; i++) {
        take_report(doctor, &items[i], &job_list, &parts);
        json_decref(items[i].words);
        json_decref(items[i].report);
    }
    if (doctor->unread_nodes * 2 > doctor->nodes) { /* a stall can stop srun too */
        jobs_advise_wait(&parts, JOB_STALLED);
        jobs_advise_wait(&parts, JOB_IDLE);
    }
    job_actions_conclude(actions, &parts, &job_list);
    return 0;
}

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
                     doctor->running, plural(doctor->running), doctor->nodes, plural(doctor->nodes),
                     states, doctor->pending ? "; more are pending" : "");
    if (doctor->unread_nodes)
        job_actions_note(actions, "sweep-blind", STATUS_UNKNOWN, json_object(),
                         "%zu node%s could not be looked at, such as %s", doctor->unread_nodes,
                         plural(doctor->unread_nodes), doctor->node_error.text);
    if (doctor->pending_sweeps == PENDING_SWEEPS_WARNED)
        job_actions_note(actions, "campaign-pending", STATUS_DEGRADED, json_object(),
                         "jobs are pending and none has run for %d sweeps; squeue --me says why",
                         PENDING_SWEEPS_WARNED);
}

/* Returns whether to keep watching. If the controller does not answer, jobs may remain. */
static bool check_jobs(struct doctor *doctor)
{
    struct error err;
    doctor->sweeps++;
    if (read_jobs(doctor, &err) < 0) {
        job_actions_note(&doctor->actions, "sweep-blind", STATUS_UNKNOWN, json_object(), "%s",
                         err.text);
        return true;
    }

    bool empty = !doctor->running && !doctor->pending;
    doctor->has_seen_jobs |= !empty;
    doctor->empty_sweeps = empty ? doctor->empty_sweeps + 1 : 0;
    doctor->pending_sweeps = doctor->pending && !doctor->running ? doctor->pending_sweeps + 1 : 0;
    doctor->most_running = MAX(doctor->most_running, doctor->running);
    note_counts(doctor);
    return doctor->empty_sweeps <
           (doctor->has_seen_jobs ? EMPTY_SWEEPS_AT_THE_END : EMPTY_SWEEPS_AT_THE_START);
}

static int notes_of_type(const struct doctor *doctor, const char *type)
{
    return (int)json_path_integer(doctor->tally, type);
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

    AUTO(doctor_clear)
    struct doctor doctor = {.program = program,
                            .own_job = own_job ?: "",
                            .json = options->json,
                            .by_ssh = via && strcmp(via, "ssh") == 0,
                            .tally = json_object()};
    struct error err;
    job_actions_init(&doctor.actions, &call->config->settings);
    enrol(&doctor.actions.settings, pattern);
    doctor.actions.campaign = pattern;
    doctor.actions.sees_whole_jobs = true;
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
