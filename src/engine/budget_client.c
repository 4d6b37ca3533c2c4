/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/budget_client.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"

/* The wait before a claim depends on the pool's size, so that is counted once in advance, lest a
 * whole cluster count it in the same moment. */
#define FIRST_COUNT_MIN_MS MINUTE_MS
#define FIRST_COUNT_SPREAD_MS (9 * MINUTE_MS)

static uint32_t draw_lot(void)
{
    return (uint32_t)(random_number() >> 32);
}

static void observe(void *keeper, const struct observation *seen)
{
    keeper_observe(keeper, *seen);
}

static void set_clearance(struct keeper *keeper, const struct fault *fault,
                          enum clearance clearance)
{
    removal_set_clearance(fault, clearance, (struct observer){observe, keeper});
}

void gate_adopt(struct keeper *keeper, struct span marks)
{
    for (size_t i = 0; i < keeper->state->fault_count; i++)
        if (clearance_allows(keeper->state->faults[i]->clearance))
            set_clearance(keeper, keeper->state->faults[i], CLEARANCE_UNASKED);
    for (size_t i = 0; i < FAULTS_MAX && !span_empty(marks); i++)
        keeper_adopt(keeper, span_take_field(&marks, '\n'));
}

void gate_tidy(struct keeper *keeper, bool agent)
{
    const struct site *site = keeper->site;
    for (size_t i = 0; !site->policy.budgeted && i < keeper->state->fault_count; i++)
        set_clearance(keeper, keeper->state->faults[i], CLEARANCE_UNASKED);

    if (!agent || !site_flag(site, SETTING_KUBERNETES_ENABLED)) {
        keeper_note_driver_work(keeper, DRIVER_AT_REST);
        keeper_cover(keeper, SOURCE_KUBERNETES, COVERAGE_UNUSED, "");
        keeper_set_rule(keeper, &rules[RULE_OVERCOUNT], NULL);
        keeper_set_rule(keeper, &rules[RULE_UNDERCOUNT], NULL);
    }
    if (!agent || !site_flag(site, SETTING_KUBERNETES_PROXY))
        keeper_cover(keeper, SOURCE_DEVICE_PLUGIN, COVERAGE_UNUSED, "");
    if (!agent)
        keeper_cover(keeper, SOURCE_FLEET, COVERAGE_UNUSED, "");
    if (!site_flag(site, SETTING_SLURM_ENABLED))
        keeper_cover(keeper, SOURCE_SLURM, COVERAGE_UNUSED, "");
    if (!agent || !site_flag(site, SETTING_SLURM_ENABLED)) {
        keeper_cover(keeper, SOURCE_JOBS, COVERAGE_UNUSED, "");
        keeper_set_rule(keeper, &rules[RULE_FS_STALL], NULL);
    }
}

/* Steps through the faults that ask for a place, from *position = 0, and ends with NULL. */
static const struct fault *next_asking(const struct gate *gate, const struct removal *removal,
                                       size_t *position)
{
    const struct node_state *state = gate->keeper->state;
    while (*position < state->fault_count)
        if (removal_asks_for(removal, state, state->faults[(*position)++]))
            return state->faults[*position - 1];
    return NULL;
}

static struct removal plan(const struct gate *gate)
{
    return removal_plan(gate->keeper->state, gate->confinement);
}

static void announce(struct gate *gate, const struct fault *fault, const char *type,
                     enum status level, const char *what, const char *why)
{
    struct error message;
    error_write(&message, "%s: %s%s %s: %s", fault->key.subject,
                fault->key.drill ? "the drill of " : "", fault->key.rule, what, why);
    keeper_announce(gate->keeper, type, level, error_printable(&message).text,
                    keeper_name_fault(&fault->key));
}

static void hold_back(struct gate *gate, const char *why)
{
    struct removal removal = plan(gate);
    const char *told = "";
    size_t position = 0;

    claim_decide(&gate->claim, NULL, clock_uptime_ms(), draw_lot());
    for (const struct fault *fault; (fault = next_asking(gate, &removal, &position));) {
        if (fault->clearance != CLEARANCE_HELD_BACK && strcmp(told, fault->key.rule) != 0) {
            announce(gate, fault, "budget-held-back", STATUS_UNKNOWN, "is held back", why);
            told = fault->key.rule;
        }
        set_clearance(gate->keeper, fault, CLEARANCE_HELD_BACK);
    }
}

static void steer_claims(struct gate *gate, const struct removal *removal)
{
    struct claim *claim = &gate->claim;
    bool asks = false, asks_anew = false, asks_for_stake = false;
    size_t position = 0;
    for (const struct fault *fault; (fault = next_asking(gate, removal, &position));) {
        asks = true;
        asks_anew |= fault->clearance != CLEARANCE_HELD_BACK;
        asks_for_stake |= strcmp(fault->key.rule, claim->rule) == 0;
    }

    if (!asks)
        *claim = (struct claim){CLAIM_IDLE};
    else if (claim->step == CLAIM_IDLE || (asks_anew && claim->refusals) ||
             (claim->rule[0] && !asks_for_stake))
        claim_begin(claim, clock_uptime_ms(), draw_lot());

    if (!removal->certain) {
        gate->audit = (struct claim){CLAIM_IDLE};
        gate->exceeded = false;
    } else if (gate->audit.step == CLAIM_IDLE) {
        claim_begin(&gate->audit, clock_uptime_ms(), draw_lot());
    }
}

static struct budget budget_of(const struct gate *gate)
{
    return budget_for(gate->keeper->site->policy.budget, gate->pool);
}

static bool is_due(const struct gate *gate, const struct claim *claim)
{
    return claim->step == CLAIM_WAITING && clock_uptime_ms() >= claim_due_ms(claim, gate->pool);
}

