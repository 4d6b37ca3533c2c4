/* SPDX-License-Identifier: Apache-2.0 */
/* record: all that is known of one node's past, from its history or from logs. */
#pragma once

#include "base/map.h"
#include "config/settings_hash.h"
#include "judge/state.h"
#include "replay/history_reader.h"
#include "store/observation.h"

enum {
    RECORDS_MAX = 100000,
    RECORD_EVENTS_MAX = 2000000, /* events, of all the logs */
};

/* About the year 2500. With no time past it, sums of times do not overflow. */
#define RECORD_TIME_MAX_MS (INT64_C(1) << 44)

static inline bool record_time_fits(int64_t ms)
{
    return ms >= 0 && ms <= RECORD_TIME_MAX_MS;
}

struct replay_time {
    int64_t wall_ms, uptime_ms;
};

/* One event of a log. */
struct log_event {
    char *text;   /* its observation's JSON */
    json_t *line; /* for the site's patterns: the bytes that `text` has cut or escaped; or NULL */
    int64_t time_ms;
    uint64_t count, hash;
    uint32_t telling, position, repeats;
    bool retold, dated;
};

void log_event_clear(struct log_event *event);

struct record {
    char *name;
    size_t gpus; /* as the history or the settings have it; 0 if none, or not known */
    bool has_gpus;

    char *path; /* of the history; NULL for logs */
    struct history_reader reader;
    struct replay_time end; /* its last tick */

    struct log_event *events;
    size_t event_count;
    size_t undated, of_earlier_boots;
    bool has_no_dates; /* nothing in its logs has a date */
};

/* Whether it is a line that one of a site's patterns matched. */
static inline bool observation_is_site_match(const struct observation *seen)
{
    return seen->kind == OBSERVED_MESSAGE && span_starts(span_of(seen->message.rule), "site.");
}

struct records {
    struct map by_name;
    struct record **items;
    size_t count;
};

/* Returns NULL if the name is taken, or past RECORDS_MAX. */
struct record *records_add(struct records *records, const char *name);
int records_add_history(struct records *records, const char *path, struct error *err);

/* Call it after the histories are added. `patterns` has those of every policy that will be tried.
 * Gives `complain` the error of each log that cannot be read. */
int records_add_logs(struct records *records, const struct policy *patterns, char *const *paths,
                     size_t count, void (*on_error)(const struct error *err), struct error *err);

void records_clear(struct records *records);

/* The state that a record starts from, and the prints that go with it. The caller owns *out. */
int record_start(const struct record *record, struct node_state **out, struct settings_hash *hash,
                 struct error *err);
