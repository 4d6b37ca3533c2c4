/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/budget_client.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"

/* The wait before a claim depends on the size of the pool. That is counted in advance, at a random
 * time, so that a whole cluster does not count at once. */
#define FIRST_COUNT_MIN_MS MINUTE_MS
#define FIRST_COUNT_SPREAD_MS (9 * MINUTE_MS)

static int64_t uptime_ms(const struct budget_client *client)
{
    return monitor_clock(client->monitor)->uptime_ms();
}

static uint32_t draw_jitter(void)
{
    return (uint32_t)(random_number() >> 32);
}

static void observe(void *monitor, const struct observation *seen)
{
    monitor_observe(monitor, *seen);
}

static void set_approval(struct monitor *monitor, const struct fault *fault, enum approval approval)
{
    removal_set_approval(fault, approval, (struct observer){observe, monitor});
}

void budget_client_adopt(struct monitor *monitor, struct span marks)
{
    for (size_t i = 0; i < monitor_state(monitor)->fault_count; i++)
        if (approval_allows(monitor_state(monitor)->faults[i]->approval))
            set_approval(monitor, monitor_state(monitor)->faults[i], APPROVAL_UNASKED);
    for (size_t i = 0; i < FAULTS_MAX && !span_empty(marks); i++)
        monitor_adopt(monitor, span_take_field(&marks, '\n'));
}

void budget_client_drop_unused(struct monitor *monitor, bool agent)
{
    const struct run_config *config = monitor_config(monitor);
    for (size_t i = 0; !config->policy.budgeted && i < monitor_state(monitor)->fault_count; i++)
        set_approval(monitor, monitor_state(monitor)->faults[i], APPROVAL_UNASKED);

    if (!agent || !run_config_flag(config, SETTING_KUBERNETES_ENABLED)) {
        monitor_note_driver_work(monitor, DRIVER_NO_WORK);
        monitor_cover(monitor, SOURCE_KUBERNETES, COVERAGE_UNUSED, "");
    }
    if (!agent || !run_config_flag(config, SETTING_KUBERNETES_PROXY))
        monitor_cover(monitor, SOURCE_DEVICE_PLUGIN, COVERAGE_UNUSED, "");
    if (!agent)
        monitor_cover(monitor, SOURCE_FLEET, COVERAGE_UNUSED, "");
    if (!run_config_flag(config, SETTING_SLURM_ENABLED))
        monitor_cover(monitor, SOURCE_SLURM, COVERAGE_UNUSED, "");
    if (!agent || !run_config_flag(config, SETTING_SLURM_ENABLED))
        monitor_cover(monitor, SOURCE_JOBS, COVERAGE_UNUSED, "");
}

/* Steps through the faults that ask for a place, from *position = 0, and ends with NULL. */
static const struct fault *next_asking(const struct budget_client *client,
                                       const struct removal *removal, size_t *position)
{
    const struct node_state *state = monitor_state(client->monitor);
    while (*position < state->fault_count)
        if (removal_needs_budget(removal, state, state->faults[(*position)++]))
            return state->faults[*position - 1];
    return NULL;
}

static struct removal plan(const struct budget_client *client)
{
    return removal_plan(monitor_state(client->monitor), client->isolatable);
}

static void announce(struct budget_client *client, const struct fault *fault, const char *type,
                     enum status level, const char *what, const char *why)
{
    struct error message;
    error_write(&message, "%s: %s%s %s: %s", fault->key.subject,
                fault->key.drill ? "the drill of " : "", fault->key.rule, what, why);
    monitor_announce(client->monitor, type, level, error_printable(&message).text,
                     monitor_name_fault(&fault->key));
}

static void hold_back(struct budget_client *client, const char *why)
{
    struct removal removal = plan(client);
    const char *announced_rule = "";
    size_t position = 0;

    claim_decide(&client->claim, NULL, uptime_ms(client), draw_jitter());
    for (const struct fault *fault; (fault = next_asking(client, &removal, &position));) {
        if (fault->approval != APPROVAL_HELD_BACK && strcmp(announced_rule, fault->key.rule) != 0) {
            announce(client, fault, "budget-held-back", STATUS_UNKNOWN, "is held back", why);
            announced_rule = fault->key.rule;
        }
        set_approval(client->monitor, fault, APPROVAL_HELD_BACK);
    }
}

static void update_claims(struct budget_client *client, const struct removal *removal)
{
    struct claim *claim = &client->claim;
    bool asks = false, has_new_request = false, asks_for_pending = false;
    size_t position = 0;
    for (const struct fault *fault; (fault = next_asking(client, removal, &position));) {
        asks = true;
        has_new_request |= fault->approval != APPROVAL_HELD_BACK;
        asks_for_pending |= strcmp(fault->key.rule, claim->rule) == 0;
    }

    if (!asks)
        *claim = (struct claim){CLAIM_IDLE};
    else if (claim->step == CLAIM_IDLE || (has_new_request && claim->refusals) ||
             (claim->rule[0] && !asks_for_pending))
        claim_begin(claim, uptime_ms(client), draw_jitter());

    if (!removal->certain) {
        client->audit = (struct claim){CLAIM_IDLE};
        client->exceeded = false;
    } else if (client->audit.step == CLAIM_IDLE) {
        claim_begin(&client->audit, uptime_ms(client), draw_jitter());
    }
}

static struct budget budget_of(const struct budget_client *client)
{
    return budget_for(monitor_config(client->monitor)->policy.budget, client->pool);
}

static bool is_due(const struct budget_client *client, const struct claim *claim)
{
    return claim->step == CLAIM_WAITING && uptime_ms(client) >= claim_due_ms(claim, client->pool);
}

