/* SPDX-License-Identifier: Apache-2.0 */
/* node_marks: how a Node should be marked, and the patch that makes it so without touching what is
 * not ours. An empty wish removes all our marks. Nothing here does I/O. */
#pragma once

#include <jansson.h>

#include "judge/budget/removal.h"

enum plugin_marks {
    PLUGIN_RUN, /* unless somebody else has stopped it */
    PLUGIN_STOP,
    PLUGIN_LEAVE,
};

struct node_marks {
    json_t *labels;        /* owned; may be NULL */
    char *marks;           /* owned; may be NULL */
    char *evict;           /* likewise */
    const char *taint_key; /* NULL for no taint */
    bool cordon;
    enum plugin_marks plugin;
};

/* The labels and marks for the findings that act. `pending` is a rule for which a place in the
 * budget is being claimed, or empty. */
struct node_marks node_marks_make(const struct node_state *state, const char *boot_id,
                                  const char *pool, const char *pending);
void node_marks_clear(struct node_marks *marks);

/* A merge patch that holds only for this version of the node; or NULL if it is as wished. The
 * caller owns it. */
json_t *node_marks_patch(const struct node_marks *marks, const json_t *node);

/* What of ours a Node has. */
enum holding {
    HOLDS_TAINT = 1 << 0,
    HOLDS_CORDON = 1 << 1,
    HOLDS_PLUGIN = 1 << 2,
};

unsigned node_holdings(const json_t *node);

/* The value of the label by which an operator runs the device plugin; empty if there is none. */
const char *node_plugin_label(const json_t *node);

/* The finding that its marks are named after; zeroed if there is none. */
struct fault_key node_cause(const json_t *node);

/* Gives the rule if `label` is that of a place in the budget. */
bool parse_inferred_label(const char *label, char rule[RULE_NAME_SIZE]);
bool node_has_inferred_label(const json_t *node, const char *rule);
