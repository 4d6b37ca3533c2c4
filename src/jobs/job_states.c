/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_states.h"

#include <sys/param.h>

#include "base/text.h"
#include "catalog/waits.h"
#include "jobs/membership.h"

/* Shares of one CPU. A healthy worker gets about 99%; starved workers were seen at 51%. */
#define IDLE_CPUS 0.01
#define QUEUED_CPUS_MIN 0.2
#define STARVED_LOSS 0.3

enum {
    STALLED_WAKES_PER_S = 2, /* Lustre wakes a waiting thread every second or so, to no effect */
    SERVICE_DEPTH_MAX = 64,
};

/* Any user can give a process these names, so they count only for root's processes. */
static const char *const service_names[] = {"slurmd", "sickbay", "sickbayd", NULL};

struct job_input {
    const struct sample *sample;
    const int *members;
    const struct job_snapshot *snapshot;
    bool *is_parent;
};

/* Totals over a job's processes that are not kept in its job_reading. */
struct tally {
    size_t unseen; /* sleeping processes whose wait we may not read */
    bool forked;
    bool awaits_cpu; /* a thread is ready to run, and its wait so far is not counted */
    cpu_set_t contested;
};

static double in_cpus(const struct sample *sample, uint64_t us)
{
    return (double)us / 1000 / (double)MAX(sample->window_ms, 1);
}

static bool thread_is_stalled(const struct sample *sample, const struct thread_sample *thread)
{
    return thread_wait_may_be_stall(thread->before) && thread_wait_may_be_stall(thread->after) &&
           !thread->io_bytes && in_cpus(sample, thread->run_us) <= IDLE_CPUS &&
           thread->slices * 1000 <= (uint64_t)sample->window_ms * STALLED_WAKES_PER_S;
}

/* The kernel counts a wait for the CPU only when it ends, which may be after the window. */
static uint64_t thread_queued_us(const struct sample *sample, const struct process_sample *process,
                                 const struct thread_sample *thread)
{
    bool never_ran = thread->before.state == 'R' && thread->after.state == 'R' && !thread->run_us &&
                     !process->cpu_us;
    return never_ran ? (uint64_t)sample->window_ms * 1000 : thread->queued_us;
}

/* Under a cgroup, Slurm waits for every process to die; otherwise only for those it started. */
static bool slurm_waits_for(const struct sample *sample, const struct job_reading *job,
                            const struct process_sample *process)
{
    const struct process_sample *parent = sample_find(sample, process->parent);
    return job->mapping == MAPPED_BY_CGROUP || !parent || parent->is_stepd;
}

static void note_stall(const struct sample *sample, const struct process_sample *process,
                       const struct thread_sample *thread, struct job_reading *job)
{
    job->unkillable |= !thread->after.killable && slurm_waits_for(sample, job, process);
    if (!job->symbol[0] || thread->after.kind > job->wait) {
        job->wait = thread->after.kind == WAIT_IDLE ? WAIT_OTHER : thread->after.kind;
        memcpy(job->symbol, thread->symbol, sizeof job->symbol);
    }
    if (!job->filesystem[0] && process->mount >= 0)
        memcpy(job->filesystem, sample->mounts[process->mount].path, sizeof job->filesystem);
}

static void add_process(const struct job_input *input, size_t index, struct job_reading *job,
                        struct tally *tally)
{
    const struct sample *sample = input->sample;
    const struct process_sample *process = &sample->processes[index];
    uint64_t run_us = 0, queued_us = 0;
    bool stalled = false;

    for (size_t i = 0; i < process->thread_count; i++) {
        const struct thread_sample *thread = &sample->threads[process->first_thread + i];
        run_us += thread->run_us;
        queued_us += thread_queued_us(sample, process, thread);
        tally->awaits_cpu |= thread->after.state == 'R';
        if (thread_is_stalled(sample, thread)) {
            stalled = true;
            note_stall(sample, process, thread, job);
        }
    }
    double cpus = in_cpus(sample, MAX(run_us, process->cpu_us));
    bool is_idle = !stalled && cpus <= IDLE_CPUS && !process->io_bytes;

