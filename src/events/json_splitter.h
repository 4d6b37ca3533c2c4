/* SPDX-License-Identifier: Apache-2.0 */
/* json_splitter: finds where JSON objects begin and end, without parsing them. An object may be on
 * one line or indented. It may be alone, in an array, or in the "events" or "logEvents" of an outer
 * object. Each row of an outer "results" is an array, and is handled like an object. Only one
 * object is buffered at a time, and a truncated object does not affect the next. */
#pragma once

#include "base/span.h"

enum {
    SPLITTER_OBJECT_MAX = 1024 * 1024
};

struct split {
    size_t line; /* where it began */
    struct span text;
    bool listed;         /* in an array */
    const char *problem; /* why it is incomplete, or NULL */
};

/* Set `take` and `context`, and zero the rest. */
struct splitter {
    void (*take)(void *context, const struct split *split);
    void *context;

    char *buffer;
    size_t length, line;
    size_t depth, list_depth; /* open brackets: all, and those around the objects */
    bool in_string, escaped, overlong;
    bool indented; /* the object's first line has only the brace */
};

/* Whether the splitter is inside an object or a list. */
static inline bool splitter_is_busy(const struct splitter *splitter)
{
    return splitter->depth > 0;
}

/* Whether `text` looks like the start of an object, or of a list of them. */
bool splitter_can_start(struct span text);

/* Call these before and after feeding each line. They report the current object as truncated if the
 * line cannot be part of it, or if it should have ended with the line. */
void splitter_begin_line(struct splitter *splitter, struct span start);
void splitter_end_line(struct splitter *splitter);

/* Reads to the end of the outermost object or list. If not busy, `text` must start with { or [. */
void splitter_feed(struct splitter *splitter, struct span *text, size_t line);

/* Reports any unfinished object, and frees the buffer. */
void splitter_finish(struct splitter *splitter);
