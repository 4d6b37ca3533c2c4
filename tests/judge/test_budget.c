/* SPDX-License-Identifier: Apache-2.0 */
/* The budget's limits, and a whole pool that asks for approval, in virtual time. */
#include "unit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "judge/budget/budget.h"

UNIT(limits)
{
    static const struct {
        const char *why;
        struct share share;
        size_t pool, nodes, per_rule;
    } cases[] = {
        {"a tenth", {10, true}, 288, 28, 14},
        {"the default is at least four", {10, true}, 20, 4, 2},
        {"and so is a larger share", {15, true}, 20, 4, 2},
        {"but never over half the pool", {10, true}, 5, 2, 1},
        {"and never under one", {10, true}, 1, 1, 1},
        {"a smaller share has no floor of four", {1, true}, 200, 2, 1},
        {"a number", {7}, 288, 7, 3},
        {"a number over half", {100}, 30, 15, 7},
        {"everything is half", {100, true}, 30, 15, 7},
        {"nothing is one", {0}, 30, 1, 1},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct budget got = budget_for(cases[i].share, cases[i].pool);
        if (got.nodes != cases[i].nodes || got.per_rule != cases[i].per_rule)
            fail_msg("%s: got %zu and %zu", cases[i].why, got.nodes, got.per_rule);
    }
}

static bool allows_fewer(struct budget budget, struct budget other)
{
    return budget.nodes < other.nodes || budget.per_rule < other.per_rule;
}

static void check_share(struct share share, size_t pool)
{
    struct budget got = budget_for(share, pool);
    struct share smaller = {share.amount - 1, share.percent};
    const char *wrong = NULL;
    if (share.amount && allows_fewer(got, budget_for(smaller, pool)))
        wrong = "fewer than a smaller share";
    else if (pool && allows_fewer(got, budget_for(share, pool - 1)))
        wrong = "fewer than in a smaller pool";
    else if (!got.per_rule || got.per_rule > got.nodes)
        wrong = "a rule's share is not from one to the whole";
    else if (got.nodes > 1 && (got.nodes > pool / 2 || got.per_rule > got.nodes / 2))
        wrong = "over half";
    if (wrong)
        fail_msg("%u%s of %zu: %s", (unsigned)share.amount, share.percent ? "%" : "", pool, wrong);
}

UNIT(a_larger_share_or_pool_never_allows_fewer)
{
    for (size_t pool = 0; pool <= 10000; pool++)
        for (unsigned amount = 0; amount <= 100; amount++) {
            check_share((struct share){amount, true}, pool);
            check_share((struct share){amount, false}, pool);
        }
}

UNIT(waits)
{
    static const struct {
        const char *why;
        size_t pool;
        unsigned refusals;
        int64_t earliest_ms, latest_ms;
    } cases[] = {
        {"a small pool", 3, 0, 0, 2000},
        {"a large one", 5000, 0, 0, 250000},
        {"a refusal", 3, 1, 2000, 4000},
        {"three", 3, 3, 8000, 16000},
        {"any number", 5000, 1000, 150000, 300000},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct claim first = {.refusals = cases[i].refusals}, last = first;
        last.jitter = UINT32_MAX;
        if (claim_due_ms(&first, cases[i].pool) != cases[i].earliest_ms ||
            claim_due_ms(&last, cases[i].pool) != cases[i].latest_ms - 1)
            fail_msg("%s", cases[i].why);
    }
}

enum {
    RULES = 3,
    STEP_MS = 10,
};

static const char *const rule_names[RULES] = {"a", "b", "c"};

struct agent {
    struct claim claim;
    size_t rule;
    bool marked, granted;
    int64_t answer_ms; /* when its request takes effect */
};

struct pool {
    struct agent *agents;
    size_t size;
    struct budget budget;
    size_t marked[RULES], granted[RULES];
    uint64_t seed, requests;
    int64_t now_ms, last_grant_ms, latency_ms;
};

