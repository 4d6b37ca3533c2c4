/* SPDX-License-Identifier: Apache-2.0 */
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child_guard.h"
#include "base/clock.h"
#include "base/file.h"
#include "model/usage.h"
#include "store/database.h"

/* The latest checkpoint is overwritten. One is kept at this interval, for a replay to start
 * from. */
#define CHECKPOINT_KEPT_MS HOUR_MS
enum {
    LOCK_RETRY_MS = 10,
    BACKUP_RESERVE_BYTES = 16384,
};

struct store {
    char *directory;
    bool is_long_lived;
    int lock;
    struct database database;

    /* The path of a second copy of the latest checkpoint. It is created before the history, so it
     * also distinguishes a new node from one whose history has been emptied. */
    char *backup;
};

struct store *store_new(const char *directory, bool is_long_lived)
{
    struct store *store = xcalloc(1, sizeof *store);
    *store = (struct store){xstrdup(directory),
                            is_long_lived,
                            -1,
                            {xasprintf("%s/history.db", directory)},
                            xasprintf("%s/checkpoint.json", directory)};
    return store;
}

/* Events name users' jobs and processes, and the directory may be open to all, as a hostPath is.
 * A file whose mode cannot be changed, as on a read-only disk, must still be read. */
static void make_files_private(const char *directory)
{
    AUTO(file_close_directory) DIR *files = opendir(directory);
    for (const struct dirent *file; files && (file = readdir(files));) {
        struct stat status;
        struct span name = span_of(file->d_name);
        if ((span_starts(name, "history.db") || span_starts(name, "fleet.backlog")) &&
            fstatat(dirfd(files), file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && (status.st_mode & 077))
            (void)!fchmodat(dirfd(files), file->d_name, status.st_mode & 0700, 0);
    }
}

int store_lock(struct store *store, const struct clock *clock, int64_t wait_ms, struct error *err)
{
    struct stat status;
    if (store->lock >= 0 && fstat(store->lock, &status) == 0 && status.st_nlink > 0)
        return 0;
    auto_close(&store->lock); /* the directory may have been deleted */
    store->lock = -1;

    int rc = file_make_directory(store->directory, 0700, err);
    if (rc < 0)
        return rc;
    AUTO_FREE char *path = xasprintf("%s/lock", store->directory);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0)
        return error_system(err, -errno, "cannot use %s", store->directory);

    int64_t deadline_ms = clock->uptime_ms() + wait_ms;
    while (flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (clock->uptime_ms() >= deadline_ms) {
            close(lock);
            return error_set(err, -EBUSY, "another sickbay is using %s", store->directory);
        }
        usleep(LOCK_RETRY_MS * 1000);
    }
    store->lock = lock;
    make_files_private(store->directory);
    return 0;
}

bool store_is_locked(const char *directory)
{
    AUTO_FREE char *path = xasprintf("%s/lock", directory);
    AUTO_CLOSE int lock = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
    return child_guard_file_is_locked(lock);
}

void store_close(struct store **store)
{
    if (!*store)
        return;
    if (!(*store)->is_long_lived)
        database_close_quickly(&(*store)->database);
    database_close(&(*store)->database);
    auto_close(&(*store)->lock);
    free((*store)->database.path);
    free((*store)->backup);
    free((*store)->directory);
    free(STEAL(*store));
}

bool store_has_history(const struct store *store)
{
    struct stat status;
    if (stat(store->database.path, &status) < 0)
        return errno == EIO;
    return status.st_size > 0;
}

/* Writes in place, because ext4 flushes a file that is emptied or replaced, and a verdict would
 * wait for that. If a power cut damages the copy, that matters only if the history is damaged
 * too. The spaces after the text reserve room for a longer one, in case the disk becomes full. */
static int overwrite(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return -errno;
    AUTO_FREE char *padded = xasprintf("%s%*s", text, BACKUP_RESERVE_BYTES, "");
    ssize_t written = write(fd, padded, strlen(padded));
    int rc = written < 0 ? -errno : (size_t)written < strlen(text) ? -ENOSPC : 0;
    return ftruncate(fd, rc < 0 ? 0 : written) < 0 ? -errno : rc;
}

/* If the backup is missing, creates it: marked as a new node's, or else as a lost copy. */
static int create_backup(const char *path, bool is_new_node, struct error *err)
{
    if (access(path, F_OK) == 0)
        return 0;
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    int rc = overwrite(draft, is_new_node ? "null" : "");
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    return rc < 0 ? error_system(err, rc, "cannot write %s", path) : 0;
}

static int begin(struct store *store, bool thorough, struct error *err)
{
    int rc = store_lock(store, &system_clock, 0, err);
    if (rc == 0 && !store->database.handle) {
        bool is_new = access(store->database.path, F_OK) < 0;
        int created = create_backup(store->backup, is_new, err);
        rc = is_new ? created : 0; /* a full disk must not stop us reading */
    }
    return rc < 0 ? rc : database_open(&store->database, thorough, err);
}

