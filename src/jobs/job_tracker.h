/* SPDX-License-Identifier: Apache-2.0 */
/* job_tracker: tracks jobs from check to check. It decides when a job has been stalled, idle or
 * starved for too long, and whether it may then be requeued. It also groups stalled jobs into
 * episodes. */
#pragma once

#include "config/settings.h"
#include "model/episode.h"
#include "model/job.h"

struct tracked_job {
    char id[JOB_ID_SIZE], started[32];
    uint64_t start_ticks;
    enum job_state state;
    enum job_advice advice;
    int64_t since_ms;       /* in that state */
    int64_t timer_start_ms; /* since when it is in that state with no advice to wait */
    int64_t seen_ms;

    bool has_changed;                    /* its state or advice, in the last check */
    bool was_advised;                    /* for the caller */
    bool reported_long, reported_spared; /* likewise, and reset with the state */
    bool reported_hogging;
};

/* Zeroed at first. After a review, entry i is for the snapshot's job i. */
struct job_tracker {
    struct tracked_job *jobs;
    size_t count;
};

/* Joins the parts that a job has on several nodes, and judges the jobs together across them. */
void job_tracker_join(const struct job_snapshot *parts, struct job_snapshot *whole);

/* Updates the snapshot's advice, taking the earlier snapshots into account. */
void job_tracker_review(struct job_tracker *tracker, const struct settings *settings,
                        const struct job_list *job_list, struct job_snapshot *snapshot,
                        int64_t now_ms);
void job_tracker_clear(struct job_tracker *tracker);

/* A job that is not read for longer than this may have made progress, so its timer starts again. */
int64_t job_tracker_gap_max_ms(const struct settings *settings);

/* Whether the settings let us act on this job. */
bool job_is_enrolled(const struct settings *settings, const struct job_entry *entry);

/* Returns why a job must not be requeued despite the advice, or NULL. `whole` says that all its
 * nodes were read. */
const char *job_why_not_requeued(const struct settings *settings, const struct job_entry *entry,
                                 const struct job_reading *job, bool whole);

/* Whether the job's starvation counts against its node. True at most once for each run of a job. */
bool tracked_job_report_hogging(struct tracked_job *known, const struct job_entry *entry,
                                const struct job_reading *job);

struct open_stall {
    char node[NODE_NAME_SIZE], filesystem[MOUNT_PATH_SIZE];
    int64_t start_ms, seen_ms; /* when a job was first and last seen in it */
    int64_t away_ms;           /* for how long the agent has not been running since seen_ms */
    json_t *jobs;              /* maps each affected job's id to whether it was requeued */
};

/* An episode lasts while any job of a node is stalled on one filesystem. Its times are accurate to
 * the interval between snapshots. Set the first two fields, and zero the rest. */
struct stall_tracker {
    /* Called when an episode begins (with no end time) and when it ends. Its cluster and campaign
     * are empty. */
    void (*report)(void *context, const struct episode *episode);
    void *context;

    struct open_stall *open;
    size_t count;
};

/* `parts` has each job on each node. A stall stays open while any of its jobs is unknown. */
void stall_tracker_review(struct stall_tracker *tracker, const struct job_snapshot *parts,
                          int64_t now_ms);
void stall_tracker_note_requeue(struct stall_tracker *tracker, const char *id);

/* After a restart, a stall goes on only if one of its jobs has stayed stalled. This ends, as
 * unfinished, each that other jobs would continue, or that was not watched for over a day. Call it
 * after job_tracker_review(), with the same time, and before stall_tracker_review(). */
void stall_tracker_end_interrupted(struct stall_tracker *tracker, const struct job_snapshot *parts,
                                   const struct job_tracker *jobs, int64_t uptime_ms);

/* Ends those that are open, as unfinished: at `now_ms`, or if that is TIME_UNKNOWN, when each was
 * last seen. */
void stall_tracker_finish(struct stall_tracker *tracker, int64_t now_ms);
