/* SPDX-License-Identifier: Apache-2.0 */
/* Tests the verdicts on small inputs, and how often they are right in seeded simulations. Set
 * CAMPAIGNS=5000 in the environment for a more exact measurement. */
#include "unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "stalls/clients.h"

#define EPOCH_MS INT64_C(1770000000000)

enum {
    POOL = 200,
    STORMS_MAX = 32,
    BAD_STALLS = 10,
};

static char names[POOL][8];
static struct episode episodes[64 * POOL];
static size_t episode_count;

static void add(size_t node, int64_t start_ms, int64_t length_ms)
{
    assert_true(episode_count < ARRAY_LEN(episodes));
    if (!names[node][0])
        text_format(names[node], sizeof names[node], "%zu", node);
    episodes[episode_count++] = (struct episode){
        names[node], "/scratch", "", "", "", EPOCH_MS + start_ms, EPOCH_MS + start_ms + length_ms};
}

/* Judges the episodes added so far, and empties the list. */
static struct clients judge(size_t pool, const struct map *busy)
{
    struct clients clients = {0};
    struct error err;
    assert_int_equal(
        clients_judge(&(struct stall_input){episodes, episode_count, pool, busy}, &clients, &err),
        0);
    episode_count = 0;
    return clients;
}

static size_t number_of(const struct client *client)
{
    return strtoul(client->name, NULL, 10);
}

UNIT(binomial_tails)
{
    static const struct {
        const char *why;
        size_t least, trials;
        double each, want;
    } cases[] = {
        {"every toss", 10, 10, 0.5, 1.0 / 1024},
        {"below the mean", 2, 10, 0.5, 1013.0 / 1024},
        {"none at all", 0, 10, 0.5, 1},
        {"more than there are", 11, 10, 0.5, 0},
        {"ten where one is usual", 10, 1000000, 1e-6, 1.1142e-7},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        double got = chance_of_at_least(cases[i].least, cases[i].trials, cases[i].each);
        if (fabs(got - cases[i].want) > cases[i].want * 1e-3)
            fail_msg("%s: got %g", cases[i].why, got);
    }
}

UNIT(verdicts)
{
    static const struct {
        const char *why;
        /* node 0 has `stalls`; `others` nodes have `each` */
        size_t pool, stalls, others, each, storms;
        double hours; /* node 0's; the others have 100 */
        enum client_verdict want;
    } cases[] = {
        {"ten among ones", 200, 10, 199, 1, 3, 100, CLIENT_BAD},
        {"ten in ten times the hours", 200, 10, 199, 1, 0, 1000, CLIENT_TRANSIENT},
        {"five in a twentieth of them", 200, 5, 199, 1, 0, 5, CLIENT_BAD},
        {"stalls in no hours at all", 200, 10, 199, 1, 0, 0, CLIENT_INSUFFICIENT_DATA},
        {"seven is suspicious, no more", 200, 7, 199, 1, 0, 100, CLIENT_INSUFFICIENT_DATA},
        {"one among the quiet", 200, 1, 0, 0, 0, 100, CLIENT_TRANSIENT},
        {"two among very many", 100000, 2, 0, 0, 0, 100, CLIENT_TRANSIENT},
        {"three are too few to accuse", 200, 3, 0, 0, 0, 100, CLIENT_INSUFFICIENT_DATA},
        {"storms only", 200, 0, 199, 0, 12, 100, CLIENT_TRANSIENT},
        {"one storm and nothing else", 200, 0, 39, 0, 1, 100, CLIENT_TRANSIENT},
        {"storms only, of three nodes", 3, 0, 2, 0, 2, 100, CLIENT_TRANSIENT},
        {"a bad one of four", 4, 15, 3, 1, 2, 100, CLIENT_BAD},
        {"too few events", 3, 2, 1, 1, 0, 100, CLIENT_INSUFFICIENT_DATA},
        {"too few nodes", 2, 40, 0, 0, 0, 100, CLIENT_INSUFFICIENT_DATA},
        {"nobody else", 1, 40, 0, 0, 0, 100, CLIENT_INSUFFICIENT_DATA},
        {"a sure but small difference", 5, 1500, 4, 1000, 0, 100, CLIENT_TRANSIENT},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct busy hours[POOL];
        AUTO(map_clear) struct map busy = {0};
        int64_t at_ms = DAY_MS;
        for (size_t node = 0; node <= cases[i].others; node++) {
            for (size_t storm = 0; storm < cases[i].storms; storm++)
                add(node, (int64_t)storm * HOUR_MS, 10 * MINUTE_MS);
            for (size_t n = node ? cases[i].each : cases[i].stalls; n > 0; n--)
                add(node, at_ms += HOUR_MS, MINUTE_MS);
            hours[node] = (struct busy){names[node], node ? 100 : cases[i].hours};
            map_add(&busy, names[node], &hours[node]);
        }
        AUTO(clients_clear) struct clients clients = judge(cases[i].pool, &busy);
        const struct client *client = clients.items;
        while (number_of(client) != 0)
            client++;
        if (client->verdict != cases[i].want || client->stalls != cases[i].stalls ||
            clients.storms.count != cases[i].storms)
            fail_msg("%s: %s with %zu stalls and %zu storms", cases[i].why,
                     client_verdict_names[client->verdict], client->stalls, clients.storms.count);
    }
}