void store_set_aside(struct store *store, struct error *err)
{
    database_set_aside(&store->database, err);
}

/* Ends an operation. Closing rolls back what a failure has left half done. */
static int end_operation(struct store *store, int rc, struct error *err)
{
    if (rc == -EUCLEAN)
        store_set_aside(store, err);
    else if (rc < 0)
        database_close(&store->database);
    return rc;
}

static int read_checkpoint(struct database *database, json_t **out, struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *select = NULL;
    int rc = database_prepare(database, "SELECT body FROM checkpoints ORDER BY seq DESC LIMIT 1",
                              &select, err);
    if (rc == 0)
        rc = database_step(database, select, err);
    *out = rc > 0 ? json_loads((const char *)sqlite3_column_text(select, 0), 0, NULL) : NULL;
    if (rc > 0 && !*out)
        return error_set(err, -EUCLEAN, "%s is damaged: its checkpoint is not JSON",
                         database->path);
    return rc < 0 ? rc : 0;
}

int store_load(struct store *store, json_t **out, struct error *err)
{
    int rc = begin(store, store->is_long_lived, err);
    return end_operation(store, rc < 0 ? rc : read_checkpoint(&store->database, out, err), err);
}

json_t *store_load_backup(const struct store *store)
{
    if (access(store->backup, F_OK) < 0 && errno != EIO)
        return json_null();
    /* Being killed in a write can leave the end of a longer copy. */
    return json_load_file(store->backup, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
}

static void bind_member(sqlite3_stmt *statement, int index, const json_t *object, const char *key)
{
    sqlite3_bind_text(statement, index, json_string_value(json_object_get(object, key)), -1,
                      SQLITE_STATIC);
}

static int write_events(struct database *database, const json_t *events, int64_t now_ms,
                        struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *insert = NULL;
    int rc = database_prepare(
        database,
        "INSERT OR IGNORE INTO events (id, type, finding, rule, subject, time_ms, body) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        &insert, err);

    for (size_t i = 0; rc == 0 && i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i), *detail = json_object_get(event, "detail");
        bind_member(insert, 1, event, "id");
        bind_member(insert, 2, event, "event-type");
        bind_member(insert, 3, detail, json_object_get(detail, "id") ? "id" : "target");
        bind_member(insert, 4, detail, "rule");
        bind_member(insert, 5, detail, "subject");
        sqlite3_bind_int64(insert, 6, now_ms);
        sqlite3_bind_text(insert, 7, xcheck(json_dumps(event, JSON_COMPACT)), -1, free);
        rc = database_step(database, insert, err);
    }
    return rc;
}

static int write_observations(struct database *database, const json_t *observations, int64_t now_ms,
                              struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *insert = NULL;
    int rc = database_prepare(database, "INSERT INTO observations (time_ms, body) VALUES (?, ?)",
                              &insert, err);

    for (size_t i = 0; rc == 0 && i < json_array_size(observations); i++) {
        sqlite3_bind_int64(insert, 1, now_ms);
        sqlite3_bind_text(insert, 2, json_string_value(json_array_get(observations, i)), -1,
                          SQLITE_STATIC);
        rc = database_step(database, insert, err);
    }
    return rc;
}

static int write_checkpoint(struct database *database, const char *checkpoint, int64_t now_ms,
                            struct error *err)
{
    int rc = database_number(
        database,
        "DELETE FROM checkpoints WHERE seq = (SELECT max(seq) FROM checkpoints) AND "
        "time_ms - (SELECT time_ms FROM checkpoints ORDER BY seq DESC LIMIT 1 OFFSET 1) < ?1",
        CHECKPOINT_KEPT_MS, NULL, err);
    AUTO(database_finish) sqlite3_stmt *insert = NULL;
    if (rc == 0)
        rc = database_prepare(database,
                              "INSERT INTO checkpoints (time_ms, body, after_observation) VALUES "
                              "(?, ?, (SELECT ifnull(max(seq), 0) FROM observations))",
                              &insert, err);
    if (rc < 0)
        return rc;
    sqlite3_bind_int64(insert, 1, now_ms);
    sqlite3_bind_text(insert, 2, checkpoint, -1, SQLITE_STATIC);
    return database_step(database, insert, err);
}

/* Rows are in order of time, so this reads only up to the first that is recent enough. */
#define DROP_OLDER(table)                                                                      \
    "DELETE FROM " table " WHERE seq < ifnull((SELECT seq FROM " table " WHERE time_ms >= ?1 " \
    "ORDER BY seq LIMIT 1), (SELECT max(seq) + 1 FROM " table "))"
#define DROP_OLDEST_FIFTH(table, kept)                                                 \
    "DELETE FROM " table " WHERE seq <= (SELECT min(seq) FROM " table                  \
    ") + (SELECT count(*) / 5 FROM " table ") AND seq <= (SELECT max(seq) FROM " table \
    ") - " #kept

static int prune(struct database *database, struct store_limits limits, struct error *err)
{
    static const char *const by_age[] = {DROP_OLDER("events"), DROP_OLDER("observations"),
                                         DROP_OLDER("checkpoints")};
    /* Events are dropped last, so that a flood of observations does not remove them. */
    static const char *const by_size[] = {DROP_OLDEST_FIFTH("observations", 0),
                                          DROP_OLDEST_FIFTH("checkpoints", 1),
                                          DROP_OLDEST_FIFTH("events", 0)};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < ARRAY_LEN(by_age); i++)
        rc = database_number(database, by_age[i], limits.cutoff_ms, NULL, err);

    for (size_t i = 0; rc == 0 && i < ARRAY_LEN(by_size);) {
        sqlite3_int64 used = 0;
        rc = database_number(
            database,
            "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
            "pragma_freelist_count, pragma_page_size",
            0, &used, err);
        if (rc < 0 || used <= limits.bytes)
            break;
        rc = database_number(database, by_size[i], 0, NULL, err);
        i += sqlite3_changes(database->handle) == 0;
    }
    return rc;
}

