/* SPDX-License-Identifier: Apache-2.0 */
/* change_events: turns the changes of a node's findings, coverage and status into events. */
#pragma once

#include "engine/event.h"
#include "judge/judge.h"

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
