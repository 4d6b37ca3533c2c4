/* SPDX-License-Identifier: Apache-2.0 */
/* episodes: collects stall episodes, and the hours that nodes were busy, from CSV files and the
 * history. A zeroed struct is empty. It owns all the strings that its members point to. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/map.h"
#include "model/episode.h"
#include "stalls/clients.h"

/* For a stall with no end: how long it is believed to go on, and its length after that. */
#define OPEN_STALL_MAX_MS DAY_MS
#define LOST_END_MS HOUR_MS

enum {
    LOST_ENDS_MAX = 2, /* with more, and no end at all, the source does not record ends */
    EPISODES_MAX = 4 * 1000 * 1000, /* before merging */
    EPISODE_TEXTS_MAX = 2 * 1000 * 1000,
    EPISODE_TEXT_BYTES_MAX = 256 * 1024 * 1024,
    EPISODE_TEXT_SIZE = 1024, /* a longer cell is cut */
};

struct episodes {
    struct episode *items;
    size_t count;
    struct map busy; /* a struct busy for each node */

    struct map texts, campaign_hours;
    size_t text_bytes;
};

/* A node's busy hours are the sum, over its campaigns, of the largest busy_hours in each. */
int episodes_read(struct episodes *episodes, const char *path, struct error *err);

/* Reads rows of node,hours. They replace any busy_hours, so call this last. */
int episodes_read_busy(struct episodes *episodes, const char *path, struct error *err);

/* Adds each stall-ended event, and each stall-began event as an episode with no end. The two events
 * of one stall are merged later. Skips other events. */
int episodes_add_events(struct episodes *episodes, const json_t *events, struct error *err);

/* Sorts by node, filesystem and start, and merges episodes that overlap. */
void episodes_merge(struct episodes *episodes);

/* What is known about the node of an episode that has no end. */
struct stall_evidence {
    int64_t now_ms;     /* when the data ends */
    int64_t heard_ms;   /* when the node last reported anything; at most now_ms */
    bool was_confirmed; /* it then reported that this filesystem was stalled */
};

/* Sets open_seconds of the episode at `index`, which has no end. Call it after episodes_merge().
 * The stall lasts until its node was last heard from. If that is over a day and unconfirmed, or the
 * node stalled on that filesystem again, its end was lost, and it lasts an hour at most. */
void episodes_assume_length(struct episodes *episodes, size_t index,
                            struct stall_evidence evidence);

/* The same for all that have no end, as if every node was heard from at their latest time. If their
 * source records no ends, they get no length. */
void episodes_assume_lengths(struct episodes *episodes);

void episodes_clear(struct episodes *episodes);
