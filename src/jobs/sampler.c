/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/sampler.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "jobs/mounts.h"
#include "read/host/proc.h"

struct ids {
    pid_t *items;
    size_t count;
};

static void ids_clear(struct ids *ids)
{
    free(ids->items);
}

static int compare_ids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* The numbered entries of a directory, in order. */
static struct ids list_ids(int parent, const char *name)
{
    struct ids ids = {0};
    AUTO(file_close_directory) DIR *directory = file_open_directory(parent, name);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        uint64_t id = 0;
        if (!span_to_number(span_of(entry->d_name), &id) || id > INT32_MAX)
            continue;
        ids.items = xgrow(ids.items, ids.count, sizeof *ids.items);
        ids.items[ids.count++] = (pid_t)id;
    }
    if (ids.count)
        qsort(ids.items, ids.count, sizeof *ids.items, compare_ids);
    return ids;
}

static int open_id(int parent, const char *prefix, pid_t id)
{
    char name[32];
    text_format(name, sizeof name, "%s%d", prefix, id);
    return openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_proc(const char *root)
{
    AUTO_FREE char *path = xasprintf("%s/proc", root);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void add_thread(struct sample *sample, int directory, pid_t tid,
                       const struct proc_stat *stat)
{
    if (sample->thread_count == SAMPLE_THREADS_MAX) {
        text_format(sample->error, sizeof sample->error, "there are over %d threads",
                    SAMPLE_THREADS_MAX);
        return;
    }
    struct thread_sample *thread = &sample->threads[sample->thread_count++];
    *thread =
        (struct thread_sample){tid, stat->cpu, .after = {stat->state}, .run_us = stat->own_us};
    if (stat->is_kernel)
        return;
    proc_read_schedule(directory, thread);
    proc_read_wait(directory, stat->state, thread);
    if (thread_wait_may_be_stall(thread->after))
        proc_read_io(directory, &thread->io_bytes);
}

/* A process's own files describe only its first thread, which may even have ended. */
static void add_threads(struct sample *sample, int directory, pid_t pid,
                        const struct proc_stat *stat)
{
    AUTO(ids_clear)
    struct ids tids = stat->threads > 1 ? list_ids(directory, "task") : (struct ids){0};
    if (!tids.count)
        add_thread(sample, directory, pid, stat);
    for (size_t i = 0; i < tids.count; i++) {
        AUTO_CLOSE int task = open_id(directory, "task/", tids.items[i]);
        struct proc_stat own;
        if (proc_read_stat(task, &own))
            add_thread(sample, task, tids.items[i], &own);
    }
}

static void add_process(struct sample *sample, int proc, pid_t pid, bool identify)
{
    AUTO_CLOSE int directory = open_id(proc, "", pid);
    struct proc_stat stat;
    if (!proc_read_stat(directory, &stat) || (stat.state == 'Z' && stat.threads <= 1))
        return;

    struct process_sample *process = &sample->processes[sample->process_count++];
    *process = (struct process_sample){
        .pid = pid,
        .parent = stat.parent,
        .start_ticks = stat.start_ticks,
        .is_kernel = stat.is_kernel,
        .cpu_us = stat.own_us + stat.reaped_us,
        .first_thread = sample->thread_count,
        .mount = -1,
    };
    memcpy(process->name, stat.name, sizeof process->name);
    add_threads(sample, directory, pid, &stat);
    process->thread_count = sample->thread_count - process->first_thread;
    if (stat.is_kernel)
        return;

    process->is_guarded =
        proc_read_io(directory, &process->io_bytes) == -EACCES && stat.state != 'Z';
    if (!identify)
        return;
    proc_read_status(directory, process);
    proc_read_cgroup(directory, process);
    process->is_stepd = process->uid == 0 && span_starts(span_of(stat.name), "slurmstepd");
    if (process->is_stepd)
        proc_read_title(directory, process);
}

static void read_all(struct sample *sample, int proc, bool identify)
{
    AUTO(ids_clear) struct ids pids = list_ids(proc, ".");
    if (!pids.count || pids.count > SAMPLE_PROCESSES_MAX)
        text_format(sample->error, sizeof sample->error, "proc shows no process, or over %d",
                    SAMPLE_PROCESSES_MAX);
    for (size_t i = 0; i < pids.count && !sample->error[0]; i++)
        add_process(sample, proc, pids.items[i], identify);
}

static void subtract(uint64_t *value, uint64_t earlier)
{
    *value = *value > earlier ? *value - earlier : 0;
}

/* Both lists are in the order of their ids. */
static void subtract_threads(struct thread_sample *threads, size_t count,
                             const struct thread_sample *earlier, size_t earlier_count)
{
    const struct thread_sample *was = earlier, *end = earlier + earlier_count;
    for (struct thread_sample *thread = threads; thread < threads + count; thread++) {
        while (was < end && was->tid < thread->tid)
            was++;
        if (was == end || was->tid != thread->tid)
            continue;
        thread->before = was->after;
        subtract(&thread->run_us, was->run_us);
        subtract(&thread->queued_us, was->queued_us);
        subtract(&thread->slices, was->slices);
        subtract(&thread->io_bytes, was->io_bytes);
    }
}

static void subtract_all(struct sample *sample, const struct sample *earlier)
{
    for (size_t i = 0; i < sample->process_count; i++) {
        struct process_sample *process = &sample->processes[i];
        const struct process_sample *was = sample_find(earlier, process->pid);
        process->is_new = !was || was->start_ticks != process->start_ticks;
        if (process->is_new)
            continue;
        subtract(&process->cpu_us, was->cpu_us);
        subtract(&process->io_bytes, was->io_bytes);
        subtract_threads(&sample->threads[process->first_thread], process->thread_count,
                         &earlier->threads[was->first_thread], was->thread_count);
    }
}

/* Returns NULL if it has none. */
static const struct thread_sample *waiting_thread(const struct sample *sample,
                                                  const struct process_sample *process)
{
    const struct thread_sample *threads = &sample->threads[process->first_thread];
    for (size_t i = 0; i < process->thread_count; i++)
        if (thread_wait_may_be_stall(threads[i].before) &&
            thread_wait_may_be_stall(threads[i].after))
            return &threads[i];
    return NULL;
}

/* Under another root, our own pid means nothing. */
static void add_ages_and_mounts(struct sample *sample, int proc)
{
    struct span uptime = proc_read(proc, "uptime");
    uint64_t seconds = 0;
    span_take_number(&uptime, &seconds);
    char self[16] = "";
    ssize_t unused UNUSED = readlinkat(proc, "self", self, sizeof self - 1);
    const struct process_sample *ours = sample_find(sample, (pid_t)strtol(self, NULL, 10));

    sample->hides_others = ours && !sample_find(sample, 1);
    mounts_read(proc, sample);
    for (size_t i = 0; i < sample->process_count; i++) {
        struct process_sample *process = &sample->processes[i];
        const struct thread_sample *thread =
            process->is_kernel ? NULL : waiting_thread(sample, process);
        process->is_ours = ours && (process == ours || process->pid == ours->parent);
        process->age_ms =
            ((int64_t)seconds - (int64_t)process->start_ticks / sysconf(_SC_CLK_TCK)) * SECOND_MS;
        if (thread) {
            AUTO_CLOSE int directory = open_id(proc, "", process->pid);
            process->mount = mounts_find_awaited(sample, directory, thread);
        }
    }
}

void sampler_take(const char *root, int64_t window_ms, struct sample *sample)
{
    AUTO_CLOSE int proc = open_proc(root);
    if (proc < 0) {
        text_format(sample->error, sizeof sample->error, "cannot open proc under %s: %s", root,
                    strerror(errno));
        return;
    }

    AUTO_FREE struct sample *earlier = xcalloc(1, sizeof *earlier);
    int64_t began_ms = clock_uptime_ms();
    read_all(earlier, proc, false);
    for (int64_t left_ms; (left_ms = began_ms + window_ms - clock_uptime_ms()) > 0;)
        usleep(left_ms < SECOND_MS ? (useconds_t)left_ms * 1000 : 1000000 - 1);
    sample->window_ms = clock_uptime_ms() - began_ms;
    read_all(sample, proc, true);
    subtract_all(sample, earlier);
    add_ages_and_mounts(sample, proc);
}

/* Those that are least likely to block come first. */
void sampler_add_environments(const char *root, const char *node, struct sample *sample)
{
    AUTO_CLOSE int proc = open_proc(root);
    size_t slurmds = 0;
    for (size_t i = 0; i < sample->process_count; i++)
        slurmds +=
            sample->processes[i].uid == 0 && strcmp(sample->processes[i].name, "slurmd") == 0;

    for (int waiting = 0; waiting <= 1; waiting++) {
        for (size_t i = 0; i < sample->process_count; i++) {
            struct process_sample *process = &sample->processes[i];
            const struct thread_sample *thread = waiting_thread(sample, process);
            if (process->is_kernel || process->is_stepd || (thread != NULL) != waiting)
                continue;
            AUTO_CLOSE int directory = open_id(proc, "", process->pid);
            AUTO_CLOSE int task = thread ? open_id(directory, "task/", thread->tid) : -1;
            proc_read_environment(task < 0 ? directory : task, slurmds > 1 ? node : "", process);
        }
    }
    sample->has_environments = true;
}

bool sampler_read_start(pid_t pid, uint64_t *out_ticks)
{
    AUTO_CLOSE int directory = open_id(AT_FDCWD, "/proc/", pid);
    struct proc_stat stat;
    if (!proc_read_stat(directory, &stat))
        return false;
    *out_ticks = stat.start_ticks;
    return true;
}