int store_write(struct store *store, const struct store_batch *batch, struct error *err)
{
    struct database *database = &store->database;
    int64_t now_ms = clock_wall_ms();
    AUTO_FREE char *checkpoint = xcheck(json_dumps(batch->checkpoint, JSON_COMPACT));

    int rc = begin(store, false, err);
    if (rc == 0)
        rc = database_run(database, "BEGIN IMMEDIATE", err);
    if (rc == 0)
        rc = write_events(database, batch->events, now_ms, err);
    if (rc == 0)
        rc = write_observations(database, batch->observations, now_ms, err);
    if (rc == 0)
        rc = write_checkpoint(database, checkpoint, now_ms, err);
    if (rc == 0)
        rc = prune(database, batch->limits, err);
    if (rc == 0)
        rc = database_run(database, "COMMIT", err);
    /* If this fails, the copy is lost, not out of date. After damage it is the only one. */
    if (store->lock >= 0 && rc != -EUCLEAN)
        overwrite(store->backup, checkpoint);
    return end_operation(store, rc, err);
}

int store_flush(struct store *store, struct error *err)
{
    int rc = begin(store, false, err);
    if (rc == 0)
        rc = database_run(&store->database, "PRAGMA incremental_vacuum", err);
    if (rc == 0)
        rc = database_sync(&store->database, err);
    return end_operation(store, rc, err);
}

static int select_events(struct database *database, struct store_query query, FILE *out,
                         struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *select = NULL;
    int rc = database_prepare(database,
                              "SELECT body FROM events WHERE time_ms >= ?2 AND "
                              "(?1 IS NULL AND type != '" USAGE_EVENT "' OR "
                              "?1 IN (finding, rule, subject) OR instr(finding, ?1 || '@') = 1 OR "
                              "(type LIKE 'action-%' AND ifnull(finding, rule) IS NULL)) "
                              "ORDER BY seq DESC",
                              &select, err);
    if (rc < 0)
        return rc;
    sqlite3_bind_text(select, 1, query.target, -1, SQLITE_STATIC);
    sqlite3_bind_int64(select, 2, query.since_ms);

    size_t limit =
        query.limit > 0 && query.limit < STORE_EVENTS_MAX ? (size_t)query.limit : STORE_EVENTS_MAX;
    AUTO_FREE char **events = xcalloc(limit, sizeof *events); /* the latest first */
    size_t count = 0;
    while (count < limit && (rc = database_step(database, select, err)) > 0) {
        const char *body = (const char *)sqlite3_column_text(select, 0);
        events[count] = query.filter ? query.filter(body, query.uid) : xstrdup(body);
        count += events[count] != NULL;
    }

    fputc('[', out);
    while (count-- > 0) {
        fprintf(out, "%s%s", events[count], count ? "," : "");
        free(events[count]);
    }
    fputc(']', out);
    return rc < 0 ? rc : 0;
}

int store_events(struct store *store, struct store_query query, char **out, struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *stream = xcheck(open_memstream(&text, &length));
    int rc = begin(store, false, err);
    if (rc == 0)
        rc = select_events(&store->database, query, stream, err);
    fclose(stream);
    if (rc == 0)
        *out = STEAL(text);
    return end_operation(store, rc, err);
}

void store_batch_clear(struct store_batch *batch)
{
    json_decref(STEAL(batch->events));
    json_decref(STEAL(batch->observations));
    json_decref(STEAL(batch->checkpoint));
}