struct scenario {
    const char *why;
    int64_t days;
    size_t storms, hit_percent;
    int64_t stagger_minutes, storm_minutes; /* a stall lasts 50% to 100% of storm_minutes */
    size_t bad;
    bool same_nodes; /* every storm hits the same nodes */
};

static int64_t draw_ms(uint64_t *seed, int64_t below_ms)
{
    return draw(seed, (size_t)(below_ms / SECOND_MS)) * SECOND_MS;
}

static size_t draw_poisson(uint64_t *seed, double mean)
{
    size_t count = 0;
    for (double product = 1; (product *= draw(seed, 1 << 30) / (double)(1 << 30)) > exp(-mean);)
        count++;
    return count;
}

/* Adds a stall that overlaps no storm and none of the node's episodes, which begin at `first`. */
static void add_apart(const struct scenario *scenario, const int64_t *storms_ms, size_t node,
                      size_t first, uint64_t *seed)
{
    int64_t storm_ms = (scenario->stagger_minutes + scenario->storm_minutes) * MINUTE_MS;
    for (;;) {
        int64_t start_ms = draw_ms(seed, scenario->days * DAY_MS);
        int64_t end_ms = start_ms + 30 * SECOND_MS + draw_ms(seed, 10 * MINUTE_MS);
        bool clear = true;
        for (size_t i = 0; i < scenario->storms; i++)
            clear &= end_ms < storms_ms[i] || start_ms > storms_ms[i] + storm_ms;
        for (size_t i = first; i < episode_count; i++)
            clear &= EPOCH_MS + end_ms < episodes[i].start_ms ||
                     EPOCH_MS + start_ms > episodes[i].end_ms;
        if (clear) {
            add(node, start_ms, end_ms - start_ms);
            return;
        }
    }
}

/* The first nodes are bad. Each has BAD_STALLS stalls, the fewest that must be detected. */
static struct clients simulate(const struct scenario *scenario, double mean, uint64_t *seed)
{
    int64_t storms_ms[STORMS_MAX] = {0}, half_ms = scenario->storm_minutes * MINUTE_MS / 2;
    for (size_t i = 0; i < scenario->storms; i++)
        storms_ms[i] = draw_ms(seed, scenario->days * DAY_MS);

    for (size_t node = 0; node < POOL; node++) {
        size_t first = episode_count;
        for (size_t i = 0; i < scenario->storms; i++) {
            if ((scenario->same_nodes ? node * 100 / POOL : draw(seed, 100)) >=
                scenario->hit_percent)
                continue;
            int64_t start_ms = storms_ms[i] + draw_ms(seed, scenario->stagger_minutes * MINUTE_MS);
            add(node, start_ms, half_ms + draw_ms(seed, half_ms));
        }
        for (size_t n = node < scenario->bad ? BAD_STALLS : draw_poisson(seed, mean); n > 0; n--)
            add_apart(scenario, storms_ms, node, first, seed);
    }
    return judge(POOL, &(struct map){0});
}

UNIT(finds_bad_clients_with_few_false_alarms)
{
    static const struct scenario cases[] = {
        {"a month, 6 storms on every node", 30, 6, 100, 1, 20, 2},
        {"a day, 4 storms on every node", 1, 4, 100, 2, 20, 2},
        {"a day, 4 storms on 20%", 1, 4, 20, 10, 20, 2},
        {"a week, 12 storms on the same 15%", 7, 12, 15, 10, 10, 2, true},
        {"a month, 20 rolling storms on the same 20%", 30, 20, 20, 30, 2, 2, true},
        {"four months, 30 storms on 10%", 120, 30, 10, 15, 30, 2},
        {"a month, 40 bad clients", 30, 6, 60, 5, 20, 40},
        {"a day, 20 bad clients", 1, 3, 60, 5, 20, 20},
        {"a month, no bad client", 30, 6, 60, 5, 20, 0},
    };
    const char *asked = getenv("CAMPAIGNS");
    size_t campaigns = asked ? strtoul(asked, NULL, 10) : 200;

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        size_t found = 0, false_alarms = 0, bad = cases[i].bad * campaigns;
        uint64_t seed = i;
        for (size_t run = 0; run < campaigns; run++) {
            AUTO(clients_clear) struct clients clients = simulate(&cases[i], 1, &seed);
            size_t right = 0;
            for (size_t at = 0; at < clients.verdicts[CLIENT_BAD]; at++)
                right += number_of(&clients.items[at]) < cases[i].bad;
            found += right;
            false_alarms += right < clients.verdicts[CLIENT_BAD];
        }
        print_message("%s: found %zu of %zu; accused a good node in %zu of %zu campaigns\n",
                      cases[i].why, found, bad, false_alarms, campaigns);
        if (found * 100 < bad * 95 || false_alarms * 100 > campaigns)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(a_dense_campaign_is_not_a_storm)
{
    for (uint64_t run = 0, seed = 0; run < 20; run++) {
        AUTO(clients_clear)
        struct clients clients = simulate(&(struct scenario){.days = 1}, 30, &seed);
        assert_in_range(clients.storm_episodes, 0, clients.episodes / 50);
        assert_int_equal(clients.verdicts[CLIENT_BAD], 0);
    }
}

UNIT_MAIN(cmocka_unit_test(binomial_tails), cmocka_unit_test(verdicts),
          cmocka_unit_test(finds_bad_clients_with_few_false_alarms),
          cmocka_unit_test(a_dense_campaign_is_not_a_storm))
