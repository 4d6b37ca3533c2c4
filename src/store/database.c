/* SPDX-License-Identifier: Apache-2.0 */
#include "store/database.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

/* Step n takes the schema from version n to n + 1. A released step is never changed. */
static const char *const migrations[] = {
    "CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
    "  time_ms INTEGER NOT NULL, type TEXT NOT NULL, finding TEXT, rule TEXT, subject TEXT,"
    "  body TEXT NOT NULL);"
    "CREATE VIEW actions AS SELECT * FROM events WHERE type LIKE 'action-%';"
    "CREATE VIEW findings AS SELECT finding AS id, rule, subject, type, time_ms, body, max(seq) AS "
    "seq"
    "  FROM events WHERE type LIKE 'finding-%' GROUP BY finding;"
    "CREATE TABLE observations (seq INTEGER PRIMARY KEY AUTOINCREMENT, time_ms INTEGER NOT NULL,"
    "  body TEXT NOT NULL);"
    "CREATE TABLE checkpoints (seq INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL,"
    "  after_observation INTEGER NOT NULL, body TEXT NOT NULL);",
};

static int failure(const struct database *database, struct error *err)
{
    int code = sqlite3_errcode(database->handle) & 0xff;
    bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    error_write(err, damaged ? "%s is damaged: %s" : "cannot use %s: %s", database->path,
                sqlite3_errmsg(database->handle));
    if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) {
        int cause = sqlite3_system_errno(database->handle);
        if (cause)
            text_append(err->text, sizeof err->text, " (%s)", strerror(cause));
    }
    return damaged ? -EUCLEAN : -EIO;
}

int database_run(struct database *database, const char *sql, struct error *err)
{
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) ? failure(database, err) : 0;
}

int database_prepare(struct database *database, const char *sql, sqlite3_stmt **out,
                     struct error *err)
{
    return sqlite3_prepare_v2(database->handle, sql, -1, out, NULL) ? failure(database, err) : 0;
}

void database_finish(sqlite3_stmt **statement)
{
    sqlite3_finalize(STEAL(*statement));
}

int database_step(struct database *database, sqlite3_stmt *statement, struct error *err)
{
    int code = sqlite3_step(statement);
    if (code == SQLITE_ROW)
        return 1;
    int rc = code == SQLITE_DONE ? 0 : failure(database, err);
    sqlite3_reset(statement);
    return rc;
}

int database_number(struct database *database, const char *sql, sqlite3_int64 argument,
                    sqlite3_int64 *out, struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *statement = NULL;
    int rc = database_prepare(database, sql, &statement, err);
    if (rc == 0 && sqlite3_bind_parameter_count(statement))
        sqlite3_bind_int64(statement, 1, argument);
    if (rc == 0)
        rc = database_step(database, statement, err);
    if (rc >= 0 && out)
        *out = rc ? sqlite3_column_int64(statement, 0) : 0;
    return rc < 0 ? rc : 0;
}

static int migrate(struct database *database, sqlite3_int64 version, struct error *err)
{
    int rc = 0;
    for (size_t step = (size_t)version; rc == 0 && step < ARRAY_LEN(migrations); step++) {
        AUTO_FREE char *sql =
            xasprintf("BEGIN; %s PRAGMA user_version = %zu; COMMIT", migrations[step], step + 1);
        rc = database_run(database, sql, err);
    }
    return rc;
}

static int read_version(struct database *database, sqlite3_int64 *version, struct error *err)
{
    int rc = database_number(database, "PRAGMA user_version", 0, version, err);
    if (rc == 0 && (*version < 0 || *version > (sqlite3_int64)ARRAY_LEN(migrations)))
        return error_set(err, -EPROTO,
                         "%s is of version %lld, from a newer sickbay; it is left as it is",
                         database->path, *version);
    return rc;
}

static int prepare_file(struct database *database, const char *locking, bool thorough,
                        struct error *err)
{
    /* SQLite would make the file readable by all, and gives its log the file's mode. */
    mknod(database->path, S_IFREG | 0600, 0);
    if (sqlite3_open(database->path, &database->handle) != SQLITE_OK)
        return failure(database, err);
    sqlite3_busy_timeout(database->handle, 1000);

    sqlite3_int64 version = 0, sound = 1;
    int rc = database_run(database, locking, err);
    if (rc == 0)
        rc = read_version(database, &version, err);

    /* This writes even if it changes nothing, and a full disk must not stop us reading. */
    if (rc == 0 && version == 0)
        rc = database_run(database, "PRAGMA auto_vacuum = INCREMENTAL", err);

