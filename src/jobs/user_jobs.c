/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/user_jobs.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "base/thread.h"
#include "jobs/job_states.h"

enum {
    CALLS_AT_ONCE = 32,
    CALL_SLACK_MS = 45000, /* beyond the window */
};

/* One run of `sickbay jobs` on one node. */
struct call {
    const char *node;
    const json_t *jobs; /* the ids of ours that run there */
    json_t *words, *report;
    struct error err;
};

struct calls {
    const struct slurm *slurm;
    int64_t timeout_ms;
    struct call *items;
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
static json_t *make_words(const struct user_jobs *user_jobs, const char *node, const char *job)
{
    const struct job_actions *actions = user_jobs->actions;
    json_auto_t *command = json_pack(
        "[ossssss+]", json_string_nocheck(user_jobs->program), "jobs", "--json", "--offline",
        "--window", settings_text(&actions->settings, SETTING_JOBS_WINDOW), "--set=node=", node);
    json_t *words =
        user_jobs->by_ssh
            ? json_pack("[sssss]", "ssh", "-oBatchMode=yes", "-oConnectTimeout=15", "--", node)
            : json_pack("[s+s+s+sssssss]", actions->slurm.folder, "/srun", "--jobid=", job,
                        "--nodelist=", node, "--overlap", "--nodes=1", "--ntasks=1", "--chdir=/",
                        "--mpi=none", "--job-name=sickbay", "--quiet");
    for (size_t i = 0; i < json_array_size(command); i++) {
        const char *word = json_string_value(json_array_get(command, i));
        AUTO_FREE char *quoted = quote_for_shell(word);
        json_array_append_new(words, json_string_nocheck(user_jobs->by_ssh ? quoted : word));
    }
    return words;
}

/* A login script may print something first. */
static void *make_calls(void *argument)
{
    struct calls *calls = argument;
    for (size_t i; (i = calls->next++) < calls->count;) {
        struct call *call = &calls->items[i];
        AUTO_FREE char *text = NULL;
        if (program_run(
                &(struct program){call->words, calls->slurm->environment, calls->timeout_ms}, &text,
                &call->err) < 0)
            continue;
        const char *start = strstr(text, "{\n  \"schema\"");
        call->report = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
        if (!call->report)
            error_write(&call->err, "sickbay jobs gave no report");
    }
    return NULL;
}

static void run_calls(struct calls *calls)
{
    pthread_t threads[CALLS_AT_ONCE];
    size_t count = MIN(calls->count, ARRAY_LEN(threads));
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start(make_calls, calls);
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
static void take_report(struct user_jobs *user_jobs, const struct call *call,
                        const struct job_list *job_list, struct job_snapshot *parts)
{
    AUTO(job_snapshot_clear) struct job_snapshot node = {0};
    const json_t *jobs = json_path_at(call->report, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (!json_path_equals(json_array_get(jobs, i), "job_id", user_jobs->own_job))
            read_job(json_array_get(jobs, i), call->node, job_snapshot_add(&node));
    /* The node did not ask the controller, so its report does not say which jobs are not
     * running. */
    for (struct job_reading *job = node.jobs; job < node.jobs + node.job_count; job++) {
        const struct job_entry *entry = job_list_find(job_list, job->id);
        job->is_parked = entry && !job_entry_is_running(entry);
    }
    jobs_advise(&node);
    if (jobs_mostly_are(&node, JOB_IDLE))
        jobs_advise_wait(&node, JOB_IDLE);

    for (size_t i = 0; i < json_array_size(call->jobs); i++) {
        const struct job_entry *entry =
            job_list_find(job_list, json_string_value(json_array_get(call->jobs, i)));
        struct job_reading *job = node.jobs;
        while (job < node.jobs + node.job_count &&
               (strcmp(job->id, entry->id) != 0 || job->uid != entry->uid))
            job++;
        if (job == node.jobs + node.job_count) {
            job_snapshot_add_unknown(parts, entry, call->node,
                                     call->report ? "none of its processes can be seen"
                                                  : error_printable(&call->err).text);
            continue;
        }
        text_copy(job->label, sizeof job->label, span_of(entry->label));
        *job_snapshot_add(parts) = *job;
    }
    if (!call->report && !user_jobs->unread_nodes++)
        error_write(&user_jobs->node_error, "%s: %s", call->node, call->err.text);
}

/* Fills `places`, which maps each node to the ids of the enrolled jobs that run there. */
static int place_jobs(struct user_jobs *user_jobs, const struct job_list *job_list, json_t *places,
                      struct error *err)
{
    for (const struct job_entry *entry = job_list->entries;
         entry < job_list->entries + job_list->count; entry++) {
        if (job_entry_is_over(entry) || strcmp(entry->id, user_jobs->own_job) == 0 ||
            !job_is_enrolled(&user_jobs->actions->settings, entry))
            continue;
        user_jobs->pending += !job_entry_is_running(entry);
        if (!job_entry_is_running(entry))
            continue;
        user_jobs->running++;

        json_auto_t *nodes = json_object();
        const char *node;
        const json_t *value;
        int rc = slurm_expand(&user_jobs->actions->slurm, entry->nodes, nodes, err);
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

int user_jobs_read(struct user_jobs *user_jobs, struct error *err)
{
    struct job_actions *actions = user_jobs->actions;
    AUTO(job_list_clear) struct job_list job_list = {0};
    json_auto_t *places = json_object();
    user_jobs->running = user_jobs->pending = user_jobs->unread_nodes = 0;
    int rc = slurm_job_list(&actions->slurm, "--me", &job_list, err);
    if (rc < 0 || (rc = place_jobs(user_jobs, &job_list, places, err)) < 0)
        return rc;

    AUTO_FREE struct call *items = xcalloc(json_object_size(places) + 1, sizeof *items);
    struct calls calls = {
        &actions->slurm,
        settings_duration_ms(&actions->settings, SETTING_JOBS_WINDOW) * 2 + CALL_SLACK_MS, items};
    const char *node;
    const json_t *jobs;
    json_object_foreach (places, node, jobs)
        items[calls.count++] = (struct call){
            node, jobs, make_words(user_jobs, node, json_string_value(json_array_get(jobs, 0)))};
    user_jobs->nodes = calls.count;
    run_calls(&calls);

    AUTO(job_snapshot_clear) struct job_snapshot parts = {0};
    for (size_t i = 0; i < calls.count; i++) {
        take_report(user_jobs, &items[i], &job_list, &parts);
        json_decref(items[i].words);
        json_decref(items[i].report);
    }
    if (user_jobs->unread_nodes * 2 > user_jobs->nodes) { /* a stall can stop srun too */
        jobs_advise_wait(&parts, JOB_STALLED);
        jobs_advise_wait(&parts, JOB_IDLE);
    }
    job_actions_conclude(actions, &parts, &job_list);
    return 0;
}
