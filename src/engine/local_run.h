/* SPDX-License-Identifier: Apache-2.0 */
/* local_run: a node's stored state, held for a moment where no agent runs. It gives a check from cron
 * or a scheduler the agent's memory, and carries out the same requests. */
#pragma once

#include "engine/control.h"
#include "engine/inspection.h"

struct visit {
    bool is_hurried; /* set by the caller: it waits for no driver that is starting */
    struct store *store;
    struct keeper *keeper;
    struct inspection *inspection; /* may be NULL */
    int64_t began_ms;
    struct error trouble; /* with the history; may be empty */
    bool unread;          /* and so must not be written over */
};

/* Whether there is a state directory that this process may write. */
bool visit_is_possible(const struct site *site);

/* Waits for another visit to end. Fails with -EBUSY if none does. */
int visit_begin(struct visit *visit, const struct site *site, struct error *err);

/* Reads the log from where it was left, probes, judges and saves. */
void visit_check(struct visit *visit);

/* Its steps, for a caller that acts between them. keeper_watch() comes first, and there is one
 * look. */
void visit_look(struct visit *visit);
void visit_judge_again(struct visit *visit);
void visit_save(struct visit *visit);

/* Answers a request other than "status". The caller owns the answer. */
json_t *visit_answer(struct visit *visit, const json_t *request);

void visit_end(struct visit *visit);
