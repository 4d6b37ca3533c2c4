/* SPDX-License-Identifier: Apache-2.0 */
/* episodes: collects stall episodes, and the hours that nodes were busy, from CSV files and the
 * history. A zeroed struct is empty. It owns all the strings that its members point to. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/map.h"
#include "model/episode.h"
#include "stalls/clients.h"

enum {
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

/* Adds the events of type stall-ended, and skips the others. */
int episodes_add_events(struct episodes *episodes, const json_t *events, struct error *err);

/* Sorts by node, filesystem and start, and merges episodes that overlap. */
void episodes_merge(struct episodes *episodes);

void episodes_clear(struct episodes *episodes);
