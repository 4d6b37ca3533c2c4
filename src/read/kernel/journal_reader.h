/* SPDX-License-Identifier: Apache-2.0 */
/* journal_reader: this boot's kernel records between two times, as journald kept them. It runs
 * journalctl, and never waits for it. */
#pragma once

#include "base/child_guard.h"
#include "base/clock.h"
#include "base/span.h"

#define JOURNAL_TIMEOUT_MS (10 * SECOND_MS)

struct journal_reader;

/* Times are the kernel log's. Returns NULL if journalctl cannot be run. That includes while
 * `guard` has a stuck one. */
struct journal_reader *journal_reader_new(const char *root, uint64_t from_us, uint64_t before_us,
                                          struct child_guard *guard);
void journal_reader_free(struct journal_reader *reader); /* accepts NULL */

/* It turns readable when there may be more. */
int journal_reader_fd(const struct journal_reader *reader);

/* Returns 1 with a line in the form of the log device's, borrowed until the next call; -EAGAIN; or
 * 0 when there are no more, or JOURNAL_TIMEOUT_MS has passed. */
int journal_reader_next(struct journal_reader *reader, struct span *line);
