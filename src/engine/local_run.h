/* SPDX-License-Identifier: Apache-2.0 */
/* local_run: does the agent's work once, where no agent runs. It loads the node's history, checks
 * the node or answers a request, and saves the result. A check can also run without the history. */
#pragma once

#include "engine/control.h"
#include "read/gpu/probe.h"
#include "read/host/host_reader.h"

#define INSPECT_NODE (INSPECT_HARDWARE | INSPECT_COMMANDS)

/* One reading of the node's hardware. */
struct inspection {
    struct gpu_snapshot snapshot;
    bool missed_start; /* with no_extra_time, the probe ended while the driver was starting */
    struct measurement measured;
    struct telemetry scraped;
    struct host_reading host;
};

void inspection_free(struct inspection **inspection); /* accepts a pointer to NULL */

struct local_run {
    bool no_extra_time;   /* set by the caller: give a starting driver no extra time */
    unsigned host_checks; /* as for host_reader_start() */
    struct store *store;  /* NULL in a run that saves nothing */
    struct monitor *monitor;
    struct inspection *inspection; /* may be NULL */
    int64_t began_ms;
    struct error history_error; /* empty if there is none */
    bool unread;                /* the history could not be read, so it must not be overwritten */
    bool has_unsaved_copy;      /* the state could be written only there */
};

/* Whether there is a state directory that this process may write. */
bool local_run_is_possible(const struct run_config *config);

/* Locks and loads the history. Fails with -EBUSY if another process keeps it locked too long. */
int local_run_begin(struct local_run *local, const struct run_config *config, struct error *err);

/* Reads the node and the new lines of the log, judges them and saves the result. */
void local_run_check(struct local_run *local);

/* The same check, without local_run_begin(): it neither reads nor writes the history. */
void local_run_check_unsaved(struct local_run *local, const struct run_config *config,
                             unsigned host_checks);

/* The steps of local_run_check(), for a caller that acts between them. Call monitor_watch() first,
 * and local_run_read() only once. Save before each action, so that a kill cannot undo its cause. */
void local_run_read(struct local_run *local);
void local_run_judge_again(struct local_run *local);
void local_run_save(struct local_run *local);

/* Answers a request other than "status". The caller owns the answer. */
json_t *local_run_answer(struct local_run *local, const json_t *request);

void local_run_end(struct local_run *local);
