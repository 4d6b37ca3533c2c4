/* SPDX-License-Identifier: Apache-2.0 */
/* node_marks: the marks that a Node should have, and the patch that sets them. The patch changes
 * only sickbay's own fields. A zeroed struct removes all marks. Nothing here does I/O. */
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
    char *evict;           /* owned; may be NULL */
    char *evict_also;      /* owned; may be NULL */
    const char *taint_key; /* NULL for no taint */
    bool cordon, slinky_reason;
    enum plugin_marks plugin;
};

/* Returns the labels and marks for the findings that take something out. `pending` is the rule of a
 * pending mark for the budget, or empty. */
struct node_marks node_marks_make(const struct node_state *state, const char *boot_id,
                                  const char *pool, const char *pending);
void node_marks_clear(struct node_marks *marks);

/* Returns a merge patch, which the caller owns, or NULL if nothing differs. The API server rejects
 * the patch if the Node has changed since `node` was read. */
json_t *node_marks_patch(const struct node_marks *marks, const json_t *node);

/* The restrictions that sickbay has put on a Node, as bits. */
enum node_restriction {
    HAS_TAINT = 1 << 0,
    HAS_CORDON = 1 << 1,
    HAS_PLUGIN_STOPPED = 1 << 2,
};

unsigned node_restrictions(const json_t *node);

/* Returns the value of the label that starts and stops the device plugin, or "" if there is
 * none. */
const char *node_plugin_label(const json_t *node);

/* Returns the finding of the Node's first mark, or a zeroed key if it has no marks. */
struct fault_key node_cause(const json_t *node);

/* If `label` is sickbay/RULE.inferred, copies RULE to `rule` and returns true. */
bool parse_inferred_label(const char *label, char rule[RULE_NAME_SIZE]);
bool node_has_inferred_label(const json_t *node, const char *rule);
