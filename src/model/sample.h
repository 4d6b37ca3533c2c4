/* SPDX-License-Identifier: Apache-2.0 */
/* sample: what a node's processes did over a short window. Its text is printable. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "model/pci.h"

enum {
    SAMPLE_PROCESSES_MAX = 65536,
    SAMPLE_THREADS_MAX = 262144,
    SAMPLE_MOUNTS_MAX = 256,
    GPU_USERS_MAX = 1024,
    JOB_ID_SIZE = 24,
    JOB_LABEL_SIZE = 48,
    MOUNT_PATH_SIZE = 256,
    WAIT_SYMBOL_SIZE = 48,
};

enum wait_kind {
    WAIT_OTHER,
    WAIT_IDLE, /* for a timer, a lock or another process */
    WAIT_DISK,
    WAIT_GPU,
    WAIT_NFS, /* from here on: filesystems, whose waits can be in any thread state */
    WAIT_LUSTRE,
    WAIT_PANFS,
    WAIT_GPFS,
    WAIT_BEEGFS,
    WAIT_CEPH,
    WAIT_FUSE,
};

static inline bool wait_is_on_filesystem(enum wait_kind kind)
{
    return kind >= WAIT_NFS;
}

struct thread_wait {
    char state; /* as in ps; NUL if the thread was not there */
    enum wait_kind kind;
    bool killable;
};

static inline bool thread_wait_may_be_stall(struct thread_wait wait)
{
    return wait.state == 'D' || wait_is_on_filesystem(wait.kind);
}

struct thread_sample {
    pid_t tid;
    int cpu; /* that it last ran on */
    struct thread_wait before, after;
    char symbol[WAIT_SYMBOL_SIZE];
    uint64_t run_us, queued_us, slices, io_bytes; /* io_bytes only if it may be stalled */
};

struct process_sample {
    pid_t pid, parent;
    uid_t uid;
    uint64_t start_ticks; /* distinguishes it from a later process with the same pid */
    int64_t age_ms;
    char name[32];
    bool is_kernel, is_ours;
    bool is_new;        /* it began during the window */
    bool is_restricted; /* we have no permission to read its waits or its I/O */
    cpu_set_t allowed;
    uint64_t cpu_us, io_bytes; /* including its reaped children */
    size_t first_thread, thread_count;
    int mount; /* that it seems to be waiting on, or -1 */

    /* Its job according to each method. by_cgroup may be a name instead of the id. */
    char by_cgroup[JOB_ID_SIZE], by_title[JOB_ID_SIZE], by_environment[JOB_ID_SIZE];
    char array_task[JOB_LABEL_SIZE];
    bool is_stepd;
    bool of_other_node; /* possible if one host runs several slurmds */
};

struct mount_sample {
    char path[MOUNT_PATH_SIZE];
    enum wait_kind kind;
};

struct sample {
    int64_t window_ms;
    char error[256];
    bool hides_others; /* other users' processes are hidden, as with hidepid */
    bool has_environments;
    size_t process_count, thread_count, mount_count;
    struct mount_sample mounts[SAMPLE_MOUNTS_MAX];         /* of the filesystems in wait_kind */
    struct process_sample processes[SAMPLE_PROCESSES_MAX]; /* by pid */
    struct thread_sample threads[SAMPLE_THREADS_MAX];
};

/* Returns NULL if there is none. */
const struct process_sample *sample_find(const struct sample *sample, pid_t pid);

struct gpu_user {
    pid_t pid;
    struct pci_address pci;
    uint64_t bytes;
    bool busy, busy_known; /* whether its GPU is busy */
    bool has_gone;         /* the process has exited, but the driver still holds its memory */
};

struct gpu_use {
    char error[256];
    size_t count;
    struct gpu_user users[GPU_USERS_MAX];
};