static void send_request(struct pool *pool, struct agent *agent)
{
    pool->requests++;
    agent->answer_ms = pool->now_ms + 1 + draw(&pool->seed, (size_t)pool->latency_ms);
}

static uint32_t jitter(struct pool *pool)
{
    return draw(&pool->seed, 1 << 16) << 16;
}

static void count(struct pool *pool, struct agent *agent)
{
    const char *rule = rule_names[agent->rule];
    json_auto_t *by_rule =
        json_pack("{si}", rule, (int)(pool->marked[agent->rule] - agent->marked));
    struct mark_count mark_count = {
        pool->size, pool->marked[0] + pool->marked[1] + pool->marked[2] - agent->marked, by_rule};
    bool fits = budget_has_room(pool->budget, &mark_count, rule);

    agent->granted = claim_decide(&agent->claim, fits ? rule : NULL, pool->now_ms, jitter(pool)) ==
                     CLAIM_GRANTED;
    if (agent->granted) {
        pool->granted[agent->rule]++;
        pool->last_grant_ms = pool->now_ms;
    } else if (agent->marked != fits) {
        send_request(pool, agent); /* to add or remove its pending mark */
    }
}

static void advance(struct pool *pool, struct agent *agent)
{
    struct claim *claim = &agent->claim;
    if (agent->granted || pool->now_ms < agent->answer_ms)
        return;

    if (agent->marked != (claim->rule[0] != '\0')) {
        agent->marked = !agent->marked;
        pool->marked[agent->rule] += agent->marked ? 1 : -1;
        if (agent->marked) {
            claim->step = CLAIM_CONFIRMING;
            send_request(pool, agent);
        }
    } else if (claim->step != CLAIM_WAITING) {
        count(pool, agent);
    } else if (pool->now_ms >= claim_due_ms(claim, pool->size)) {
        claim->step = CLAIM_COUNTING;
        send_request(pool, agent);
    }
}

/* Every node gets one of `kinds` kinds of fault at the same moment. */
static struct pool simulate(size_t size, size_t kinds, int64_t latency_ms, int64_t for_ms,
                            uint64_t seed)
{
    AUTO_FREE struct agent *agents = xcalloc(size, sizeof *agents);
    struct pool pool = {agents, size, budget_for((struct share){10, true}, size), .seed = seed,
                        .latency_ms = latency_ms};
    for (size_t i = 0; i < size; i++) {
        agents[i].rule = i % kinds;
        claim_begin(&agents[i].claim, 0, jitter(&pool));
    }
    for (; pool.now_ms < for_ms; pool.now_ms += STEP_MS)
        for (size_t i = 0; i < size; i++)
            advance(&pool, &agents[i]);
    pool.agents = NULL;
    return pool;
}

UNIT(no_race_ever_grants_too_much)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct pool pool =
            simulate(40, 1 + seed % RULES, 10 + (int64_t)seed * 30, 30 * SECOND_MS, seed);
        assert_in_range(pool.granted[0] + pool.granted[1] + pool.granted[2], 0, 4);
        for (size_t rule = 0; rule < RULES; rule++)
            assert_in_range(pool.granted[rule], 0, 2);
    }
}

UNIT(forty_fill_the_budget_within_15_s)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        assert_int_equal(simulate(40, 1, 50, 15 * SECOND_MS, seed).granted[0], 2);
}

UNIT(five_thousand_fill_it_with_few_requests)
{
    struct pool pool = simulate(5000, 1, 50, MINUTE_MS, 1);
    assert_int_equal(pool.granted[0], 250);
    assert_in_range(pool.last_grant_ms, 0, 15 * SECOND_MS);
    assert_in_range(pool.requests / 60, 1, 30);
}

UNIT_MAIN(cmocka_unit_test(limits), cmocka_unit_test(a_larger_share_or_pool_never_allows_fewer),
          cmocka_unit_test(waits), cmocka_unit_test(no_race_ever_grants_too_much),
          cmocka_unit_test(forty_fill_the_budget_within_15_s),
          cmocka_unit_test(five_thousand_fill_it_with_few_requests))
