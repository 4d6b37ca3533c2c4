/* SPDX-License-Identifier: Apache-2.0 */
/* privacy: filters what an ordinary user, or a client of the HTTP port, can see. They see statuses
 * and their own jobs. The tables list what is public, so a new kernel line, source or event is
 * hidden until it has a row. Rules, subjects and summaries are always public. */
#pragma once

#include <sys/types.h>

#include "engine/monitor.h"

#define PRIVACY_WITHHELD "(shown only to root)"

/* Replaces private evidence and causes in a report that was made from `state`. */
void privacy_filter_report(const struct node_state *state, struct node_report *report);

/* monitor_report(), filtered by privacy_filter_report(). */
struct report privacy_report(const struct monitor *monitor);

/* Removes all that is private from a state, which should be a copy. */
void privacy_filter_state(struct node_state *state);

/* The same for one source's reading. */
void privacy_filter_items(enum source source, struct host_items *items);

/* The public start of a repair attempt's cause, which is the finding's id. */
struct span privacy_attempt_cause(const struct attempt *attempt);

/* Removes other users' records from an answer to "gpus", and renames their jobs to "other". */
void privacy_filter_gpus(json_t *answer, uid_t uid);

/* Takes a stored event's text. Returns what `uid` may see of it, which the caller owns; or NULL for
 * nothing. Any thread may call it. */
char *privacy_filter_event(const char *text, uid_t uid);
