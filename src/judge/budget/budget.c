/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/budget/budget.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"

enum {
    DEFAULT_PERCENT = 10,
    DEFAULT_NODES_MIN = 4,
    WINDOW_MIN_MS = 2000,
    WINDOW_PER_NODE_MS = 50,
    POOL_LIFE_PER_NODE_MS = 100,
};
#define BACK_OFF_MAX_MS (5 * MINUTE_MS)

struct budget budget_for(struct share share, size_t pool)
{
    size_t nodes = share.percent ? pool * share.amount / 100 : share.amount;
    if (share.percent && share.amount >= DEFAULT_PERCENT)
        nodes = MAX(nodes, DEFAULT_NODES_MIN);
    nodes = MIN(nodes, pool / 2);
    return (struct budget){MAX(nodes, 1), MAX(nodes / 2, 1)};
}

size_t mark_count_of_rule(const struct mark_count *marks, const char *rule)
{
    return (size_t)json_path_integer(marks->by_rule, rule) + marks->hidden;
}

bool budget_has_room(struct budget budget, const struct mark_count *marks, const char *rule)
{
    return marks->marked < budget.nodes && mark_count_of_rule(marks, rule) < budget.per_rule;
}

int64_t budget_pool_ttl_ms(size_t pool)
{
    return (int64_t)pool * POOL_LIFE_PER_NODE_MS;
}

void claim_begin(struct claim *claim, int64_t now_ms, uint32_t jitter)
{
    *claim = (struct claim){CLAIM_WAITING, .since_ms = now_ms, .jitter = jitter};
}

/* The jitter is a fraction of the window, so nodes keep their order when the pool size changes. */
int64_t claim_due_ms(const struct claim *claim, size_t pool)
{
    int64_t window_ms = MAX(WINDOW_MIN_MS, (int64_t)pool * WINDOW_PER_NODE_MS);
    if (!claim->refusals)
        return claim->since_ms + (window_ms * claim->jitter >> 32);
    int64_t half_ms = MIN(window_ms << MIN(claim->refusals, 10), BACK_OFF_MAX_MS) / 2;
    return claim->since_ms + half_ms + (half_ms * claim->jitter >> 32);
}

enum claim_outcome claim_decide(struct claim *claim, const char *rule, int64_t now_ms,
                                uint32_t jitter)
{
    if (!rule) {
        *claim = (struct claim){CLAIM_WAITING, "", now_ms, jitter, claim->refusals + 1};
        return CLAIM_REFUSED;
    }
    if (claim->step == CLAIM_CONFIRMING) {
        *claim = (struct claim){CLAIM_IDLE};
        return CLAIM_GRANTED;
    }
    claim->step = CLAIM_MARKING;
    text_copy(claim->rule, sizeof claim->rule, span_of(rule));
    return CLAIM_UNDECIDED;
}
