/* SPDX-License-Identifier: Apache-2.0 */
/* budget: how many nodes of a pool inferred findings may take out, and how one node gets a place.
 * The scheduler's marks are the ledger. A node waits its turn, counts the others' marks, stakes its
 * own, and counts again. Of any two that race, at least one sees the other, and whoever finds the
 * count over steps back. Nothing is taken out until the second count has passed. */
#pragma once

#include <jansson.h>

#include "config/policy.h"

struct budget {
    size_t nodes, per_rule;
};

struct budget budget_for(struct share share, size_t pool);

/* What a scheduler is asked to count. */
struct mark_count_query {
    bool pool;
    enum {
        MARKS_NONE,
        MARKS_INFERRED,
        MARKS_CERTAIN
    } marks;
    size_t enough; /* it may stop at so many marks; 0 for no limit */
};

struct mark_count {
    size_t pool;
    size_t marked;   /* of the other nodes */
    json_t *by_rule; /* each rule's name, to a count of those */
};

size_t mark_count_of_rule(const struct mark_count *marks, const char *rule);

/* Whether there is room for one more node under `rule`. */
bool budget_has_room(struct budget budget, const struct mark_count *marks, const char *rule);

/* For how long a count of the pool serves. Thus all its nodes together count it ten times a second
 * at most. */
int64_t budget_pool_life_ms(size_t pool);

enum claim_step {
    CLAIM_IDLE,
    CLAIM_WAITING,
    CLAIM_COUNTING,
    CLAIM_STAKING,
    CLAIM_CONFIRMING,
};

/* Zeroed, it is idle. A `lot` is any random number. */
struct claim {
    enum claim_step step;
    char rule[RULE_NAME_SIZE]; /* that is staked; empty before then */
    int64_t since_ms;
    uint32_t jitter;
    unsigned refusals;
};

enum claim_outcome {
    CLAIM_UNDECIDED,
    CLAIM_GRANTED, /* it is idle again */
    CLAIM_REFUSED, /* it waits, for longer each time */
};

void claim_begin(struct claim *claim, int64_t now_ms, uint32_t jitter);

/* When a waiting claim may count. */
int64_t claim_due_ms(const struct claim *claim, size_t pool);

/* A count has ended. `rule` is one for which it found room; or NULL if there is none, or if the
 * count or the stake has failed. */
enum claim_outcome claim_decide(struct claim *claim, const char *rule, int64_t now_ms,
                                uint32_t jitter);
