/* SPDX-License-Identifier: Apache-2.0 */
/* json_splitter: finds where JSON objects begin and end in text, without parsing them. They may be
 * one to a line or indented, and alone, in an array, or in an outer object's "events" or
 * "logEvents". Each row of its "results", which is an array, is taken as an object is. Only one is
 * held at a time, and one that is cut short does not take the next with it. */
#pragma once

#include "base/span.h"

enum {
    SPLITTER_OBJECT_MAX = 1024 * 1024
};

struct split {
    size_t line; /* where it began */
    struct span text;
    bool listed;         /* in an array */
    const char *problem; /* why it is not whole, or NULL */
};

/* Set the first two, and zero the rest. */
struct splitter {
    void (*take)(void *context, const struct split *split);
    void *context;

    char *buffer;
    size_t length, line;
    size_t depth, list_depth; /* brackets now open; those of them that are around the objects */
    bool in_string, escaped, overlong;
    bool indented; /* its first line held only the brace */
};

/* Whether it is within an object or a list. */
static inline bool splitter_is_busy(const struct splitter *splitter)
{
    return splitter->depth > 0;
}

/* Whether `text` looks like the start of an object, or of a list of them. */
bool splitter_can_start(struct span text);

/* Call these around the pieces of each line. They give up on an object that the line cannot be part
 * of, or that should have ended with it. */
void splitter_begin_line(struct splitter *splitter, struct span start);
void splitter_end_line(struct splitter *splitter);

/* Takes bytes up to the end of the outermost object or list. Unless busy, `text` must start one. */
void splitter_feed(struct splitter *splitter, struct span *text, size_t line);

/* Reports what is unfinished, and frees its memory. */
void splitter_finish(struct splitter *splitter);
