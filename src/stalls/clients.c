/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/clients.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

/* The accepted chance that an analysis calls some good node bad, or is unsure about one. */
#define BAD_CHANCE 0.002
#define UNSURE_CHANCE 0.05

/* A bad client must stall at this multiple of the others' rate. Nodes always differ a little, and
 * with enough stalls any small difference would be significant. */
#define RATE_RATIO_MIN 2

/* When finding storms, a stall with no length is given this length. */
#define STALL_MIN_MS SECOND_MS

enum {
    POOL_MIN = 3,
    STALLS_MIN = 4, /* one temporary fault can cause a few stalls */
};

const char *const client_verdict_names[CLIENT_VERDICTS] = {
    [CLIENT_BAD] = "bad_client",
    [CLIENT_INSUFFICIENT_DATA] = "insufficient_data",
    [CLIENT_TRANSIENT] = "transient",
};

/* Totals of the nodes that one node is compared with. */
struct peers {
    size_t stalls;
    double hours;
};

/* Merges the overlapping stalls of one node. Returns how many are left. */
static size_t join_stalls(struct stall *stalls, size_t count)
{
    qsort(stalls, count, sizeof *stalls, stall_compare_starts);
    struct stall *last = stalls;
    for (const struct stall *next = stalls + 1; next < stalls + count; next++) {
        if (next->start_ms < last->end_ms) {
            last->end_ms = MAX(last->end_ms, next->end_ms);
            last->episodes++;
        } else {
            *++last = *next;
        }
    }
    return (size_t)(last - stalls) + 1;
}

static void count_episode(struct clients *clients, struct client *client,
                          const struct episode *episode)
{
    int64_t length_ms = MAX(episode->end_ms - episode->start_ms, 0);
    client->episodes++;
    client->open_episodes += episode->end_ms == TIME_UNKNOWN;
    client->stalled_ms += length_ms;
    client->longest_ms = MAX(client->longest_ms, length_ms);
    if (!clients->episodes++ || episode->start_ms < clients->start_ms)
        clients->start_ms = episode->start_ms;
    clients->end_ms = MAX(clients->end_ms, episode->start_ms + length_ms);
}

/* Makes a client for each node, and turns its episodes into stalls. Returns the stall count. */
static size_t collect_stalls(const struct stall_input *input, struct clients *clients,
                             struct stall *stalls)
{
    size_t used = 0;
    for (size_t at = 0; at < input->count; clients->count++) {
        struct client client = {input->episodes[at].node};
        for (; at < input->count && strcmp(input->episodes[at].node, client.name) == 0; at++) {
            const struct episode *episode = &input->episodes[at];
            int64_t end_ms = episode_assumed_end_ms(episode);
            if (end_ms <= episode->start_ms)
                end_ms = episode->start_ms + STALL_MIN_MS;
            stalls[used + client.episodes] =
                (struct stall){episode->start_ms, end_ms, (uint32_t)clients->count, 1};
            count_episode(clients, &client, episode);
        }
        used += join_stalls(stalls + used, client.episodes);
        clients->items = xgrow(clients->items, clients->count, sizeof client);
        clients->items[clients->count] = client;
    }
    return used;
}

/* Sets each client's busy hours, and *out to the hours of the whole pool. */
static int assign_hours(const struct map *known, struct clients *clients, double *out,
                        struct error *err)
{
    const struct busy *busy;
    double sum = 0;
    for (size_t position = 0; (busy = map_next(known, &position));)
        sum += busy->hours;
    clients->has_busy_hours = known->count > 0;
    double mean = clients->has_busy_hours ? sum / (double)known->count : 1;

    size_t named = known->count;
    for (size_t i = 0; i < clients->count; i++) {
        busy = map_get(known, span_of(clients->items[i].name));
        clients->items[i].busy_hours = busy ? busy->hours : mean;
        named += !busy;
    }
    if (named > clients->pool)
        return error_set(err, -ERANGE, "the files name %zu nodes", named);
    *out = mean * (double)clients->pool;
    return 0;
}

/* Removes a node from the totals. A node with no busy hours has no rate, and was never in them. */
static struct peers without(struct peers peers, const struct client *client)
{
    return (struct peers){peers.stalls - (client->busy_hours > 0 ? client->stalls : 0),
                          fmax(peers.hours - client->busy_hours, 0)};
}

/* A binomial test, multiplied by the number of nodes. If the node and its peers have the same rate,
 * the chance that a stall is on the node equals its share of the hours. This is exact even for very
 * few stalls. */
