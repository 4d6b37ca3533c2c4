/* SPDX-License-Identifier: Apache-2.0 */
/* change_events: turns the changes of a node's findings, coverage and status into events. */
#pragma once

#include <jansson.h>

#include "config/run_config.h"
#include "judge/judge.h"

/* What was last told. */
struct bulletin {
    enum status status;
    bool by_drill; /* without which that status was better */
    enum coverage_state coverage[SOURCE_COUNT];
};

/* The node as it is now. All of it is borrowed. */
struct edition {
    const struct site *site;
    const char *instance; /* as for event_make() */
    const struct node_state *state;
    const struct transitions *changes; /* the first of each finding, since the last update */
    json_t *events;                    /* the list to add to */
};

/* For a state of which nothing is news. */
struct bulletin bulletin_of(const struct node_state *state);

void bulletin_update(struct bulletin *last, const struct edition *edition);

/* Whether the event is of a type that an update makes. */
bool bulletin_made(const json_t *event);
