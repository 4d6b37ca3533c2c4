/* SPDX-License-Identifier: Apache-2.0 */
/* store: a node's history, in its state directory, which one process locks at a time. Any of these
 * functions may block on the disk. One that finds the file damaged renames it and fails with
 * -EUCLEAN; the next call starts a new file. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

enum {
    STORE_EVENTS_MAX = 10000 /* in one answer */
};

struct store_limits {
    int64_t cutoff_ms; /* rows from before this wall time are dropped */
    int64_t bytes;
};

/* What is saved together, or not at all. Events have "id", "event-type" and "detail"; observations
 * are JSON text. */
struct store_batch {
    json_t *events, *observations, *checkpoint;
    struct store_limits limits;
};

struct store_query {
    const char *target; /* a finding's id, rule or subject; or NULL */
    int64_t since_ms, limit;

    /* If set, it gives the text that `uid` gets in place of each event's, or NULL to leave the
     * event out. Only those that are left count towards the limit. */
    char *(*filter)(const char *event, uid_t uid);
    uid_t uid;
};

struct store;

/* A long-lived store checks every page when it loads, and syncs to the disk when it closes. */
struct store *store_new(const char *directory, bool is_long_lived);
void store_close(struct store **store); /* accepts a pointer to NULL */

/* Makes the directory and takes its lock. Fails with -EBUSY if that is still held after
 * `wait_ms`. The other operations do this too, without waiting. */
int store_lock(struct store *store, const struct clock *clock, int64_t wait_ms, struct error *err);

/* Whether an agent or a check holds the directory's lock. */
bool store_is_locked(const char *directory);

/* Whether a history file exists and is not empty. */
bool store_has_history(const struct store *store);

/* *out gets the latest checkpoint, or NULL if there is none. */
int store_load(struct store *store, json_t **out, struct error *err);

/* Returns the copy of that checkpoint which is kept outside the history, and which the caller owns;
 * JSON's null for a node that has saved none; or NULL if the copy is lost. */
json_t *store_load_backup(const struct store *store);

/* Renames the history, because its checkpoint is not valid; err says why. */
void store_set_aside(struct store *store, struct error *err);

/* Saves a batch, and drops the oldest of what is past the limits. If it fails, the copy of the
 * checkpoint may still have been written. */
int store_write(struct store *store, const struct store_batch *batch, struct error *err);

/* Frees unused pages, and syncs everything written to the disk. */
int store_flush(struct store *store, struct error *err);

/* *out gets the latest events that match, oldest first, as the text of a JSON array. With a
 * target, operators' actions on the whole node are among them; without, the records of
 * jobs' GPUs are not. */
int store_events(struct store *store, struct store_query query, char **out, struct error *err);

void store_batch_clear(struct store_batch *batch);
