/* SPDX-License-Identifier: Apache-2.0 */
/* episodes: gathers stall episodes, and the hours for which nodes were busy, from CSV files and the
 * history. A zeroed set is empty. It owns all the text that its members point to. */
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

/* A node's busy_hours are the greatest given for each of its campaigns, added up. */
int episodes_read(struct episodes *episodes, const char *path, struct error *err);

/* Reads node,hours. These replace any busy_hours, so read them last. */
int episodes_read_busy(struct episodes *episodes, const char *path, struct error *err);

/* Adds the history's events of type stall-ended, and passes over the others. */
int episodes_add_events(struct episodes *episodes, const json_t *events, struct error *err);

/* Sorts by node, filesystem and start, and makes one episode of those that overlap. */
void episodes_merge(struct episodes *episodes);

void episodes_clear(struct episodes *episodes);
