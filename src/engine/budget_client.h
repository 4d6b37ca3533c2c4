/* SPDX-License-Identifier: Apache-2.0 */
/* budget_client: takes a node's inferred findings through the budget, and tells the judge what it
 * said. It knows no scheduler: one lends it a ledger that can count marks, and writes the stake it
 * shows. */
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

    struct claim claim; /* its rule is the stake */
    struct claim
        audit; /* of the certain marks, which need no place but should not outnumber them */
    bool exceeded;

    size_t pool;
    int64_t pool_counted_ms, first_count_ms;
    bool counting;
    struct mark_count_query query; /* that is being counted */
    struct isolatable isolatable;
};

/* What the scheduler can do for us at the moment. */
struct mark_source_state {
    bool ready;        /* to count */
    const char *error; /* why it is not ready, or NULL if it soon should be */
    bool shows_pending;
};

/* Returns what is to be taken out now. Call it after each change, and at budget_client_due_ms(). */
struct removal budget_client_review(struct budget_client *client, struct isolatable isolatable,
                                    struct mark_source_state mark_source);

/* `census` is NULL, with a `trouble`, if the count failed. */
void budget_client_counted(struct budget_client *client, const struct mark_count *mark_count,
                           const char *error);

/* A write of the marks has failed, and with it any stake. */
void budget_client_write_failed(struct budget_client *client, const char *error);

/* Something has changed, so what was held back should not wait out its back-off. */
void budget_client_retry(struct budget_client *client);

/* On the uptime clock; INT64_MAX for never. */
int64_t budget_client_due_ms(const struct budget_client *client);

/* Adopts the marks that the scheduler shows, one to a line. They are the ledger, so a place that is
 * not among them is one that we no longer have. */
void budget_client_adopt(struct monitor *monitor, struct span marks);

/* Forgets whatever was said by a scheduler that is not in use now, whether by an `agent` or a
 * check. */
void budget_client_drop_unused(struct monitor *monitor, bool agent);