static void start_count(struct budget_client *client)
{
    int64_t now_ms = uptime_ms(client);
    bool pool_is_old =
        !client->pool || now_ms - client->pool_counted_ms > budget_pool_ttl_ms(client->pool);

    if (client->claim.step == CLAIM_CONFIRMING) {
        client->query = (struct mark_count_query){.marks = MARKS_INFERRED};
    } else if (is_due(client, &client->claim)) {
        client->claim.step = CLAIM_COUNTING;
        client->query = (struct mark_count_query){.pool = pool_is_old, .marks = MARKS_INFERRED};
    } else if (is_due(client, &client->audit)) {
        client->audit.step = CLAIM_COUNTING;
        client->query =
            (struct mark_count_query){.pool = pool_is_old,
                                      .marks = MARKS_CERTAIN,
                                      .enough = pool_is_old ? 0 : budget_of(client).nodes};
    } else if (!client->pool && now_ms >= client->first_count_ms) {
        client->first_count_ms = now_ms + FIRST_COUNT_SPREAD_MS;
        client->query = (struct mark_count_query){.pool = true};
    } else {
        return;
    }
    client->counting = true;
    client->count(client->context, client->query);
}

struct removal budget_client_review(struct budget_client *client, struct isolatable isolatable,
                                    struct mark_source_state mark_source)
{
    if (!client->first_count_ms)
        client->first_count_ms =
            uptime_ms(client) + FIRST_COUNT_MIN_MS + draw_jitter() % FIRST_COUNT_SPREAD_MS;
    client->isolatable = isolatable;
    removal_approve_covered(monitor_state(client->monitor), isolatable,
                            (struct observer){observe, client->monitor});
    struct removal removal = plan(client);
    update_claims(client, &removal);

    if (client->claim.step == CLAIM_MARKING && mark_source.shows_pending)
        client->claim.step = CLAIM_CONFIRMING;
    if (!mark_source.ready && mark_source.error &&
        (client->claim.rule[0] || is_due(client, &client->claim)))
        hold_back(client, mark_source.error);
    if (mark_source.ready && !client->counting)
        start_count(client);
    return plan(client);
}

static void decide_claim(struct budget_client *client, const struct mark_count *mark_count)
{
    struct claim *claim = &client->claim;
    struct removal removal = plan(client);
    struct budget budget = budget_of(client);
    const struct fault *fault, *first = NULL;
    size_t position = 0;

    while ((fault = next_asking(client, &removal, &position))) {
        if (claim->rule[0] && strcmp(claim->rule, fault->key.rule) != 0)
            continue;
        first = fault;
        if (budget_has_room(budget, mark_count, fault->key.rule))
            break;
    }
    if (!first) {
        *claim = (struct claim){CLAIM_IDLE};
        return;
    }

    char why[160];
    text_format(why, sizeof why,
                "of a pool of %zu, others have %zu of %zu places, and %zu of this rule's %zu",
                client->pool, mark_count->marked, budget.nodes,
                mark_count_of_rule(mark_count, first->key.rule), budget.per_rule);
    if (!fault) {
        hold_back(client, why);
    } else if (claim_decide(claim, fault->key.rule, uptime_ms(client), draw_jitter()) ==
               CLAIM_GRANTED) {
        announce(client, fault, "budget-granted", STATUS_HEALTHY, "has a place in the budget", why);
        set_approval(client->monitor, fault, APPROVAL_GRANTED);
    }
}

static void decide_audit(struct budget_client *client, const struct mark_count *mark_count)
{
    size_t limit = budget_of(client).nodes;
    bool was = client->exceeded;
    client->exceeded = mark_count->marked >= limit;
    if (was || !client->exceeded)
        return;
    AUTO_FREE char *message = xasprintf(
        "more than %zu of the pool's %zu nodes have certain findings", limit, client->pool);
    monitor_announce(
        client->monitor, "budget-exceeded", STATUS_UNHEALTHY, message,
        json_pack("{sI sI}", "budget", (json_int_t)limit, "pool", (json_int_t)client->pool));
}

void budget_client_counted(struct budget_client *client, const struct mark_count *mark_count,
                           const char *error)
{
    struct claim *claim = &client->claim;
    client->counting = false;
    if (mark_count && client->query.pool) {
        client->pool = MAX(mark_count->pool, 1);
        client->pool_counted_ms = uptime_ms(client);
    }

    if (client->query.marks == MARKS_CERTAIN && client->audit.step == CLAIM_COUNTING) {
        if (mark_count)
            decide_audit(client, mark_count);
        claim_decide(&client->audit, NULL, uptime_ms(client), draw_jitter());
    }
    if (client->query.marks != MARKS_INFERRED ||
        (claim->step != CLAIM_COUNTING && claim->step != CLAIM_CONFIRMING))
        return;
    if (!mark_count)
        hold_back(client, error);
    else if (claim->step == CLAIM_COUNTING && uptime_ms(client) < claim_due_ms(claim, client->pool))
        claim->step = CLAIM_WAITING; /* the pool is larger than we knew, and so is the wait */
    else
        decide_claim(client, mark_count);
}

void budget_client_write_failed(struct budget_client *client, const char *error)
{
    if (client->claim.step == CLAIM_MARKING)
        hold_back(client, error);
}

void budget_client_retry(struct budget_client *client)
{
    if (client->claim.step == CLAIM_WAITING && client->claim.refusals)
        claim_begin(&client->claim, uptime_ms(client), draw_jitter());
}

int64_t budget_client_due_ms(const struct budget_client *client)
{
    return client->claim.step == CLAIM_WAITING ? claim_due_ms(&client->claim, client->pool)
                                               : INT64_MAX;
}
