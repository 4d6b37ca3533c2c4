/* SPDX-License-Identifier: Apache-2.0 */
/* node_writer: watches the agent's own Node, and writes the wanted marks and conditions to it, one
 * write at a time. It compares them with the Node each time, so it is safe to repeat, and a mark
 * that somebody removes is written again. */
#pragma once

#include "base/loop.h"
#include "k8s/node_marks.h"

/* The two kinds of write. If one keeps failing, the other is still made. */
enum node_part {
    NODE_MARKS,
    NODE_CONDITIONS,
    NODE_PART_COUNT,
};

struct node_writer_callbacks {
    void (*changed)(void *context); /* call node_writer_converge() soon */
    void (*wrote)(void *context, enum node_part part, const json_t *before, const json_t *after);
    void (*marks_failed)(void *context, const char *error);
    void *context;
};

struct node_writer;

struct node_writer *node_writer_new(const struct loop *loop, const char *kubeconfig,
                                    const char *name, struct node_writer_callbacks callbacks);
void node_writer_free(struct node_writer *writer); /* accepts NULL */

/* In a dry run, writes change only a local copy of the Node. */
void node_writer_set_dry_run(struct node_writer *writer, bool dry_run);

/* These return the Node (borrowed), or NULL. The second includes the writes of a dry run. */
const json_t *node_writer_node(const struct node_writer *writer);
const json_t *node_writer_node_as_marked(const struct node_writer *writer);

/* Starts a write, if one is needed and may be made now. */
void node_writer_converge(struct node_writer *writer, const struct node_marks *marks,
                          const json_t *conditions);

/* These return an error or NULL: the first for reads, the second for reads and writes. */
const char *node_writer_read_error(const struct node_writer *writer);
const char *node_writer_error(const struct node_writer *writer);
