/* SPDX-License-Identifier: Apache-2.0 */
/* outbox: the events that the fleet has not acknowledged, and their delivery, which blocks. While
 * they cannot be delivered, a copy is kept in state_dir. The server counts a repeat once. */
#pragma once

#include <stdatomic.h>

#include "base/span.h"
#include "config/settings.h"

/* JSON lines. Past its bound, the oldest are dropped. A zeroed one is empty. */
struct backlog {
    char *text;
    size_t length, dropped;
};

void backlog_append(struct backlog *backlog, struct span lines);

/* Zeroed at first. */
struct outbox {
    struct settings settings;
    char *heartbeat; /* is freed by the delivery */
    atomic_bool stop;

    struct backlog unsent;
    bool was_restored, is_on_disk, has_changed;
    int rc; /* of the last delivery */
    struct error err;
};

/* Leaves `fresh` empty. */
void outbox_add(struct outbox *outbox, struct backlog *fresh);

/* Work for a thread, whose argument is a outbox: to send it, and only to save it. */
void outbox_deliver(void *argument);
void *outbox_shelve(void *argument);

void outbox_clear(struct outbox *outbox);
