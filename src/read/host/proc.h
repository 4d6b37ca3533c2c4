/* SPDX-License-Identifier: Apache-2.0 */
/* proc: the files of /proc that say what a process is doing. Each takes the process's or thread's
 * open directory, and leaves its output alone if the file cannot be read. Some reads can block, so
 * these are for a child. */
#pragma once

#include "model/gpu_snapshot.h"
#include "model/sample.h"

struct proc_stat {
    char name[32], state;
    pid_t parent;
    bool is_kernel;
    uint64_t own_us, reaped_us, threads, start_ticks;
    int cpu;
};

/* Returns "slurmd" for "slurmd-wlm", and any other name as it is. */
struct span proc_usual_name(struct span name);

bool proc_read_stat(int directory, struct proc_stat *out);

/* Bytes read and written. */
int proc_read_io(int directory, uint64_t *out);

void proc_read_schedule(int directory, struct thread_sample *thread);

/* From wchan; and from the stack, where that is needed and allowed. Sets `after` and `symbol`. */
void proc_read_wait(int directory, char state, struct thread_sample *thread);

/* Its real user and its CPUs. */
void proc_read_status(int directory, struct process_sample *process);

/* These read the process's job from each place. The last two can block on the process's memory. */
void proc_read_cgroup(int directory, struct process_sample *process);
void proc_read_title(int directory, struct process_sample *process);
void proc_read_environment(int directory, const char *only_node, struct process_sample *process);

/* Returns the file's text, up to 2 MiB, valid until the next call. On a failure it is empty, and
 * errno is set. */
struct span proc_read(int directory, const char *name);

/* The number after `label` in a file's text. */
struct reading number_after_label(struct span text, const char *label);