    if (!job->processes++ || process->start_ticks < job->start_ticks)
        job->start_ticks = process->start_ticks;
    job->workers += !(is_idle && (input->is_parent[index] || strcmp(process->name, "srun") == 0 ||
                                  process->uid != job->uid));
    job->waiting += stalled;
    job->cpus += cpus;
    job->queued_cpus += in_cpus(sample, queued_us);
    job->io_bytes += process->io_bytes;
    tally->unseen +=
        is_idle && process->is_restricted && process->uid == job->uid && !input->is_parent[index];
    tally->forked |= process->is_new;
    if (in_cpus(sample, queued_us) > IDLE_CPUS)
        CPU_OR(&tally->contested, &tally->contested, &process->allowed);
}

static void rank_hog(struct job_reading *job, struct cpu_hog hog)
{
    size_t at = job->hog_count;
    if (job->hog_count < CPU_HOGS_MAX)
        job->hog_count++;
    for (; at > 0 && job->cpu_hogs[at - 1].cpus < hog.cpus; at--)
        if (at < CPU_HOGS_MAX)
            job->cpu_hogs[at] = job->cpu_hogs[at - 1];
    if (at < CPU_HOGS_MAX)
        job->cpu_hogs[at] = hog;
}

static bool is_service(const struct process_sample *process)
{
    return process->is_kernel || process->is_ours ||
           (process->uid == 0 && text_index(service_names, process->name) >= 0);
}

/* Whether it is the kernel, Slurm or sickbay, or a program that one of them runs, such as an
 * epilog. What slurmstepd runs is a job, and process 1 is the parent of every orphan. */
static bool is_system_work(const struct sample *sample, const struct process_sample *process)
{
    if (process->is_stepd)
        return true;
    for (int depth = 0; depth < SERVICE_DEPTH_MAX && !is_service(process); depth++) {
        const struct process_sample *parent = sample_find(sample, process->parent);
        if (!parent || parent->pid == 1 || parent->is_stepd || parent->uid != process->uid)
            return false;
        process = parent;
    }
    return is_service(process);
}

/* Who else has used the CPUs that a job queued for. A job causes the system's work, as when the
 * kernel frees memory for it, and would cause it on any node. */
struct cpus_taken {
    double by_hogs, by_system;
};

static struct cpus_taken find_cpu_hogs(const struct job_input *input, int index,
                                       const cpu_set_t *contested, struct job_reading *job)
{
    const struct sample *sample = input->sample;
    struct cpus_taken taken = {0};
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        struct cpu_hog hog = {process->pid, process->uid, process->age_ms};
        if (input->members[i] == index)
            continue;
        for (size_t j = 0; j < process->thread_count; j++) {
            const struct thread_sample *thread = &sample->threads[process->first_thread + j];
            if (CPU_ISSET((size_t)thread->cpu, contested))
                hog.cpus += in_cpus(sample, thread->run_us);
        }
        if (hog.cpus > 0 && input->members[i] == NO_JOB && is_system_work(sample, process)) {
            taken.by_system += hog.cpus;
            continue;
        }
        taken.by_hogs += hog.cpus;
        if (hog.cpus <= IDLE_CPUS)
            continue;
        memcpy(hog.name, process->name, sizeof hog.name);
        if (input->members[i] != NO_JOB)
            memcpy(hog.job, input->snapshot->jobs[input->members[i]].label, sizeof hog.job);
        rank_hog(job, hog);
    }
    return taken;
}

static bool loses_much(const struct job_reading *job, double lost)
{
    return lost >= QUEUED_CPUS_MIN && lost / (job->cpus + lost) >= STARVED_LOSS;
}

/* A job that gets its allocated CPUs is not starved, even if it could use more. */
static bool lacks_cpus(const struct job_reading *job, const struct job_entry *entry)
{
    bool has_its_share =
        entry && entry->node_count == 1 && job->cpus >= (1 - STARVED_LOSS) * (double)entry->cpus;
    return loses_much(job, job->queued_cpus) && !has_its_share;
}