static void start_count(struct gate *gate)
{
    int64_t now_ms = clock_uptime_ms();
    bool pool_is_old =
        !gate->pool || now_ms - gate->pool_counted_ms > budget_pool_life_ms(gate->pool);

    if (gate->claim.step == CLAIM_CONFIRMING) {
        gate->order = (struct census_order){.marks = MARKS_INFERRED};
    } else if (is_due(gate, &gate->claim)) {
        gate->claim.step = CLAIM_COUNTING;
        gate->order = (struct census_order){.pool = pool_is_old, .marks = MARKS_INFERRED};
    } else if (is_due(gate, &gate->audit)) {
        gate->audit.step = CLAIM_COUNTING;
        gate->order = (struct census_order){.pool = pool_is_old,
                                            .marks = MARKS_CERTAIN,
                                            .enough = pool_is_old ? 0 : budget_of(gate).nodes};
    } else if (!gate->pool && now_ms >= gate->first_count_ms) {
        gate->first_count_ms = now_ms + FIRST_COUNT_SPREAD_MS;
        gate->order = (struct census_order){.pool = true};
    } else {
        return;
    }
    gate->counting = true;
    gate->count(gate->context, gate->order);
}

struct removal gate_review(struct gate *gate, struct confinement confinement,
                           struct ledger_state ledger)
{
    if (!gate->first_count_ms)
        gate->first_count_ms =
            clock_uptime_ms() + FIRST_COUNT_MIN_MS + draw_lot() % FIRST_COUNT_SPREAD_MS;
    gate->confinement = confinement;
    removal_clear_without_asking(gate->keeper->state, confinement,
                                 (struct observer){observe, gate->keeper});
    struct removal removal = plan(gate);
    steer_claims(gate, &removal);

    if (gate->claim.step == CLAIM_STAKING && ledger.shows_stake)
        gate->claim.step = CLAIM_CONFIRMING;
    if (!ledger.ready && ledger.trouble && (gate->claim.rule[0] || is_due(gate, &gate->claim)))
        hold_back(gate, ledger.trouble);
    if (ledger.ready && !gate->counting)
        start_count(gate);
    return plan(gate);
}

static void decide_claim(struct gate *gate, const struct census *census)
{
    struct claim *claim = &gate->claim;
    struct removal removal = plan(gate);
    struct budget budget = budget_of(gate);
    const struct fault *fault, *first = NULL;
    size_t position = 0;

    while ((fault = next_asking(gate, &removal, &position))) {
        if (claim->rule[0] && strcmp(claim->rule, fault->key.rule) != 0)
            continue;
        first = fault;
        if (budget_has_room(budget, census, fault->key.rule))
            break;
    }
    if (!first) {
        *claim = (struct claim){CLAIM_IDLE};
        return;
    }

    char why[160];
    text_format(why, sizeof why,
                "of a pool of %zu, others have %zu of %zu places, and %zu of this rule's %zu",
                gate->pool, census->marked, budget.nodes, census_of_rule(census, first->key.rule),
                budget.per_rule);
    if (!fault) {
        hold_back(gate, why);
    } else if (claim_decide(claim, fault->key.rule, clock_uptime_ms(), draw_lot()) ==
               CLAIM_GRANTED) {
        announce(gate, fault, "budget-granted", STATUS_HEALTHY, "has a place in the budget", why);
        set_clearance(gate->keeper, fault, CLEARANCE_GRANTED);
    }
}

static void decide_audit(struct gate *gate, const struct census *census)
{
    size_t limit = budget_of(gate).nodes;
    bool was = gate->exceeded;
    gate->exceeded = census->marked >= limit;
    if (was || !gate->exceeded)
        return;
    AUTO_FREE char *message =
        xasprintf("more than %zu of the pool's %zu nodes have certain findings", limit, gate->pool);
    keeper_announce(
        gate->keeper, "budget-exceeded", STATUS_UNHEALTHY, message,
        json_pack("{sI sI}", "budget", (json_int_t)limit, "pool", (json_int_t)gate->pool));
}

void gate_counted(struct gate *gate, const struct census *census, const char *trouble)
{
    struct claim *claim = &gate->claim;
    gate->counting = false;
    if (census && gate->order.pool) {
        gate->pool = MAX(census->pool, 1);
        gate->pool_counted_ms = clock_uptime_ms();
    }

    if (gate->order.marks == MARKS_CERTAIN && gate->audit.step == CLAIM_COUNTING) {
        if (census)
            decide_audit(gate, census);
        claim_decide(&gate->audit, NULL, clock_uptime_ms(), draw_lot());
    }
    if (gate->order.marks != MARKS_INFERRED ||
        (claim->step != CLAIM_COUNTING && claim->step != CLAIM_CONFIRMING))
        return;
    if (!census)
        hold_back(gate, trouble);
    else if (claim->step == CLAIM_COUNTING && clock_uptime_ms() < claim_due_ms(claim, gate->pool))
        claim->step = CLAIM_WAITING; /* the pool is larger than we knew, and so is the wait */
    else
        decide_claim(gate, census);
}

void gate_write_failed(struct gate *gate, const char *trouble)
{
    if (gate->claim.step == CLAIM_STAKING)
        hold_back(gate, trouble);
}

void gate_retry(struct gate *gate)
{
    if (gate->claim.step == CLAIM_WAITING && gate->claim.refusals)
        claim_begin(&gate->claim, clock_uptime_ms(), draw_lot());
}

int64_t gate_due_ms(const struct gate *gate)
{
    return gate->claim.step == CLAIM_WAITING ? claim_due_ms(&gate->claim, gate->pool) : INT64_MAX;
}
