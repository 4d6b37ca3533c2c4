/* SPDX-License-Identifier: Apache-2.0 */
/* demo_node: a simulated node. What it sees is made up; what it makes of that is the real judge's.
 */
#pragma once

#include "engine/monitor.h"

enum {
    MIME_GPUS = 8
};

struct mime {
    struct site site; /* borrows all but its name */
    struct keeper *keeper;
    unsigned number;
    json_t *outbox; /* borrowed: the list to which its events go */
};

/* A line of the kernel's: an Xid on a GPU, or else a sighting of a rule. */
struct mishap {
    uint32_t xid;
    enum rule_id rule;
    const char *subject, *text;
};

/* The mime must stay where it is. Each of these happens at `time_ms`, which may be past. */
void mime_start(struct mime *mime, const struct site *site, unsigned number, json_t *outbox);
void mime_suffer(struct mime *mime, const struct mishap *mishap, unsigned gpu, int64_t time_ms);
void mime_mend(struct mime *mime, int64_t time_ms);
void mime_stall(struct mime *mime, const char *filesystem, int64_t start_ms, int64_t end_ms);
void mime_beat(struct mime *mime, int64_t interval_ms, int64_t time_ms);
