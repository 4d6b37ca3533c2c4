/* SPDX-License-Identifier: Apache-2.0 */
/* stall_tracker: turns job snapshots into stall episodes. An episode lasts while any job of a node
 * is stalled on one filesystem. Its times are accurate to the interval between snapshots. */
#pragma once

#include "model/episode.h"
#include "model/job.h"

struct open_stall {
    char node[NODE_NAME_SIZE], filesystem[MOUNT_PATH_SIZE];
    int64_t start_ms;
    json_t *jobs; /* maps each affected job's id to whether it was requeued */
};

/* Set the first two fields, and zero the rest. */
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

/* Ends those that are open, as unfinished. */
void stall_tracker_finish(struct stall_tracker *tracker, int64_t now_ms);