    /* A commit is in the page cache when it returns, so it survives kill -9. It reaches the disk at
     * the next store_flush(). */
    if (rc == 0)
        rc = database_run(database,
                          "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                          "PRAGMA journal_size_limit = 262144; PRAGMA cache_size = -256;"
                          "PRAGMA temp_store = MEMORY",
                          err);
    if (rc == 0 && thorough)
        rc = database_number(database, "SELECT quick_check = 'ok' FROM pragma_quick_check", 0,
                             &sound, err);
    if (rc == 0 && !sound)
        return error_set(err, -EUCLEAN, "%s is damaged: it fails SQLite's own check",
                         database->path);
    return rc < 0 ? rc : migrate(database, version, err);
}

int database_open(struct database *database, bool thorough, struct error *err)
{
    int moved = 0;
    if (database->handle)
        sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (database->handle && !moved)
        return 0;

    database_close(database);
    int rc = prepare_file(database, "PRAGMA locking_mode = NORMAL", thorough, err);
    if (rc == -EIO) { /* this mode makes no index file, so it can still read on a full disk */
        database_close(database);
        rc = prepare_file(database, "PRAGMA locking_mode = EXCLUSIVE", thorough, err);
    }
    if (rc < 0 && rc != -EUCLEAN)
        database_close(database);
    return rc;
}

int database_sync(struct database *database, struct error *err)
{
    int frames = 0, moved = 0;
    if (sqlite3_wal_checkpoint_v2(database->handle, NULL, SQLITE_CHECKPOINT_PASSIVE, &frames,
                                  &moved) != SQLITE_OK &&
        sqlite3_errcode(database->handle) != SQLITE_BUSY)
        return failure(database, err);

    /* An open reader blocks SQLite's checkpoint, which does the sync. So sync the log directly. */
    sqlite3_file *log = NULL;
    if (moved != frames || frames < 0)
        sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (log && log->pMethods && log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) != SQLITE_OK)
        return error_set(err, -EIO, "cannot sync %s", database->path);
    return 0;
}

/* The next close then leaves the write-ahead log as it is. */
static void keep_log(struct database *database)
{
    if (database->handle)
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

int database_open_to_read(struct database *database, struct error *err)
{
    AUTO_FREE char *path = realpath(database->path, NULL);
    if (!path)
        return error_system(err, -errno, "cannot read %s", database->path);

    struct stat status;
    if (stat(path, &status) == 0 && status.st_size == 0) /* SQLite would delete its log */
        return error_set(err, -EINVAL, "%s is empty", database->path);

    /* Even to read, SQLite would make the log and its index. With no log, the file is whole; and
     * with no index, one is built in memory. */
    AUTO_FREE char *log = xasprintf("%s-wal", path);
    AUTO_FREE char *index = xasprintf("%s-shm", path);
    bool has_log = access(log, F_OK) == 0, has_index = access(index, F_OK) == 0;
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (const char *at = path; *at; at++)
        sqlite3_str_appendf(uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
    sqlite3_str_appendall(uri, !has_log    ? "?immutable=1"
                               : has_index ? "?readonly_shm=1"
                                           : "?vfs=unix-none");
    int code = sqlite3_open_v2(xcheck(sqlite3_str_value(uri)), &database->handle,
                               SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    sqlite3_free(sqlite3_str_finish(uri));
    if (code != SQLITE_OK)
        return failure(database, err);
    sqlite3_busy_timeout(database->handle, 5000);
    keep_log(database);

    sqlite3_int64 version = 0;
    int rc = has_index ? 0 : database_run(database, "PRAGMA locking_mode = EXCLUSIVE", err);
    if (rc == 0)
        rc = read_version(database, &version, err);
    if (rc == 0 && version == 0)
        return error_set(err, -EINVAL, "%s is a database, but not a history", database->path);
    return rc;
}

void database_close(struct database *database)
{
    sqlite3_close(STEAL(database->handle));
}

void database_close_quickly(struct database *database)
{
    static const off_t short_log = 512 * 1024; /* each opening reads it whole */
    AUTO_FREE char *log = xasprintf("%s-wal", database->path);
    struct stat status;
    if (stat(log, &status) == 0 && status.st_size < short_log)
        keep_log(database);
    database_close(database);
}

void database_set_aside(struct database *database, struct error *err)
{
    static const char *const suffixes[] = {"-wal", "-shm", ""};
    AUTO_FREE char *aside = xasprintf("%s.damaged-%" PRId64, database->path, clock_wall_ms());

    keep_log(database);
    database_close(database);
    int rc = 0;
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
        AUTO_FREE char *from = xasprintf("%s%s", database->path, suffixes[i]);
        AUTO_FREE char *to = xasprintf("%s%s", aside, suffixes[i]);
        rc = rename(from, to);
    }
    if (rc == 0)
        text_append(err->text, sizeof err->text, "; it was renamed to %s", basename(aside));
}
