/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/sampler.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/text.h"
#include "catalog/waits.h"
#include "read/host/proc.h"

enum {
    FILES_TRIED = 64
};

static int compare_ids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* The numbered entries of a directory, in order. The caller frees them. */
static pid_t *list_ids(int parent, const char *name, size_t *out_count)
{
    pid_t *ids = NULL;
    size_t count = 0;
    AUTO(file_close_directory) DIR *directory = file_open_directory(parent, name);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        uint64_t id = 0;
        if (!span_to_number(span_of(entry->d_name), &id) || id > INT32_MAX)
            continue;
        ids = xgrow(ids, count, sizeof *ids);
        ids[count++] = (pid_t)id;
    }
    if (count)
        qsort(ids, count, sizeof *ids, compare_ids);
    *out_count = count;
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
    size_t count = 0;
    AUTO_FREE pid_t *tids = stat->threads > 1 ? list_ids(directory, "task", &count) : NULL;
    if (!count)
        add_thread(sample, directory, pid, stat);
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int task = open_id(directory, "task/", tids[i]);
        struct proc_stat own;
        if (proc_read_stat(task, &own))
            add_thread(sample, task, tids[i], &own);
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

    process->is_restricted =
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
    size_t count = 0;
    AUTO_FREE pid_t *pids = list_ids(proc, ".", &count);
    if (!count || count > SAMPLE_PROCESSES_MAX)
        text_format(sample->error, sizeof sample->error, "proc shows no process, or over %d",
                    SAMPLE_PROCESSES_MAX);
    for (size_t i = 0; i < count && !sample->error[0]; i++)
        add_process(sample, proc, pids[i], identify);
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

/* Lists the network and FUSE mounts. */
static void read_mounts(int proc, struct sample *sample)
{
    AUTO_FREE char *text = NULL;
    if (mountinfo_read(proc, "self/mountinfo", &text) < 0)
        return;
    struct mountinfo_line line;
    for (struct span rest = span_of(text);
         sample->mount_count < SAMPLE_MOUNTS_MAX && mountinfo_take(&rest, &line);) {
        struct mount_sample mount = {.kind = wait_kind_of_filesystem(line.type)};
        char raw[MOUNT_PATH_SIZE];
        mountinfo_unescape(raw, sizeof raw, line.path);
        text_clean(mount.path, sizeof mount.path, span_of(raw));
        if (mount.kind != WAIT_OTHER)
            sample->mounts[sample->mount_count++] = mount;
    }
}

/* Only names are read: a stat() through a process's open file would hang with the process. */
static int mount_of_link(const struct sample *sample, int directory, const char *link,
                         enum wait_kind kind)
{
    char target[PATH_MAX] = "";
    int found = -1;
    if (readlinkat(directory, link, target, sizeof target - 1) < 0)
        return -1;
    for (int i = 0; i < (int)sample->mount_count; i++) {
        const struct mount_sample *mount = &sample->mounts[i];
        struct span rest = span_of(target);
        if ((kind == WAIT_OTHER || kind == mount->kind) && span_take(&rest, mount->path) &&
            (span_empty(rest) || *rest.at == '/') &&
            (found < 0 || strlen(mount->path) >= strlen(sample->mounts[found].path)))
            found = i;
    }
    return found;
}

static int mount_of_file(const struct sample *sample, int directory, uint32_t fd,
                         enum wait_kind kind)
{
    char link[32];
    text_format(link, sizeof link, "fd/%u", fd);
    return mount_of_link(sample, directory, link, kind);
}

/* Returns the index of the mount that the thread waits on, or -1. Tries the file in the thread's
 * system call first. Other open files are guesses, so they are tried only if the wait shows the
 * kind of filesystem. Low descriptors, such as a job's log, come last. */
static int find_awaited_mount(const struct sample *sample, int process_directory,
                              const struct thread_sample *thread)
{
    enum wait_kind kind = thread->after.kind;
    char name[48];
    text_format(name, sizeof name, "task/%d/syscall", thread->tid);
    struct span call = sample->mount_count ? proc_read(process_directory, name) : span_of("");
    uint32_t fd = 0;
    int found =
        is_digit(span_peek(call, 0)) && span_take_through(&call, " 0x") && span_take_hex(&call, &fd)
            ? mount_of_file(sample, process_directory, fd, kind)
            : -1;
    if (found >= 0 || !wait_is_on_filesystem(kind))
        return found;

    for (fd = FILES_TRIED; found < 0 && fd-- > 0;)
        found = mount_of_file(sample, process_directory, fd, kind);
    return found >= 0 ? found : mount_of_link(sample, process_directory, "cwd", kind);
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
    read_mounts(proc, sample);
    for (size_t i = 0; i < sample->process_count; i++) {
        struct process_sample *process = &sample->processes[i];
        const struct thread_sample *thread =
            process->is_kernel ? NULL : waiting_thread(sample, process);
        process->is_ours = ours && (process == ours || process->pid == ours->parent);
        process->age_ms =
            ((int64_t)seconds - (int64_t)process->start_ticks / sysconf(_SC_CLK_TCK)) * SECOND_MS;
        if (thread) {
            AUTO_CLOSE int directory = open_id(proc, "", process->pid);
            process->mount = find_awaited_mount(sample, directory, thread);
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
