/* SPDX-License-Identifier: Apache-2.0 */
/* node_writer: closes the difference between a wish and our Node, one write at a time. It remembers
 * no plan, so it is safe to repeat, and a mark that somebody drops is simply a difference again. */
#pragma once

#include "k8s/node_marks.h"
#include "k8s/node_watch.h"

/* The two kinds of write. Neither waits for the other to stop failing. */
enum node_part {
    PART_MARKS,
    PART_CONDITIONS,
    PART_COUNT,
};

struct marker_role {
    void (*changed)(void *context); /* marker_converge() is due */
    void (*wrote)(void *context, enum node_part part, const json_t *before, const json_t *after);
    void (*marks_failed)(void *context, const char *trouble);
    void *context;
};

struct marker;

struct marker *marker_new(struct event_base *base, const char *kubeconfig, const char *name,
                          struct marker_role role);
void marker_free(struct marker *marker); /* accepts NULL */

/* In a dry run, writes go to a copy of the node and no further. */
void marker_set_dry_run(struct marker *marker, bool dry_run);

/* These lend the node, or return NULL. The second has what a dry run would have written. */
const json_t *marker_node(const struct marker *marker);
const json_t *marker_node_as_marked(const struct marker *marker);

/* Starts a write, if one is needed and may be made now. */
void marker_converge(struct marker *marker, const struct wish *wish, const json_t *conditions);

/* Why the node cannot be read; and why it cannot be read or written. Or NULL. */
const char *marker_read_trouble(const struct marker *marker);
const char *marker_trouble(const struct marker *marker);
