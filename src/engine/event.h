/* SPDX-License-Identifier: Apache-2.0 */
/* event: makes a node's events, in the format of AWS ParallelCluster's, each with a unique id. Most
 * report a change of the node's findings, coverage or status. */
#pragma once

#include <jansson.h>

#include "config/run_config.h"
#include "judge/judge.h"

struct event_origin {
    const struct run_config *config;
    const char *instance; /* the hardware's id; may be empty */
    int64_t wall_ms;
};

/* `message` must be printable. Takes over `detail`; the caller owns the result. */
json_t *event_make(struct event_origin origin, const char *type, enum status level,
                   const char *message, json_t *detail);

/* "2026-07-02T04:55:17.304+00:00". The caller owns the result. */
json_t *event_datetime(int64_t wall_ms);

/* What the last events reported. */
struct change_events {
    enum status status;
    bool by_drill; /* the status would have been better without the drill */
    enum coverage_state coverage[SOURCE_COUNT];
};

/* The node as it is now. All of it is borrowed. */
struct change_context {
    struct event_origin origin;
    const struct node_state *state;
    const struct transitions *changes; /* the first of each finding, since the last update */
    json_t *events;                    /* the list to add to */
};

/* Starts from a state that has already been reported. */
struct change_events change_events_of(const struct node_state *state);

void change_events_update(struct change_events *last, const struct change_context *context);

/* Whether the event is of a type that an update makes. */
bool change_events_made(const json_t *event);
