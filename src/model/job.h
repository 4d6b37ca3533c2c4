/* SPDX-License-Identifier: Apache-2.0 */
/* job: a batch job, as the controller lists it and as measured on a node. All text is printable. */
#pragma once

#include <jansson.h>

#include "model/observation.h"
#include "model/sample.h"

/* A job on several nodes gets the highest of its states on them. */
enum job_state {
    JOB_IDLE,
    JOB_RUNNING,
    JOB_UNKNOWN,
    JOB_STARVED,
    JOB_STALLED,
    JOB_STATE_COUNT,
};

enum job_advice {
    ADVICE_NONE,
    ADVICE_WAIT,
    ADVICE_RECHECK,
    ADVICE_REQUEUE,
};

/* How processes were matched to the job, from most to least reliable. */
enum job_mapping {
    MAPPED_BY_CGROUP,
    MAPPED_BY_ANCESTRY,
    MAPPED_BY_ENVIRONMENT,
    MAPPED_BY_CONTROLLER, /* no process of it was seen */
};

extern const char *const job_state_names[], *const job_advice_names[], *const job_mapping_names[];

/* The strings are borrowed from its job_list. */
struct job_entry {
    const char *id;    /* a number */
    const char *label; /* the same, or 12_2 for a task of an array: the id to act on */
    const char *user, *partition, *state, *name, *comment;
    const char *nodes, *required, *batch_host; /* the first two are host lists */
    const char *started;                       /* distinguishes runs of one job */
    uid_t uid;
    int64_t age_ms;
    size_t node_count, cpus, restarts;
    bool may_requeue;
};

/* A zeroed list means that the jobs are unknown. */
struct job_list {
    json_t *text;
    struct job_entry *entries;
    size_t count;
};

const struct job_entry *job_list_find(const struct job_list *job_list, const char *id);
void job_list_clear(struct job_list *job_list);

bool job_entry_is_running(const struct job_entry *entry);
bool job_entry_is_under_way(const struct job_entry *entry); /* running, suspended or stopped */
bool job_entry_is_over(const struct job_entry *entry);

enum {
    CPU_HOGS_MAX = 3
};

struct cpu_hog {
    pid_t pid;
    uid_t uid;
    int64_t age_ms;
    char name[32], job[JOB_LABEL_SIZE]; /* `job` is empty unless that job is running */
    double cpus;
};

/* One job on one node. */
struct job_reading {
    char id[JOB_ID_SIZE], label[JOB_LABEL_SIZE], node[NODE_NAME_SIZE];
    uid_t uid;
    enum job_mapping mapping;
    enum job_state state;
    enum job_advice advice;
    char evidence[512];
    bool is_inactive; /* suspended or still starting, so not compared with other jobs */

    size_t processes, workers, waiting;
    uint64_t start_ticks; /* of its oldest process; 0 if not known */
    double cpus, queued_cpus;
    uint64_t io_bytes;

    enum wait_kind wait;
    char symbol[WAIT_SYMBOL_SIZE], filesystem[MOUNT_PATH_SIZE];
    bool mount_hangs;
    bool unkillable; /* Slurm would drain the node if it tried to kill the job */

    struct cpu_hog cpu_hogs[CPU_HOGS_MAX];
    size_t hog_count;
};

/* A process of a job that is not running here. */
struct orphan {
    pid_t pid;
    uid_t uid;
    uint64_t start_ticks;
    int64_t age_ms;
    char name[32], job[JOB_ID_SIZE];
};

/* Initialise it to zero. */
struct job_snapshot {
    struct job_reading *jobs;
    size_t job_count;
    struct orphan *orphans;
    size_t orphan_count;
    bool stalled; /* the whole node, not just one job */
};

/* The result is zeroed, and is valid until the next job is added. */
struct job_reading *job_snapshot_add(struct job_snapshot *snapshot);
void job_snapshot_add_unknown(struct job_snapshot *snapshot, const struct job_entry *entry,
                              const char *node, const char *cause);
struct job_reading *job_snapshot_find(const struct job_snapshot *snapshot, const char *id);
bool job_snapshot_has(const struct job_snapshot *snapshot, enum job_state state);
void job_snapshot_clear(struct job_snapshot *snapshot);
