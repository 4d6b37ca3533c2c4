/* SPDX-License-Identifier: Apache-2.0 */
/* record: the past of one node, read from its history or from saved logs. An agent may still be
 * writing a history. Its file is open only during a call, so there is no limit on the number of
 * histories, and the agent is not blocked. */
#pragma once

#include "base/map.h"
#include "config/settings_hash.h"
#include "judge/state.h"
#include "store/observation.h"

/* About the year 2500. Times are limited to this so that their sums do not overflow. */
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
    char *text;   /* the observation as JSON */
    json_t *line; /* the raw line, for site patterns, if `text` has it cut or escaped; or NULL */
    int64_t time_ms;
    uint64_t count, hash;
    uint32_t segment, position, repeats;
    bool may_repeat, dated;
};

/* The part of a history that is replayed. */
struct history_range {
    json_t *start;       /* the checkpoint to start from; NULL unless observations were pruned */
    int64_t after, last; /* the observations are numbered `after` + 1 to `last` */
};

struct record {
    char *name;
    size_t gpus; /* from the history or the settings; 0 if none, or not known */
    bool has_gpus;

    char *path; /* of the history; NULL for logs */
    struct history_range range;
    struct replay_time end; /* time of the last tick */

    struct log_event *events;
    size_t event_count;
    size_t undated, of_earlier_boots;
    bool has_no_dates;
};

/* Whether the observation is a log line that matched a site pattern. */
static inline bool observation_is_site_match(const struct observation *seen)
{
    return seen->kind == OBSERVED_MESSAGE && span_starts(span_of(seen->message.rule), "site.");
}

struct records {
    struct map by_name;
    struct record **items;
    size_t count;
};

int records_add_history(struct records *records, const char *path, struct error *err);

/* Call this after the histories are added. `patterns` has the patterns of every policy that will be
 * replayed. `on_error` is called for each log that cannot be read. */
int records_add_logs(struct records *records, const struct policy *patterns, char *const *paths,
                     size_t count, void (*on_error)(const struct error *err), struct error *err);

void records_clear(struct records *records);

/* Gives the node's state and settings hash at the start of the record. The caller owns *out. */
int record_start(const struct record *record, struct node_state **out, struct settings_hash *hash,
                 struct error *err);

/* Whether `path` is an SQLite database. */
bool record_is_database(const char *path);

/* Reads a batch of one or more of a history's observations as text, from number `after` + 1. The
 * caller owns the list in *out. */
int record_read_rows(const struct record *record, int64_t after, json_t **out, struct error *err);