#define CONCLUDE(job, verdict, ...) \
    ((job)->state = (verdict), text_format((job)->evidence, sizeof(job)->evidence, __VA_ARGS__))

static void conclude_starved(struct job_reading *job)
{
    CONCLUDE(job, JOB_STARVED, "it gets %.2f CPUs and queues for %.2f, which are used by",
             job->cpus, job->queued_cpus);
    for (const struct cpu_hog *hog = job->cpu_hogs; hog < job->cpu_hogs + job->hog_count; hog++)
        text_append(job->evidence, sizeof job->evidence, "%s %s (pid %d, uid %u%s%s, %.2f)",
                    hog > job->cpu_hogs ? "," : "", hog->name, hog->pid, hog->uid,
                    hog->job[0] ? ", job " : "", hog->job, hog->cpus);
}

static void conclude(const struct job_input *input, int index, const struct tally *tally,
                     const struct job_entry *entry, struct job_reading *job)
{
    const struct sample *sample = input->sample;
    bool queues = lacks_cpus(job, entry);
    job->is_inactive = entry && !job_entry_is_running(entry);
    struct cpus_taken taken =
        queues ? find_cpu_hogs(input, index, &tally->contested, job) : (struct cpus_taken){0};
    if (job->waiting && job->waiting * 3 >= job->workers) {
        CONCLUDE(job, JOB_STALLED, "%zu of %zu processes wait%s%s with no progress", job->waiting,
                 job->workers, job->symbol[0] ? " in " : "", job->symbol);
    } else if (!job->processes) {
        CONCLUDE(job, JOB_UNKNOWN, "none of its processes can be seen");
    } else if (!sample->has_environments && job->mapping == MAPPED_BY_ENVIRONMENT) {
        CONCLUDE(job, JOB_UNKNOWN, "reading a process's environment got stuck");
    } else if (tally->unseen && (job->waiting + tally->unseen) * 3 >= job->workers) {
        CONCLUDE(job, JOB_UNKNOWN, "only its user or root may see what its processes wait for");
    } else if (queues && loses_much(job, MIN(taken.by_hogs, job->queued_cpus))) {
        conclude_starved(job);
    } else if (queues && sample->hides_others) {
        CONCLUDE(job, JOB_UNKNOWN, "it queues for CPUs, and other users' processes are hidden");
    } else if (taken.by_system >= QUEUED_CPUS_MIN) {
        CONCLUDE(job, JOB_RUNNING, "%.2f CPUs; the kernel, Slurm or sickbay uses another %.2f",
                 job->cpus, taken.by_system);
    } else if (job->cpus <= IDLE_CPUS && job->queued_cpus <= IDLE_CPUS && !job->io_bytes &&
               !job->waiting && !tally->forked && !tally->awaits_cpu) {
        CONCLUDE(job, JOB_IDLE, "no CPU, I/O or GPU work, and no filesystem wait");
    } else {
        CONCLUDE(job, JOB_RUNNING, "%.2f CPUs%s", job->cpus,
                 queues ? ", which it oversubscribes" : "");
    }
    if (job->state != JOB_STARVED)
        job->hog_count = 0;
}

/* If only one mount is of the kind that the job waits on, it must be that mount. */
static void name_filesystem(const struct sample *sample, struct job_reading *job)
{
    const struct mount_sample *only = NULL;
    size_t count = 0;
    for (size_t i = 0; i < sample->mount_count; i++)
        if (sample->mounts[i].kind == job->wait && ++count)
            only = &sample->mounts[i];
    if (job->waiting && !job->filesystem[0] && wait_is_on_filesystem(job->wait))
        text_copy(job->filesystem, sizeof job->filesystem,
                  span_of(count == 1 ? only->path : wait_kind_names[job->wait]));
}

