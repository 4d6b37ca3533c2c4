/* SPDX-License-Identifier: Apache-2.0 */
/* journal_reader: reads this boot's kernel records between two times from the journal. It runs
 * journalctl, and never blocks. */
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

/* Returns a descriptor that becomes readable when there may be more lines. */
int journal_reader_fd(const struct journal_reader *reader);

/* Returns 1 with a line in /dev/kmsg format, valid until the next call. Returns -EAGAIN if no line
 * is ready, and 0 at the end or after JOURNAL_TIMEOUT_MS. */
int journal_reader_next(struct journal_reader *reader, struct span *line);
