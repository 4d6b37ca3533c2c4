/* SPDX-License-Identifier: Apache-2.0 */
/* log: reads kernel logs, saved or live, into observations. If a log cannot be read completely, the
 * source is blind for its nodes, so it is never mistaken for a log with no faults. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "config/policy.h"
#include "model/observation.h"

#define NOT_A_LOG "has no line in the form of dmesg, journalctl or syslog"
#define ENDS_CUT "stops within a line that may report a fault"

struct log_reader;

/* Borrows the policy. `now_ms` is used to find the year of a line that has none. */
struct log_reader *log_reader_new(const struct policy *policy, struct observer observer,
                                  int64_t now_ms);

/* Reads a saved log, or a saved scrape of an exporter, with any number of hosts. Lines that name
 * no host belong to the node `name`. */
int log_read_saved(struct log_reader *reader, const char *path, const char *name,
                   struct error *err);

/* Reads the log of `node` only, which may be empty. It never waits for a writer. Overwritten
 * records are read from the journal under `root`. A failure is reported as coverage. */
void log_read_own(const struct policy *policy, struct observer observer, const char *path,
                  const char *root, const char *node);

/* Whether `path` is standard input, or a file in a form that only a saved log has: gzip, a bug
 * report, or text with a byte-order mark or CR line ends. Such a log can only be read whole. */
bool log_is_saved_copy(const char *path);

/* Copies a node's own log unchanged: all that the device holds, or a file's last `limit` bytes. */
int log_copy(const char *path, size_t limit, FILE *out, struct error *err);

/* If reading a node's own log was not permitted, appends advice to the error. */
void log_add_advice(int rc, struct error *err);

/* Reports each node's coverage and any metrics, and frees the reader. */
void log_reader_finish(struct log_reader *reader);

/* Returns the time of a regular file's first dated line, or TIME_UNKNOWN. It is used to sort
 * rotated logs. */
int64_t log_first_time(const char *path, int64_t now_ms);