void jobs_judge(const struct sample *sample, const int *members, const struct job_list *job_list,
                struct job_snapshot *snapshot)
{
    AUTO_FREE bool *is_parent = xcalloc(sample->process_count + 1, sizeof *is_parent);
    AUTO_FREE struct tally *tallies = xcalloc(snapshot->job_count + 1, sizeof *tallies);
    struct job_input input = {sample, members, snapshot, is_parent};

    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *parent = sample_find(sample, sample->processes[i].parent);
        if (parent)
            is_parent[parent - sample->processes] = true;
    }
    for (size_t i = 0; i < sample->process_count; i++)
        if (members[i] != NO_JOB)
            add_process(&input, i, &snapshot->jobs[members[i]], &tallies[members[i]]);
    for (size_t i = 0; i < snapshot->job_count; i++) {
        conclude(&input, (int)i, &tallies[i], job_list_find(job_list, snapshot->jobs[i].id),
                 &snapshot->jobs[i]);
        name_filesystem(sample, &snapshot->jobs[i]);
    }
}

void jobs_add_gpu_use(const struct sample *sample, const int *members, const struct gpu_use *use,
                      const char *cause, struct job_snapshot *snapshot)
{
    for (size_t i = 0; !use && i < snapshot->job_count; i++)
        if (snapshot->jobs[i].state == JOB_IDLE)
            CONCLUDE(&snapshot->jobs[i], JOB_UNKNOWN,
                     "no CPU or I/O work, and its GPUs were not read: %s", cause);

    for (size_t i = 0; use && i < use->count; i++) {
        const struct gpu_user *user = &use->users[i];
        const struct process_sample *process = sample_find(sample, user->pid);
        int index = process ? members[process - sample->processes] : NO_JOB;
        if (index == NO_JOB || snapshot->jobs[index].state != JOB_IDLE)
            continue;
        if (user->busy)
            CONCLUDE(&snapshot->jobs[index], JOB_RUNNING, "its GPU %s is busy", user->pci.text);
        else if (!user->busy_known)
            CONCLUDE(&snapshot->jobs[index], JOB_UNKNOWN,
                     "no CPU or I/O work, and its GPU %s does not report its load", user->pci.text);
    }
}

bool job_may_await(const struct job_reading *job, const struct mount_sample *mount)
{
    return job->state == JOB_STALLED &&
           (job->wait == mount->kind || strcmp(job->filesystem, mount->path) == 0);
}

void jobs_add_hung_mount(struct job_snapshot *snapshot, const struct mount_sample *mount)
{
    for (struct job_reading *job = snapshot->jobs; job < snapshot->jobs + snapshot->job_count;
         job++) {
        if (!job_may_await(job, mount) || job->mount_hangs)
            continue;
        job->mount_hangs = true;
        memcpy(job->filesystem, mount->path, sizeof job->filesystem);
        text_append(job->evidence, sizeof job->evidence, "; the mount hangs for our probe too");
    }
}

struct job_count jobs_count(const struct job_snapshot *snapshot, enum job_state state)
{
    struct job_count count = {0};
    for (size_t i = 0; i < snapshot->job_count; i++) {
        if (snapshot->jobs[i].is_inactive)
            continue;
        count.in_state += snapshot->jobs[i].state == state;
        count.known += snapshot->jobs[i].state != JOB_UNKNOWN;
    }
    return count;
}

bool jobs_mostly_are(const struct job_snapshot *snapshot, enum job_state state)
{
    struct job_count count = jobs_count(snapshot, state);
    return jobs_are_most(count.in_state, count.known);
}

void jobs_advise(struct job_snapshot *snapshot)
{
    bool together = snapshot->stalled = jobs_mostly_are(snapshot, JOB_STALLED);
    for (struct job_reading *job = snapshot->jobs; job < snapshot->jobs + snapshot->job_count;
         job++) {
        snapshot->stalled |= job->mount_hangs;
        if (job->state == JOB_STALLED)
            job->advice = together || job->mount_hangs ? ADVICE_WAIT : ADVICE_RECHECK;
        else
            job->advice = job->state == JOB_STARVED ? ADVICE_RECHECK : ADVICE_NONE;
    }
}

void jobs_advise_wait(struct job_snapshot *snapshot, enum job_state state)
{
    for (size_t i = 0; i < snapshot->job_count; i++)
        if (snapshot->jobs[i].state == state)
            snapshot->jobs[i].advice = ADVICE_WAIT;
}
