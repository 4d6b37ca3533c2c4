/* SPDX-License-Identifier: Apache-2.0 */
/* budget: computes how many nodes of a pool inferred findings may take out, and holds the steps by
 * which one node gets approval. The marks in the scheduler are the only shared state. A node waits
 * a random time, counts the other nodes' marks, writes its own pending mark, and counts again. If
 * two nodes race, at least one sees the other's mark. A node that finds too many marks removes its
 * own. Nothing is taken out until the second count has passed. */
#pragma once

#include <jansson.h>

#include "config/policy.h"

struct budget {
    size_t nodes, per_rule;
};

struct budget budget_for(struct share share, size_t pool);

/* What to count in the scheduler. */
struct mark_count_query {
    bool pool;
    enum {
        MARKS_NONE,
        MARKS_INFERRED,
        MARKS_CERTAIN
    } marks;
    size_t enough; /* counting may stop at this many marks; 0 for no limit */
};

struct mark_count {
    size_t pool;
    size_t marked;   /* marked nodes, without this node */
    json_t *by_rule; /* maps each rule's name to its number of marked nodes */
    size_t hidden;   /* of the marked nodes, those whose rule is not known; they count for all */
};

size_t mark_count_of_rule(const struct mark_count *marks, const char *rule);

/* Whether there is room for one more node under `rule`. */
bool budget_has_room(struct budget budget, const struct mark_count *marks, const char *rule);

/* How long a count of the pool stays valid. The time grows with the pool, so that all nodes
 * together count it at most ten times a second. */
int64_t budget_pool_ttl_ms(size_t pool);

enum claim_step {
    CLAIM_IDLE,
    CLAIM_WAITING,
    CLAIM_COUNTING,
    CLAIM_MARKING,
    CLAIM_CONFIRMING,
};

/* One node's request for approval. A zeroed claim is idle. `jitter` is any random number. */
struct claim {
    enum claim_step step;
    char rule[RULE_NAME_SIZE]; /* of the pending mark; empty until there is one */
    int64_t since_ms;
    uint32_t jitter;
    unsigned refusals;
};

enum claim_outcome {
    CLAIM_UNDECIDED,
    CLAIM_GRANTED, /* the claim is idle again */
    CLAIM_REFUSED, /* the claim waits, longer after each refusal */
};

void claim_begin(struct claim *claim, int64_t now_ms, uint32_t jitter);

/* The time at which a waiting claim may count the marks. */
int64_t claim_due_ms(const struct claim *claim, size_t pool);

/* Call it after each count. `rule` is a rule for which the budget has room. It is NULL if there is
 * no such rule, or if counting or writing the pending mark failed. */
enum claim_outcome claim_decide(struct claim *claim, const char *rule, int64_t now_ms,
                                uint32_t jitter);
