/* SPDX-License-Identifier: Apache-2.0 */
/* log: reads kernel logs, saved or live, into observations. A log that cannot be read whole
 * leaves its nodes blind, so it never passes for a quiet one. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "config/policy.h"
#include "model/observation.h"

#define NOT_A_LOG "has no line in the form of dmesg, journalctl or syslog"
#define ENDS_CUT "stops within a line that may report a fault"

struct log_reader;

/* Borrows the policy. `now_ms` dates the lines that give no year. */
struct log_reader *log_reader_new(const struct policy *policy, struct observer observer,
                                  int64_t now_ms);

/* Reads a saved log, or a saved scrape of dcgm-exporter, of any number of hosts. Lines that name
 * none are those of node `name`. */
int log_read_saved(struct log_reader *reader, const char *path, const char *name,
                   struct error *err);

/* Reads the log of `node` alone, which may be empty, and never waits for a writer. What the device
 * has overwritten comes from the journal under `root`. */
int log_read_own(struct log_reader *reader, const char *path, const char *root, const char *node,
                 struct error *err);

/* Copies a node's own log as it is: all that the device holds, or a file's last `limit` bytes. */
int log_copy(const char *path, size_t limit, FILE *out, struct error *err);

/* Adds to the error of reading a node's own log what can be done about it. */
void log_add_advice(int rc, struct error *err);

/* Reports each node's coverage and any metrics, and frees the reader. */
void log_reader_finish(struct log_reader *reader);

/* The time of a regular file's first dated line, by which rotated logs are put in order; or
 * TIME_UNKNOWN. */
int64_t log_first_time(const char *path, int64_t now_ms);
