/* SPDX-License-Identifier: Apache-2.0 */
/* budget_client: asks the budget whether this node's inferred findings may take it out, and gives
 * the answer to the judge. It knows no scheduler. The scheduler's code counts the marked nodes and
 * writes this node's pending mark. */
#pragma once

#include "engine/monitor.h"
#include "judge/budget/budget.h"
#include "judge/budget/removal.h"

/* Set the first three fields, and zero the rest. */
struct budget_client {
    struct monitor *monitor;
    void (*count)(void *context,
                  struct mark_count_query query); /* budget_client_counted() must follow, later */
    void *context;

    struct claim claim; /* claim.rule is the rule of the pending mark, if any */
    struct claim audit; /* counts the certain marks, to alert if they exceed the budget */
    bool exceeded;

    size_t pool;
    int64_t pool_counted_ms, first_count_ms;
    bool counting;
    struct mark_count_query query; /* that is being counted */
    struct isolatable isolatable;
};

/* What the scheduler's code can do at the moment. */
struct mark_source_state {
    bool ready;        /* to count */
    const char *error; /* why it is not ready, or NULL if it soon should be */
    bool shows_pending;
};

/* Returns what is to be taken out now. Call it after each change, and at budget_client_due_ms(). */
struct removal budget_client_review(struct budget_client *client, struct isolatable isolatable,
                                    struct mark_source_state mark_source);

/* If the count failed, `mark_count` is NULL and `error` says why. */
void budget_client_counted(struct budget_client *client, const struct mark_count *mark_count,
                           const char *error);

/* A write of the marks has failed, so the pending mark is not there. */
void budget_client_write_failed(struct budget_client *client, const char *error);

/* Ends the back-off of a finding that was held back. */
void budget_client_retry(struct budget_client *client);

/* On the uptime clock; INT64_MAX for never. */
int64_t budget_client_due_ms(const struct budget_client *client);

/* Adopts the marks that the scheduler shows, one on each line. An approval with no mark is dropped.
 */
void budget_client_adopt(struct monitor *monitor, struct span marks);

/* Drops the approvals and coverage of each scheduler that is not in use. `agent` is false for a
 * check. */
void budget_client_drop_unused(struct monitor *monitor, bool agent);
