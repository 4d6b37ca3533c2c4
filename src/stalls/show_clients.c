/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/show_clients.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "show/json.h"

enum {
    ROWS_SHOWN = 10, /* more if there are more bad clients */
    NAMES_SHOWN = 5,
};

static struct time_text rounded(int64_t ms)
{
    struct time_text out;
    int64_t seconds = ms / SECOND_MS;
    if (ms < HOUR_MS)
        text_format(out.text, sizeof out.text, "%" PRId64 "m%02" PRId64 "s", seconds / 60,
                    seconds % 60);
    else
        text_format(out.text, sizeof out.text, "%" PRId64 "h%02" PRId64 "m", seconds / 3600,
                    seconds / 60 % 60);
    return out;
}

static void show_table(FILE *out, const struct clients *clients)
{
    size_t shown = MIN(clients->count, MAX(ROWS_SHOWN, clients->verdicts[CLIENT_BAD]));
    int name_width = (int)strlen("NODE"), verdict_width = 0;
    for (const struct client *client = clients->items; client < clients->items + shown; client++) {
        name_width = MAX(name_width, (int)strlen(client->name));
        verdict_width = MAX(verdict_width, (int)strlen(client_verdict_names[client->verdict]));
    }

    fprintf(out, "%-*s  %-*s  EPISODES  IN STORMS  OUTSIDE  EXPECTED   CHANCE   STALLED  LONGEST\n",
            name_width, "NODE", verdict_width, "VERDICT");
    for (const struct client *client = clients->items; client < clients->items + shown; client++) {
        bool timed = client->open_episodes < client->episodes;
        fprintf(out, "%-*s  %-*s  %8zu  %9zu  %7zu  %8.1f  %7.2g  %8s  %7s\n", name_width,
                client->name, verdict_width, client_verdict_names[client->verdict],
                client->episodes, client->storm_episodes, client->stalls, client->expected,
                client->chance, timed ? rounded(client->stalled_ms).text : "-",
                timed ? rounded(client->longest_ms).text : "-");
    }
    if (shown < clients->count)
        fprintf(out, "and %zu more; --json lists them all\n", clients->count - shown);
}

void show_clients(FILE *out, const struct clients *clients)
{
    size_t bad = clients->verdicts[CLIENT_BAD],
           unsure = clients->verdicts[CLIENT_INSUFFICIENT_DATA];
    if (!clients->count) {
        fputs("No episodes.\n", out);
        return;
    }
    show_table(out, clients);

    if (bad)
        fprintf(out, "\n%zu bad client%s", bad, plural(bad));
    else
        fputs("\nNo bad client found", out);
    fprintf(out, " among %zu node%s", clients->pool, plural(clients->pool));
    for (size_t i = 0; i < MIN(bad, NAMES_SHOWN); i++)
        fprintf(out, "%s %s", i ? "," : ":", clients->items[i].name);
    if (bad > NAMES_SHOWN)
        fputs(", ...", out);
    if (unsure)
        fprintf(out, "; too little data on %zu", unsure);
    fprintf(out, "; %zu of %zu episode%s fell in %zu storm%s.\n", clients->storm_episodes,
            clients->episodes, plural(clients->episodes), clients->storms.count,
            plural(clients->storms.count));
}

static json_t *seconds_json(int64_t ms, size_t divisor)
{
    return divisor ? json_real((double)ms / SECOND_MS / (double)divisor) : json_null();
}

static json_t *client_json(const struct clients *clients, const struct client *client)
{
    size_t timed = client->episodes - client->open_episodes;
    double days = (double)MAX(clients->end_ms - clients->start_ms, DAY_MS) / DAY_MS;
    // clang-format off
    return json_pack("{ss ss sI sI sI sI sf sf sf so so so so}",
        "name", client->name,
        "verdict", client_verdict_names[client->verdict],
        "episodes", (json_int_t)client->episodes,
        "storm_episodes", (json_int_t)client->storm_episodes,
        "open_episodes", (json_int_t)client->open_episodes,
        "stalls", (json_int_t)client->stalls,
        "expected", client->expected,
        "chance", client->chance,
        "episodes_per_day", (double)client->episodes / days,
        "busy_hours", clients->has_busy_hours ? json_real(client->busy_hours) : json_null(),
        "stalled_seconds", seconds_json(client->stalled_ms, timed > 0),
        "mean_seconds", seconds_json(client->stalled_ms, timed),
        "longest_seconds", seconds_json(client->longest_ms, timed > 0));
    // clang-format on
}

static void write_after(FILE *out, const char *before, json_t *value, size_t flags)
{
    json_auto_t *owned = xcheck(value);
    fputs(before, out);
    json_dumpf(owned, out, flags | JSON_REAL_PRECISION(9));
}

void show_clients_json(FILE *out, const struct clients *clients)
{
    // clang-format off
    write_after(out, "{", json_pack("{si sI sI sI sI so so}",
        "schema", 1,
        "node_count", (json_int_t)clients->pool,
        "episodes", (json_int_t)clients->episodes,
        "storm_episodes", (json_int_t)clients->storm_episodes,
        "storm_threshold", (json_int_t)clients->storms.threshold,
        "start", time_json(clients->start_ms),
        "end", time_json(clients->end_ms)), JSON_EMBED);
    // clang-format on

    fputs(",\n\"nodes\": [", out);
    for (size_t i = 0; i < clients->count; i++)
        write_after(out, i ? ",\n" : "\n", client_json(clients, &clients->items[i]), 0);
    fputs("],\n\"storms\": [", out);
    for (size_t i = 0; i < clients->storms.count; i++) {
        const struct storm *storm = &clients->storms.items[i];
        json_t *value = json_pack("{so so sI sI}", "start", time_json(storm->start_ms), "end",
                                  time_json(storm->end_ms), "nodes", (json_int_t)storm->nodes,
                                  "episodes", (json_int_t)storm->episodes);
        write_after(out, i ? ",\n" : "\n", value, 0);
    }
    fputs("]}\n", out);
}