static double p_value(size_t stalls, double hours, struct peers peers, size_t pool)
{
    if (hours <= 0)
        return 1;
    double tail = chance_of_at_least(stalls, stalls + peers.stalls, hours / (hours + peers.hours));
    return fmin(tail * (double)pool, 1);
}

static void judge_client(struct client *client, struct peers peers, size_t pool)
{
    double hours = client->busy_hours;
    client->expected = peers.hours > 0 ? (double)peers.stalls * hours / peers.hours : 0;
    client->chance = p_value(client->stalls, hours, peers, pool);

    bool stands_out =
        client->stalls > 2 && (double)client->stalls >= RATE_RATIO_MIN * client->expected;
    /* There is enough data if this node would be found bad when all the stalls were on it. */
    size_t all = MAX(client->stalls + peers.stalls, STALLS_MIN);
    bool enough_data =
        pool >= POOL_MIN && p_value(all, hours, (struct peers){0, peers.hours}, pool) <= BAD_CHANCE;

    if (enough_data && stands_out && client->stalls >= STALLS_MIN && client->chance <= BAD_CHANCE)
        client->verdict = CLIENT_BAD;
    else if (client->stalls && (!enough_data || (stands_out && client->chance <= UNSURE_CHANCE)))
        client->verdict = CLIENT_INSUFFICIENT_DATA;
    else
        client->verdict = CLIENT_TRANSIENT;
}

/* A low estimate of the stall rate, so that a few stalls in a few hours do not rank first. */
static double low_rate(const struct client *client)
{
    double stalls = (double)client->stalls;
    if (client->stalls < STALLS_MIN || client->busy_hours <= 0)
        return 0;
    return (stalls - 1.5 * sqrt(stalls)) / client->busy_hours;
}

static int compare_rates(const void *left, const void *right)
{
    double a = low_rate(left), b = low_rate(right);
    return a != b
               ? (a < b) - (a > b)
               : strcmp(((const struct client *)left)->name, ((const struct client *)right)->name);
}

static int compare_results(const void *left, const void *right)
{
    const struct client *a = left, *b = right;
    if (a->verdict != b->verdict)
        return a->verdict < b->verdict ? -1 : 1;
    if (a->chance != b->chance)
        return a->chance < b->chance ? -1 : 1;
    if (a->stalls != b->stalls)
        return a->stalls > b->stalls ? -1 : 1;
    return strverscmp(a->name, b->name);
}

/* Bad clients must not raise the rate that they are tested against. So nodes are removed from the
 * peers one by one, highest rate first, and each is tested against those left. The final peers are
 * the nodes after the last one that tested bad. They are always more than half of the pool. */
static void judge_all(struct clients *clients, double hours)
{
    struct client *items = clients->items;
    struct peers rest = {0, hours};
    for (size_t i = 0; i < clients->count; i++)
        rest.stalls += items[i].busy_hours > 0 ? items[i].stalls : 0;
    qsort(items, clients->count, sizeof *items, compare_rates);

    struct peers peers = rest;
    size_t outliers = 0;
    for (size_t i = 0; i < clients->count && 2 * (i + 1) < clients->pool && low_rate(&items[i]) > 0;
         i++) {
        rest = without(rest, &items[i]);
        judge_client(&items[i], rest, clients->pool);
        if (items[i].verdict == CLIENT_BAD) {
            outliers = i + 1;
            peers = rest;
        }
    }
    for (size_t i = 0; i < clients->count; i++) {
        judge_client(&items[i], i < outliers ? peers : without(peers, &items[i]), clients->pool);
        clients->verdicts[items[i].verdict]++;
    }
    qsort(items, clients->count, sizeof *items, compare_results);
}

int clients_judge(const struct stall_input *input, struct clients *out, struct error *err)
{
    AUTO(clients_clear) struct clients clients = {.pool = input->pool};
    AUTO_FREE struct stall *stalls = xcalloc(input->count, sizeof *stalls);
    size_t count = collect_stalls(input, &clients, stalls);
    double hours = 0;
    int rc = assign_hours(input->busy, &clients, &hours, err);
    if (rc < 0)
        return rc;

    clients.storms = storms_find(stalls, count, clients.pool);
    for (const struct stall *stall = stalls; stall < stalls + count; stall++) {
        size_t episodes = stall->in_storm ? stall->episodes : 0;
        clients.items[stall->node].stalls += !stall->in_storm;
        clients.items[stall->node].storm_episodes += episodes;
        clients.storm_episodes += episodes;
    }
    if (clients.count)
        judge_all(&clients, hours);

    *out = clients;
    clients = (struct clients){0};
    return 0;
}

void clients_clear(struct clients *clients)
{
    free(clients->items);
    free(clients->storms.items);
    *clients = (struct clients){0};
}
