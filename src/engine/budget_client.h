/* SPDX-License-Identifier: Apache-2.0 */
/* budget_client: takes a node's inferred findings through the budget, and tells the judge what it
 * said. It knows no scheduler: one lends it a ledger that can count marks, and writes the stake it
 * shows. */
#pragma once

#include "engine/monitor.h"
#include "judge/budget/budget.h"
#include "judge/budget/removal.h"

/* Set the first three fields, and zero the rest. */
struct gate {
    struct keeper *keeper;
    void (*count)(void *context, struct census_order order); /* gate_counted() must follow, later */
    void *context;

    struct claim claim; /* its rule is the stake */
    struct claim
        audit; /* of the certain marks, which need no place but should not outnumber them */
    bool exceeded;

    size_t pool;
    int64_t pool_counted_ms, first_count_ms;
    bool counting;
    struct census_order order; /* that is being counted */
    struct confinement confinement;
};

/* What the scheduler can do for us at the moment. */
struct ledger_state {
    bool ready;          /* to count */
    const char *trouble; /* why it is not ready, or NULL if it soon should be */
    bool shows_stake;
};

/* Returns what is to be taken out now. Call it after each change, and at gate_due_ms(). */
struct removal gate_review(struct gate *gate, struct confinement confinement,
                           struct ledger_state ledger);

/* `census` is NULL, with a `trouble`, if the count failed. */
void gate_counted(struct gate *gate, const struct census *census, const char *trouble);

/* A write of the marks has failed, and with it any stake. */
void gate_write_failed(struct gate *gate, const char *trouble);

/* Something has changed, so what was held back should not wait out its back-off. */
void gate_retry(struct gate *gate);

/* On the uptime clock; INT64_MAX for never. */
int64_t gate_due_ms(const struct gate *gate);

/* Adopts the marks that the scheduler shows, one to a line. They are the ledger, so a place that is
 * not among them is one that we no longer have. */
void gate_adopt(struct keeper *keeper, struct span marks);

/* Forgets whatever was said by a scheduler that is not in use now, whether by an `agent` or a
 * check. */
void gate_tidy(struct keeper *keeper, bool agent);
