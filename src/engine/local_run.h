/* SPDX-License-Identifier: Apache-2.0 */
/* local_run: a node's stored state, held for a moment where no agent runs. It gives a check from
 * cron or a scheduler the agent's memory, and carries out the same requests. */
#pragma once

#include "engine/control.h"
#include "engine/inspection.h"

struct local_run {
    bool is_hurried;      /* set by the caller: it waits for no driver that is starting */
    bool is_beside_agent; /* set by the caller: skip the probe lock, which the agent always holds */
    unsigned host_checks; /* as for host_reader_start() */
    struct store *store;  /* NULL in a run that saves nothing */
    struct monitor *monitor;
    struct inspection *inspection; /* may be NULL */
    int64_t began_ms;
    struct error history_error; /* with the history; may be empty */
    bool unread;                /* and so must not be written over */
};

/* Whether there is a state directory that this process may write. */
bool local_run_is_possible(const struct run_config *config);

/* Whether the kernel log is standard input or gzip. A run that saves its position cannot use it. */
bool local_run_log_is_stream(const struct run_config *config);

/* Waits for another visit to end. Fails with -EBUSY if none does. */
int local_run_begin(struct local_run *local, const struct run_config *config, struct error *err);

/* Reads the log from where it was left, probes, judges and saves. */
void local_run_check(struct local_run *local);

/* The same check, without local_run_begin(): it neither reads nor writes the history. */
void local_run_check_unsaved(struct local_run *local, const struct run_config *config,
                             unsigned host_checks);

/* Its steps, for a caller that acts between them. monitor_watch() comes first, and there is one
 * look. */
void local_run_read(struct local_run *local);
void local_run_judge_again(struct local_run *local);
void local_run_save(struct local_run *local);

/* Answers a request other than "status". The caller owns the answer. */
json_t *local_run_answer(struct local_run *local, const json_t *request);

void local_run_end(struct local_run *local);
