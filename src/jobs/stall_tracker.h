/* SPDX-License-Identifier: Apache-2.0 */
/* stall_tracker: turns sweeps into episodes. One lasts for as long as some job of a node is stalled
 * on one filesystem, so its times are good to one sweep. */
#pragma once

#include "model/episode.h"
#include "model/job.h"

struct open_stall {
    char node[NODE_NAME_SIZE], filesystem[MOUNT_PATH_SIZE];
    int64_t start_ms;
    json_t *jobs; /* each id that it has hit, to whether that was requeued */
};

/* Set the first two fields, and zero the rest. */
struct stall_tracker {
    /* As one begins, with no end, and as it ends. It has no cluster or campaign. */
    void (*report)(void *context, const struct episode *episode);
    void *context;

    struct open_stall *open;
    size_t count;
};

/* `parts` has each job on each node. A spell stays open while any of its jobs is unknown. */
void stall_tracker_review(struct stall_tracker *stall_tracker, const struct job_snapshot *parts,
                          int64_t now_ms);
void stall_tracker_note_requeue(struct stall_tracker *stall_tracker, const char *id);

/* Ends those that are open, as unfinished. */
void stall_tracker_finish(struct stall_tracker *stall_tracker, int64_t now_ms);
