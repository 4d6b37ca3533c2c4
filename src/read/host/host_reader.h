/* SPDX-License-Identifier: Apache-2.0 */
/* host_reader: reads everything on the node except the GPUs and the log, in a child. That child
 * starts a process for each source, mount and command, so one that hangs loses only its own
 * reading. None starts beside one that is stuck. */
#pragma once

#include "base/child.h"
#include "config/run_config.h"
#include "model/host_items.h"

enum inspected {
    INSPECT_HARDWARE = 1 << 0, /* all but the commands */
    INSPECT_COMMANDS = 1 << 1,
    INSPECT_EVERYTHING = 1 << 2, /* also what only `config learn` needs */
};

/* Zeroed, it is idle. */
struct host_reader {
    struct child child; /* whose descriptor turns readable when it has ended */
    unsigned what;
    int64_t deadline_ms; /* on the uptime clock */
    struct error error;
};

/* Indexed by source. Zeroed, it is empty. */
struct host_reading {
    bool has[SOURCE_COUNT];
    struct host_items items[SOURCE_COUNT];
};

/* The longest that a reading can take. */
int64_t host_reader_timeout_ms(const struct run_config *config, unsigned what);

void host_reader_start(struct host_reader *reader, const struct run_config *config, unsigned what);

/* Waits for the child, at most until the deadline, and replaces the sources in *out that were read.
 * Returns the child if it has not ended yet, for the caller to reap. */
struct child_guard host_reader_finish(struct host_reader *reader, struct host_reading *out);

void host_reading_clear(struct host_reading *reading);

/* Call it first in main(). In such a child it does not return. */
void host_reader_serve_if_child(int argc, char **argv);
